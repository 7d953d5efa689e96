"""The user's cache of schedules that were measured to be the best. Any of it may be deleted."""

from contextlib import suppress
from pathlib import Path

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_sim.cache import cache_root, digest
from systolica_sim.files import make_folder
from systolica_sim.memory_model import MemoryModel

from .operators import Operator
from .schedule import Schedule

__all__ = ["Tuned"]

_VERSION = 1
"""Raised whenever a change to the lowering or the RTL's timing makes old measurements stale."""


def _folder() -> Path:
    return cache_root() / "schedules" / f"v{_VERSION}"


class Tuned:
    """The entry for one operator on one device."""

    def __init__(
        self, operator: Operator, config: Config, memory: MemoryModel, serial: bool
    ) -> None:
        self._operator = operator
        key = digest(operator, config.id, memory.latency, memory.stall, bool(serial))
        self._path = _folder() / f"{key}.json"

    def read(self) -> Schedule | None:
        """The schedule, unless it is missing or damaged."""
        with suppress(InputError, OSError):
            if self._path.exists():
                schedule = Schedule.load(self._path)
                return schedule if schedule.operator == self._operator else None
        return None

    def write(self, schedule: Schedule) -> None:
        """Keep a schedule for later runs."""
        make_folder(self._path.parent)
        schedule.save(self._path)
