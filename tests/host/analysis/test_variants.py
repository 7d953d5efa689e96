"""Several cores, the vector engine, and other dataflows, formats and cells."""

import json
import re
from collections import Counter
from itertools import pairwise

import pytest

import systolica as sy
from systolica.analysis.timeline import mean_cycles
from systolica.cli.analyze import analyze as print_analysis
from systolica_hw.spec.isa import Engine

from ..traces import as_counters, product

ICARUS = "cocotb-icarus"
LEAN = {"transposer": False, "windows": False, "zero_points": False, "vector_lanes": 0}


def test_each_core_equals_its_counters(uneven):
    analysis, run = uneven
    assert analysis.complete and as_counters(analysis) == run.counters
    assert analysis.utilization == run.utilization
    for core, counters in zip(analysis.cores, run.core_counters, strict=True):
        assert core.macs == counters["macs"] == analysis.pe_activity(core=core.number).sum()
        for name, use in core.engines.items():
            assert (use.busy, use.stall) == (counters[f"{name}_busy"], counters[f"{name}_stall"])
        assert sum(core.breakdown.values()) == run.cycles
    assert sum(analysis.breakdown.values()) == sum(analysis.overlap.cycles.values()) == run.cycles
    assert len(analysis.commands) == run.commands
    assert analysis.imbalance == pytest.approx(22 / (44 / 3) - 1)
    with pytest.raises(sy.InputError, match="there is no core 3"):
        analysis.pe_activity(core=3)


def test_cores_wait_for_the_slowest_and_the_critical_path_follows_it(uneven):
    analysis, _ = uneven
    at_barrier, at_end = (
        [core.breakdown[key] for core in analysis.cores]
        for key in ("waiting_for_barrier", "waiting_for_other_cores")
    )
    assert at_barrier[1] <= 2 and min(at_barrier[0], at_barrier[2]) > 100
    assert at_end[2] <= 1 and min(at_end[:2]) > 50

    commands, steps = analysis.commands, analysis.critical_path.steps
    barriers = [index for index in range(len(commands)) if commands.text(index).startswith("bar")]
    (passed,) = set(commands.finish[barriers])
    for step in steps:
        if step.command is not None and step.command not in barriers:
            assert commands.core[step.command] == (1 if step.start < passed else 2)
    assert all(one.start + one.cycles == other.start for one, other in pairwise(steps))
    assert sum(step.cycles for step in steps) == analysis.cycles
    # Between its last product and the barrier, the slowest core waits for its own store.
    assert analysis.cores[1].cause[passed - 10] == sy.Cause.WAITING_FOR_STORE


