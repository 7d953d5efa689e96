import os
import re
import signal
from pathlib import Path

import pytest
import pywellen

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.spec.probes import PREFIX, probe_names
from systolica_sim.backends import open_link
from systolica_sim.cocotb.runner import run_bench
from systolica_sim.errors import SimulationError
from systolica_sim.trace import Trace
from systolica_sim.verilog import TOP, cached_verilog
from systolica_sim.waveform import read_probes

SMALL = Config(rows=3, cols=5)
slow = pytest.mark.slow
BACKENDS = ["verilator", "cocotb-icarus", pytest.param("cocotb-verilator", marks=slow)]

BENCH = """
import os, signal
import cocotb
from systolica_hw.spec.config import Config
from systolica_sim.cocotb.link import CocotbLink
from systolica_hw.spec.memory_model import MemoryModel

@cocotb.test()
async def fails(dut):
    link = await CocotbLink.start(dut, Config(rows=3, cols=5), MemoryModel())
    await link.wait_async(20)
    assert False

@cocotb.test()
async def is_interrupted(dut):
    link = await CocotbLink.start(dut, Config(rows=3, cols=5), MemoryModel())
    await link.wait_async(20)
    os.kill(os.getppid(), signal.SIGINT)
    await link.wait_async(10**9)
"""


def idle(backend, trace, cycles=20):
    with open_link(backend, SMALL, MemoryModel(), trace) as link:
        link.wait(cycles)


def variables(path):
    return {each.full_name: each.bitwidth for each in pywellen.Waveform(str(path)).all_vars()}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trace_holds_the_ports_and_probes_and_its_view_names_them(tmp_path, backend):
    idle(backend, Trace(tmp_path / "a.fst"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.fst", "a.gtkw"]
    widths = variables(tmp_path / "a.fst")
    header = re.search(rf"module {TOP}\((.*?)\);", cached_verilog(SMALL).read_text(), re.S)[1]
    names = [*re.findall(r"\w+", header), *(PREFIX + name for name in probe_names(SMALL))]
    assert widths.keys() == {f"{TOP}.{name}" for name in names}

    view = (tmp_path / "a.gtkw").read_text().splitlines()
    assert view[1] == f'[dumpfile] "{tmp_path / "a.fst"}"'
    shown = [name + (f"[{bits - 1}:0]" if bits > 1 else "") for name, bits in widths.items()]
    assert sorted(line for line in view if line.startswith(TOP)) == sorted(shown)


@pytest.mark.parametrize("backend", [pytest.param("verilator", marks=slow), *BACKENDS[1:]])
def test_all_signals_reach_into_the_pes(tmp_path, backend):
    idle(backend, Trace(tmp_path / "a.fst", "all", window=(5, 12)))
    assert any(".pe_2_4." in name for name in variables(tmp_path / "a.fst"))
    probes = read_probes(tmp_path / "a.fst")
    assert (probes.config, probes.cycles) == (SMALL, 7)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_old_file_stays_until_the_new_one_is_whole(tmp_path, monkeypatch, backend):
    name = os.fsdecode(b'\xff \n"\xc3\xa9.fst')
    (tmp_path / name).write_text("old")
    monkeypatch.chdir(tmp_path)
    with open_link(backend, SMALL, MemoryModel(), Trace(name)) as link:
        link.wait(20)
        assert Path(name).read_text() == "old"
        monkeypatch.chdir(tmp_path.parent)
    assert read_probes(tmp_path / name).cycles == 24
    # The name cannot be written in the view, where it would start a line of its own.
    assert '"' not in (tmp_path / name).with_suffix(".gtkw").read_text()


@pytest.mark.parametrize("backend", BACKENDS)
def test_ctrl_c_leaves_a_whole_trace_even_if_nothing_closes_the_link(tmp_path, python, backend):
    script = """
        import signal, sys
        from systolica_hw.spec.config import Config
        from systolica_sim.backends import open_link
        from systolica_hw.spec.memory_model import MemoryModel
        from systolica_sim.trace import Trace

        signal.signal(signal.SIGINT, signal.default_int_handler)
        link = open_link(sys.argv[1], Config(rows=3, cols=5), MemoryModel(), Trace(sys.argv[2]))
        link.wait(20)
        print("running")
        link.wait(10**12)
    """
    child = python(script, backend, tmp_path / "a.fst")
    assert child.stdout.readline() == "running\n"
    child.send_signal(signal.SIGINT)
    child.wait()
    assert read_probes(tmp_path / "a.fst").cycles >= 24
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.fst", "a.gtkw"]


@pytest.mark.parametrize("call", ["systolica_open", "systolica_close"])
def test_ctrl_c_as_the_harness_opens_or_closes_leaves_no_hidden_file(tmp_path, python, call):
    script = """
        import sys
        from systolica_hw.spec.config import Config
        from systolica_hw.spec.memory_model import MemoryModel
        from systolica_sim.trace import Trace
        from systolica_sim.verilator import link

        def load_library(*arguments, load=link.load_library):
            library = load(*arguments)

            # Python sees a signal only once the call into the harness has returned.
            def interrupted(*arguments, call=getattr(library, sys.argv[1])):
                call(*arguments)
                raise KeyboardInterrupt

            setattr(library, sys.argv[1], interrupted)
            return library

        link.load_library = load_library
        config, trace = Config(rows=3, cols=5), Trace(sys.argv[2])
        try:
            link.VerilatorLink(config, MemoryModel(), trace=trace).close()
        except KeyboardInterrupt:
            print("interrupted")
    """
    (tmp_path / "a.fst").write_text("old")
    assert python(script, call, tmp_path / "a.fst").communicate()[0] == "interrupted\n"
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_killed_simulator_leaves_the_old_file(tmp_path):
    (tmp_path / "a.vcd").write_text("old")
    with open_link("cocotb-icarus", SMALL, MemoryModel(), Trace(tmp_path / "a.vcd")) as link:
        os.kill(link.pid, signal.SIGKILL)
        with pytest.raises(SimulationError):
            link.wait(20)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@slow
def test_a_vcd_that_cannot_grow_is_an_error_and_leaves_the_old_file(tmp_path, python):
    script = """
        import resource, sys
        import systolica as sy

        device = sy.Device(sy.Config(rows=3, cols=5), trace=sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        device.matmul([[1]], [[1]])
        try:
            device.close()
        except sy.InputError as error:
            print(error)
    """
    (tmp_path / "a.vcd").write_text("old")
    assert "File too large" in python(script, tmp_path / "a.vcd").stdout.read()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=slow)])
