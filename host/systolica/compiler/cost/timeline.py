"""When each command of any program is predicted to finish, as it contends with the others."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from systolica_hw.spec.isa import Await, Command, Engine, Load, Matmul, Signal, Space, Store, Vector
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.vector import rescaler_turns

from ...runtime.ordering.dependencies import Waits, serial_waits
from ...runtime.ordering.regions import Region, regions
from .bandwidth import Bandwidth
from .pipeline import NONE, Pipeline
from .timing import Timing, TransferCost

__all__ = ["Bank", "Finish", "Timeline", "Times", "timeline"]

_NO_DATA = TransferCost(1, 0, 0, 1, 0)

Bank = tuple[Space | None, int]
Finish = Callable[[], float]
"""Gives the cycle in which a command finishes, and fixes it.

A store or a vector command is slowed by later products that use its banks. So it is timed as late
as possible: when a command that waits for it is added, or at the end.
"""


class Times(NamedTuple):
    """When one command runs, in cycles from the doorbell."""

    dispatched: float
    start: float
    cycles: float
    """For which it holds its engine."""
    finish: float
    blocker: tuple[Engine, int] | None
    """The latest command so far that held dispatch up: its engine, and its number on that."""


class _Claim(NamedTuple):
    """A product, during which the matrix engine takes a `share` of the cycles of some banks."""

    product: int
    banks: set[Bank]
    share: float


class _Pending(NamedTuple):
    ready: float
    command: Vector
    banks: set[Bank]


def timeline(commands: Sequence[Command], timing: Timing, *, serial: bool = False) -> list[Times]:
    """Time one core's commands by their waits. With `serial`, each waits for all earlier ones."""
    pipeline, everything = Timeline(timing, len(commands)), serial_waits(timing.config)
    added = [
        (
            each.engine,
            pipeline.add(each, everything if serial else each.waits),
            pipeline.dispatched,
            pipeline.blocker,
        )
        for each in commands
    ]
    finishes = [finish() for _, finish, *_ in added]
    starts = {engine: iter(times) for engine, times in pipeline.starts.items()}
    return [
        Times(dispatched, *next(starts[engine]), finish, blocker)
        for (engine, _, dispatched, blocker), finish in zip(added, finishes, strict=True)
    ]


class Timeline(Pipeline):
    """A pipeline that follows the commands' own waits, and has the vector engine."""

    def __init__(self, timing: Timing, commands: int) -> None:
        super().__init__(timing, commands, serial=False)
        self._config = timing.config
        self._finishes: dict[Engine, list[Finish]] = {engine: [] for engine in Engine}
        self._claims: deque[_Claim] = deque()
        self._pending: deque[_Pending] = deque()
        self._computed: list[float] = []
        self._rescaler = Bandwidth()
        self._local: set[int] = set()
        """The numbers of the store engine's commands that do not reach main memory."""

    def add(self, command: Command, waits: Waits) -> Finish:
        """Take the program's next command."""
        awaited = {
            engine: len(earlier) - 1 - unfinished
            for engine, earlier in self._finishes.items()
            if (unfinished := waits[engine]) is not None and unfinished < len(earlier)
        }
        # The pipeline itself follows the waits between products, loads and stores to main memory.
        load = awaited.pop(Engine.LOAD, NONE) if isinstance(command, Matmul) else NONE
        other = NONE
        if isinstance(command, Load | Store | Signal | Await):
            other = awaited.pop(Engine.MATRIX, NONE)
        elif isinstance(command, Matmul) and awaited.get(Engine.STORE) not in self._local:
            other = awaited.pop(Engine.STORE, NONE)
        ready = max((self._finishes[engine][n]() for engine, n in awaited.items()), default=0.0)
        # The matrix engine only reads the scratchpad, whose banks each have a port for writing.
        accesses = regions(command, self._config)
        banks = [self._bank(x) for x in accesses if not (x.writes and x.space is Space.SCRATCHPAD)]
        if isinstance(command, Matmul):
            finish = self._product(command, ready, load, other, *banks[:3])
        elif isinstance(command, Vector):
            finish = self._vector(command, ready, set(banks))
        elif isinstance(command, Store | Signal | Await):
            finish = self._store(command, ready, other, banks)
        elif isinstance(command, Load):
            finish = partial(self.loaded, self.load(self._timing.transfer(command), ready, other))
        else:
            # A barrier takes no time of its own, and counts among the stores.
            finish = partial(
                self.stored, self.store(TransferCost(0, 0, 0, 1, 0), self.finish(), -1)
            )
        self._finishes[command.engine].append(finish)
        return finish

    def _bank(self, region: Region) -> Bank:
        """The one that holds the middle of a region."""
        if region.space is None:
            return None, 0
        memory = geometry(self._config, region.space)
        middle = (region.start + region.stop) // 2
        return region.space, memory.bank_at(middle)

    def _product(
        self, command: Matmul, ready: float, load: int, store: int, a: Bank, b: Bank, c: Bank
    ) -> Finish:
        cost = self._timing.product(command)
        number = self.product(cost, ready, c[1], clash=a == b, load=load, store=store)
        share = max((share for *_, share in cost.reads), default=1.0)
        self._claims.append(_Claim(number, {a, c}, share))
        return partial(self.multiplied, number)

    def _store(self, command: Command, ready: float, product: int, banks: list[Bank]) -> Finish:
        local = not isinstance(command, Store) or command.to_scratchpad
        timing = self._timing.on_chip if local else self._timing
        cost = timing.transfer(command) if isinstance(command, Store) else _NO_DATA
        bank = next((number for space, number in banks if space is Space.ACCUMULATOR), -1)
        number = self.store(cost, ready, bank, product)
        if local:
            self._local.add(number)
        return lambda: self.stored(number) - self._timing.store + timing.store

    def _vector(self, command: Vector, ready: float, banks: set[Bank]) -> Finish:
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
            start = max(ready, left[timed - 1] if timed else 0)
            turns = rescaler_turns(command, self._config)
            left[timed] = self._rescaled(start, self._stepped(timed, start, cycles, banks), turns)
            self.starts[Engine.VECTOR].append((start, left[timed] - start))
            self._computed.append(left[timed] + latency)
        return self._computed[number]

    def _stepped(self, number: int, start: float, cycles: float, banks: set[Bank]) -> float:
        """When the vector command of some number has taken its last step.

        A product that uses one of its banks leaves it only a part of the cycles meanwhile.
        """
        now, work = start, cycles
        while self._claims and self._interval(self._claims[0].product)[1] <= now:
            self._claims.popleft()
        for product, claimed, share in self._claims:
            begin, stop = self._interval(product)
            if begin >= now + work:
                break
            if claimed & banks:
                work, now = work - max(begin - now, 0), max(begin, now)
                if work < (stop - now) * (1 - share):
                    return now + work / (1 - share)
                now, work = stop, work - (stop - now) * (1 - share)
        return now + work

    def _rescaled(self, start: float, end: float, turns: int) -> float:
        """Of a store and a vector command at once, the one timed second gets the turns left.

        The hardware shares them evenly, so the later of the two ends is the one to trust.
        """
        return start + self._rescaler.take(start, end - start, turns)

    def _interval(self, product: int) -> tuple[float, float]:
        """When a product holds the array."""
        self.multiplied(product)
        (_, cycles), stop = self.starts[Engine.MATRIX][product], self.array_free[product + 1]
        return stop - cycles, stop
