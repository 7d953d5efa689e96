"""When commands start and finish: fetch, in-order dispatch, three queues and three engines."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from systolica_hw.spec.isa import Engine

from .bandwidth import Bandwidth, Slowdown
from .timing import ProductCost, Timing, TransferCost

__all__ = ["NONE", "Pipeline"]

NONE = -1
"""The number of a product or a store that has always been finished."""


class _Product(NamedTuple):
    ready: float
    store: int
    cost: ProductCost
    bank: int
    clash: bool


class _Store(NamedTuple):
    ready: float
    product: int
    cost: TransferCost
    bank: int


_Reading = tuple[float, float, int, float]
"""A start, a stop, an accumulator bank, and the share of its reads that products take meanwhile."""


class Pipeline:
    """Takes commands in program order, each with the time at which its waits are met.

    A store is slowed by products that come after it, so it is timed only when something needs its
    finish. No product after that can overlap it. Where loads take bandwidth from stores, a product
    that waits for a store is put off likewise, so that the loads which overtake both come first.
    """

    def __init__(self, timing: Timing, *, serial: bool) -> None:
        config = timing.config
        self._timing, self._serial = timing, serial
        self._depth, self._prefetch = config.queue_depth, config.prefetch_depth + 1
        self._fetching = timing.command_beats * timing.beat
        self._dispatched = deque([0.0] * self._prefetch, maxlen=self._prefetch)
        """When the latest commands left the prefetch buffer, each making room for another."""
        self._left: dict[Engine, list[float]] = {engine: [] for engine in Engine}
        self._fetched = self._reads_free = self._writes_free = self._finish = 0.0
        self._loading: deque[tuple[float, float, float]] = deque(maxlen=self._prefetch)
        self._bandwidth = Bandwidth()
        self._blocked: deque[_Product] = deque()
        self._multiplied: list[float] = []
        self._untimed: deque[_Store] = deque()
        self._stored: list[float] = []
        self._readings: deque[_Reading] = deque()
        self.array_free = [0.0]
        """When the array can take the next tile: at first, and after each timed product."""
        self.read_beats = self.write_beats = 0.0
        self.starts: dict[Engine, list[tuple[float, float]]] = {engine: [] for engine in Engine}
        """When each command that has been timed gets its engine, and for how long."""
        self.blocker: tuple[Engine, int] | None = None
        """The latest command that dispatch had to wait for, to leave a full queue."""

    def load(self, cost: TransferCost, ready: float) -> float:
        """Add a load, and return when it finishes."""
        timing = self._timing
        start = self._dispatch(Engine.LOAD, ready)
        first = max(start + timing.load, self._reads_free)
        cycles = self._bandwidth.take(first, cost.cycles, cost.memory_cycles)
        self._reads_free = first + cycles
        self.starts[Engine.LOAD].append((first - timing.load, cycles))
        finish = self._reads_free - cost.slack
        self._left[Engine.LOAD].append(max(start, finish - timing.load - cost.window) + 1)
        self._loading.append((start, finish, cost.window))
        self.read_beats += cost.beats
        self._finish = max(self._finish, finish)
        return finish

    def product(
        self, cost: ProductCost, ready: float, bank: int, *, clash: bool, store: int = NONE
    ) -> int:
        """Add a product into an accumulator bank, and return its number for `multiplied`.

        It also waits for the `store` of that number.
        """
        number = self.products
        self.multiplied(number - self._depth)
        start = self._dispatch(Engine.MATRIX, ready, len(self._blocked))
        self._blocked.append(_Product(start, store, cost, bank, clash))
        if not self._timing.shared_beat:
            self.multiplied(number)
        self._release()
        return number

    def multiplied(self, number: int) -> float:
        """When a product finishes."""
        while len(self._multiplied) <= number:
            self.stored(self._blocked[0].store)
            self._release()
        return self._multiplied[number] if number >= 0 else 0.0

    def store(self, cost: TransferCost, ready: float, bank: int, product: int = NONE) -> int:
        """Add a store from an accumulator bank, and return its number for `stored`.

        It also waits for the `product` of that number.
        """
        number = len(self._stored) + len(self._untimed)
        self.stored(number - self._depth)
        start = self._dispatch(Engine.STORE, ready, len(self._untimed))
        self._untimed.append(_Store(start, product, cost, bank))
        self.write_beats += cost.beats
        return number

    def stored(self, number: int) -> float:
        """When a store finishes."""
        while len(self._stored) <= number:
            self._time_store(self._untimed.popleft())
            self._release()
        return self._stored[number] if number >= 0 else 0.0

    @property
    def products(self) -> int:
        """How many have been added."""
        return len(self._multiplied) + len(self._blocked)

    @property
    def dispatched(self) -> float:
        """When the latest command entered its queue."""
        return self._dispatched[-1]

    def finish(self) -> float:
        """When every command so far has finished."""
        self.stored(len(self._stored) + len(self._untimed) - 1)
        return self._finish

    def _dispatch(self, engine: Engine, ready: float, untimed: int = 0) -> float:
        """Fetch and queue the next command, and return when it may start.

        `untimed` of the engine's commands are not yet among those that have left its queue.
        """
        timing, dispatched = self._timing, self._dispatched
        asked, beats = dispatched[0], self._fetching
        arrival = asked + timing.fetch
        for start, finish, window in self._loading:
            if start <= asked < finish:
                # It queues behind the data that was asked for before it.
                arrival = max(arrival, min(finish, asked + window))
        self._fetched = max(arrival, self._fetched) + beats
        if timing.shared_beat:
            self._bandwidth.take(arrival, beats, timing.command_beats * timing.shared_beat)
        if self._reads_free > arrival:
            self._reads_free += beats
        self.read_beats += timing.command_beats

        time = max(self._fetched, dispatched[-1] + 1)
        left = self._left[engine]
        if (freeing := len(left) + untimed - self._depth) >= 0 and left[freeing] > time:
            time, self.blocker = left[freeing], (engine, freeing)
        dispatched.append(time)
        return max(time + 2, self.finish() if self._serial else ready)

    def _release(self) -> None:
        """Time the products that wait for no untimed store."""
        while self._blocked and self._blocked[0].store < len(self._stored):
            self._time_product(self._blocked.popleft())

    def _time_product(self, product: _Product) -> None:
        ready, store, cost, bank, clash = product
        start = max(max(ready, self.stored(store)) + cost.lead, self.array_free[-1])
        cycles = cost.cycles + (cost.clash if clash else 0)
        self.array_free.append(free := start + cycles)
        self.starts[Engine.MATRIX].append((start - cost.lead, cycles))
        # The tiles on their way to the array have left the queue.
        ahead = self._timing.dataflow.tiles_ahead
        self._left[Engine.MATRIX].append(free - min(ahead * cost.last, cycles))
        drain = self._timing.drain
        origin, stretch = start + drain, cycles / cost.cycles
        for begin, end, share in cost.reads:
            reading = origin + begin * stretch, origin + end * stretch, bank, share / stretch
            self._readings.append(reading)
        self._multiplied.append(finish := free - cost.slack + drain)
        self._finish = max(self._finish, finish)

    def _time_store(self, store: _Store) -> None:
        cost = store.cost
        begin = max(store.ready, self.multiplied(store.product), self._writes_free)
        while self._readings and self._readings[0][1] <= begin:
            self._readings.popleft()
        slowed = (
            (start, stop, min((1 - share) / cost.duty, 1))
            for start, stop, bank, share in self._readings
            if bank == store.bank
        )
        if cost.memory_cycles:
            end = begin + self._bandwidth.take(begin, cost.cycles, cost.memory_cycles, slowed)
        else:
            end = _end(begin, cost.cycles, slowed)
        self._writes_free = end
        self.starts[Engine.STORE].append((begin, end - begin))
        self._left[Engine.STORE].append(end - cost.slack)
        self._stored.append(finish := end - cost.slack + self._timing.store)
        self._finish = max(self._finish, finish)


def _end(now: float, work: float, slowed: Iterable[Slowdown]) -> float:
    """When some cycles of work that start now are done."""
    for start, stop, rate in slowed:
        if start >= now + work:
            break
        work -= max(start - now, 0)
        now = max(start, now)
        if work < (stop - now) * rate:
            return now + work / rate
        now, work = stop, work - (stop - now) * rate
    return now + work
