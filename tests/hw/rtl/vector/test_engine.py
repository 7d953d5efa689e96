import dataclasses
import random
from functools import partial

import numpy as np
import pytest
from cocotb import start_soon

from systolica.model.vector import run_vector
from systolica_hw.rtl.memory.banked import read_latency
from systolica_hw.rtl.memory.scratchpad import scratchpad_latency
from systolica_hw.rtl.vector.engine import VectorEngine
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Element, Lookup, Operation, Reduction, Space, Vector
from systolica_hw.spec.registers import Activity, Fault
from systolica_hw.spec.vector import issue_cycles, operands

from ..bench import bench_test, chance, now
from ..surroundings import WithRescaler, answer_reads, decoded, finishes, write_bytes

SMALL = Config(rows=2, scratchpad_kib=8, accumulator_kib=16)
CONFIGS = [
    pytest.param(SMALL.replace(cols=5, bus_bits=64, ram_latency=2), id="ragged"),
    pytest.param(
        SMALL.replace(cols=8, vector_lanes=2, scratchpad_banks=1, multiplier_latency=3), id="narrow"
    ),
    pytest.param(
        SMALL.replace(cols=8, bus_bits=32, retiming=2, ram_latency=3, multiplier_latency=4),
        id="retimed",
        marks=pytest.mark.slow,
    ),
    pytest.param(
        SMALL.replace(cols=3, accumulator_banks=1, retiming=2),
        id="retimed_short",
        marks=pytest.mark.slow,
    ),
    pytest.param(SMALL, id="wide", marks=pytest.mark.slow),
    pytest.param(SMALL.replace(cols=1, bus_bits=32), id="single", marks=pytest.mark.slow),
    pytest.param(SMALL.replace(cols=6, bus_bits=32), id="thin_bus", marks=pytest.mark.slow),
]
EDGES = [0, 1, -1, 2, 255, -256, 2**30, -(2**30), 2**31 - 1, -(2**31)]


@pytest.mark.parametrize("config", CONFIGS)
def test_vector_engine(simulate, config):
    simulate(partial(WithRescaler, VectorEngine, "vector"), config)


def number(bits):
    """A signed number of any size up to `bits`."""
    return random.randrange(-(1 << bits - 1), 1 << bits - 1) >> random.randrange(bits)


