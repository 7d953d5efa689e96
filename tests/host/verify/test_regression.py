import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from systolica.cli import main
from systolica.cli import verify as command_line
from systolica.verify import Report, regression, verify
from systolica.verify.coverage import bins
from systolica.verify.jobs import Job, Outcome, Run
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS, load_config
from systolica_sim.cocotb.runner import LOG
from systolica_sim.errors import SimulationError
from systolica_sim.verilog import cached_verilog

ICEBREAKER = PRESETS["icebreaker"]
RAGGED = Config(rows=3, cols=5)


@pytest.fixture
def systolica(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def systolica(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return stop.value.code or 0, *capsys.readouterr()

    return systolica


@pytest.fixture
def broken(tmp_path):
    """Makes the iCEBreaker's Verilog with one piece of text replaced."""

    def broken(old, new):
        text = cached_verilog(ICEBREAKER).read_text()
        assert old in text
        (tmp_path / "broken.v").write_text(text.replace(old, new, 1))
        return tmp_path / "broken.v"

    return broken


def explained(report):
    return [report.explain(each) for each in report.failures]


def test_whole_regression_passes_in_verilator_and_hits_every_bin():
    report = verify(ICEBREAKER, "verilator", jobs=1)
    assert explained(report) == []
    assert report.missed == []


def test_slice_passes_in_icarus_with_every_optional_part():
    only = ["random.program", "products.operand_modes", "rescale.corners", "faults.*_errors"]
    report = verify(RAGGED, "icarus", seeds=range(3), only=only, jobs=1)
    assert explained(report) == []
    assert len(report.outcomes) == 8


def test_stray_products_bring_no_x_out_of_memories_that_start_unwritten():
    report = verify(Config(rows=4, cols=4), "icarus", only=["faults.matrix_addresses"], jobs=1)
    assert explained(report) == []


@pytest.mark.slow
def test_cores_show_no_x_on_a_bus_that_has_yet_to_carry_a_write():
    config = ICEBREAKER.replace(rows=2, cols=2, cores=3, scratchpad_stores=True)
    report = verify(config, "icarus", only=["transfers.local_stores"], jobs=1)
    assert explained(report) == []


@pytest.mark.parametrize(
    "config",
    [
        ICEBREAKER.replace(retiming=2, scratchpad_stores=True, max_bursts=32, max_burst_beats=1),
        pytest.param(
            Config(rows=5, cols=3, dtype="int16", retiming=2, ram_latency=2, accumulator_banks=4),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["bursts of one beat", "int16"],
)
def test_full_rate_allows_for_rows_and_bursts_that_settle(config):
    report = verify(config, "icarus", seeds=range(12, 12), only=["bus.full_rate"], jobs=1)
    assert explained(report) == []


@pytest.mark.slow
def test_fetches_leave_the_memory_room_for_all_bursts_in_flight():
    config = ICEBREAKER.replace(max_burst_beats=1, max_bursts=32, retiming=2)
    assert explained(verify(config, "icarus", only=["bus.in_flight"], jobs=1)) == []


@pytest.mark.slow
def test_notifications_allow_for_a_deep_prefetch_over_a_narrow_bus():
    deep = {"ring_commands": 64, "prefetch_depth": 64, "queue_depth": 16, "max_bursts": 256}
    config = ICEBREAKER.replace(max_burst_beats=1, retiming=0, **deep)
    assert explained(verify(config, "icarus", only=["registers.notifications"], jobs=1)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "simulator"),
    [
        (Config(rows=4, cols=4), "icarus"),
        (RAGGED, "icarus"),
        (Config(rows=5, cols=2, bus_bits=64), "icarus"),
        (Config(), "verilator"),
    ],
    ids=str,
)
def test_whole_regression_passes_and_hits_every_bin(config, simulator):
    report = verify(config, simulator)
    assert explained(report) == []
    assert report.missed == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("m_axi_wlast = ", "m_axi_wlast = 1 | ", r"wlast is 1 on beat 1 of \d+, at [\d,]+ ns"),
        ("m_axi_arprot = ", "m_axi_arprot = !m_axi_arvalid ? 3'bx : ", "m_axi_arprot is XXX"),
        ("(m_axi_bvalid)", "(1'b0)", r"no command has finished(.|\n)*store engine: BUS"),
    ],
)
def test_broken_port_fails(broken, old, new, message):
    design = broken(old, new)
    report = verify(ICEBREAKER, "icarus", only=["registers.counts"], verilog=design)
    assert re.search(message, report.failures[0].failure)
    assert not any(count for hits in report.coverage.values() for count in hits.values())


def test_failure_tells_how_to_see_it_again(broken, systolica, monkeypatch, tmp_path):
    design = broken("m_axi_wdata = ", "m_axi_wdata = ~32'h100 & ")
    monkeypatch.setattr(regression, "cached_verilog", lambda *_, **__: design)
    status, out, errors = systolica(
        "verify --sim icarus --config icebreaker --only random.program --only registers.interrupts "
        "--seed 7 --seeds 1 --jobs 1 --junit results.xml"
    )
    assert (status, errors.splitlines()[-1]) == (1, "error: 1 of 2 tests failed")
    assert "differ from the model's" in out
    assert re.search(r"Program:\n +load +scratchpad(.|\n)*\n +store +accumulator", out)
    assert (tmp_path / re.search(r"Waveform: +(.*)", out)[1]).stat().st_size > 1000

    suite = ElementTree.parse(tmp_path / "results.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    (failed,) = suite.findall("testcase[failure]")
    assert (failed.get("classname"), failed.get("name")) == ("random", "program[7]")

    line = re.search(r"Reproduce: systolica (.*)", out)[1]
    status, again, _ = systolica(f"{line} --json")
    (failure,) = json.loads(again)["failures"]
    assert (status, failure["message"]) == (1, failed.find("failure").get("message"))


def test_failure_is_reported_although_it_cannot_be_traced(broken, tmp_path):
    design, taken = broken("m_axi_wdata = ", "m_axi_wdata = ~32'h100 & "), tmp_path / "a file"
    taken.touch()
    options = {
        "seeds": range(7, 8),
        "only": ["random.program"],
        "waveforms": taken,
        "verilog": design,
    }
    (failed,) = verify(ICEBREAKER, "icarus", **options).failures
    assert re.search(r"differ from the model's(.|\n)*could not be traced", failed.failure)


@pytest.mark.parametrize(
    ("at_a_store", "message"),
    [
        ("kept <= 1'bx", "m_axi_arprot is 00X"),
        ("$finish", "prematurely"),
    ],
)
def test_failing_run_fails_only_itself(broken, at_a_store, message):
    # Like the design's own data registers, this one keeps its value through a reset.
    register = f"reg kept = 0; always @(posedge clk) if (m_axi_wvalid) {at_a_store};"
    design = broken("assign m_axi_arprot = ", f"{register} assign m_axi_arprot = kept ^ ")
    stores, only_loads = Run("registers.counts", 0), Run("registers.interrupts", 0)
    runs = only_loads, stores, only_loads, stores, only_loads
    outcomes = Job(ICEBREAKER, "icarus", runs, design)()
    assert [(each.run, bool(each.failure)) for each in outcomes] == [
        (run, run == stores) for run in runs
    ]
    assert all(message in each.failure for each in outcomes[1::2])
    assert [each.cut_short for each in outcomes] == [
        run == stores and at_a_store == "$finish" for run in runs
    ]


def test_killed_simulator_cuts_its_run_short(monkeypatch, tmp_path):
    def killed(*_, directory, **__):
        (directory / LOG).write_text("Killed")
        raise SimulationError("it was killed")

    monkeypatch.setattr("systolica.verify.jobs.run_bench", killed)
    (outcome,) = Job(ICEBREAKER, "icarus", (Run("bus.stalls", 0),), tmp_path / "design.v")()
    assert outcome.cut_short
    assert re.search(r"stopped before the end of this test:\s+Killed", outcome.failure)


@pytest.mark.parametrize(("cut_short", "cause"), [(True, "killed"), (False, "an earlier test")])
def test_failure_that_does_not_repeat_is_explained(monkeypatch, tmp_path, cut_short, cause):
    def fails_unless_traced(job):
        (run,) = job.runs
        return [Outcome(run) if job.trace else Outcome(run, "it failed", cut_short=cut_short)]

    monkeypatch.setattr(Job, "__call__", fails_unless_traced)
    report = verify(ICEBREAKER, "icarus", only=["bus.stalls"], jobs=1, waveforms=tmp_path)
    (failed,) = report.failures
    assert re.fullmatch(rf"it failed\nIt passes when run alone, so .*{cause}.*", failed.failure)


def test_job_may_stop_at_its_first_failure(broken):
    runs = Run("registers.interrupts", 0), Run("registers.counts", 0), Run("bus.stalls", 0)
    design = broken("m_axi_wlast = ", "m_axi_wlast = 1 | ")
    outcomes = Job(ICEBREAKER, "icarus", runs, design, stop_at_failure=True)()
    assert [bool(each.failure) for each in outcomes] == [False, True]


def test_passing_run_prints_coverage(systolica):
    status, out, _ = systolica("verify --sim icarus --config icebreaker --only products.extremes")
    assert status == 0
    assert re.search(r"products +[1-9]\d*/\d+", out)
    assert "1 of 1 passed" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sim vcs", "no simulator is called 'vcs'"),
        ("--only nothing", "no test of this configuration matches 'nothing'"),
        ("--config icebreaker --only rescale", "no test of this configuration matches"),
        ("--only random.program --seeds 0", "nothing to run"),
        ("--seeds -1", "--seeds"),
        ("--jobs 0", "--jobs"),
        ("--chips 2", "a ring of 2 chips needs links = true"),
        ("--chips 9 --set links=true", "at most 8"),
        ("--chips 2 --set links=true --sim icarus", "icarus simulates one chip"),
        ("--chips 2 --set links=true --only faults", "there are ring.program"),
        ("--chips 2 --set links=true --set addr_bits=16 --set scratchpad_kib=8", "at least 17"),
        ("--junit missing/results.xml", "cannot write missing/results.xml"),
        ("--config icebreaker --set addr_bits=16 --set ring_commands=1024", "past the ring"),
    ],
)
def test_bad_input_is_refused(systolica, options, message):
    status, out, errors = systolica(f"verify {options}")
    assert (status, out) == (2, "")
    assert message in re.sub(r"\x1b\[[\d;]*m", "", errors)


@pytest.mark.parametrize("config", [Config(), RAGGED, ICEBREAKER.replace(rescale_lanes=2)], ids=str)
def test_reproducing_command_names_the_configuration(config):
    line = Report(config, "icarus", ()).command(Run("bus.stalls", 3))
    preset = re.search(r"--config (\S+)", line)
    settings = re.findall(r"--set (\S+)", line)
    assert load_config(preset[1] if preset else "default", settings) == config


def test_bins_are_those_of_the_configuration():
    assert "transpose_b" in bins(Config())["products"]
    assert "transpose_b" not in bins(ICEBREAKER)["products"]
    assert all(len(set(names)) == len(names) for names in bins(Config()).values())


def test_command_line_has_the_library_default():
    assert range(command_line.DEFAULT_SEEDS) == regression.DEFAULT_SEEDS
