"""Variants of a ranked schedule, whose merit only a replay can see."""

from collections.abc import Iterator
from dataclasses import replace

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div, round_up

from ..cost.dataflows import dataflow
from ..cost.timing import Timing
from ..schedule import RUN, Schedule
from ..schedule.loops import Loop

__all__ = ["paired", "similar"]

_MAX_LISTED = 12
"""The most blocks of a loop whose last one still matters."""


def paired(schedule: Schedule, timing: Timing) -> Iterator[Schedule]:
    """Long and short blocks in pairs, for stores that take as long as the products do.

    With two accumulator banks, a bank then has no idle time in which to be handed over. Here the
    products return to a bank once its long block is stored, and the short one covers the delay.
    """
    nest, config = schedule._share, timing.config
    if (
        len(schedule.c.banks) != 2
        or not timing.balanced(nest.terms)
        or nest.separate
        or nest.depthwise
    ):
        return
    *outer, row = nest.rows
    height = nest.sizes[row]
    if height < config.rows or any(nest.sizes[axis] > 1 for axis in outer):
        return
    low, high = (range(*ends) for ends in schedule.c.banks)
    handover = round(timing.store + timing.drain) + config.rows
    for blocks in dict.fromkeys([ceil_div(height, config.rows), height // config.rows]):
        rows = round_up(ceil_div(height, blocks), timing.dataflow.row_unit)
        short = ceil_div(handover, rows * ceil_div(nest.terms, config.rows)) * config.cols
        for long in (2 * short, 3 * short, 5 * short):
            cut = Schedule(schedule.operator, fused=schedule.fused, loops=schedule._grid)
            cut = cut.split(nest.column, long + short).split(row, rows).split(nest.column, long)
            cut = cut.split(nest.depth[-1], 2 * config.tile_depth)
            a, b = (
                replace(schedule.a, at=RUN, depth=1),
                replace(schedule.b, at=nest.column, depth=2),
            )
            yield replace(cut, a=a, b=b).place("c", low, low, high, high).buffer("c", 4)


def similar(schedule: Schedule, config: Config) -> Iterator[Schedule]:
    """Schedules that differ by one small change."""
    if (banks := len(schedule.c.banks)) and banks == len(set(schedule.c.banks)):
        # With one block of sums a bank, a product never holds up a store.
        yield schedule.buffer("c", banks if schedule.c.depth > banks else 2 * banks)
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
            options += [(round_up(size, dataflow(config).row_unit),) for size in evenly]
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