def test_every_report_shows_each_core(uneven, tmp_path, capsys):
    analysis, _ = uneven
    page, tracks = tmp_path / "a.html", tmp_path / "a.json"
    print_analysis(analysis.path, html=page, perfetto=tracks)
    out = capsys.readouterr().out
    assert "3 cores of 2×2" in out and re.search(r"(?m)^1 +704 ", out)
    for text in out, page.read_text():
        assert "50.0% more MACs than the mean" in text
    report = json.loads(json.dumps(analysis.as_dict()))
    assert [core["macs"] for core in report["cores"]] == [256, 704, 448]

    events = json.loads(tracks.read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    waits = Counter()
    for event in events:
        if event["name"] == "waiting for barrier":
            waits[names[event["pid"]]] += event["dur"]
    for core in analysis.cores:
        assert waits[f"core {core.number}"] == core.breakdown["waiting_for_barrier"]
    assert "-Core 2" in analysis.path.with_suffix(".gtkw").read_text()


def test_a_fault_names_its_core(record, three_cores):
    def program(dev):
        dev.cores[1].stream.enqueue(sy.Load(address=0xF000_0000))
        dev.barrier()
        with pytest.raises(sy.FaultError, match="core 1"):
            dev.submit().wait()

    analysis = sy.analyze(record(program=program, config=three_cores, backend=ICARUS)[0])
    assert analysis.warnings == ("Run 0 met the fault DECERR in the load engine of core 1.",)
    assert not analysis.breakdown["waiting_for_other_cores"]


def test_a_mean_keeps_the_total():
    tallies = [{"a": 5, "b": 0, "c": 0}, {"a": 0, "b": 5, "c": 0}, {"a": 0, "b": 1, "c": 4}]
    assert mean_cycles(tallies) == {"a": 2, "b": 2, "c": 1}


def test_the_array_waits_for_the_vector_engine(record):
    def program(dev):
        a, b = dev.scratchpad((8, 3), bank=0), dev.scratchpad((3, 5), bank=1)
        dev.stream.vector(dev.scratchpad((3000,), bank=2), 1)
        dev.stream.vector(a, 1)
        dev.stream.vector(b, 1)
        dev.stream.matmul(dev.accumulator((4, 5)), a[:4], b)

    path, (run,) = record(program=program, memory=sy.MemoryModel(latency=4), backend=ICARUS)
    analysis = sy.analyze(path)
    assert as_counters(analysis) == run.counters
    assert analysis.engines["vector"].commands == run.commands - 1
    assert (analysis.bottleneck.cause, analysis.bottleneck.setting) == (
        "waiting_for_vector",
        "cols",
    )
    assert analysis.critical_path.cycles["vector"] > 0.7 * run.cycles
    energy = analysis.energy
    assert energy.vector_pj == 2 * (3000 + 24 + 15) and energy.sram_bytes > 3039
    moved = 2 * 60 + energy.vector_pj + energy.sram_pj + energy.dram_pj
    standing = energy.idle_pj + energy.clock_pj + energy.leakage_pj
    assert energy.total_pj == pytest.approx(moved + standing)


def test_a_matrix_vector_product_crosses_an_output_stationary_row(record):
    config = sy.Config(rows=1, cols=8, dataflow="os", **LEAN)
    path, (run,) = record((1, 8, 8), config=config, backend=ICARUS)
    analysis = sy.analyze(path)
    assert as_counters(analysis) == run.counters
    assert (analysis.span, analysis.macs, analysis.fill, analysis.drain) == (15, 64, 7, 7)
    assert analysis.span_utilization == 64 / (8 * 15)
    assert [analysis.breakdown[key] for key in ("fill", "computing", "drain")] == [7, 1, 7]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "crossing", "sram_bytes", "pj"),
    [
        # Operands are written and read, as are the sums.
        ({"cell_cols": 2}, 1 + 1, 2 * (12 * 2 + 2 * 4) + 2 * 12 * 4 * 4, 1),
        ({"dtype": "int4"}, 1 + 3, (12 * 2 + 2 * 4) + 2 * 12 * 4 * 4, 1),
        ({"dtype": "int16"}, 1 + 3, 4 * (12 * 2 + 2 * 4) + 2 * 12 * 4 * 8, 1),
        ({"dtype": "bfloat16"}, 3 + 3, 4 * (12 * 2 + 2 * 4) + 2 * 12 * 4 * 4, 20),
    ],
    ids=str,
)
def test_cells_and_formats_set_the_crossing_and_the_energy(record, keys, crossing, sram_bytes, pj):
    config = sy.Config(rows=2, cols=4, rescale_lanes=0, bus_bits=32, **LEAN, **keys)
    path, (run,) = record(program=lambda dev: product(dev, 12, 4, 2), config=config, backend=ICARUS)
    analysis = sy.analyze(path)
    assert as_counters(analysis) == run.counters and analysis.config == config
    assert analysis.span == 12 + crossing
    assert analysis.breakdown["fill"] == analysis.breakdown["drain"] == analysis.fill == crossing
    assert (analysis.energy.sram_bytes, analysis.energy.arithmetic_pj) == (sram_bytes, 2 * 96 * pj)


def test_a_trace_from_before_the_newer_keys_opens(vcd, tmp_path):
    older = tmp_path / "older.vcd"
    newer = r"(?m)^.*\$var .*probe_(config_(cell_cols|retiming)|\w*vector)\w* .*\n"
    older.write_text(re.sub(newer, "", vcd.read_text()))
    assert older.stat().st_size < vcd.stat().st_size
    analysis = sy.analyze(older)
    assert analysis.complete and Engine.VECTOR not in analysis.config.engines
    assert analysis.breakdown == sy.analyze(vcd).breakdown
