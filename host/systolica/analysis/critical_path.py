"""The chain of commands that decided when each run ended."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import ENGINES, Engine
from systolica_hw.spec.registers import Activity

from .commands import NO_ENGINE, Commands, Queues
from .timeline import Timeline

__all__ = ["CriticalPath", "PathStep", "critical_path"]

_AWAITED = {Activity[f"WAIT_{engine.name}"].value: engine for engine in ENGINES}


@dataclass(frozen=True, slots=True)
class PathStep:
    """Cycles of the path that one command accounts for."""

    command: int | None
    """An index into `Commands`, or `None` while the path waits for a command to arrive."""
    start: int
    cycles: int


@dataclass(frozen=True)
class CriticalPath:
    """Steps that follow each other without a gap, from the first cycle to the last."""

    steps: tuple[PathStep, ...]
    cycles: Mapping[str, int]
    """By the name of the engine, or `"fetch"` for the steps without a command."""


def critical_path(
    timeline: Timeline,
    commands: Commands,
    queues: Queues,
    activity: Mapping[Engine, NDArray[np.uint8]],
) -> CriticalPath:
    """Walk back from each run's last command, always to what that command was seen to wait for."""
    walker = _Walker(commands, queues, activity)
    steps: list[PathStep] = []
    for run in timeline.runs:
        steps += reversed(list(walker.walk(run.start, run.start + run.cycles - 1)))
    names = {engine.value: engine.name.lower() for engine in ENGINES}
    cycles = dict.fromkeys([*names.values(), "fetch"], 0)
    for step in steps:
        name = "fetch" if step.command is None else names[commands.engine[step.command]]
        cycles[name] += step.cycles
    return CriticalPath(tuple(steps), cycles)


class _Walker:
    def __init__(
        self, commands: Commands, queues: Queues, activity: Mapping[Engine, NDArray[np.uint8]]
    ) -> None:
        self._commands, self._activity, self._blocker = commands, activity, queues.blocker
        self._blocked = np.flatnonzero(queues.blocker != NO_ENGINE)
        self._members = {e: np.flatnonzero(commands.engine == e).tolist() for e in ENGINES}
        self._finishes = {e: commands.finish[self._members[e]].tolist() for e in ENGINES}
        self._previous = {
            later: earlier for each in self._members.values() for earlier, later in pairwise(each)
        }

    def walk(self, first: int, last: int) -> Iterator[PathStep]:
        """The steps that cover these cycles, latest first."""
        command = None
        while last >= first:
            if command is None:
                before, until = self._before_arrival(last)
            else:
                before, until = self._before(command)
            until = max(min(until, last), first - 1)
            if until < last:
                yield PathStep(command, until + 1, last - until)
            command, last = before, until

    def _before(self, command: int) -> tuple[int | None, int]:
        """What held a command up, and the last cycle in which it did."""
        commands = self._commands
        start, dispatch = int(commands.start[command]), int(commands.dispatch[command])
        state = int(self._activity[Engine(commands.engine[command])][start - 1])
        if state in _AWAITED:
            awaited, finish = self._last_finished(start - 1, _AWAITED[state])
            if awaited is not None and awaited < command:
                return awaited, finish
        # An engine shows no wait while it has other work, and then that work is what counts.
        previous = self._previous.get(command)
        if previous is not None and commands.finish[previous] >= dispatch:
            ran_dry = state == Activity.PIPELINE and start == dispatch + 1
            if not ran_dry:
                return previous, int(commands.finish[previous])
        return None, dispatch - 1

    def _before_arrival(self, cycle: int) -> tuple[int | None, int]:
        """Why nothing later had been dispatched by a cycle: a full queue, or else mere fetching."""
        command, finish = self._last_finished(cycle, *ENGINES)
        index = int(np.searchsorted(self._blocked, cycle, "right")) - 1
        if index >= 0 and (blocked := int(self._blocked[index])) > finish:
            engine = Engine(self._blocker[blocked])
            oldest = bisect_left(self._finishes[engine], blocked)
            for holder in self._members[engine][oldest : oldest + 1]:
                if self._commands.dispatch[holder] <= blocked:
                    return holder, blocked
        return command, finish

    def _last_finished(self, cycle: int, *engines: Engine) -> tuple[int | None, int]:
        """The command of some engines that last finished by a cycle, and when."""
        latest: tuple[int | None, int] = None, -1
        for engine in engines:
            count = bisect_right(self._finishes[engine], cycle)
            if count and self._finishes[engine][count - 1] > latest[1]:
                latest = self._members[engine][count - 1], self._finishes[engine][count - 1]
        return latest
