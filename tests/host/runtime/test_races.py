import dataclasses
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica import Config, Load, Matmul, Space, Store
from systolica.runtime.ordering.dependencies import Dependencies
from systolica.runtime.ordering.regions import Region, regions
from systolica_hw.spec.isa import ENGINES, Engine

CONFIG = Config(rows=2, cols=2, queue_depth=1)
SUMS = Space.ACCUMULATOR

PLACES = st.integers(0, 3)
BOX = {
    "address": PLACES,
    "chip_address": PLACES,
    "space": st.sampled_from([Space.SCRATCHPAD, SUMS]),
}
COMMANDS = st.one_of(
    st.builds(Load, **BOX),
    st.builds(Store, **BOX, to_scratchpad=st.booleans()),
    st.builds(Matmul, a_address=PLACES, b_address=PLACES, c_row=PLACES, accumulate=st.booleans()),
)
PROGRAMS = st.lists(COMMANDS, min_size=6, max_size=16)
DISTANCES = st.sampled_from([None, None, None, *range(CONFIG.max_unfinished)])


def waiting(command, **waits):
    return dataclasses.replace(command, waits=tuple(waits.get(e.name.lower()) for e in Engine))


def pairs(program, config=CONFIG):
    return [race.positions for race in sy.find_races(program, config)]


def with_derived_waits(program, config=CONFIG):
    dependencies, derived = Dependencies(config), []
    for command in program:
        accesses = regions(command, config)
        waits = dependencies.waits(command.engine, accesses)
        dependencies.record(command.engine, accesses)
        derived.append(dataclasses.replace(command, waits=waits))
    return derived


def unordered_conflicts(program):
    """The racing pairs, from the graph of every start and finish."""
    precedes = {}

    def event(name, *causes):
        precedes[name] = set(causes).union(*(precedes[cause] for cause in causes))

    for n, command in enumerate(program):
        earlier = {e: [i for i in range(n)[::-1] if program[i].engine is e] for e in ENGINES}
        own = earlier[command.engine]
        bounded = [i for e in ENGINES for i in earlier[e][CONFIG.max_unfinished :]]
        bounded += own[CONFIG.max_unfinished - 1 :]
        waits = {e: command.waits[e] for e in ENGINES if command.waits[e] is not None}
        awaited = [i for engine, distance in waits.items() for i in earlier[engine][distance:]]
        event(
            ("start", n), *(("finish", i) for i in bounded + awaited), *(("start", i) for i in own)
        )
        event(("finish", n), ("start", n), *(("finish", i) for i in own))

    def conflict(first, second):
        accesses = regions(second, CONFIG)
        if first.engine is second.engine:
            accesses = [new for new in accesses if isinstance(second, Store) and not new.writes]
        return any(old.conflicts(new) for old in regions(first, CONFIG) for new in accesses)

    return {
        (i, j)
        for i, j in combinations(range(len(program)), 2)
        if ("finish", i) not in precedes["start", j] and conflict(program[i], program[j])
    }


@pytest.mark.parametrize(
    ("first", "second", "kind", "space"),
    [
        (Load(), Matmul(b_address=9), "RAW", Space.SCRATCHPAD),
        (Matmul(b_address=9), Load(), "WAR", Space.SCRATCHPAD),
        (Load(space=SUMS), Matmul(), "WAW", SUMS),
        (Load(space=SUMS), Matmul(accumulate=True), "RAW", SUMS),
        (Store(space=SUMS), Matmul(accumulate=True), "WAR", SUMS),
        (Store(chip_address=9), Load(), "RAW", None),
        (Load(space=Space.BIAS), Store(space=SUMS, bias=True, address=9), "RAW", Space.BIAS),
        (Store(space=SUMS, to_scratchpad=True), Store(), "RAW", Space.SCRATCHPAD),
    ],
)
def test_each_kind_is_named_and_a_wait_ends_it(first, second, kind, space):
    (race,) = sy.find_races([first, second], CONFIG)
    assert (race.kind, race.space, race.commands) == (kind, space, (first, second))
    assert not pairs([first, waiting(second, **{first.engine.name.lower(): 0})])


def test_a_race_reads_as_its_commands_and_its_bytes():
    program = [Load(chip_address=64), Load(chip_address=16, shape=(8, 1, 1, 1))]
    (race,) = sy.find_races(iter([*program, Matmul(b_address=20, n=9)]), CONFIG)
    assert str(race).splitlines() == [
        "RAW race on bytes 0x14 to 0x17 of scratchpad memory, between:",
        f"    1: {sy.disassemble(program[1])}",
        f"    2: {sy.disassemble(race.commands[1])}",
    ]


