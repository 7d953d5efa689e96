from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica_hw.spec.registers import Register

from ..tflite_models.builder import Builder, parse_tflite
from ..tflite_models.zoo import MODELS, graph_of, inputs_for

SMALL = sy.Config(rows=4, cols=8, scratchpad_kib=2, accumulator_kib=1, rescale_channels=128)
CONFIGS = {
    "default": sy.Config(),
    "small": SMALL,
    "one bank": SMALL.replace(scratchpad_kib=4, scratchpad_banks=1, accumulator_banks=1),
    "few parts": sy.Config(zero_points=False, transposer=False, rescale_lanes=1),
    "os": sy.Config(rows=8, cols=4, dataflow="os", scratchpad_kib=16),
    "cores": sy.Config(cores=2, scratchpad_kib=16),
}


def free_room(dev):
    return [dev.available(space) for space in (None, *sy.Space)]


def run(dev, graph, *, fuse=True, seed=0):
    """Check one inference, and return its layers and its commands."""
    inputs, room = inputs_for(graph, seed), free_room(dev)
    with dev.load_model(graph, fuse=fuse) as model, dev.stream.recording() as commands:
        results = model(*inputs)
    values = sy.evaluate(graph, *inputs)
    results = results if graph.outputs[1:] else [results]
    for tensor, result in zip(graph.outputs, results, strict=True):
        np.testing.assert_array_equal(result, values[tensor], strict=True)
    for field in "bytes_read", "bytes_written", "commands":
        total = sum(getattr(layer, field) for layer in model.last_layers)
        assert total == getattr(dev.last_run, field)
    assert free_room(dev) == room
    return model.last_layers, commands


def spilled(layers):
    return [number for number, layer in enumerate(layers[:-1], 1) if layer.bytes_written]


