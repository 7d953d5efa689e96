import random
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from cocotb import start_soon

from systolica.model.arithmetic import numbers
from systolica.model.matmul import run_matmul
from systolica_hw.rtl.matrix.engine import MatrixEngine
from systolica_hw.rtl.memory.banked import read_latency
from systolica_hw.rtl.memory.scratchpad import scratchpad_latency
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.formats import FORMATS
from systolica_hw.spec.isa import Matmul, Space
from systolica_hw.spec.registers import Activity, Fault
from systolica_hw.spec.sliding import filter_fits, stream_shape

from ..bench import bench_test, chance, now
from ..surroundings import answer_reads, decoded, finishes, write_bytes

BARE = {"unaligned": False, "dma_padding": False, "transposer": False, "windows": False}


def small(rows, cols, **keys):
    return Config(rows=rows, cols=cols, scratchpad_kib=2, accumulator_kib=4, **keys)


PIPELINED = {"ram_latency": 2, "multiplier_latency": 2, "adder_latency": 2}
CONFIGS = {
    "icebreaker": PRESETS["icebreaker"],
    "3x5": small(3, 5),
    "4x3_retimed": small(4, 3, retiming=2),
    "os_4x3_retimed": small(4, 3, dataflow="os", retiming=2),
    "5x2_pipelined": small(5, 2, cell_cols=2, **PIPELINED),
    "7x3_pipelined": small(7, 3, **PIPELINED),
    "1x2": small(1, 2),
    "3x2_direct": small(3, 2, transposer=False),
    "4x2_int4": small(4, 2, dtype="int4"),
    "2x3_int16": small(2, 3, dtype="int16"),
    "3x2_bfloat16": small(3, 2, dtype="bfloat16"),
    "2x2_e4m3": small(2, 2, dtype="float8_e4m3fn", multiplier_latency=1, adder_latency=1),
    "1x1_e5m2": small(1, 1, dtype="float8_e5m2", multiplier_latency=5, adder_latency=4),
    "os_3x5": small(3, 5, dataflow="os"),
    "os_1x1": small(1, 1, dataflow="os", accumulator_banks=1),
    "os_5x2_pipelined": small(5, 2, dataflow="os", **PIPELINED),
    "os_2x4_int4": small(2, 4, dataflow="os", dtype="int4"),
    "os_4x2_int16_bare": small(4, 2, dataflow="os", dtype="int16", **BARE),
    "os_2x2_bfloat16": small(2, 2, dataflow="os", dtype="bfloat16"),
    "os_1x2_e4m3": small(1, 2, dataflow="os", dtype="float8_e4m3fn", adder_latency=4),
    "os_3x1_e5m2_bare": small(3, 1, dataflow="os", dtype="float8_e5m2", adder_latency=2, **BARE),
}
TIMING = {
    "ws": "a_tile_takes_the_larger_of_m_and_k_with_no_gap_between_commands",
    "os": "a_chunk_takes_the_larger_of_m_and_k_with_no_gap_between_tiles_or_commands",
}
SHARED = (
    "random_products_are_exact_while_b_stalls",
    "a_row_is_not_read_before_its_last_write",
    "an_address_out_of_range_faults_and_never_finishes",
    "rows_that_wrap_around_are_not_written",
)
SLIDING = ("filters_mix_with_other_products", "a_stream_has_no_gap_between_strips_or_commands")


# Each format is quick in one dataflow, and slow in the other.
SLOW = {"2x3_int16", "3x2_bfloat16", "1x1_e5m2", "os_5x2_pipelined", "os_2x4_int4", "os_1x2_e4m3"}
SLOW |= {"7x3_pipelined", "1x2", "3x2_direct"}


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(config, id=name, marks=[pytest.mark.slow] * (name in SLOW))
        for name, config in CONFIGS.items()
    ],
)
def test_matrix_engine(simulate, config):
    sliding = SLIDING if config.has("depthwise") else ()
    simulate(MatrixEngine, config, testcase=(*SHARED, TIMING[config.dataflow], *sliding))


