"""The dependency pass: the waits that make overlapped engines act as if in program order."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine

from .regions import Region

__all__ = ["READS_AHEAD", "Dependencies", "Waits", "serial_waits"]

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
        self._distances = range(config.max_unfinished)
        self._recent: dict[Engine, deque[Sequence[Region] | None]] = {
            engine: deque(maxlen=config.max_unfinished) for engine in config.engines
        }

    def waits(self, engine: Engine, accesses: Sequence[Region]) -> Waits:
        """The loosest waits that are safe for the next command, were it this one."""
        return tuple(self._distance(other, engine, accesses) for other in Engine)

    def record(self, engine: Engine, accesses: Sequence[Region]) -> None:
        """Append a command to the program."""
        self._recent[engine].appendleft(accesses)

    def fence(self) -> None:
        """Have every later command wait for all so far, whose accesses need not be known."""
        for recent in self._recent.values():
            recent.appendleft(None)

    @contextmanager
    def looping(self) -> Iterator[None]:
        """Have later waits hold however often the commands within run, and if they never do.

        Those count as a part of their engine's last command before them. So a wait for them covers
        them all, and a wait for an earlier command does not count on their being there.
        """
        before = {engine: recent.copy() for engine, recent in self._recent.items()}
        self._recent = {engine: deque(recent) for engine, recent in before.items()}
        yield
        for engine, recent in before.items():
            added = list(self._recent[engine])[: len(self._recent[engine]) - len(recent)]
            if added and (last := recent.popleft() if recent else ()) is not None:
                recent.appendleft([*last, *{region for each in added for region in each or ()}])
            elif added:
                recent.appendleft(None)
        self._recent = before

    def _distance(self, other: Engine, engine: Engine, accesses: Sequence[Region]) -> int | None:
        """How many of `other`'s commands come after the last one that must finish first."""
        if other is engine:
            if engine not in READS_AHEAD:
                return None
            accesses = [region for region in accesses if not region.writes]
        for distance, earlier in zip(self._distances, self._recent.get(other, ()), strict=False):
            if earlier is None:
                return distance
            for old in earlier:
                for new in accesses:
                    # Most pairs lie apart, which is told here without the cost of a call.
                    near = old.start < new.stop and new.start < old.stop
                    if near and old.conflicts(new):
                        return distance
        return None