def crossed():
    """Every model on every configuration. Each of either is in the quick tests."""
    for (row, name), (column, config) in product(enumerate(MODELS), enumerate(CONFIGS)):
        quick = config == "default" or (row + column) % (len(CONFIGS) - 1) == 1
        yield pytest.param(name, config, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(("name", "config"), list(crossed()))
def test_it_equals_the_reference(name, config):
    with sy.Device(CONFIGS[config], "model") as dev:
        run(dev, graph_of(name))


@pytest.mark.parametrize("config", ["default", "one bank"])
def test_nodes_that_no_importer_makes_yet_are_fused_too(config):
    x, normed, active = (sy.Tensor(name, (3, 5, 24), 0.05, 3) for name in "xna")
    scores = sy.Tensor("scores", (3, 5, 9), 0.1, -7)
    y = sy.Tensor("y", scores.shape, 1 / 256, -128)
    weights = np.random.default_rng(0).integers(-127, 128, (9, 24))
    nodes = [
        sy.ops.LayerNorm("norm", x, normed, np.linspace(0.5, 2, 24), 0.25),
        sy.ops.Activation("gelu", normed, active, "gelu"),
        sy.ops.Dense("dense", active, scores, weights, 0.005),
        sy.ops.Softmax("softmax", scores, y),
    ]
    with sy.Device(CONFIGS[config], "model") as dev:
        assert not spilled(run(dev, sy.Graph([x], nodes, [y]))[0])


@pytest.mark.parametrize("name", ["residual", "sums", "reshapes"])
def test_unfused_every_result_goes_through_main_memory(dev, name):
    layers, _ = run(dev, graph_of(name), fuse=False)
    for layer in layers:
        moved = 0 if isinstance(layer.node, sy.ops.Reshape) else layer.node.output.size
        assert layer.bytes_written >= moved


@pytest.mark.slow
@settings(max_examples=60)
@given(data=st.data(), name=st.sampled_from(list(MODELS)), fuse=st.booleans())
def test_any_configuration_with_the_parts_runs_it(configs, data, name, fuse):
    config = data.draw(configs).replace(unaligned=True, dma_padding=True)
    assume(config.rows * config.cols > 8)
    with sy.Device(config, "model") as dev:
        run(dev, graph_of(name), fuse=fuse)


@pytest.mark.parametrize("name", ["residual", "separable", "windows", "dense"])
def test_intermediates_that_fit_stay_on_chip(dev, name):
    assert not spilled(run(dev, graph_of(name))[0])


def test_only_what_does_not_fit_is_spilled():
    b = Builder()
    graph = parse_tflite(b.pack(b.conv(b.conv(b.conv(b.input(1, 8, 8, 2), 40), 2), 2)))
    with sy.Device(SMALL, "model") as dev:
        assert spilled(run(dev, graph)[0]) == [1]


def test_a_streamed_pointwise_convolution_feeds_a_padded_one(dev):
    b = Builder()
    run(dev, parse_tflite(b.pack(b.conv(b.conv(b.input(2, 9, 9, 32), 4, (1, 1)), 4))))


@pytest.mark.parametrize(
    ("make", "spills"),
    [
        (lambda b: b.add(b.input(1, 5, 1, 1), b.input(1, 5, 1, 1)), []),
        (lambda b: b.reshape(b.add(b.input(1, 5), b.input(1, 5)), 1, 5, 1, 1), [1]),
        (lambda b: b.reshape(b.softmax(b.input(1, 5)), 1, 5, 1, 1), [1]),
        (lambda b: b.reshape(b.softmax(b.input(1, 5)), 1, 1, 5, 1), []),
        (lambda b: b.reshape(b.pool("AVERAGE", b.input(1, 2, 2, 5), (2, 2)), 5, 1, 1, 1), [1]),
    ],
)
def test_a_padded_image_may_be_one_line_of_pixels(dev, make, spills):
    b = Builder()
    graph = parse_tflite(b.pack(b.conv(make(b), 4)))
    assert spilled(run(dev, graph)[0]) == spills


def test_it_is_one_submission_without_races(dev, monkeypatch):
    doorbells, write = [], dev._link.write_register

    def spy(offset, value):
        doorbells.append(offset == Register.DOORBELL)
        write(offset, value)

    monkeypatch.setattr(dev._link, "write_register", spy)
    _, commands = run(dev, graph_of("residual"))
    assert sum(doorbells) == 1
    assert not sy.find_races(commands, dev.config)


def test_weights_load_behind_the_operator_before(dev):
    b = Builder()
    graph = parse_tflite(b.pack(b.conv(b.conv(b.conv(b.input(1, 16, 16, 8), 32), 32), 32)))
    (first, second, _), commands = run(dev, graph)
    nodes = sy.CommandGraph(commands, dev.config).nodes[first.commands :]
    last_product = [n for n in nodes[: second.commands] if isinstance(n.command, sy.Matmul)][-1]
    weights = nodes[second.commands]
    assert isinstance(weights.command, sy.Load)
    assert weights.finish < last_product.finish


def test_a_model_is_called_again_beside_other_work(dev, int8):
    graph, a = graph_of("residual"), int8(40, 40)
    with dev.load_model(graph) as model:
        for seed in range(2):
            (x,) = inputs_for(graph, seed)
            with dev.scratchpad(40_000 * seed) as tile:
                dev.stream.load(tile, dev.buffer(np.full(tile.shape, 7), np.int8))
                assert (model(x) == sy.evaluate(graph, x)[graph.outputs[0]]).all()
                dev.stream.store(kept := dev.empty(tile.shape, np.int8), tile)
            assert (kept.numpy() == 7).all()
            assert (dev.matmul(a, a) == a.astype(int) @ a).all()
    with pytest.raises(sy.InputError, match="freed"):
        model(x)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.zeros((12, 12, 3), np.int8)], r"'t0' has shape \(1, 12, 12, 3\), not \(12, 12, 3\)"),
        ([np.zeros((1, 12, 12, 3))], "takes int8, not float64"),
        ([np.zeros((1, 12, 12, 3), np.uint8)], "takes int8, not uint8"),
        ([np.full((1, 12, 12, 3), 200)], "200 does not fit int8"),
        ([], "one array for each of its inputs"),
    ],
)
def test_a_wrong_input_runs_nothing(dev, inputs, message):
    model = dev.load_model(graph_of("residual"))
    with dev.stream.recording() as commands, pytest.raises(sy.InputError, match=message):
        model(*inputs)
    assert not commands


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"vector_lanes": 0},
            r"layers 4, 8 \(Add\).*vector_lanes = 0.*\n.*layer 9 \(AveragePool\)",
        ),
        ({"rescale_lanes": 0}, r"layers 1, 2, 3, 5 and 2 more \(Conv\).*rescale_lanes = 0"),
        ({"dma_padding": False}, "dma_padding = false"),
        ({"scratchpad_stores": False}, "scratchpad_stores = false"),
        ({"dtype": "int16"}, 'dtype = "int8"'),
    ],
)
def test_a_missing_part_is_named(keys, message):
    with pytest.raises(sy.InputError, match=message):
        sy.compile(graph_of("residual"), sy.Config(**keys))


def test_a_model_too_large_for_main_memory_is_refused_and_takes_none():
    with sy.Device(backend="model", memory=sy.MemoryModel(size=24 << 10)) as dev:
        room = free_room(dev)
        with pytest.raises(sy.CapacityError, match="main memory"):
            dev.load_model(graph_of("residual"))
        assert free_room(dev) == room


@pytest.mark.parametrize("name", ["residual", "separable", "pools"])
def test_on_the_rtl_layers_sum_to_the_total_and_fusing_is_faster(name):
    graph, cycles = graph_of(name), {}
    with sy.Device() as dev:
        for fuse in True, False:
            layers, _ = run(dev, graph, fuse=fuse)
            cycles[fuse] = dev.last_run.cycles
            assert sum(layer.cycles for layer in layers) == cycles[fuse]
            predicted = sy.compile(graph, fuse=fuse).predict().cycles
            assert predicted == pytest.approx(cycles[fuse], rel=0.08)
    assert cycles[True] < cycles[False]
