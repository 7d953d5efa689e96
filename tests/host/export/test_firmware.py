"""Exported C, under the sanitisers, against the generated Verilog."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import systolica as sy
from systolica.compiler.linked.streaming import Pipeline
from systolica.compiler.target import Target
from systolica.workloads import compile_workload
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import Register
from systolica_sim.backends import open_link

from ..device.test_pipelines import dense_chain
from ..device.test_state import delay_line
from ..tflite_models.builder import litert
from ..tflite_models.zoo import graph_of, inputs_for, packed
from .firmware import WARNINGS, Firmware, build

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

SHARED = Path(os.environ.get("MODELS") or Path(__file__).parents[4] / "shared/data/networks")
RISCV = "riscv64-unknown-elf-"


@contextmanager
def running(program, executables, memory=None, config=None):
    link = open_link("verilator", config or executables[0].config, memory or sy.MemoryModel())
    with closing(link), closing(Firmware(program, link, executables)) as firmware:
        yield firmware


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    executables = [sy.compile(graph_of("residual")), sy.compile(delay_line())]
    return build(tmp_path_factory.mktemp("firmware"), *executables), executables


@pytest.fixture
def firmware(built):
    with running(*built) as started:
        yield started


def check(firmware, data, model=0, seed=0):
    """Compare an inference with LiteRT's, and return its cycles."""
    inputs = inputs_for(firmware.executables[model].graph, seed)
    status, cycles, outputs = firmware.run(model, *inputs)
    assert status == "OK"
    np.testing.assert_array_equal(outputs, litert(data, *inputs))
    return cycles


def cycles_of_run(executable, memory):
    with sy.Device(executable.config, memory=memory) as dev:
        dev.load_model(executable)(*inputs_for(executable.graph))
        return dev.last_run.cycles


@pytest.mark.parametrize("stall", [0, 0.3])
def test_a_model_equals_litert_wherever_it_lies_and_is_as_fast(built, stall):
    memory = sy.MemoryModel(stall=stall)
    most = 1.05 * cycles_of_run(built[1][0], memory)
    with running(*built, memory) as firmware:
        for seed, options in enumerate([{}, {"interrupt": True}, {"flash": 0x10_0040}]):
            assert firmware.init(0, 0x1234_5000 * seed, **options)[0] == "OK"
            assert check(firmware, packed("residual"), seed=seed) <= most


def test_two_models_take_turns_and_keep_their_state(firmware, int8):
    graph = firmware.executables[1].graph
    assert firmware.init(0, 0)[0] == "OK"
    for _ in range(2):
        assert firmware.init(1, 1 << 20, interrupt=True)[0] == "OK"
        values = None
        for _ in range(3):
            values = sy.evaluate(graph, x := int8(3, 50), after=values)
            np.testing.assert_array_equal(firmware.run(1, x)[2], [values[t] for t in graph.outputs])
        check(firmware, packed("residual"))


@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize("design", ["three cores", "icebreaker"])
def test_short_rings_are_refilled_and_rows_may_have_gaps(
    design, three_cores, interrupt, tmp_path, int8
):
    config = three_cores if design == "three cores" else sy.load_config(design)
    shapes = [(250, 37, 203), (5, 3, 7)] if design == "icebreaker" else [(700, 90, 9), (1, 1, 1)]
    executables = [compile_workload("x".join(map(str, shape)), config) for shape in shapes]
    assert len(executables[0].commands()) > 2 * config.ring_commands
    with running(build(tmp_path, *executables), executables) as firmware:
        for model, (m, n, k) in enumerate(shapes):
            a, b = int8(m, k), int8(k, n)
            assert firmware.init(model, 0x1040, interrupt=interrupt)[0] == "OK"
            status, _, (c,) = firmware.run(model, a, b)
            assert status == "OK" and (c == a.astype(int) @ b).all()


def test_a_pipelines_cores_signal_each_other_with_more_commands_than_their_rings_hold(
    linked, tmp_path, int8
):
    graph, counts = dense_chain(24, 20, 16, 8), (40, 1)
    pipeline = Pipeline(graph, Target(linked, sy.MemoryModel()), sy.Chips())
    executables = [pipeline.executable(count) for count in counts]
    awaits = [each for each in executables[0].commands(1) if isinstance(each, sy.Await)]
    assert len(awaits) > linked.ring_commands
    with running(build(tmp_path, *executables), executables, sy.MemoryModel(stall=0.2)) as firmware:
        for model, options in (0, {}), (1, {}), (0, {"interrupt": True, "flash": 0x10_0040}):
            x = int8(counts[model], 1, 24)
            assert firmware.init(model, 0x1040, **options)[0] == "OK"
            status, _, (y,) = firmware.run(model, x)
            expected = [sy.evaluate(graph, each)[graph.outputs[0]] for each in x]
            assert status == "OK" and (y == expected).all()


def test_a_program_for_several_chips_is_refused(linked, tmp_path):
    pipeline = Pipeline(dense_chain(8, 8, 8), Target(linked, sy.MemoryModel()), sy.Chips(2))
    with pytest.raises(sy.InputError, match="2 chips cannot be exported"):
        sy.export_c(pipeline.executable(2), tmp_path, name="ring")


