"""When commands start and finish: fetch, in-order dispatch, three queues and three engines."""

from collections import deque
from typing import NamedTuple

from systolica_hw.spec.isa import Engine

from .timing import ProductCost, Timing, TransferCost

__all__ = ["Pipeline"]


class _Store(NamedTuple):
    ready: float
    cost: TransferCost
    bank: int


_Reading = tuple[float, float, int, float]
"""A start, a stop, an accumulator bank, and the share of its reads that products take meanwhile."""


class Pipeline:
    """Takes commands in program order, each with the time at which its waits are met.

    A store is slowed by products that come after it, so it is timed only when something needs its
    finish. No product after that can overlap it.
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
        self._untimed: deque[_Store] = deque()
        self._stored: list[float] = []
        self._readings: deque[_Reading] = deque()
        self.array_free = 0.0
        """When the array can take the next tile."""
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
        self._reads_free = first + cost.cycles
        self.starts[Engine.LOAD].append((first - timing.load, cost.cycles))
        finish = self._reads_free - cost.slack
        self._left[Engine.LOAD].append(max(start, finish - timing.load - cost.window) + 1)
        self._loading.append((start, finish, cost.window))
        self.read_beats += cost.beats
        self._finish = max(self._finish, finish)
        return finish

    def product(self, cost: ProductCost, ready: float, bank: int, *, clash: bool) -> float:
        """Add a product into an accumulator bank, and return when it finishes."""
        start = max(self._dispatch(Engine.MATRIX, ready) + cost.lead, self.array_free)
        cycles = cost.cycles + (cost.clash if clash else 0)
        self.array_free = start + cycles
        self.starts[Engine.MATRIX].append((start - cost.lead, cycles))
        # The tiles on their way to the array have left the queue.
        ahead = self._timing.dataflow.tiles_ahead
        self._left[Engine.MATRIX].append(self.array_free - min(ahead * cost.last, cycles))
        drain = self._timing.drain
        origin, stretch = start + drain, cycles / cost.cycles
        for begin, end, share in cost.reads:
            reading = origin + begin * stretch, origin + end * stretch, bank, share / stretch
            self._readings.append(reading)
        finish = self.array_free - cost.slack + drain
        self._finish = max(self._finish, finish)
        return finish

    def store(self, cost: TransferCost, ready: float, bank: int) -> int:
        """Add a store from an accumulator bank, and return its number for `stored`."""
        number = len(self._stored) + len(self._untimed)
        if number >= self._depth:
            self.stored(number - self._depth)
        start = self._dispatch(Engine.STORE, ready, len(self._untimed))
        self._untimed.append(_Store(start, cost, bank))
        self.write_beats += cost.beats
        return number

    def stored(self, number: int) -> float:
        """When a store finishes."""
        while len(self._stored) <= number:
            self._time(self._untimed.popleft())
        return self._stored[number]

    @property
    def dispatched(self) -> float:
        """When the latest command entered its queue."""
        return self._dispatched[-1]

    def finish(self) -> float:
        """When every command so far has finished."""
        while self._untimed:
            self._time(self._untimed.popleft())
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
        if self._reads_free > arrival:
            self._reads_free += beats
        self.read_beats += timing.command_beats

        time = max(self._fetched, dispatched[-1] + 1)
        left = self._left[engine]
        if (freeing := len(left) + untimed - self._depth) >= 0 and left[freeing] > time:
            time, self.blocker = left[freeing], (engine, freeing)
        dispatched.append(time)
        return max(time + 2, self.finish() if self._serial else ready)

    def _time(self, store: _Store) -> None:
        now, work = max(store.ready, self._writes_free), store.cost.cycles
        begin = now
        while self._readings and self._readings[0][1] <= now:
            self._readings.popleft()
        for start, stop, bank, share in self._readings:
            if start >= now + work:
                break
            if bank == store.bank:
                rate = min((1 - share) / store.cost.duty, 1)
                work -= max(start - now, 0)
                now = max(start, now)
                if work < (stop - now) * rate:
                    work /= rate
                    break
                now, work = stop, work - (stop - now) * rate
        self._writes_free = now + work
        self.starts[Engine.STORE].append((begin, self._writes_free - begin))
        finish = self._writes_free - store.cost.slack + self._timing.store
        self._left[Engine.STORE].append(self._writes_free - store.cost.slack)
        self._stored.append(finish)
        self._finish = max(self._finish, finish)
