"""The bytes that a command reads and writes, and whether two sets of them overlap."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import Command, Load, Matmul, Space, Store, Sync, Transfer, Vector
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.sliding import stream_shape
from systolica_hw.spec.vector import Operand, operands

__all__ = ["Region", "chip_box", "operand_region", "regions", "remote_region"]

_MAX_TRIES = 2000
"""How long the exact overlap test searches before it assumes an overlap."""

_Steps = tuple[tuple[int, int], ...]
_Box = tuple[Sequence[int], Sequence[int]]
"""Strides and sizes."""


@dataclass(frozen=True, slots=True)
class Region:
    """The bytes `start + i0*stride0 + i1*stride1 + ...` of one memory, read or written."""

    space: Space | None
    """The on-chip memory, or `None` for main memory."""
    start: int
    stop: int
    """One past the last byte."""
    steps: _Steps
    """Each dimension's stride in bytes and its size, by rising stride."""
    writes: bool

    @classmethod
    def box(
        cls,
        space: Space | None,
        start: int,
        strides: Iterable[int],
        sizes: Iterable[int],
        *,
        writes: bool,
    ) -> Self:
        """The region of a box whose sizes are at least 1 and whose strides are not negative."""
        steps = _simplify(zip(strides, sizes, strict=True))
        return cls(space, start, start + _reach(steps) + 1, steps, writes)

    @property
    def size(self) -> int:
        """Its bytes, or more if its dimensions interleave."""
        return math.prod(size for _, size in self.steps)

    def moved(self, distance: int) -> Self:
        """The same bytes, so much further on."""
        start, stop = self.start + distance, self.stop + distance
        return type(self)(self.space, start, stop, self.steps, self.writes)

    def overlaps(self, other: Self) -> bool:
        """Whether the two share a byte. Where that is too costly to decide, they are taken to."""
        if self.space is not other.space or self.start >= other.stop or other.start >= self.stop:
            return False
        # Counting the other's indices backwards makes this a sum of positive terms.
        return _reachable(other.stop - 1 - self.start, _simplify(self.steps + other.steps))

    def conflicts(self, other: Self) -> bool:
        """Whether the order of the two accesses matters."""
        return (self.writes or other.writes) and self.overlaps(other)


def regions(command: Command, config: Config) -> tuple[Region, ...]:
    """All that a command reads and writes in its own core and in main memory.

    An accumulating `Matmul` counts as writing C.
    """
    if isinstance(command, Matmul):
        return _matmul_regions(command, config)
    if isinstance(command, Sync):
        return ()
    if isinstance(command, Vector):
        return _vector_regions(command, config)
    if isinstance(command, Load):
        source = _far_regions(command, config, None, writes=False)
        if _keeps_beats(command):
            source = tuple(_whole_beats(region, config.bus_bytes) for region in source)
        return (chip_box(command, config), *source)
    assert isinstance(command, Store)
    first, sizes = command.before, _valid_sizes(command)
    if min(sizes) < 1:
        return ()
    target = Space.SCRATCHPAD if command.to_scratchpad else None
    start, length = _run(command, first[0], sizes[0])
    start += command.table_row * config.table.row_bytes
    tables = [Space.BIAS] if command.bias else []
    if command.rescale:
        tables += Space.MULTIPLIER, Space.SHIFT
    return (
        _chip_region(command, config, first, sizes),
        *(() if command.remote else _far_regions(command, config, target, writes=True)),
        *(Region.box(table, start, [1], [length], writes=False) for table in tables),
    )


def remote_region(command: Store, config: Config) -> Region | None:
    """What a store writes in the scratchpad at the end of its route, if anything."""
    found = _far_regions(command, config, Space.SCRATCHPAD, writes=True) if command.remote else ()
    return found[0] if found else None


def chip_box(command: Transfer, config: Config) -> Region:
    """A transfer's whole box on chip, padding included."""
    return _chip_region(command, config, (0,) * len(command.shape), command.shape)


def operand_region(operand: Operand, *, writes: bool) -> Region:
    """The bytes of one of a vector command's operands."""
    box = (1, *operand.strides), (operand.run * operand.type.bytes, *operand.sizes)
    return Region.box(operand.type.space, operand.start, *box, writes=writes)


def _vector_regions(command: Vector, config: Config) -> tuple[Region, ...]:
    table = command.table_address, [1], [command.lookup.bytes]
    return (
        *(operand_region(x, writes=name == "y") for name, x in operands(command, config).items()),
        *([Region.box(Space.SCRATCHPAD, *table, writes=False)] if command.lookup else []),
    )


def _matmul_regions(command: Matmul, config: Config) -> tuple[Region, ...]:
    row_bytes, m, k = config.accumulator.row_bytes, math.prod(command.m), math.prod(command.k)
    numbers = config.format
    run, *taps = numbers.bytes(command.k[0]), *command.k[1:]
    a: _Box = (*command.m_strides, 1, *command.k_strides), (*command.m, run, *taps)
    by_rows, by_columns = (numbers.bytes(command.n), k), (run * math.prod(taps), command.n)
    b = (1, command.b_stride), by_columns if command.transpose_b else by_rows
    zeros = command.table_row * config.table.row_bytes, [1], [command.n * SUM_BYTES]
    c: _Box = (1, command.c_stride * row_bytes), (command.n * numbers.sum_bytes, m)
    if command.sliding:
        a, c = _sliding_boxes(command, config)
    tabled = command.b_zero_table and not command.sliding
    return (
        Region.box(Space.SCRATCHPAD, command.a_address, *a, writes=False),
        Region.box(Space.SCRATCHPAD, command.b_address, *b, writes=False),
        Region.box(Space.ACCUMULATOR, command.c_row * row_bytes, *c, writes=True),
        *([Region.box(Space.B_ZERO, *zeros, writes=False)] if tabled else []),
    )


