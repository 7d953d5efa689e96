"""The dependency pass: the waits that make overlapped engines act as if in program order."""

from collections import deque
from collections.abc import Sequence

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import ENGINES, Engine

from .regions import Region

__all__ = ["SERIAL", "Dependencies", "Waits"]

Waits = tuple[int | None, ...]

SERIAL: Waits = tuple(0 if engine in ENGINES else None for engine in Engine)
"""The waits of a command that starts only when every earlier one has finished."""


class Dependencies:
    """Follows a program, and gives each command its waits in constant time and memory.

    Dispatch leaves an engine at most `max_unfinished` commands, which finish in order, so only
    that many of each engine can still be running beside a new command.
    """

    def __init__(self, config: Config) -> None:
        self._recent: dict[Engine, deque[Sequence[Region]]] = {
            engine: deque(maxlen=config.max_unfinished) for engine in ENGINES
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
            # An engine keeps its own commands in order, but for one case: a store may read the
            # scratchpad before an earlier store's write has landed there.
            if engine is not Engine.STORE:
                return None
            accesses = [region for region in accesses if not region.writes]
        for distance, earlier in enumerate(self._recent.get(other, ())):
            for old in earlier:
                for new in accesses:
                    if old.space is new.space and old.conflicts(new):
                        return distance
        return None
