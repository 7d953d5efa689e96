"""What can be said of an operator from its shapes alone."""

import functools
from contextlib import suppress
from dataclasses import replace

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel

from ...errors import CapacityError
from ...runtime.control.ring import free_bytes
from ...runtime.memory.memories import buffer_bytes
from ...runtime.settings import ConfigLike, as_config, as_memory
from ..builder import ProgramBuilder
from ..cost.replay import Prediction, Replay
from ..schedule import Conv2d, Gemm, Operator, Schedule, ScheduleError
from ..schedule.neighbours import ALONE, Neighbours
from ..schedule.nest import nest_of
from ..schedule.plan import arrays, check_parts
from .candidates import Candidate, candidates
from .free_memory import FreeMemory
from .tuned import Tuned

__all__ = [
    "MAX_PREDICTED_BYTES",
    "check",
    "check_capacity",
    "default_schedule",
    "predict",
    "replayed",
    "suited",
]

MAX_PREDICTED_BYTES = 1 << 50
"""Beyond any memory, yet well within the 64-bit strides of the predictor's views."""


def check(operator: Operator, config: ConfigLike = None, memory: MemoryModel | None = None) -> None:
    """Raise what running an operator on a new device would, at once and without opening one."""
    config = as_config(config)
    capacity = free_bytes(config, as_memory(memory))
    check_capacity(_as_operator(operator), config, capacity)


def check_capacity(operator: Operator, config: Config, capacity: int) -> None:
    """Raise unless a configuration can run an operator in `capacity` bytes of main memory."""
    check_parts(operator, config)
    needed = sum(buffer_bytes(config, *array) for array in arrays(operator, config).values())
    if needed > capacity:
        raise CapacityError(
            f"{operator} needs {needed:,} bytes of main memory, and the device has "
            f"{capacity:,} free"
        )


def default_schedule(
    operator: Operator, config: ConfigLike = None, memory: MemoryModel | None = None
) -> Schedule:
    """The schedule that the predictor picks for an empty device. Tuning does not change it."""
    return _best(_as_operator(operator), as_config(config), as_memory(memory)).schedule


def predict(
    operator: Operator | Schedule,
    config: ConfigLike = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
) -> Prediction:
    """The cost of a schedule, or of an operator as a device would run it, without simulating.

    The operands need not fit main memory, but only 1 PiB.
    """
    config, memory = as_config(config), as_memory(memory)
    if isinstance(operator, Schedule):
        return replayed(operator, config, memory, bool(serial))
    tuned = Tuned(_as_operator(operator), config, memory, serial).read()
    if tuned:
        # As on a device, a cached schedule that does not suit it is passed over.
        with suppress(InputError):
            return replayed(tuned, config, memory, bool(serial))
    best = _best(operator, config, memory)
    return replayed(best.schedule, config, memory, True) if serial else best.prediction


def suited(schedule: object, operator: Operator) -> Schedule:
    """A user's schedule for an operator that has the same axes as its own."""
    if not isinstance(schedule, Schedule):
        raise InputError(f"schedule must be a Schedule, not {type(schedule).__name__}")
    if nest_of(schedule.operator).sizes != nest_of(operator).sizes:
        raise ScheduleError(f"the schedule is for {schedule.operator}, not {operator}")
    return replace(schedule, operator=operator)


def _best(operator: Operator, config: Config, memory: MemoryModel) -> Candidate:
    check_capacity(operator, config, MAX_PREDICTED_BYTES)
    return candidates(operator, config, memory, FreeMemory.of(ProgramBuilder(config)))[0]


@functools.lru_cache(maxsize=512)
def replayed(
    schedule: Schedule,
    config: Config,
    memory: MemoryModel,
    serial: bool,
    neighbours: Neighbours = ALONE,
) -> Prediction:
    """The cost of a schedule. Answers are remembered."""
    return Replay(schedule, config, memory, serial=serial, neighbours=neighbours).prediction


def _as_operator(operator: object) -> Operator:
    if not isinstance(operator, Gemm | Conv2d):
        raise InputError(f"{operator!r} is not a Gemm or a Conv2d")
    return operator