def _sliding_boxes(command: Matmul, config: Config) -> tuple[_Box, _Box]:
    """Those of A and of C."""
    last_lane = (command.n - 1) % config.cols
    run = command.n - last_lane + min(last_lane, config.rows - 1) // command.repeat
    a = (1, *command.m_strides, command.strip_stride), (run, *stream_shape(command), command.strips)
    rows = (n * config.accumulator.row_bytes for n in (command.c_stride, *command.c_strides))
    return a, ((1, *rows), (command.n * SUM_BYTES, *command.m, command.strips))


def _valid_sizes(command: Transfer) -> list[int]:
    padded = zip(command.shape, command.before, command.after, strict=True)
    return [size - before - after for size, before, after in padded]


def _run(command: Transfer, first: int, size: int) -> tuple[int, int]:
    """The on-chip offset and length of `size` indices of dimension 0, from `first`."""
    offset = 0 if command.space is Space.SCRATCHPAD else command.chip_offset
    if isinstance(command, Store) and command.rescale:
        return (offset // SUM_BYTES + first) * SUM_BYTES, size * SUM_BYTES
    start, stop = offset + first, offset + first + size
    if isinstance(command, Store) and command.bias:
        start, stop = start - start % SUM_BYTES, round_up(stop, SUM_BYTES)
    return start, stop - start


def _chip_region(
    command: Transfer, config: Config, first: Sequence[int], sizes: Sequence[int]
) -> Region:
    space = command.space
    unit = 1 if space is Space.SCRATCHPAD else geometry(config, space).row_bytes
    strides = [stride * unit for stride in command.chip_strides]
    offset, length = _run(command, first[0], sizes[0])
    start = command.chip_address * unit + offset + _dot(first[1:], strides)
    writes = isinstance(command, Load)
    if _keeps_beats(command):
        # How far each run spills depends on its address, which is not final until it is loaded.
        start, length = start - (config.bus_bytes - 1), length + 2 * (config.bus_bytes - 1)
    return Region.box(space, start, (1, *strides), (length, *sizes[1:]), writes=writes)


def _keeps_beats(command: Transfer) -> bool:
    return isinstance(command, Load) and command.whole_beats and command.space is Space.SCRATCHPAD


def _whole_beats(region: Region, beat: int) -> Region:
    """All the beats from a region's first to its last."""
    start, stop = region.start - region.start % beat, round_up(region.stop, beat)
    return Region.box(region.space, start, [1], [stop - start], writes=region.writes)


def _far_regions(
    command: Transfer, config: Config, space: Space | None, *, writes: bool
) -> tuple[Region, ...]:
    """What `address` and `strides` reach, where addresses wrap at `addr_bits`."""
    sizes, reach = _valid_sizes(command), 1 << config.addr_bits
    if min(sizes) < 1:
        return ()
    start = command.address + _dot(command.before, (1, *command.strides))
    strides = [1]
    for stride, size in zip(command.strides, sizes[1:], strict=True):
        # A stride in the upper half of the address space steps backwards.
        if 2 * stride > reach:
            stride = reach - stride
            start -= stride * (size - 1)
        strides.append(stride)
    region = Region.box(space, start % reach, strides, sizes, writes=writes)
    return (region if region.stop <= reach else Region.box(space, 0, [1], [reach], writes=writes),)


def _dot(indices: Sequence[int], strides: Sequence[int]) -> int:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))


def _reach(steps: _Steps) -> int:
    return sum(stride * (size - 1) for stride, size in steps)


def _simplify(steps: Iterable[tuple[int, int]]) -> _Steps:
    """The same offsets, with every dimension that continues a finer one folded into it."""
    simple: list[tuple[int, int]] = []
    for stride, size in sorted([step for step in steps if step[0] and step[1] > 1]):
        if simple and not stride % simple[-1][0] and stride <= simple[-1][0] * simple[-1][1]:
            fine, count = simple.pop()
            stride, size = fine, count + (size - 1) * stride // fine
        simple.append((stride, size))
    return tuple(simple)


def _reachable(offset: int, steps: _Steps) -> bool:
    """Whether some index of a box lies at `offset`, by a search from the coarsest stride down."""
    pending, tries = [(offset, steps)], 0
    while pending:
        offset, steps = pending.pop()
        if not steps:
            return not offset
        finer, (stride, size) = steps[:-1], steps[-1]
        # The finer dimensions must be able to make up what this one leaves of the offset.
        least = max(ceil_div(offset - _reach(finer), stride), 0)
        indices = range(least, min(offset // stride + 1, size))
        tries += len(indices)
        if tries > _MAX_TRIES:
            return True
        pending += [(offset - index * stride, finer) for index in indices]
    return False