@pytest.mark.slow
@pytest.mark.parametrize("dataflow", TIMING)
@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("simulator", ["icarus"])
def test_every_format_on_a_larger_array(simulate, dtype, dataflow):
    test_matrix_engine(simulate, small(6, 4, dtype=dtype, dataflow=dataflow))


def random_operands(config, size):
    """Floats are mostly moderate, wherever they start, or else NaN would hide every mistake."""
    if not config.format.is_float:
        return random.randbytes(size)
    doubled = np.arange(256, dtype=np.uint8).repeat(2).reshape(256, 2)
    magnitudes = np.abs(numbers(doubled, config.dtype)[:, 0])
    moderate = np.flatnonzero((magnitudes > 2**-16) & (magnitudes < 2**16))
    pools = [moderate, [0x00, 0x80], [0x7C, 0x7F, 0xFC, 0xFF, 0x01]]
    return bytes(int(random.choice(pool)) for pool in random.choices(pools, [300, 30, 1], k=size))


def random_sums(config, size):
    if not config.format.is_float:
        return random.randbytes(size)
    return np.array([random.gauss(0, 1000) for _ in range(size // 4)], "<f4").tobytes()


class Memories:
    """As in the core, only B is ever kept waiting."""

    def __init__(self, bench, config, *, stall):
        row_bytes = config.accumulator.row_bytes
        self.scratchpad = random_operands(config, config.scratchpad.size)
        self.zeros = random.randbytes(config.table.rows * config.cols)
        self.accumulator = bytearray(random_sums(config, config.accumulator.size))

        def vector(port):
            return lambda address: self.scratchpad[address : address + port.data.width // 8]

        def sums(place):
            return bytes(self.accumulator[place.row * row_bytes :][:row_bytes])

        def zeros(row):
            return self.zeros[row * config.cols :][: config.cols]

        async def land(write):
            # Too late for a read that the same edge accepted.
            await bench.dut.clk.falling_edge
            write_bytes(self.accumulator, write.row * row_bytes, write, row_bytes)

        for port, latency, read, its_stall in [
            (bench.read_a, scratchpad_latency(config), vector(bench.read_a), 0),
            (bench.read_b, scratchpad_latency(config), vector(bench.read_b), stall),
            (bench.read_c, read_latency(config.accumulator, config.ram_latency), sums, 0),
            (bench.read_zero, read_latency(config.table, config.ram_latency), zeros, 0),
        ]:
            answer_reads(bench, port, latency, read, stall=its_stall)
        start_soon(bench.write_c.serve(lambda write: start_soon(land(write))))

    def copy(self):
        """As the model holds them."""
        return {
            Space.SCRATCHPAD: np.array(list(self.scratchpad), np.uint8),
            Space.ACCUMULATOR: np.array(self.accumulator, np.uint8),
            Space.B_ZERO: np.array(list(self.zeros), "<i4").view(np.uint8),
        }


async def check(bench, config, commands, *, stall=0.0):
    """Compare sums and MACs with the model's, and return the cycles in which vectors entered."""
    memories = Memories(bench, config, stall=stall)
    model, macs, working = memories.copy(), [], []

    async def watch():
        while True:
            await bench.tick()
            macs.append(bench.macs.get())
            if bench.status.activity.get() == Activity.WORKING:
                working.append(now())

    start_soon(watch())
    start_soon(bench.commands.put(map(decoded, commands), idle=stall))
    useful = 0
    async for command in finishes(bench, commands):
        useful += run_matmul(config, model, command)
    assert list(memories.accumulator) == model[Space.ACCUMULATOR].tolist()
    assert sum(macs) == useful * config.counters
    return working


def random_matmul(config, **chosen):
    def offset(limit):
        return random.randrange(0, limit, config.alignment)

    def factor():
        return random.choice([1, 1, 2]) if config.windows else 1

    fields = {
        "m": (random.randint(1, config.rows + 2), factor()),
        "k": (random.randint(1, 2 * config.tile_depth + 1), factor(), factor()),
        "n": random.randint(1, 2 * config.cols + 1),
        "a_address": offset(500),
        "b_address": offset(500),
        "b_stride": offset(30),
        "m_strides": (offset(30), offset(30) * config.windows),
        "k_strides": (offset(30) * config.windows, offset(30) * config.windows),
        "c_row": random.randrange(60),
        "c_stride": random.randint(3, 4),
        "accumulate": chance(0.7),
        "transpose_b": config.transposer and chance(0.5),
        "diagonal": config.windows and chance(0.2),
    }
    if fields["accumulate"] and chance(0.3):
        fields["c_stride"] = random.randint(0, 2)
    if config.zero_points:
        fields |= {flag: chance(0.5) for flag in ("a_unsigned", "b_unsigned", "b_zero_table")}
        fields |= {name: random.choice([0, 127, 128, 255, 77]) for name in ("a_zero", "b_zero")}
        fields |= {"table_row": random.randrange(8)}
    return Matmul(**fields | chosen)


def random_filter(config, **chosen):
    """Every field is set, also those that a sliding product ignores."""
    most = 1 << (config.rows - 1).bit_length()

    def pair(low, high):
        return random.randint(low, high), random.randint(low, high)

    while True:
        m, strips = pair(1, 3), random.randint(1, 2)
        fields = {
            "sliding": True,
            "b_constant": chance(0.2),
            "repeat": random.choice([1, random.randint(1, most)]),
            "m": m,
            "k": (random.randint(1, config.rows), 1, 1),
            "window": pair(1, min(most, 3)),
            "steps": pair(1, min(most, 3)),
            "tap_strides": pair(0, min(most - 1, 3)),
            "strips": strips,
            "strip_stride": random.randrange(100),
            "c_stride": 3,
            "c_strides": random.choice([(9, 27), (18, 9)]),
        }
        if filter_fits(command := random_matmul(config, **fields | chosen), config):
            return command


@bench_test
async def random_products_are_exact_while_b_stalls(bench, config):
    await check(bench, config, [random_matmul(config) for _ in range(20)], stall=0.3)


@bench_test
async def filters_mix_with_other_products(bench, config):
    commands = [random_filter(config) for _ in range(24)]
    # Without `sliding`, its fields change nothing.
    commands = [replace(each, sliding=chance(0.8), accumulate=True) for each in commands[:12]] + [
        replace(each, c_row=0) for each in commands[12:]
    ]
    await check(bench, config, commands, stall=0.2)


@bench_test
async def a_stream_has_no_gap_between_strips_or_commands(bench, config):
    long = {"m": (1, 4 * config.rows), "n": 1, "c_strides": (1, 40), "accumulate": False}
    commands = [random_filter(config, **long) for _ in range(3)]
    reads = await check(bench, config, commands)
    tiles = sum(each.strips for each in commands)
    vectors = sum(each.strips * np.prod(stream_shape(each)) for each in commands)
    assert len(reads) == vectors
    assert reads[-1] + 1 - reads[0] == vectors + (tiles - 1) * config.handover_cycles


@bench_test
async def a_row_is_not_read_before_its_last_write(bench, config):
    one_row = {"n": 1, "c_row": 0, "c_stride": 0, "accumulate": True}
    commands = [
        random_matmul(config, m=(m, 1), k=(k, 1, 1), **one_row)
        for m in (1, 2, 3)
        for k in (1, 1, 1, 4 * config.rows + 1)
    ]
    overlapping = {"n": 1, "k": (1, 1, 1), "c_stride": 1, "accumulate": True}
    commands += [
        random_matmul(config, m=(random.randint(1, 5), 1), c_row=random.randrange(4), **overlapping)
        for _ in range(20)
    ]
    await check(bench, config, commands)


@bench_test
async def a_tile_takes_the_larger_of_m_and_k_with_no_gap_between_commands(bench, config):
    rows, cols = config.rows, config.cols
    shapes = [(rows + 2, rows), (rows, rows), (1, rows), (2, max(rows - 1, 1)), (rows, 1), (1, 1)]
    late = config.handover_cycles
    each, plain = 3, {"accumulate": False, "transpose_b": False, "c_stride": 2}
    commands = [
        random_matmul(config, m=(m, 1), k=(k, 1, 1), n=2 * cols, **plain)
        for m, k in shapes
        for _ in range(each)
    ]
    reads = await check(bench, config, commands)
    for m, k in shapes:
        mine, reads = reads[: 2 * each * m], reads[2 * each * m :]
        assert {b - a for a, b in pairwise(mine[::m])} == {max(m + late, k + 2 * late)}, (m, k)


@bench_test
async def a_chunk_takes_the_larger_of_m_and_k_with_no_gap_between_tiles_or_commands(bench, config):
    rows, cols, depth = config.rows, config.cols, config.tile_depth
    shortest = depth * -(-config.adder_latency // depth)
    commands = [
        random_matmul(config, m=(m, 1), k=(k, 1, 1), n=n, c_row=c_row, c_stride=2, accumulate=True)
        for m, k, n, c_row in [
            (2 * rows, shortest, 2 * cols, 0),
            (rows, shortest, cols, 4 * rows),
            (rows + 1, 2 * shortest, cols + 1, 6 * rows),
            (1, shortest, 1, 0),
        ]
    ]
    # The first chunk has nothing to hide behind, so it must be the slowest to read.
    commands[0] = replace(commands[0], transpose_b=False)
    steps = await check(bench, config, commands)
    # A chunk of one step is too short to hide the cycle that starts a command.
    gaps = len(commands) - 1 if depth == 1 else 0
    gaps += (14 - 1) * 2 * config.handover_cycles
    assert (len(steps), steps[-1] + 1 - steps[0]) == (14 * shortest, 14 * shortest + gaps)

    if config.adder_latency == 1:
        await bench.commands.put([decoded(Matmul(m=(4 * rows, 1), c_stride=1))])
        await anext(finishes(bench, [None]))
        assert {b - a for a, b in pairwise(steps[-4:])} == {rows}


@bench_test
async def rows_that_wrap_around_are_not_written(bench, config):
    memories, rows = Memories(bench, config, stall=0), config.accumulator.rows
    before = memories.accumulator[: -config.accumulator.row_bytes]
    start_soon(bench.commands.put([decoded(Matmul(c_row=rows - 1, c_stride=rows - 1, m=(8, 1)))]))
    await bench.tick(100)
    assert bench.status.fault.get() == Fault.BAD_ADDRESS
    assert memories.accumulator.startswith(before)


@bench_test
async def an_address_out_of_range_faults_and_never_finishes(bench, config):
    Memories(bench, config, stall=0)
    end = config.scratchpad.size - config.alignment
    too_many = 8 * config.alignment // config.format.bits + 1
    commands = [
        Matmul(a_address=end, k=(too_many, 1, 1)),
        Matmul(a_address=end, k=(config.scratchpad.size, *[1 + 999 * config.windows] * 2)),
        Matmul(b_address=end, n=too_many),
        Matmul(c_row=config.accumulator.rows - 1, c_stride=1, m=(2, 1)),
    ]
    if config.transposer:
        commands.append(Matmul(b_address=end, k=(too_many, 1, 1), transpose_b=True))
    if config.zero_points:
        last = config.table.rows - 1
        commands.append(Matmul(b_zero_table=True, table_row=last, n=config.cols + 1))
    if config.has("depthwise") and config.rows > 2:
        slide, rows = partial(Matmul, sliding=True), config.rows
        commands += [
            slide(a_address=end, window=(2, 1), m_strides=(1, 0)),
            slide(a_address=end, n=3, repeat=2),
            slide(strips=2, c_row=1, c_strides=(0, config.accumulator.rows - 1)),
            slide(k=(rows + 1, 1, 1)),
            slide(k=(1, 2, 1)),
            slide(k=(2, 1, 1), window=(3, 1), tap_strides=(1, 0)),
            slide(m=(rows, 1), window=(1, 2), c_stride=1),
            slide(m=(65, 1), window=(1, 2), c_stride=1, c_row=0),
        ]
    for command in commands:
        offering = start_soon(bench.commands.put([decoded(command)]))
        for _ in range(100 + 2 * command.m[0]):
            await bench.tick()
            assert not bench.status.finished, command
        assert bench.status.fault.get() == Fault.BAD_ADDRESS, command
        offering.cancel()
        await bench.restart()
        await bench.tick()
