"""The trace against the hardware's counters, and against sums done on paper."""

import math

import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import Activity
from systolica_sim.backends import open_link

from ..traces import as_counters

slow = pytest.mark.slow
RECORDERS = [
    ("verilator", "fst"),
    ("cocotb-icarus", "fst"),
    ("cocotb-icarus", "vcd"),
    pytest.param("verilator", "vcd", marks=slow),
    pytest.param("cocotb-verilator", "fst", marks=slow),
    pytest.param("cocotb-verilator", "vcd", marks=slow),
]


def check_runs(path, shapes, runs):
    whole = sy.analyze(path)
    assert whole.complete and not whole.warnings
    assert as_counters(whole) == {
        key: sum(run.counters[key] for run in runs) for key in runs[0].counters
    }
    assert [each.macs for each in whole.runs] == list(map(math.prod, shapes))
    assert sum(whole.breakdown.values()) == whole.cycles
    assert sum(whole.overlap.cycles.values()) == whole.cycles
    assert len(whole.commands) == sum(run.commands for run in runs)
    for number, run in enumerate(runs):
        alone = sy.analyze(path, run=number)
        assert as_counters(alone) == run.counters
        assert alone.utilization == run.utilization
        assert np.array_equal(
            alone.series.cause, whole.series.cause[whole.timeline.runs[number].place]
        )
    return whole


@pytest.mark.parametrize(("backend", "suffix"), RECORDERS)
def test_ragged_products_under_stalls_equal_the_counters(record, backend, suffix):
    shapes, memory = [(7, 11, 8), (1, 1, 1)], sy.MemoryModel(latency=9, stall=0.4, seed=3)
    path, runs = record(*shapes, name=f"a.{suffix}", backend=backend, memory=memory)
    analysis = check_runs(path, shapes, runs)
    assert analysis.config == sy.Config(rows=3, cols=5)
    assert analysis.clock_period_ns == 10


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_random_products_equal_the_counters(record, seed, serial):
    shapes = np.random.default_rng(seed).integers(1, 70, (3, 3)).tolist()
    memory = sy.MemoryModel(latency=1 + 20 * seed, stall=seed / 5, seed=seed)
    path, runs = record(*shapes, memory=memory, serial=serial)
    analysis = check_runs(path, shapes, runs)
    assert (analysis.overlap.ratio == 0) == serial


@slow
@pytest.mark.parametrize(
    "config",
    [
        sy.load_config("icebreaker").replace(counters=True),
        sy.Config(rows=1, cols=1),
        sy.Config(rows=2, cols=64, bus_bits=512, ram_latency=3, adder_latency=2),
    ],
    ids=str,
)
def test_other_configurations_equal_the_counters(record, config):
    shapes = [(5, 68, 8)]
    path, runs = record(*shapes, config=config, backend="cocotb-icarus")
    assert check_runs(path, shapes, runs).config == config


def test_one_tile_on_the_default_array(record, tile):
    path, _ = record(program=tile(16, 16, 16), config=sy.Config(), backend="cocotb-icarus")
    analysis = sy.analyze(path)
    assert (analysis.macs, analysis.span) == (4096, 46)
    # The 16 longest of the 31 diagonals hold 192 PEs, and can be chosen in two ways.
    assert (analysis.fill, analysis.drain, analysis.runs[0].peak) == (22, 22, 192)
    assert [analysis.breakdown[key] for key in ("fill", "computing", "drain")] == [22, 2, 22]
    assert analysis.span_utilization == 16 / 46


@pytest.mark.parametrize(
    ("m", "n", "k", "fill", "drain"),
    [(20, 5, 3, 6, 6), (1, 5, 3, 2, 2), (9, 2, 2, 2, 2), (4, 1, 1, 0, 0)],
)
def test_a_wavefront_crosses_the_array(record, tile, m, n, k, fill, drain):
    analysis = sy.analyze(record(program=tile(m, n, k))[0])
    assert (analysis.span, analysis.fill, analysis.drain) == (m + k + n - 2, fill, drain)

    cycle, row, col = np.indices((analysis.cycles, 3, 5))
    vector = cycle - analysis.runs[0].lead - row - col
    expected = (vector >= 0) & (vector < m) & (row < k) & (col < n)
    assert np.array_equal(analysis.pe_activity(), expected)
    assert np.array_equal(analysis.series.active, expected.sum((1, 2)))
    assert np.array_equal(analysis.pe_macs, expected.sum(0))
    # The delay by which causes are shifted is the one that the hardware has.
    issued = np.argmax(analysis.series.activity[Engine.MATRIX] == Activity.WORKING)
    assert issued + analysis.probes.array_delay == analysis.runs[0].lead


