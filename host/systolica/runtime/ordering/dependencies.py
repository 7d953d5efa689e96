"""The dependency pass: the waits that make overlapped engines act as if in program order."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command, Engine

from .regions import Region, regions

__all__ = ["READS_AHEAD", "Dependencies", "Waits", "serial_waits", "with_waits"]

Waits = tuple[int | None, ...]

READS_AHEAD = (Engine.STORE, Engine.VECTOR)
"""An engine keeps its own accesses in order, but these may read before an earlier write lands."""


def serial_waits(config: Config) -> Waits:
    """The waits of a command that starts only when every earlier one has finished."""
    return tuple(0 if engine in config.engines else None for engine in Engine)


class Dependencies:
    """Follows a program, and gives each command its waits in constant time and memory.

    Dispatch leaves an engine at most `max_unfinished` commands, which finish in order, so only
    that many of each engine can still be running beside a new command.
    """

    def __init__(self, config: Config) -> None:
        self._recent: dict[Engine, deque[Sequence[Region]]] = {
            engine: deque(maxlen=config.max_unfinished) for engine in config.engines
        }

    def waits(self, engine: Engine, accesses: Sequence[Region]) -> Waits:
        """The loosest waits that are safe for the next command, were it this one."""
        return tuple(self._distance(other, engine, accesses) for other in Engine)

    def record(self, engine: Engine, accesses: Sequence[Region]) -> None:
        """Append a command to the program."""
        self._recent[engine].appendleft(accesses)

    def _distance(self, other: Engine, engine: Engine, accesses: Sequence[Region]) -> int | None:
        """How many of `other`'s commands come after the last one that must finish first."""
        if other is engine:
            if engine not in READS_AHEAD:
                return None
            accesses = [region for region in accesses if not region.writes]
        for distance, earlier in enumerate(self._recent.get(other, ())):
            for old in earlier:
                for new in accesses:
                    if old.space is new.space and old.conflicts(new):
                        return distance
        return None


def with_waits(commands: Iterable[Command], config: Config, *, serial: bool) -> Iterator[Command]:
    """A program with the waits that a stream would give it."""
    dependencies = Dependencies(config)
    for command in commands:
        accesses = regions(command, config)
        waits = serial_waits(config) if serial else dependencies.waits(command.engine, accesses)
        dependencies.record(command.engine, accesses)
        yield replace(command, waits=waits)
