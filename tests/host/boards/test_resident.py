"""Models whose commands stay in main memory, here on the model. test_networks has the RTL."""

import numpy as np
import pytest

import systolica as sy
from systolica.model.link import ModelLink
from systolica_hw.spec.batch import ReadRegister, WriteMemory
from systolica_hw.spec.registers import Register, Status

from ..device.test_state import delay_line, follow
from ..tflite_models.builder import parse_tflite
from ..tflite_models.zoo import graph_of, inputs_for
from .conftest import Batching, classifier

SMALL = sy.Config(rows=4, cols=4, scratchpad_kib=16, accumulator_kib=4)


def opened(config, memory=None):
    link = Batching(ModelLink(config, memory))
    return sy.Device(config, link, memory), link


def assert_right(model, seed=0, **keywords):
    inputs, graph = inputs_for(model.graph, seed), model.graph
    results, values = model(*inputs, **keywords), sy.evaluate(graph, *inputs)
    for tensor, result in zip(
        graph.outputs, results if graph.outputs[1:] else [results], strict=True
    ):
        np.testing.assert_array_equal(result, values[tensor], strict=True)


def test_an_inference_sends_only_its_input_in_two_batches():
    dev, link = opened(SMALL)
    model = dev.load_model(graph_of("dense"))
    for seed in range(2):
        link.batches.clear()
        link.write_memory = link.write_register = link.read_register = link.read_memory = None
        assert_right(model, seed)
        sent = [each for batch in link.batches for each in batch if isinstance(each, WriteMemory)]
        assert (len(link.batches), [len(each.data) for each in sent]) == (2, [3 * 2 * 70])
    assert dev.last_run.commands == len(model.executable.commands())
    assert set(dev.last_run.counters) == {"cycles", "read_beats", "write_beats"}


@pytest.mark.parametrize("keys", [{"ring_commands": 4}, {"ring_commands": 8, "cores": 3}])
@pytest.mark.parametrize("by_layer", [False, True])
def test_a_program_longer_than_the_ring_runs_in_legs(keys, by_layer):
    config = SMALL.replace(**keys)
    dev, _ = opened(config)
    with sy.Device(config, "model") as plain:
        for device in dev, plain:
            assert_right(device.load_model(graph_of("reshapes")), by_layer=by_layer)
        assert dev.last_run.commands > 2 * config.ring_commands
        for name in "bytes_read", "bytes_written", "commands", "macs":
            assert getattr(dev.last_run, name) == getattr(plain.last_run, name)


def test_two_models_operators_and_buffers_take_turns(int8):
    dev, _ = opened(SMALL)
    first, second = (dev.load_model(graph_of(name)) for name in ("dense", "reshapes"))
    a, b = int8(5, 9), int8(9, 6)
    for seed in range(2):
        assert_right(first, seed)
        assert_right(second, seed)
        np.testing.assert_array_equal(dev.matmul(a, b), a.astype(int) @ b)
        (x,) = inputs_for(first.graph, seed)
        np.testing.assert_array_equal(first(dev.buffer(x)).numpy(), first(x))


def test_a_measure_block_counts_each_inference_once_with_every_counter():
    dev, _ = opened(SMALL)
    model = dev.load_model(graph_of("dense"))
    assert_right(model, by_layer=True)
    once = dev.last_run
    with dev.measure():
        for seed in range(3):
            assert_right(model, seed)
    assert dev.last_run.counters == {name: 3 * count for name, count in once.counters.items()}
    assert (dev.last_run.commands, once.counters["macs"] > 0) == (3 * once.commands, True)


def test_state_lasts_from_one_inference_to_the_next(int8):
    dev, _ = opened(SMALL)
    follow(dev.load_model(graph := delay_line()), graph, int8)


def test_without_room_for_its_commands_a_model_still_runs():
    graph = graph_of("dense")
    dev, link = opened(SMALL)
    hog = dev.empty(dev.available() - sy.compile(graph, SMALL).memory_bytes - 256, np.uint8)
    model = dev.load_model(graph)
    assert_right(model)
    assert not any(ReadRegister(Register.STATUS) in batch for batch in link.batches)
    hog.free()


def test_freeing_returns_all_memory_and_ends_the_model():
    dev, _ = opened(SMALL)
    before = dev.available()
    with dev.load_model(graph_of("dense")) as model:
        assert_right(model)
    with pytest.raises(sy.InputError, match="has been freed"):
        assert_right(model)
    assert dev.available() == before
    model = dev.load_model(graph_of("dense"))
    dev.close()
    with pytest.raises(sy.DeviceError, match="closed"):
        assert_right(model)


def test_a_fault_names_its_command_and_leaves_the_device_usable():
    dev, link = opened(SMALL)
    broken, sound = (dev.load_model(graph_of("dense")) for _ in range(2))
    commands = broken._loaded._resident._buffer
    link.write_memory(commands.address + 5 * 64, bytes(64))
    with pytest.raises(sy.FaultError, match="BAD_OPCODE") as caught:
        assert_right(broken)
    assert caught.value.command[0] == broken.executable.sections[0].commands()[0].data[5 * 64]
    assert_right(sound)


def test_a_device_that_never_finishes_times_out(monkeypatch):
    dev, link = opened(SMALL)
    model, read = dev.load_model(graph_of("dense")), link.link.read_register
    monkeypatch.setattr(link.link, "wait", lambda cycles: False)
    monkeypatch.setattr(
        link.link, "read_register", lambda at: Status.BUSY if at == Register.STATUS else read(at)
    )
    with pytest.raises(sy.DeviceTimeoutError, match="load engine"):
        assert_right(model)


def test_the_icebreakers_second_preset_holds_a_classifier_and_its_commands():
    dev, _ = opened(sy.load_config("icebreaker-networks"))
    model = dev.load_model(parse_tflite(classifier()[0]))
    assert model._loaded.is_resident([])
    assert_right(model)


def test_repeat_is_for_models(cli, tmp_path):
    (tmp_path / "model.tflite").write_bytes(classifier()[0])
    repeat = cli("run", "model.tflite", "--backend", "model", "--repeat", 2, "--json").json[
        "repeat"
    ]
    assert (repeat["inferences"], repeat["cycles"], repeat["line_per_second"]) == (2, None, None)
    for words, message in (["4x4x4", 2], "only a model's"), (["model.tflite", -1], "repeat = -1"):
        ended = cli("run", words[0], "--backend", "model", "--repeat", words[1])
        assert (ended.status, message in ended.err) == (2, True)
