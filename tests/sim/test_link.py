"""What every link promises, whatever the design behind it."""

import os
import random
import signal
from pathlib import Path

import pytest

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_sim.backends import open_link
from systolica_sim.errors import SimulationError

PROBE = Path(__file__).with_name("bus_probe.v")
OPEN_PROBE = """
    import signal, sys
    from pathlib import Path
    from systolica_hw.spec.config_file import PRESETS
    from systolica_sim.cocotb.process_link import CocotbProcessLink
    from systolica_hw.spec.memory_model import MemoryModel
    from systolica_sim.verilator import VerilatorLink

    arguments, verilog = (PRESETS["icebreaker"], MemoryModel()), Path(sys.argv[1])
    if sys.argv[2] == "verilator":
        link = VerilatorLink(*arguments, verilog=verilog)
    else:
        link = CocotbProcessLink(*arguments, "icarus", verilog=verilog)
"""


def test_memory_holds_what_was_written_amid_garbage(open_probe, backend):
    link = open_probe(backend).link
    before = link.read_memory(0, 16384)
    assert len(set(before)) == 256
    data = random.Random(0).randbytes(9000)
    link.write_memory(4001, data)
    assert link.read_memory(0, 16384) == before[:4001] + data + before[13001:]
    assert link.read_memory(link.memory.stop, 0) == b""


def test_time_passes_only_as_asked(open_probe, backend):
    probe = open_probe(backend)
    link = probe.link
    link.write_memory(0, link.read_memory(64, 64))
    assert (link.wait(0), link.cycle) == (False, 0)
    assert (link.wait(1100), link.cycle) == (False, 1100)
    probe.run(reads=1)
    assert link.cycle < 1300
    finished = link.cycle
    assert (link.wait(10**30), link.cycle) == (True, finished)


def test_an_unanswered_register_times_out(open_probe, backend):
    probe = open_probe(backend)
    with pytest.raises(SimulationError, match="did not answer a read of register 0xfc"):
        probe["never"]
    with pytest.raises(SimulationError, match="did not answer a write of register 0xfc"):
        probe.link.write_register(probe.offsets["never"], 0)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda link: link.read_memory(-1, 1),
        lambda link: link.read_memory(0, -1),
        lambda link: link.write_memory(link.memory.stop - 1, b"ab"),
        lambda link: link.read_register(2),
        lambda link: link.read_register(4096),
        lambda link: link.write_register(0, 1 << 32),
        lambda link: link.write_register(0, -1),
    ],
)
def test_bad_arguments_are_refused(open_probe, misuse):
    with pytest.raises(InputError):
        misuse(open_probe("verilator").link)


def test_a_closed_link_refuses_everything_but_closing(open_probe, backend):
    with open_probe(backend).link as link:
        link.close()
    for use in lambda: link.wait(1), lambda: link.read_memory(0, 1), lambda: link.cycle:
        with pytest.raises(SimulationError, match="closed"):
            use()


def test_an_unknown_backend_lists_the_known():
    with pytest.raises(InputError, match=r"'icarus'.*cocotb-icarus"):
        open_link("icarus", Config(), MemoryModel())


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_ctrl_c_stops_an_endless_wait_and_the_link_goes_on(python, simulator):
    script = """
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        link.wait(10**18)
    except KeyboardInterrupt:
        link.write_memory(0, b"alive")
        print(link.read_memory(0, 5).decode())
    """
    assert python(OPEN_PROBE + script, PROBE, simulator).communicate()[0] == "alive\n"


def test_a_killed_simulator_is_reported(open_probe):
    link = open_probe("cocotb-icarus").link
    os.kill(link.pid, signal.SIGKILL)
    with pytest.raises(SimulationError, match="icarus simulation was killed by signal 9"):
        link.wait(10)


def test_a_failed_check_in_the_simulator_comes_with_its_log(open_probe):
    with pytest.raises(SimulationError, match=r"(?s)stopped unexpectedly.*AssertionError"):
        open_probe("cocotb-icarus").run(reads=1, beats=2, address=4092)


def test_the_simulator_dies_with_its_parent(python, tmp_path, monkeypatch):
    # The simulator inherits the parent's output, so that pipe ends only once both are gone.
    inherit = """
    import os, subprocess
    witness, popen = os.dup(1), subprocess.Popen.__init__
    subprocess.Popen.__init__ = lambda *arguments, pass_fds=(), **options: popen(
        *arguments, pass_fds=[*pass_fds, witness], **options
    )
    """
    script = """
    print("waiting")
    link.wait(10**18)
    """
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    parent = python(inherit + OPEN_PROBE + script, PROBE, "icarus")
    assert parent.stdout.readline() == "waiting\n"
    parent.kill()
    assert parent.stdout.read() == ""
