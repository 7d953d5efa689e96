import math
import random
from itertools import pairwise

import numpy as np
import pytest
from cocotb import start_soon

from systolica_hw.rtl.matrix.engine import MatrixEngine
from systolica_hw.rtl.memory.banked import read_latency
from systolica_hw.rtl.memory.scratchpad import scratchpad_latency
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.isa import Matmul
from systolica_hw.spec.registers import Fault

from ..bench import bench_test, chance
from ..surroundings import answer_reads, decoded, finishes, write_bytes

SMALL = {"scratchpad_kib": 2, "accumulator_kib": 2}
CONFIGS = {
    "icebreaker": PRESETS["icebreaker"],
    "3x5": Config(rows=3, cols=5, **SMALL),
    "5x2_pipelined": Config(
        rows=5, cols=2, ram_latency=2, multiplier_latency=2, adder_latency=2, **SMALL
    ),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_matrix_engine(simulate, config):
    simulate(MatrixEngine, config)


class Memories:
    """As in the core, only B is ever kept waiting."""

    def __init__(self, bench, config, *, stall):
        self._config, row_bytes = config, config.accumulator.row_bytes
        self.scratchpad = random.randbytes(config.scratchpad.size)
        self.zeros = random.randbytes(config.table.rows * config.cols)
        self.accumulator = bytearray(random.randbytes(config.accumulator.size))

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

    def product(self, command):
        """`(A - a_zero) @ (B - b_zero)`, as the instruction set words it."""

        def offsets(sizes, strides):
            return np.array([np.dot(i[::-1], strides) for i in np.ndindex(sizes[::-1])])

        def numbers(data, unsigned):
            return np.frombuffer(bytes(data), np.uint8 if unsigned else np.int8).astype(np.int64)

        rows, cols = self._config.rows, self._config.cols
        j, c = np.ogrid[: math.prod(command.k), : command.n]
        a_at = np.add.outer(
            offsets(command.m, command.m_strides), offsets(command.k, (1, *command.k_strides))
        )
        b_at = c * command.b_stride + j if command.transpose_b else j * command.b_stride + c
        table = self.zeros[command.table_row * cols :][: command.n]
        a = numbers(self.scratchpad, command.a_unsigned)[command.a_address + a_at]
        b = numbers(self.scratchpad, command.b_unsigned)[command.b_address + b_at]
        a -= numbers([command.a_zero], command.a_unsigned)
        b -= numbers(table if command.b_zero_table else [command.b_zero], command.b_unsigned)
        if command.diagonal:
            b *= j % command.k[0] % rows == c % cols
        return a @ b


async def check(bench, config, commands, *, stall=0.0):
    memories = Memories(bench, config, stall=stall)
    expected = np.frombuffer(memories.accumulator, "<i4").copy()
    start_soon(bench.commands.put(map(decoded, commands), idle=stall))
    async for command in finishes(bench, commands):
        for i, sums in enumerate(memories.product(command)):
            row = expected[(command.c_row + i * command.c_stride) * config.cols :][: command.n]
            row[:] = (row * command.accumulate + sums).astype(np.int32)
    assert np.frombuffer(memories.accumulator, "<i4").tolist() == expected.tolist()


def random_matmul(config, **chosen):
    def offset(limit):
        return random.randrange(0, limit, config.alignment)

    def factor():
        return random.choice([1, 1, 2]) if config.windows else 1

    fields = {
        "m": (random.randint(1, 4), factor()),
        "k": (random.randint(1, 2 * config.rows + 1), factor(), factor()),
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
    if config.zero_points:
        fields |= {flag: chance(0.5) for flag in ("a_unsigned", "b_unsigned", "b_zero_table")}
        fields |= {name: random.choice([0, 127, 128, 255, 77]) for name in ("a_zero", "b_zero")}
        fields |= {"table_row": random.randrange(8)}
    return Matmul(**fields | chosen)


@bench_test
async def random_products_are_exact_while_b_stalls(bench, config):
    await check(bench, config, [random_matmul(config) for _ in range(20)], stall=0.3)


@bench_test
async def a_row_is_not_read_before_its_last_write(bench, config):
    one_row = {"n": 1, "c_row": 0, "c_stride": 0, "accumulate": True}
    commands = [
        random_matmul(config, m=(m, 1), k=(k, 1, 1), **one_row)
        for m in (1, 2, 3)
        for k in (1, 1, 1, 4 * config.rows + 1)
    ]
    await check(bench, config, commands)


@bench_test
async def a_tile_takes_the_larger_of_m_and_k_with_no_gap_between_commands(bench, config):
    rows, cols = config.rows, config.cols
    shapes = [(rows + 2, rows), (rows, rows), (1, rows), (2, rows - 1), (rows, 1), (1, 1)]
    each = 3
    commands = [
        random_matmul(
            config, m=(m, 1), k=(k, 1, 1), n=2 * cols, accumulate=False, transpose_b=False
        )
        for m, k in shapes
        for _ in range(each)
    ]
    await check(bench, config, commands)
    reads = bench.read_a.request.cycles
    for m, k in shapes:
        mine, reads = reads[: 2 * each * m], reads[2 * each * m :]
        assert {b - a for a, b in pairwise(mine[::m])} == {max(m, k)}, (m, k)


@bench_test
async def an_address_out_of_range_faults_and_never_finishes(bench, config):
    Memories(bench, config, stall=0)
    end, step = config.scratchpad.size - config.alignment, config.alignment
    commands = [
        Matmul(a_address=end, k=(step + 1, 1, 1)),
        Matmul(b_address=end, n=step + 1),
        Matmul(c_row=config.accumulator.rows - 1, c_stride=1, m=(2, 1)),
    ]
    if config.transposer:
        commands.append(Matmul(b_address=end, k=(2, 1, 1), transpose_b=True))
    if config.zero_points:
        last = config.table.rows - 1
        commands.append(Matmul(b_zero_table=True, table_row=last, n=config.cols + 1))
    for command in commands:
        await bench.commands.put([decoded(command)])
        while not bench.status.fault:
            assert not bench.status.finished, command
            await bench.tick()
        assert bench.status.fault.get() == Fault.BAD_ADDRESS
        await bench.restart()
        await bench.tick()