def test_energy_prices_the_counts_of_one_tile(record, tile, tmp_path):
    path, (run,) = record(program=tile(20, 5, 3))
    energy = sy.analyze(path).energy
    # A and B are written and read; the sums are written and read.
    assert energy.sram_bytes == 2 * (20 * 3 + 3 * 5) + 2 * 20 * 5 * 4
    assert energy.arithmetic_pj == 2 * 300
    assert energy.sram_pj == energy.sram_bytes / 8 * 26
    assert energy.dram_pj == (run.bytes_read + run.bytes_written) / 8 * 1200

    (tmp_path / "costs.toml").write_text("integer_operation_pj = 0.25\ndram_64_bits_pj = 0")
    cheaper = sy.analyze(path, energy=tmp_path / "costs.toml").energy
    assert energy.total_pj - cheaper.total_pj == pytest.approx(450 + energy.dram_pj)


def test_every_cycle_costs_clock_and_leakage_and_every_idle_pe_costs_too(record, tile):
    path, (run,) = record(program=tile(20, 5, 3))
    costs = {"idle_pe_pj": 2, "pe_clock_pj": 3, "edge_clock_pj": 5, "clock_mhz": 250}
    leaks = {"pe_leakage_uw": 7, "edge_leakage_uw": 11, "sram_kib_leakage_uw": 13}
    energy = sy.analyze(path, energy=sy.EnergyTable(**costs, **leaks)).energy
    assert energy.idle_pj == 2 * (15 * run.cycles - 300)
    assert energy.clock_pj == run.cycles * (15 * 3 + 8 * 5)
    watts, seconds = (15 * 7 + 8 * 11 + 320 * 13) * 1e-6, run.cycles / 250e6
    assert energy.leakage_pj == pytest.approx(watts * seconds * 1e12)


def test_bubbles_bus_and_roofline_of_weight_bound_tiles(record, tile):
    path, (run,) = record(program=tile(1, 30, 3))
    analysis = sy.analyze(path)
    # Six vectors, one every three cycles, which is how long a tile's weights take.
    assert analysis.engines["matrix"].bubble_ratio == 1 - 6 / 16
    assert analysis.read.bytes_per_cycle == run.bytes_read / run.cycles
    roofline = analysis.roofline
    assert (roofline.intensity, roofline.bound) == (90 / run.bytes_read, "memory")
    assert roofline.attainable == 16 * roofline.intensity > roofline.achieved == 90 / run.cycles


@pytest.mark.parametrize("backend", ["verilator", "cocotb-icarus"])
def test_a_fault_is_reported_and_the_next_run_is_exact(tmp_path, tile, backend):
    config = sy.Config(rows=3, cols=5)
    link = open_link(backend, config, sy.MemoryModel(), sy.Trace(tmp_path / "a.fst"))
    with link, sy.Device(config, link) as dev:
        source = dev.empty((64,), np.int8)
        addresses = range(source.address, source.address + 64)
        link.set_response(addresses, Response.SLVERR)
        dev.stream.load(dev.scratchpad((64,)), source)
        with pytest.raises(sy.FaultError):
            dev.stream.submit().wait()
        link.set_response(addresses, Response.OKAY)
        with dev.measure():
            tile(4, 5, 3)(dev)
    analysis = sy.analyze(tmp_path / "a.fst")
    assert [run.ending for run in analysis.runs] == ["fault", "finished"]
    assert analysis.complete
    assert analysis.warnings == ("Run 0 met the fault SLVERR in the load engine.",)
    assert analysis.breakdown["halted"] > 0
    assert analysis.commands.finished.tolist() == [False, True, True, True, True]
    assert as_counters(sy.analyze(tmp_path / "a.fst", run=1)) == dev.last_run.counters