def test_interleaved_rows_do_not_race():
    rows = {"shape": (4, 8, 1, 1), "chip_strides": (8, 0, 0)}
    assert not pairs([Load(**rows), Store(**rows, chip_address=4, address=99)])
    assert pairs([Load(**rows), Store(**rows, chip_address=5, address=99)])


def test_order_passes_through_another_engine_and_along_ones_own():
    load, store = Load(), Store(chip_address=9)
    product, other_store = Matmul(a_address=5, b_address=5), Store(chip_address=9, address=9)
    assert pairs([load, product, waiting(store, matrix=0)]) == [(0, 2)]
    assert not pairs([load, waiting(product, load=0), waiting(store, matrix=0)])
    assert not pairs([load, waiting(other_store, load=0), store])


def test_dispatch_bounds_how_far_back_a_race_reaches():
    others = [Load(chip_address=9)] * CONFIG.max_unfinished
    assert pairs([Load(), *others[1:], Matmul()]) == [(0, CONFIG.max_unfinished)]
    assert not pairs([Load(), *others, Matmul()])


def test_the_work_for_a_command_does_not_grow_with_the_program(monkeypatch):
    comparisons = []
    monkeypatch.setattr(Region, "conflicts", lambda *both: comparisons.append(both))

    def work(rounds):
        comparisons.clear()
        pairs([Load(), Matmul(), Store()] * rounds)
        return len(comparisons)

    assert work(20) - work(10) == work(100) - work(90) > 0


@pytest.mark.parametrize(
    ("program", "config", "message"),
    [
        ([Load(), b"load"], CONFIG, "command 1 is b'load', and not a command"),
        ([waiting(Load(), store=9)], CONFIG, r"waits\[3\] = 9 is too large .* in command 0"),
        ([], "default", "config must be a Config, not str"),
    ],
)
def test_what_could_not_run_is_refused(program, config, message):
    with pytest.raises(sy.InputError, match=message):
        sy.find_races(program, config)


@settings(max_examples=50)
@given(PROGRAMS)
def test_derived_waits_never_race(program):
    assert not pairs(with_derived_waits(program))


@settings(max_examples=50)
@given(PROGRAMS)
def test_loosening_a_needed_wait_races(program):
    # No chain of other waits can stand in for the first that a program has.
    program = with_derived_waits(program)
    waits = [(n, e) for n, c in enumerate(program) for e in ENGINES if c.waits[e] is not None]
    assume(waits and program[waits[0][0]].engine is not waits[0][1])
    position, engine = waits[0]
    command, waits = program[position], list(program[position].waits)
    awaited = [n for n in range(position) if program[n].engine is engine][-1 - waits[engine]]
    waits[engine] = waits[engine] + 1 if waits[engine] + 1 < CONFIG.max_unfinished else None
    program[position] = dataclasses.replace(command, waits=tuple(waits))
    assert (awaited, position) in pairs(program)


@settings(max_examples=100)
@given(st.lists(st.tuples(COMMANDS, DISTANCES, DISTANCES, DISTANCES), min_size=6, max_size=16))
def test_any_waits_race_exactly_where_the_graph_of_events_has_no_path(drawn):
    program = [
        waiting(c, load=load, matrix=matrix, store=store) for c, load, matrix, store in drawn
    ]
    assert set(pairs(program)) == unordered_conflicts(program)


@pytest.mark.parametrize("removed", [None, 2, 3])
def test_a_reported_race_corrupts_the_result_on_the_rtl(int8, program, removed):
    a, b = int8(16, 16), int8(16, 4)

    def kernel(dev):
        operands = dev.buffer(a), dev.buffer(b)
        tiles = dev.scratchpad(a.shape), dev.scratchpad(b.shape)
        return operands, tiles, dev.accumulator((16, 4)), dev.empty((16, 4), np.int32)

    with sy.Device("icebreaker", "model") as dev:
        operands, tiles, c, result = kernel(dev)
        for tile, operand in zip(tiles, operands, strict=True):
            dev.stream.load(tile, operand)
        dev.stream.matmul(c, *tiles)
        dev.stream.store(result, c)
        commands = program(dev)
    if removed:
        commands[removed] = waiting(commands[removed])

    with sy.Device("icebreaker") as dev:
        *_, result = kernel(dev)
        for command in commands:
            dev.stream.enqueue(command, keep_waits=True)
        exact = np.array_equal(result.numpy(), a.astype(np.int32) @ b)
    expected = {None: [], 2: [(0, 2), (1, 2)], 3: [(2, 3)]}[removed]
    assert pairs(commands, dev.config) == expected
    assert exact == (not expected)
