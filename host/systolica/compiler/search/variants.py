"""Variants of a ranked schedule, whose merit only a replay can see."""

from collections.abc import Iterator
from dataclasses import replace

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.geometry import ceil_div, round_up

from ..cost.timing import Timing
from ..schedule import Schedule
from ..schedule.loops import Loop

__all__ = ["similar"]

_MAX_LISTED = 12
"""The most blocks of a loop whose last one still matters."""


def similar(schedule: Schedule, timing: Timing) -> Iterator[Schedule]:
    """Schedules that differ by one small change."""
    config = timing.config
    if (banks := len(schedule.c.banks)) and banks == len(set(schedule.c.banks)):
        # With one block of sums a bank, a product never holds up a store.
        yield schedule.buffer("c", banks if schedule.c.depth > banks else 2 * banks)
    if schedule.c.depth > banks > 1 and timing.balanced(schedule._nest.terms):
        sums = round(timing.handover * config.bus_bytes / SUM_BYTES / timing.beat)
        yield schedule.pace(0 if schedule.paced else sums)
    for position, loop in enumerate(schedule.loops):
        nest = schedule._nest
        if (
            loop.bound
            or loop.axis in nest.separate
            or (nest.depthwise and loop.axis == nest.column)
        ):
            continue
        units = dict.fromkeys(nest.depth, config.tile_depth) | {nest.column: config.cols}
        unit = units.get(loop.axis, config.rows)
        extent = schedule._largest(position)[loop.axis]
        options = list(_resized(loop, extent, unit))
        if loop.axis in nest.rows:
            count = loop.count(extent)
            evenly = (ceil_div(extent, blocks) for blocks in (count - 1, count + 1) if blocks)
            options += [(round_up(size, timing.dataflow.row_unit),) for size in evenly]
        for sizes in options:
            loops = list(schedule.loops)
            loops[position] = replace(loop, sizes=sizes)
            yield replace(schedule, loops=tuple(loops))


def _resized(loop: Loop, extent: int, unit: int) -> Iterator[tuple[int, ...]]:
    """Other sizes for a loop. Short blocks at its ends shorten what nothing can overlap."""
    count, (first, *others) = loop.count(extent), loop.sizes
    if 0 < (head := round_up(first // 3, unit)) < first:
        yield head, *loop.sizes
    if count <= _MAX_LISTED:
        *leading, last = (len(loop.block(range(extent), number)) for number in range(count))
        if 0 < (tail := round_up(last // 2, unit)) < last:
            yield *leading, tail
        for blocks in range(count + 1, max(count - 2, 1), -1):
            # Falling evenly, to a last block of a third of the first.
            shares = (3 - 2 * number / (blocks - 1) for number in range(blocks - 1))
            yield tuple(max(round(extent * x / (2 * blocks * unit)), 1) * unit for x in shares)
    for change in (unit, -unit):
        if first + change > 0:
            yield first + change, *(others or [first])
        if loop.sizes[-1] + change > 0:
            yield *loop.sizes[:-1], loop.sizes[-1] + change
