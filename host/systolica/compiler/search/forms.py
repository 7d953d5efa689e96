"""The forms of an operator that are worth ranking: its axes, before any is split."""

import math
from collections.abc import Iterator
from contextlib import suppress

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div

from ..schedule import Conv2d, Operator, Schedule, ScheduleError
from ..schedule.neighbours import Neighbours
from ..schedule.plan import aligned, can_slide, lanes

__all__ = ["forms"]

_WORTH_UNFOLDING = 0.85
"""Unfolding loads more, so it must cut the tiles of weights to this share."""


def forms(operator: Operator, config: Config, neighbours: Neighbours) -> Iterator[Schedule]:
    """Schedules without loops."""
    plain = Schedule(operator)
    slides = can_slide(operator, config)
    if slides and not plain._nest.depthwise:
        plain = plain.fuse("g", "n")
    yield _fused(plain) if neighbours.dense else plain

    if not isinstance(operator, Conv2d):
        return
    with suppress(ScheduleError):
        if slides and neighbours.pixels_adjoin and (pixels := _most_packed(operator, config)) > 1:
            yield plain.pack(pixels)
        elif not neighbours.a_on_chip and _gains_by_unfolding(operator, config):
            yield plain.unfold()


def _fused(schedule: Schedule) -> Schedule:
    """With the rows fused wherever they can be, which gives more block sizes to choose from."""
    *outer, inner = schedule._nest.rows
    with suppress(ScheduleError):
        for axis in reversed(outer):
            schedule, inner = schedule.fuse(axis, inner), axis + inner
    return schedule


def _most_packed(conv: Conv2d, config: Config) -> int:
    """The pixels that fit the lanes, and into which a row of the result divides."""
    fitting = range(1, lanes(config) // conv.filters + 1)
    return max((pixels for pixels in fitting if not conv.output[1] % pixels), default=1)


def _gains_by_unfolding(conv: Conv2d, config: Config) -> bool:
    if config.dataflow != "ws" or aligned(config) > 1:
        return False
    (high, wide), (down, across) = conv.kernel, conv.dilation
    terms = math.prod(conv.kernel) * conv.channels

    def tiles(run: int) -> int:
        return terms // run * ceil_div(run, config.rows)

    plain = tiles(conv.channels * (wide if across == 1 else 1))
    return tiles(wide * conv.channels * (high if down == 1 else 1)) <= _WORTH_UNFOLDING * plain