def test_cores_meet_at_barriers_with_more_commands_than_their_rings_hold(three_cores, tmp_path):
    executables = [sy.compile(graph_of("dense"), three_cores, fuse=False)] * 2
    assert any(isinstance(each, sy.Barrier) for each in executables[0].commands(2))
    with running(build(tmp_path, *executables), executables, sy.MemoryModel(stall=0.2)) as firmware:
        for model in 0, 1:
            assert firmware.init(model, 64 * model, interrupt=model)[0] == "OK"
            check(firmware, packed("dense"), model)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"address": 0, "size": 20_000}, "SIZE"),
        ({"address": 32}, "ALIGNMENT"),
        ({"address": 0, "flash": 0x10_0001}, "ALIGNMENT"),
        ({"address": 2**32 - 64}, "REACH"),
        ({"address": 2**64 - 64}, "REACH"),
    ],
)
def test_a_bad_arena_is_refused_and_nothing_is_written(firmware, options, status):
    assert firmware.init(0, **options) == (status, True)
    assert firmware.run(0, *inputs_for(graph_of("residual")))[0] == "ARGUMENT"
    assert not firmware.register_writes


def test_other_hardware_is_refused_and_nothing_is_written(built):
    with running(*built, config=sy.load_config("icebreaker")) as firmware:
        assert firmware.init(0, 0) == ("HARDWARE", True)
        assert not firmware.register_writes


def test_only_the_parts_that_a_model_uses_must_be_there(tmp_path, monkeypatch):
    executables = [sy.compile(graph_of(name)) for name in ("residual", "separable")]
    with running(build(tmp_path, *executables), executables) as firmware:
        assert firmware.init(1, 0)[0] == "OK"
        read = firmware.link.read_register
        monkeypatch.setattr(
            firmware.link, "read_register", lambda at: 0 if at == Register.FEATURES else read(at)
        )
        assert [firmware.init(model, 0)[0] for model in range(2)] == ["OK", "HARDWARE"]


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_fault_is_a_code_and_the_next_inference_is_right(firmware, interrupt):
    firmware.init(0, 0, flash=1 << 20, interrupt=interrupt)
    firmware.link.set_response(flash := range(1 << 20, 2 << 20), Response.DECERR)
    status, fault, _ = firmware.run(0, *inputs_for(graph_of("residual")))
    assert (status, fault % 256) == ("FAULT", sy.Fault.DECERR)
    firmware.link.set_response(flash, Response.OKAY)
    check(firmware, packed("residual"))
    assert not firmware.link.wait(1), "irq stays low between inferences"


@pytest.mark.parametrize("options", [{"polls": 200}, {"interrupt": True}], ids=str)
def test_a_device_that_never_starts_is_a_time_out(firmware, options, monkeypatch):
    firmware.init(0, 0, **options)
    write = firmware.link.write_register
    monkeypatch.setattr(
        firmware.link, "write_register", lambda at, x: at == Register.DOORBELL or write(at, x)
    )
    monkeypatch.setattr(firmware.link, "wait", lambda cycles: False)
    assert firmware.run(0, *inputs_for(graph_of("residual")))[0] == "TIMEOUT"


def test_names_stay_comments_and_any_ends_compile(tmp_path):
    name = '*/ #error "??/\n\\ \u00e9'
    constant = sy.Tensor.of(name, np.int8([1, 2, 3]))
    node = sy.ops.MatMul(name, constant, sy.Tensor.unshaped(name, dtype="int32"), constant)
    other = sy.Tensor(name, (3, 2), [0.5, 1e-50], [1, 2], axis=1)
    columns = sy.ops.MatMul(name, constant, sy.Tensor.unshaped(name), other)
    executables = [sy.compile(sy.Graph.of(each)) for each in (node, columns)]
    with running(build(tmp_path, *executables), executables) as firmware:
        firmware.init(0, 0)
        assert firmware.run(0)[2] == [14]


@pytest.mark.skipif(not shutil.which(f"{RISCV}gcc"), reason="there is no RISC-V compiler")
def test_the_driver_is_small_and_needs_only_string_h(built, tmp_path):
    (tmp_path / "string.h").write_text(
        "#include <stddef.h>\nvoid *memcpy(void *, const void *, size_t);\n"
        "void *memset(void *, int, size_t);\n"
    )
    source, target = (
        built[0].parent / "first/first.c",
        ["-march=rv32i", "-mabi=ilp32", "-ffreestanding"],
    )
    command = [f"{RISCV}gcc", *WARNINGS, *target, "-O2", "-I.", "-c", source]
    subprocess.run(command, cwd=tmp_path, check=True)

    def words(tool, option):
        return subprocess.check_output(
            [RISCV + tool, option, "first.o"], cwd=tmp_path, text=True
        ).split()

    sections = words("size", "-A")
    assert int(sections[sections.index(".text") + 1]) < 4096
    assert set(words("nm", "-u")) <= {"U", "memcpy", "memset"}


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.is_dir(), reason="MLPerf Tiny's models are absent")
@pytest.mark.parametrize("stall", [0, 0.2])
def test_mlperf_tiny_equals_litert_and_is_as_fast(stall, tmp_path):
    paths = [SHARED / f"{name}.tflite" for name in ("kws_ref_model", "pretrainedResnet_quant")]
    executables, memory = list(map(sy.compile, paths)), sy.MemoryModel(stall=stall)
    with running(build(tmp_path, *executables), executables, memory) as firmware:
        for model, path in enumerate(paths):
            most = 1.05 * cycles_of_run(executables[model], memory)
            for address, interrupt in (0x40, False), (0x4567_89C0, True):
                assert firmware.init(model, address, interrupt=interrupt)[0] == "OK"
                cycles = check(firmware, path.read_bytes(), model, seed=address)
                print(path.stem, stall, interrupt, cycles, round(most / 1.05))
                assert cycles <= most