class Memories:
    """What the engine reads and writes is `chip`. The model works on `expected`."""

    def __init__(self, bench, config, *, stall):
        def garbage(size):
            words = [random.choice(EDGES) if chance(0.2) else number(32) for _ in range(size // 4)]
            return np.array(words, "<i4").view(np.uint8)

        scratchpad, sums = garbage(config.scratchpad.size), garbage(config.accumulator.size)
        self.chip = {Space.SCRATCHPAD: scratchpad, Space.ACCUMULATOR: sums}
        self.expected = {space: data.copy() for space, data in self.chip.items()}
        row_bytes = config.accumulator.row_bytes

        def vector(address):
            return scratchpad[address:][: config.bus_bytes].tobytes()

        def row(place):
            return sums[place.row * row_bytes :][:row_bytes].tobytes()

        def write_beat(beat):
            write_bytes(scratchpad, beat.address, beat, config.bus_bytes)

        def write_row(write):
            write_bytes(sums, write.row * row_bytes, write, row_bytes)

        row_latency = read_latency(config.accumulator, config.ram_latency)
        answer_reads(bench, bench.read_scratchpad, scratchpad_latency(config), vector, stall=stall)
        answer_reads(bench, bench.read_accumulator, row_latency, row, stall=stall)
        start_soon(bench.write_scratchpad.serve(write_beat, stall=2 * stall))
        start_soon(bench.write_accumulator.serve(write_row, stall=2 * stall))


async def check(bench, config, commands, *, stall):
    """Each result is compared in the cycle in which it finishes, and all of memory at the end."""
    memories, commands = Memories(bench, config, stall=stall), list(placed(config, commands))
    start_soon(bench.commands.put(map(decoded, commands), idle=stall))
    async for command in finishes(bench, commands):
        run_vector(config, memories.expected, command)
        y = operands(command, config)["y"]
        got, expected = (
            x[y.type.space][y.start : y.stop] for x in (memories.chip, memories.expected)
        )
        assert got.tobytes() == expected.tobytes(), command
    for space, data in memories.chip.items():
        assert data.tobytes() == memories.expected[space].tobytes()


def placed(config, commands):
    """The commands, writing one place after another in the upper half of each memory."""
    sizes = {Space.ACCUMULATOR: config.accumulator.rows, Space.SCRATCHPAD: config.scratchpad.size}
    free = {space: size // 2 for space, size in sizes.items()}
    for command in commands:
        kind, space = command.y_type, command.y_type.space
        run = -(-command.n // config.cols) if kind is Element.SUM else kind.bytes * command.n + 1
        size = run * command.m[0] * command.m[1]
        start = free[space] if free[space] + size <= sizes[space] else sizes[space] // 2
        free[space] = start + size
        yield dataclasses.replace(command, y_address=start, y_strides=(run, run * command.m[0]))


def random_command(config, **fixed):
    """It reads the lower half of each memory."""
    n = random.choice([1, 2, config.cols, random.randint(1, 2 * config.cols + 3)])
    fields = {"n": n} | {
        name: tuple(random.choice([1, 1, 2, 3]) for _ in range(2)) for name in ("m", "window")
    }
    flags = ["across", "double_round", "masked", "clamped", "a_broadcast", "b_broadcast"]
    fields |= {name: chance(0.3) for name in flags}
    fields |= {"a_constant": chance(0.1), "b_constant": chance(0.3)}
    fields |= {f"{name}_type": random.choice(list(Element)) for name in "aby"}
    fields |= {
        "operation": random.choice(list(Operation)),
        "reduction": random.choice(list(Reduction)),
        "lookup": random.choice(list(Lookup)) if chance(0.12) else Lookup.NONE,
        "table_address": random.randrange(3000),
        "a_shift": random.choice([0, 0, random.randrange(32)]),
        "shift": random.choice([0, random.randrange(64), random.randint(24, 40)]),
        "multiplier": random.choice([1, random.choice(EDGES), number(32)]),
        "clamp": (number(9) // 2 - 100, number(9)),
        "diagonal": random.randint(-2, n),
        "zero_point": number(9),
        **{f"{name}_offset": random.choice([0, number(16)]) for name in "ab"},
    } | fixed
    for name in "ab":
        reach = 6 if fields[f"{name}_type"] is Element.SUM else 200
        fields[f"{name}_address"] = random.randrange(2 * reach)
        for strides in [f"{name}_strides", *["window_strides"] * (name == "a")]:
            fields[strides] = (random.randrange(reach), random.randrange(reach))
    return Vector(**fields)


@bench_test
async def random_commands_match_the_model_under_stalls(bench, config):
    await check(bench, config, [random_command(config) for _ in range(90)], stall=0.3)


@bench_test
async def every_operation_matches_on_whole_words(bench, config):
    plain = {"n": 24, "m": (2, 1), "window": (1, 1), "lookup": Lookup.NONE}
    plain |= dict.fromkeys(["across", "masked", "clamped", "a_constant", "a_broadcast"], False)
    plain |= {f"{name}_type": Element.SUM for name in "aby"}
    commands = [
        random_command(config, **plain, operation=operation, shift=shift)
        for operation in Operation
        for shift in (0, 31, 45, 63)
    ]
    await check(bench, config, commands, stall=0)


@bench_test
async def commands_take_their_issue_cycles(bench, config):
    commands, working = [random_command(config) for _ in range(15)], []
    # Only a command that follows a reduction across the lanes, and is none itself, can wait.
    commands.sort(key=lambda command: command.across)

    async def watch():
        while True:
            await bench.tick()
            working.extend([now()] * (bench.status.activity.get() == Activity.WORKING))

    start_soon(watch())
    await check(bench, config, commands, stall=0)
    cycles = sum(issue_cycles(command, config) for command in commands)
    # A command settles before its first step.
    assert working[-1] + 1 - working[0] == cycles - config.settle_cycles
    assert len(working) == cycles - len(commands) * config.settle_cycles


@bench_test
async def the_last_byte_is_reached_and_the_next_faults(bench, config):
    Memories(bench, config, stall=0)
    size, rows, cols = config.scratchpad.size, config.accumulator.rows, config.cols
    edges = [
        ({"a_address": size - 7, "n": 7}, {"n": 8}),
        ({"b_address": size - 4, "b_type": Element.INT32}, {"b_address": size - 3}),
        ({"y_address": size - 12, "y_type": Element.INT32, "n": 3}, {"n": 4}),
        ({"a_address": rows - 1, "a_type": Element.SUM, "n": cols}, {"n": cols + 1}),
        (
            {"y_address": rows - 2, "y_type": Element.SUM, "m": (1, 2), "y_strides": (0, 1)},
            {"m": (1, 3)},
        ),
        ({"window": (2, 1), "window_strides": (size - 1, 0)}, {"window": (65536, 65536)}),
        ({"lookup": Lookup.INT8, "table_address": size - 256}, {"table_address": size - 255}),
    ]
    for fields, step_too_far in edges:
        await bench.restart()
        legal = Vector(**{"y_address": 100} | fields)
        commands = [legal, dataclasses.replace(legal, **step_too_far)]
        sender, finished = start_soon(bench.commands.put(map(decoded, commands))), 0
        while not bench.status.fault.get():
            await bench.tick()
            finished += bool(bench.status.finished)
        sender.cancel()
        assert (finished, bench.status.fault.get()) == (1, Fault.BAD_ADDRESS), fields