@pytest.mark.parametrize(
    ("test", "error"), [("fails", SimulationError), ("is_interrupted", KeyboardInterrupt)]
)
def test_a_bench_that_does_not_pass_leaves_its_trace(tmp_path, simulator, test, error):
    bench, trace = tmp_path / "bench.py", Trace(tmp_path / "a.fst")
    bench.write_text(BENCH)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(error):
        run_bench(cached_verilog(SMALL), TOP, bench, simulator, testcase=test, trace=trace)
    signal.signal(signal.SIGINT, previous)
    assert read_probes(trace.path).cycles >= 24


@pytest.mark.parametrize("backend", ["verilator", "cocotb-icarus", "cocotb-verilator"])
def test_an_unwritable_path_is_refused_before_any_build(tmp_path, empty_cache, backend):
    (tmp_path / "a.gtkw").mkdir()
    for path in tmp_path / "nowhere" / "a.fst", tmp_path / "a.fst":
        with pytest.raises(InputError, match="cannot write"):
            idle(backend, Trace(path))
    assert not empty_cache.exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("a.ghw",),
        (None,),
        ("a.fst", "some"),
        *(("a.fst", "all", window) for window in [(3, 3), (-1, 4), (1.0, 2), 5, (1, 2, 3)]),
    ],
)
def test_a_bad_request_is_refused(arguments):
    with pytest.raises(InputError):
        Trace(*arguments)


def test_a_view_is_replaced_with_its_trace_unless_the_user_has_changed_it(tmp_path):
    view = tmp_path / "a.gtkw"
    idle("cocotb-icarus", Trace(tmp_path / "a.vcd"))
    idle("cocotb-icarus", Trace(tmp_path / "a.fst"))
    assert "a.vcd" not in view.read_text()
    for own in view.read_text() + "-My signals\n", "[*] GTKWave Analyzer\n":
        view.write_text(own)
        idle("cocotb-icarus", Trace(tmp_path / "a.fst"))
        assert view.read_text() == own
