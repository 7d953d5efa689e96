"""The chain of commands that decided when each run ended."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import Barrier, Engine
from systolica_hw.spec.registers import Activity

from .commands import NO_ENGINE, Commands, Queues
from .timeline import Timeline

__all__ = ["CriticalPath", "PathStep", "critical_path"]

_Activities = Sequence[Mapping[Engine, NDArray[np.uint8]]]
"""For each core and engine, its `Activity` in each cycle."""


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
    busy: NDArray[np.bool_],
    commands: Commands,
    queues: Sequence[Queues],
    activity: _Activities,
) -> CriticalPath:
    """Walk back from each run's last command, always to what that command was seen to wait for."""
    walker = _Walker(busy, commands, queues, activity)
    steps: list[PathStep] = []
    for run in timeline.runs:
        steps += reversed(list(walker.walk(run.start, run.start + run.cycles - 1)))
    names = {engine.value: engine.name.lower() for engine in activity[0]}
    cycles = dict.fromkeys([*names.values(), "fetch"], 0)
    for step in steps:
        name = "fetch" if step.command is None else names[commands.engine[step.command]]
        cycles[name] += step.cycles
    return CriticalPath(tuple(steps), cycles)


class _Walker:
    """Follows waits back in time. It changes core only at a barrier or a wait for the host."""

    def __init__(
        self,
        busy: NDArray[np.bool_],
        commands: Commands,
        queues: Sequence[Queues],
        activity: _Activities,
    ) -> None:
        self._commands, self._queues, self._activity = commands, queues, activity
        self._cores, self._engines = range(len(activity)), list(activity[0])
        self._awaited = {Activity[f"WAIT_{engine.name}"].value: engine for engine in self._engines}
        self._idle = np.flatnonzero(~busy)
        self._blocked = [np.flatnonzero(each.blocker != NO_ENGINE) for each in queues]
        at_barrier = (each[Barrier.engine] == Activity.BARRIER for each in activity)
        self._arrivals = [np.flatnonzero(each[1:] & ~each[:-1]) + 1 for each in at_barrier]
        self._members = {
            (core, e): commands.of_engine(core, e).tolist()
            for core, e in product(self._cores, self._engines)
        }
        self._finishes = {
            lane: commands.finish[each].tolist() for lane, each in self._members.items()
        }
        self._previous = {
            later: earlier for each in self._members.values() for earlier, later in pairwise(each)
        }

    def walk(self, first: int, last: int) -> Iterator[PathStep]:
        """The steps that cover these cycles, latest first."""
        command, _ = self._last_finished(last, self._cores, self._engines)
        core, command = 0 if command is None else int(self._commands.core[command]), None
        while last >= first:
            if command is None:
                before, until = self._before_arrival(core, last)
            elif self._commands.is_barrier(command):
                core = max(self._cores, key=lambda each: _latest(self._arrivals[each], last))
                before, until = None, min(last, int(self._commands.dispatch[command]) - 1)
            else:
                core = int(self._commands.core[command])
                before, until = self._before(core, command)
            until = max(min(until, last), first - 1)
            if until < last:
                yield PathStep(command, until + 1, last - until)
            command, last = before, until

    def _before(self, core: int, command: int) -> tuple[int | None, int]:
        """What held a command up, and the last cycle in which it did."""
        commands = self._commands
        start, dispatch = int(commands.start[command]), int(commands.dispatch[command])
        state = int(self._activity[core][Engine(commands.engine[command])][start - 1])
        if state in self._awaited:
            awaited, finish = self._last_finished(start - 1, [core], [self._awaited[state]])
            if awaited is not None and awaited < command:
                return awaited, finish
        # An engine reports no wait while it runs an earlier command, so that command is the cause.
        previous = self._previous.get(command)
        if previous is not None and commands.finish[previous] >= dispatch:
            ran_dry = state == Activity.PIPELINE and start == dispatch + 1
            if not ran_dry:
                return previous, int(commands.finish[previous])
        return None, dispatch - 1

    def _before_arrival(self, core: int, cycle: int) -> tuple[int | None, int]:
        """Why nothing later had been dispatched by a cycle: a full queue, or else mere fetching."""
        command, finish = self._last_finished(cycle, [core], self._engines)
        if (blocked := _latest(self._blocked[core], cycle)) > finish:
            lane = core, Engine(self._queues[core].blocker[blocked])
            oldest = bisect_left(self._finishes[lane], blocked)
            for holder in self._members[lane][oldest : oldest + 1]:
                if self._commands.dispatch[holder] <= blocked:
                    return holder, blocked
        if (idle := _latest(self._idle, cycle)) > finish:
            return self._last_finished(idle, self._cores, self._engines)
        return command, finish

    def _last_finished(
        self, cycle: int, cores: Iterable[int], engines: Iterable[Engine]
    ) -> tuple[int | None, int]:
        """The command of some cores' engines that last finished by a cycle, and when."""
        latest: tuple[int | None, int] = None, -1
        for lane in product(cores, engines):
            count = bisect_right(self._finishes[lane], cycle)
            if count and self._finishes[lane][count - 1] > latest[1]:
                latest = self._members[lane][count - 1], self._finishes[lane][count - 1]
        return latest


def _latest(cycles: NDArray[np.intp], limit: int) -> int:
    """The last of some rising cycles that is not after `limit`, or else -1."""
    count = int(np.searchsorted(cycles, limit, "right"))
    return int(cycles[count - 1]) if count else -1
