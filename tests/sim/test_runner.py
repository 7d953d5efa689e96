from pathlib import Path

import pytest

from systolica_sim.cocotb.runner import LOG, RESULTS, SIMULATORS, build_simulation, run_bench
from systolica_sim.errors import SimulationError, ToolError

PROBE = Path(__file__).with_name("bus_probe.v")
BENCH = Path(__file__).with_name("probe_bench.py")


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("testcase", ["started_by_the_link", "with_its_own_clock_and_reset"])
def test_a_link_works_inside_a_users_bench(simulator, testcase):
    assert run_bench(PROBE, "systolica", BENCH, simulator, testcase=testcase) == 1


def test_a_failure_gives_the_seed_and_the_log(tmp_path):
    options = {"env": {"COMPLAINT": "too slow"}, "seed": 7, "directory": tmp_path}
    with pytest.raises(SimulationError, match=r"(?s)seed 7: 1 of 3 tests failed.*too slow"):
        run_bench(PROBE, "systolica", BENCH, "icarus", **options)
    assert {path.name for path in tmp_path.iterdir()} == {LOG, RESULTS}


@pytest.mark.parametrize(("module", "testcase"), [(BENCH, "misspelt"), ("no_such_module", ())])
def test_running_nothing_is_a_failure(module, testcase):
    with pytest.raises(SimulationError, match="no test ran"):
        run_bench(PROBE, "systolica", module, "icarus", testcase=testcase)


def test_a_build_is_keyed_by_the_verilog_and_not_its_path(tmp_path):
    def command(text):
        (tmp_path / PROBE.name).write_text(text)
        return build_simulation(tmp_path / PROBE.name, "systolica", "icarus").command

    original = build_simulation(PROBE, "systolica", "icarus").command
    assert command(PROBE.read_text()) == original != command(PROBE.read_text() + "// edited\n")


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_bad_verilog_gives_the_compilers_message(tmp_path, simulator):
    (tmp_path / "bad.v").write_text("module bad;\nassign = ;\nendmodule\n")
    with pytest.raises(ToolError, match=r"bad\.v:2.*syntax error"):
        build_simulation(tmp_path / "bad.v", "bad", simulator)
