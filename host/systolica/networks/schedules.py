"""The schedule of a product whose input is already on chip.

Only weights have to be loaded, so a rule serves where other products need a search. The result
comes in bands of rows, of which the next operator can read the first while the last is computed.
"""

import math
from collections.abc import Mapping

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Space

from ..compiler.nest import Nest, nest_of
from ..compiler.operators import Operator
from ..compiler.plan import lanes
from ..compiler.schedule import RUN, STEP, Schedule
from ..compiler.search.room import Room
from ..operators.staging import fitted, sum_bytes
from ..runtime.runtime import Runtime
from ..runtime.sketch import Sketch
from .banks import Banks

__all__ = ["resident_schedule"]

_BANDS = 4
_COLUMN_TILES = 4
"""The widest block, so that a product starts before all its weights have arrived."""


def resident_schedule(dev: Runtime | Sketch, operator: Operator, turn: int) -> Schedule:
    """One that leaves half of the room for weights and for sums to the next operator.

    `turn` counts the blocks of sums so far, which alternate between the accumulator's halves.
    """
    config, nest, room, banks = dev.config, nest_of(operator), Room.of(dev), Banks.of(dev.config)
    column = nest.column
    weight_room = min(dev.available(Space.SCRATCHPAD, banks.weights), banks.weight_bytes // 2)
    halves = room.sums[0] if room.sums else ()
    sum_room = min((half.size for half in halves), default=room.accumulator // 2)
    sum_room = min(sum_room, max(config.accumulator.size // 4, config.accumulator.row_bytes))
    # With fewer rows than this, the array waits for each tile of weights.
    least_rows = min(_count(nest.sizes, nest.rows), 2 * max(config.rows, config.cols))

    def weights_fit(block: dict[str, int]) -> bool:
        return 2 * _weight_bytes(nest, block) <= weight_room and block[column] <= room.channels

    def wide_enough(block: dict[str, int]) -> bool:
        narrow = block[column] <= config.cols
        return narrow or (
            weights_fit(block) and sum_bytes(dev, [least_rows, block[column]]) <= sum_room
        )

    def band_fits(block: dict[str, int]) -> bool:
        rows = _count(block, nest.rows)
        short = rows <= max(_count(nest.sizes, nest.rows) // _BANDS, 2 * least_rows - 1)
        return short and sum_bytes(dev, [rows, block[column]]) <= sum_room

    widest = lanes(config) if nest.depthwise else _COLUMN_TILES * config.cols
    block = {**nest.sizes, **dict.fromkeys(nest.separate, 1)}
    block[column] = min(block[column], widest)
    block = fitted(block, [(column, config.cols)], wide_enough)
    depth_cuts = *((axis, 1) for axis in nest.depth[:-1]), (nest.depth[-1], config.rows)
    block = fitted(block, [*depth_cuts, (nest.depth[-1], 1), (column, 1)], weights_fit)
    block = fitted(block, [(axis, 1) for axis in nest.rows], band_fits)

    weight_axes = *nest.separate, column
    weight_blocks = math.prod(
        ceil_div(nest.sizes[a], block[a]) for a in (*weight_axes, *nest.depth)
    )
    whole_depth = all(block[axis] == nest.sizes[axis] for axis in nest.depth)
    table_blocks = math.prod(ceil_div(nest.sizes[axis], block[axis]) for axis in weight_axes)
    tabled = table_blocks * ceil_div(block[column], config.cols) * config.cols <= room.channels
    kept = tabled and weight_blocks * _weight_bytes(nest, block) <= weight_room
    order = (*nest.rows, *weight_axes) if kept else (*weight_axes, *nest.rows)

    schedule = Schedule(operator)
    for axis in *order, *nest.depth:
        if block[axis] < nest.sizes[axis] or axis == column:
            schedule = schedule.split(axis, block[axis])
    schedule = schedule.keep("b", RUN if kept else column if whole_depth else STEP)
    spans = [half.banks for half in halves]
    turned = spans[turn % 2 :] + spans[: turn % 2]
    return schedule.buffer("b", 2).place("b", banks.weights).buffer("c", 2).place("c", *turned)


def _count(block: Mapping[str, int], axes: tuple[str, ...]) -> int:
    return math.prod(block[axis] for axis in axes)


def _weight_bytes(nest: Nest, block: dict[str, int]) -> int:
    """Depthwise weights are the diagonals of square matrices."""
    return int(_count(block, nest.depth) * block[nest.column] ** (2 if nest.depthwise else 1))
