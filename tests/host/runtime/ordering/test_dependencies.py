import itertools
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from systolica import Config, Load, Matmul, Space, Store
from systolica.runtime.ordering.dependencies import Dependencies
from systolica.runtime.ordering.regions import Region, regions
from systolica_hw.spec.isa import Engine

CONFIG = Config(rows=2, cols=3, queue_depth=1)
ROW = CONFIG.accumulator.row_bytes


def numbers(count, low, high):
    return st.tuples(*[st.integers(low, high)] * count)


BOX = {
    "address": st.integers(0, 60),
    "strides": numbers(3, 0, 12),
    "chip_address": st.integers(0, 24),
    "chip_strides": numbers(3, 0, 6),
    "chip_offset": st.integers(0, ROW - 1),
    "shape": st.tuples(st.integers(1, 9), st.integers(1, 3), st.integers(1, 2), st.integers(1, 2)),
    "before": st.sampled_from([(0, 0, 0, 0), (2, 0, 0, 0), (1, 1, 0, 0)]),
    "after": st.sampled_from([(0, 0, 0, 0), (1, 0, 0, 1)]),
}
EPILOGUE = {"bias": st.booleans(), "rescale": st.booleans(), "table_row": st.integers(0, 8)}
COMMANDS = st.one_of(
    st.builds(Load, **BOX, space=st.sampled_from(Space)),
    st.builds(Store, **BOX, to_scratchpad=st.booleans()),
    st.builds(
        Store, **BOX, **EPILOGUE, to_scratchpad=st.booleans(), space=st.just(Space.ACCUMULATOR)
    ),
    st.builds(
        Matmul,
        **dict.fromkeys(["a_address", "b_address", "c_row"], st.integers(0, 30)),
        **dict.fromkeys(["b_stride", "c_stride", "n"], st.integers(1, 5)),
        m=numbers(2, 1, 2),
        k=numbers(3, 1, 2),
        m_strides=numbers(2, 0, 9),
        k_strides=numbers(2, 0, 9),
    ),
)


def indices(shape):
    return itertools.product(*map(range, shape))


def dot(index, strides):
    return sum(i * stride for i, stride in zip(index, strides, strict=True))


def product_bytes(command):
    m, k, n = math.prod(command.m), math.prod(command.k), command.n
    strides = (*command.m_strides, 1, *command.k_strides)
    a = {command.a_address + dot(i, strides) for i in indices(command.m + command.k)}
    b = {command.b_address + j * command.b_stride + c for j, c in indices((k, n))}
    c = {(command.c_row + i * command.c_stride) * ROW + x for i, x in indices((m, 4 * n))}
    return {(Space.SCRATCHPAD, x) for x in a | b}, {(Space.ACCUMULATOR, x) for x in c}


def transfer_bytes(command):
    reads, writes = set(), set()
    unit, offset = (1, 0) if command.space is Space.SCRATCHPAD else (ROW, command.chip_offset)
    for index in indices(command.shape):
        bounds = zip(index, command.shape, command.before, command.after, strict=True)
        valid = all(before <= i < size - after for i, size, before, after in bounds)
        far = command.address + dot(index, (1, *command.strides))
        row = (command.chip_address + dot(index[1:], command.chip_strides)) * unit
        if isinstance(command, Load):
            writes.add((command.space, row + offset + index[0]))
            reads |= {(None, far)} if valid else set()
        elif valid:
            writes.add((Space.SCRATCHPAD if command.to_scratchpad else None, far))
            tables = [Space.BIAS] * command.bias + [Space.MULTIPLIER, Space.SHIFT] * command.rescale
            column = offset // 4 + index[0] if command.rescale else (offset + index[0]) // 4
            for x in range(4 * column, 4 * column + 4) if tables else [offset + index[0]]:
                reads.add((command.space, row + x))
                reads |= {(table, command.table_row * ROW + x) for table in tables}
    return reads, writes


def touched(command):
    return product_bytes(command) if isinstance(command, Matmul) else transfer_bytes(command)


def must_follow(command, earlier):
    (reads, writes), (old_reads, old_writes) = touched(command), touched(earlier)
    if command.engine is earlier.engine:
        return command.engine is Engine.STORE and bool(reads & old_writes)
    return bool(reads & old_writes or writes & (old_reads | old_writes))


@settings(max_examples=80)
@given(st.lists(COMMANDS, min_size=8, max_size=14))
def test_waits_are_the_loosest_that_a_byte_by_byte_check_allows(program):
    dependencies = Dependencies(CONFIG)
    for position, command in enumerate(program):
        expected = []
        for engine in Engine:
            earlier = [old for old in reversed(program[:position]) if old.engine is engine]
            running = enumerate(earlier[: CONFIG.max_unfinished])
            expected.append(next((d for d, old in running if must_follow(command, old)), None))
        accesses = regions(command, CONFIG)
        assert dependencies.waits(command.engine, accesses) == tuple(expected)
        dependencies.record(command.engine, accesses)


def test_a_conflict_older_than_dispatch_allows_needs_no_wait():
    dependencies, waits = Dependencies(CONFIG), []
    for address in (0, 100, 101, 102):
        dependencies.record(Engine.LOAD, regions(Load(chip_address=address), CONFIG))
        waits.append(dependencies.waits(Engine.MATRIX, regions(Matmul(), CONFIG))[Engine.LOAD])
    assert waits == [0, 1, 2, None]


def test_waits_after_a_loop_hold_whether_or_not_it_runs():
    def tile(start, *, writes):
        return [Region.box(Space.SCRATCHPAD, start, [1], [16], writes=writes)]

    earlier = Dependencies(Config())
    for start in 0, 16:
        earlier.record(Engine.LOAD, tile(start, writes=True))
    with earlier.looping():
        for start in 32, 48, 64:
            earlier.record(Engine.LOAD, tile(start, writes=True))
    earlier.record(Engine.LOAD, tile(80, writes=True))
    waits = [earlier.waits(Engine.MATRIX, tile(n, writes=False)) for n in range(0, 112, 16)]
    assert [each[Engine.LOAD] for each in waits] == [2, 1, 1, 1, 1, 0, None]
