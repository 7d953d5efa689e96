"""Programs that are slow for a known reason, which the analysis must name."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import systolica as sy
from systolica.analysis import bottleneck as advice
from systolica_hw.spec.isa import Engine


def operands(dev, m, n, k, b_bank=1):
    return (
        dev.accumulator((m, n)),
        dev.scratchpad((m, k), bank=0),
        dev.scratchpad((k, n), bank=b_bank),
    )


def long_load(dev):
    c, a, b = operands(dev, 3000, 5, 3)
    dev.stream.load(a, dev.empty(a.shape, np.int8))
    dev.stream.load(dev.scratchpad((50_000,)), dev.empty((50_000,), np.int8))
    dev.stream.load(b, dev.empty(b.shape, np.int8))
    dev.stream.matmul(c[:4], a[:4], b)


def full_queue_of_loads(dev):
    for _ in range(30):
        dev.stream.load(dev.scratchpad((4000,), bank=2 + _ % 2), dev.empty((4000,), np.int8))
    dev.stream.matmul(*operands(dev, 4, 5, 3))


def long_store(dev):
    c, a, b = operands(dev, 4, 5, 3)
    dev.stream.matmul(c, a, b)
    dev.stream.store(dev.empty((50_000,), np.int8), dev.scratchpad((50_000,)))


def slow_host(dev):
    c, a, b = operands(dev, 4, 5, 3)
    dev.stream.matmul(c, a, b)
    dev.stream.submit().wait()
    dev._link.wait(3000)
    dev.stream.matmul(c, a, b)


def tiny_commands(dev):
    c, a, b = operands(dev, 200, 5, 3)
    for row in range(200):
        dev.stream.matmul(c[row : row + 1], a[row : row + 1], b)


def product(*shape, **placement):
    return lambda dev: dev.stream.matmul(*operands(dev, *shape, **placement))


CASES = {
    "long load": (long_load, 32, "waiting_for_load", "bus_bits", "load"),
    "full queue": (full_queue_of_loads, 32, "waiting_for_load", "bus_bits", "load"),
    "long store": (long_store, 32, "waiting_for_store", "bus_bits", "store"),
    "far memory": (long_store, 2000, "waiting_for_store", "max_bursts", "store"),
    "first fetch": (product(4, 5, 3), 2000, "waiting_for_commands", "latency", "fetch"),
    "tiny commands": (tiny_commands, 200, "waiting_for_commands", "prefetch_depth", "fetch"),
    "slow host": (slow_host, 32, "waiting_for_host", "ring_commands", "fetch"),
    "one row": (product(1, 300, 3), 1, "waiting_for_weights", "cols", "matrix"),
    "narrow": (product(900, 1, 9), 32, "partial_tiles", "cols", "matrix"),
    "shallow": (product(900, 15, 1), 32, "partial_tiles", "rows", "matrix"),
    "full array": (product(900, 10, 9), 32, "computing", "rows", "matrix"),
}


@pytest.mark.parametrize(
    ("program", "latency", "cause", "setting", "path"), CASES.values(), ids=CASES
)
def test_the_bottleneck_is_named(record, program, latency, cause, setting, path):
    analysis = sy.analyze(record(program=program, memory=sy.MemoryModel(latency=latency))[0])
    bottleneck = analysis.bottleneck
    assert (bottleneck.cause, bottleneck.setting) == (cause, setting)
    assert bottleneck.share > 0.5 and setting in bottleneck.sentence
    assert analysis.critical_path.cycles[path] > analysis.cycles / 2


@pytest.mark.parametrize("program", [long_load, long_store, tiny_commands])
def test_a_wait_for_a_slow_main_memory_is_put_down_to_its_bandwidth(record, program):
    analysis = sy.analyze(record(program=program, memory=sy.MemoryModel(bandwidth=1))[0])
    assert analysis.bottleneck.setting == "bandwidth"
    assert analysis.bottleneck.sentence.endswith("try raising the bandwidth from 1.")


def test_a_bandwidth_above_the_bus_is_not_blamed(record):
    analysis = sy.analyze(record(program=long_load, memory=sy.MemoryModel(bandwidth=20))[0])
    assert analysis.bottleneck.setting == "bus_bits"
    assert analysis.roofline.ridge == 15 / 16


@pytest.mark.parametrize(("bandwidth", "setting"), [(0.9, "bandwidth"), (1.6, "rows")])
def test_a_well_used_array_is_the_bottleneck_unless_main_memory_is_busier(
    record, bandwidth, setting
):
    def program(dev):
        c, a, b = operands(dev, 900, 5, 3)
        for _ in range(20):
            dev.stream.load(dev.scratchpad((900,), bank=2), dev.empty((900,), np.int8))
            dev.stream.matmul(c, a, b)

    analysis = sy.analyze(record(program=program, memory=sy.MemoryModel(bandwidth=bandwidth))[0])
    assert analysis.utilization > 2 / 3
    assert analysis.bottleneck.setting == setting and "bandwidth" in analysis.bottleneck.sentence


@pytest.mark.parametrize("backend", ["verilator", "cocotb-icarus"])
def test_the_roof_is_that_of_the_bandwidth_which_reads_and_writes_share(record, backend):
    path, (run,) = record((4, 7, 5), memory=sy.MemoryModel(bandwidth=0.5), backend=backend)
    roofline = sy.analyze(path).roofline
    least_cycles = (run.bytes_read + run.bytes_written) / 0.5
    assert (roofline.bandwidth, roofline.bound) == (0.5, "memory")
    assert roofline.attainable == pytest.approx(run.macs / least_cycles)
    assert roofline.achieved == pytest.approx(roofline.attainable, rel=0.15)


def test_a_late_first_product_is_not_blamed_on_the_first_fetch(record):
    def program(dev):
        for _ in range(40):
            dev.stream.load(dev.scratchpad((16,), bank=2), dev.empty((16,), np.int8))
        product(4, 5, 3)(dev)

    analysis = sy.analyze(record(program=program, memory=sy.MemoryModel(latency=200))[0])
    assert analysis.bottleneck.setting == "prefetch_depth"


def test_a_depthwise_convolution_is_not_blamed_on_its_shape(record):
    def program(dev):
        dev.conv2d(np.ones((1, 12, 12, 15), np.int8), np.ones((15, 3, 3, 1), np.int8), groups=15)

    bottleneck = sy.analyze(record(program=program)[0]).bottleneck
    assert (bottleneck.cause, bottleneck.setting) == ("partial_tiles", None)
    assert "a row for each tap" in bottleneck.sentence


@pytest.mark.parametrize(
    ("ram", "adder", "setting"), [(1, 1, None), (3, 1, "ram_latency"), (2, 4, "adder_latency")]
)
def test_a_hazard_is_put_down_to_the_longer_latency(fst, ram, adder, setting):
    analysis = sy.analyze(fst)
    config = analysis.config.replace(ram_latency=ram, adder_latency=adder)
    given = advice._for_stall(replace(analysis, config=config), sy.Cause.ACCUMULATOR_HAZARD)
    assert given.setting == setting


def test_operands_in_one_bank_conflict(record):
    apart, together = (
        sy.analyze(record(program=product(20, 50, 30, b_bank=bank))[0]) for bank in (1, 0)
    )
    assert apart.breakdown["bank_conflict"] == 0
    assert together.breakdown["bank_conflict"] == together.cycles - apart.cycles > 0


def test_the_critical_path_follows_dependencies_and_skips_what_overlaps(record):
    def program(dev):
        c, a, b = operands(dev, 300, 5, 3)
        dev.stream.load(a, dev.empty(a.shape, np.int8))
        dev.stream.matmul(c, a, b)
        dev.stream.load(dev.scratchpad((64,), bank=2), dev.empty((64,), np.int8))
        dev.stream.store(dev.empty(c.shape, np.int32), c)

    analysis = sy.analyze(record(program=program)[0])
    commands, steps = analysis.commands, analysis.critical_path.steps
    assert [step.command for step in steps] == [None, 0, 1, 3]
    assert [step.start for step in steps[2:]] == list(commands.finish[:2] + 1)
    assert commands.engine.tolist() == [Engine.LOAD, Engine.MATRIX, Engine.LOAD, Engine.STORE]
    assert commands.text(1).startswith("matmul m=300 k=3 n=5")


@pytest.mark.parametrize("stall", [0, 0.6])
def test_commands_keep_their_order_and_the_path_covers_every_cycle(record, stall):
    memory = sy.MemoryModel(stall=stall)
    analysis = sy.analyze(record((90, 70, 50), (3, 200, 9), memory=memory)[0])
    commands, steps = analysis.commands, analysis.critical_path.steps
    assert commands.finished.all()
    assert (commands.dispatch < commands.start).all()
    assert (commands.start <= commands.oldest).all() and (commands.oldest <= commands.finish).all()
    for engine in analysis.config.engines:
        mine = commands.engine == engine
        assert (commands.oldest[mine][1:] > commands.finish[mine][:-1]).all()
    assert commands.finish.max() == analysis.cycles - 1
    assert all(one.start + one.cycles == other.start for one, other in pairwise(steps))
    assert sum(step.cycles for step in steps) == analysis.cycles
    for step in steps:
        if step.command is not None:
            assert commands.dispatch[step.command] <= step.start
            assert step.start + step.cycles - 1 <= commands.finish[step.command]
