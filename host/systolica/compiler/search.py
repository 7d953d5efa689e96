"""Choosing a schedule: rank thousands by a formula, replay the best few, and refine the winner."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_sim.memory_model import MemoryModel

from ..errors import CapacityError
from .operators import Operator
from .plan import check_parts
from .ranking import BEAT_PRICE, COMMAND_PRICE, ranked
from .replay import Replay
from .room import Room
from .schedule import Schedule
from .timing import Timing

__all__ = ["candidates"]

_MAX_REPLAYS = 8
_MAX_EFFORT = 1500
"""The commands to time in each phase of a search, which bounds its duration."""
_GOOD_ENOUGH = 1.01
"""Of the cycles that no schedule can beat."""


class _Trial(NamedTuple):
    price: float
    schedule: Schedule
    replay: Replay


@functools.lru_cache(maxsize=512)
def candidates(
    operator: Operator, config: Config, memory: MemoryModel, room: Room, thorough: bool = False
) -> tuple[Schedule, ...]:
    """The schedules that were replayed, from the best to the worst. `thorough` replays more."""
    check_parts(operator, config)
    trials: list[_Trial] = []
    least = operator.macs / (config.rows * config.cols)

    def attempt(schedules: Iterator[Schedule]) -> None:
        effort = 0
        for _, schedule in zip(range(_MAX_REPLAYS), schedules, strict=False):
            replay = Replay(schedule, config, memory)
            cost = replay.prediction
            beats = cost.bytes_read / config.bus_bytes
            price = cost.cycles + COMMAND_PRICE * cost.commands + BEAT_PRICE * beats
            trials.append(_Trial(price, schedule, replay))
            trials.sort(key=lambda trial: trial.price)
            effort += replay.effort
            good = len(trials) > 1 and cost.cycles < _GOOD_ENOUGH * least
            if not thorough and (good or effort > _MAX_EFFORT):
                return

    attempt(ranked(operator, Timing(config, memory), room))
    if not trials:
        raise CapacityError(
            "there is no room on chip for the smallest blocks of a product: free some tiles"
        )
    attempt(_refinements(trials[0], config))
    return tuple(trial.schedule for trial in trials)


def _refinements(trial: _Trial, config: Config) -> Iterator[Schedule]:
    """Changes whose effect the formula cannot see. None needs more room."""
    schedule = trial.schedule
    if 2 * trial.replay.longest_call > config.queue_depth:
        yield schedule.stagger(stores=1)
        yield schedule.stagger(products=1, stores=1)
    if schedule.c.depth > 2:
        yield schedule.buffer("c", 2)
