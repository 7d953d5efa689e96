"""When each command of any program is predicted to finish, as it contends for banks and bus."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command, Engine, Load, Matmul, Space, Store, Vector
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.memory_model import MemoryModel

from ...runtime.ordering.regions import Region, regions
from .pipeline import Pipeline
from .timing import Timing

__all__ = ["finish_times"]

_Bank = tuple[Space | None, int]
_Finish = Callable[[], float]
"""Asking fixes the time, so it is put off until the products that can delay it are known."""


class _Claim(NamedTuple):
    """A time in which the matrix engine takes a `share` of the cycles of some banks."""

    start: float
    stop: float
    banks: set[_Bank]
    share: float


class _Pending(NamedTuple):
    ready: float
    command: Vector
    banks: set[_Bank]


def finish_times(commands: Iterable[Command], config: Config, memory: MemoryModel) -> list[float]:
    """The cycles from the doorbell, for one core's commands with their waits."""
    timeline = _Timeline(config, memory)
    finishes = [timeline.add(command) for command in commands]
    return [finish() for finish in finishes]


class _Timeline(Pipeline):
    """A pipeline that follows the commands' own waits, and has the vector engine."""

    def __init__(self, config: Config, memory: MemoryModel) -> None:
        super().__init__(Timing(config, memory), serial=False)
        self._config = config
        self._on_chip = Timing(config, replace(memory, latency=1, stall=0))
        self._finishes: dict[Engine, list[_Finish]] = {engine: [] for engine in Engine}
        self._claims: deque[_Claim] = deque()
        self._pending: deque[_Pending] = deque()
        self._computed: list[float] = []

    def add(self, command: Command) -> _Finish:
        """Take the program's next command."""
        ready = 0.0
        for engine, earlier in self._finishes.items():
            if (unfinished := command.waits[engine]) is not None and unfinished < len(earlier):
                ready = max(ready, earlier[-1 - unfinished]())
        # The matrix engine only reads the scratchpad, whose banks each have a port for writing.
        accesses = regions(command, self._config)
        banks = [self._bank(x) for x in accesses if not (x.writes and x.space is Space.SCRATCHPAD)]
        if isinstance(command, Matmul):
            finish = self._product(command, ready, *banks[:3])
        elif isinstance(command, Vector):
            finish = self._vector(command, ready, set(banks))
        elif isinstance(command, Store):
            finish = self._store(command, ready, banks)
        else:
            assert isinstance(command, Load)
            finish = partial(float, self.load(self._timing.transfer(command), ready))
        self._finishes[command.engine].append(finish)
        return finish

    def _bank(self, region: Region) -> _Bank:
        """The one that holds the middle of a region."""
        if region.space is None:
            return None, 0
        memory = geometry(self._config, region.space)
        middle = (region.start + region.stop) // 2
        return region.space, middle // memory.row_bytes // memory.bank_rows

    def _product(self, command: Matmul, ready: float, a: _Bank, b: _Bank, c: _Bank) -> _Finish:
        cost = self._timing.product(command)
        finish = self.product(cost, ready, c[1], clash=a == b)
        cycles = cost.cycles + cost.clash * (a == b)
        share = max((share for *_, share in cost.reads), default=1.0)
        self._claims.append(_Claim(self.array_free - cycles, self.array_free, {a, c}, share))
        return partial(float, finish)

    def _store(self, command: Store, ready: float, banks: list[_Bank]) -> _Finish:
        timing = self._on_chip if command.to_scratchpad else self._timing
        bank = next((number for space, number in banks if space is Space.ACCUMULATOR), -1)
        number = self.store(timing.transfer(command), ready, bank)
        return lambda: self.stored(number) - self._timing.store + timing.store

    def _vector(self, command: Vector, ready: float, banks: set[_Bank]) -> _Finish:
        left = self._left[Engine.VECTOR]
        if len(left) >= self._depth:
            self._compute(len(left) - self._depth)
        self._pending.append(_Pending(self._dispatch(Engine.VECTOR, ready), command, banks))
        left.append(0.0)
        return partial(self._compute, len(left) - 1)

    def _compute(self, number: int) -> float:
        """When a vector command finishes. It gets the cycles that the matrix engine leaves."""
        left = self._left[Engine.VECTOR]
        while (timed := len(self._computed)) <= number:
            ready, command, banks = self._pending.popleft()
            cycles, latency = self._timing.vector(command)
            left[timed] = self._after(max(ready, left[timed - 1] if timed else 0), cycles, banks)
            self._computed.append(left[timed] + latency)
        return self._computed[number]

    def _after(self, now: float, work: float, banks: set[_Bank]) -> float:
        while self._claims and self._claims[0].stop <= now:
            self._claims.popleft()
        for start, stop, claimed, share in self._claims:
            if start >= now + work:
                break
            if claimed & banks:
                work, now = work - max(start - now, 0), max(start, now)
                if work < (stop - now) * (1 - share):
                    return now + work / (1 - share)
                now, work = stop, work - (stop - now) * (1 - share)
        return now + work
