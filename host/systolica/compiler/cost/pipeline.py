"""When commands start and finish: fetch, in-order dispatch, three queues and three engines."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from systolica_hw.spec.isa import Engine

from .bandwidth import Bandwidth, Slowdown
from .reads import ReadChannel
from .timing import ProductCost, Timing, TransferCost

__all__ = ["NONE", "Pipeline"]

NONE = -1
"""The number of a command that has always been finished."""


class _Load(NamedTuple):
    ready: float
    product: int
    cost: TransferCost


class _Product(NamedTuple):
    ready: float
    load: int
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
    """Takes so many `commands` in program order, each with the time at which its waits are met.

    Later commands can delay earlier ones: their fetch delays a load, and their products slow a
    store. So a command is timed as late as possible.
    """

    def __init__(self, timing: Timing, commands: int, *, serial: bool) -> None:
        config = timing.config
        self._timing, self._serial, self._depth = timing, serial, config.queue_depth
        self._bandwidth = Bandwidth()
        self._reads = ReadChannel(timing, self._bandwidth)
        prefetched = min(config.prefetch_depth + 1, commands)
        self._fetched = deque(self._reads.fetch(0) for _ in range(prefetched))
        """When each command that has been asked for can be dispatched."""
        self._unasked = commands - prefetched
        self.dispatched = 0.0
        """When the latest command entered its queue."""
        self._left: dict[Engine, list[float]] = {engine: [] for engine in Engine}
        self._writes_free = self._finish = 0.0
        self._held: deque[_Load] = deque()
        self._loaded: dict[int, float] = {}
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

    def load(self, cost: TransferCost, ready: float, product: int = NONE) -> int:
        """Add a load, and return its number for `loaded`.

        It also waits for the `product` of that number.
        """
        number = self._reads.loads + len(self._held)
        self._load_end(number - self._depth)
        start = self._dispatch(Engine.LOAD, ready, len(self._held))
        self._held.append(_Load(start, product, cost))
        self.read_beats += cost.beats
        return number

    def loaded(self, number: int) -> float:
        """When a load finishes. The first answer stands, even if a later fetch would delay it."""
        if number not in self._loaded:
            self._loaded[number] = self._load_end(number)
        return self._loaded[number]

    def product(
        self, cost: ProductCost, ready: float, bank: int, *, clash: bool, load: int, store: int
    ) -> int:
        """Add a product into an accumulator bank, and return its number for `multiplied`.

        It also waits for the `load` and the `store` of those numbers.
        """
        number = self.products
        self.multiplied(number - self._depth)
        start = self._dispatch(Engine.MATRIX, ready, len(self._blocked))
        self._blocked.append(_Product(start, load, store, cost, bank, clash))
        return number

    def multiplied(self, number: int) -> float:
        """When a product finishes."""
        while len(self._multiplied) <= number:
            if (store := self._blocked[0].store) < len(self._stored):
                self._time_product(self._blocked.popleft())
            else:
                self.stored(store)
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
            # The products that do not wait for it may slow it, and loads may take its bandwidth.
            while self._blocked and self._blocked[0].store < len(self._stored):
                self._time_product(self._blocked.popleft())
            while self._held and self._held[0].product < len(self._multiplied):
                self._time_load()
            self._time_store(self._untimed.popleft())
        return self._stored[number] if number >= 0 else 0.0

    @property
    def products(self) -> int:
        """How many have been added."""
        return len(self._multiplied) + len(self._blocked)

    def finish(self) -> float:
        """When every command so far has finished."""
        self.stored(len(self._stored) + len(self._untimed) - 1)
        self.multiplied(self.products - 1)
        return max(self.loaded(self._reads.loads + len(self._held) - 1), self._finish)

    def _dispatch(self, engine: Engine, ready: float, untimed: int = 0) -> float:
        """Queue the next command, and return when it may start.

        `untimed` of the engine's commands are not yet among those that have left its queue.
        """
        time, left = max(self._fetched.popleft(), self.dispatched + 1), self._left[engine]
        if (freeing := len(left) + untimed - self._depth) >= 0 and left[freeing] > time:
            time, self.blocker = left[freeing], (engine, freeing)
        self.dispatched = time
        self.read_beats += self._timing.command_beats
        if self._unasked:
            self._unasked -= 1
            while self._held and self._may_start(self._held[0], time):
                self._time_load()
            self._fetched.append(self._reads.fetch(time))
        return max(time + 2, self.finish() if self._serial else ready)

    def _load_end(self, number: int) -> float:
        """When a load finishes, unless later fetches delay it."""
        while self._reads.loads <= number:
            self._time_load()
        return self._reads.loaded(number) if number >= 0 else 0.0

    def _may_start(self, load: _Load, time: float) -> bool:
        """False if the product that it waits for is itself still waiting for data by then."""
        untimed = load.product - len(self._multiplied)
        return untimed < 0 or self._load_end(self._blocked[untimed].load) <= time

    def _time_load(self) -> None:
        ready, product, cost = self._held[0]
        ready = max(ready, self.multiplied(product))
        self._held.popleft()
        start, cycles, left = self._reads.load(cost, ready)
        self.starts[Engine.LOAD].append((start, cycles))
        self._left[Engine.LOAD].append(left)

    def _time_product(self, product: _Product) -> None:
        ready, load, store, cost, bank, clash = product
        ready = max(ready, self.loaded(load), self.stored(store))
        start = max(ready + cost.lead, self.array_free[-1])
        # The weights that are read while the array is idle take no cycles from the inputs.
        early = min(start - self.array_free[-1], cost.lead)
        cycles = cost.cycles + (max(cost.clash - early, 0) if clash else 0)
        self.array_free.append(free := start + cycles)
        self.starts[Engine.MATRIX].append((start - cost.lead, cycles))
        # The tiles on their way to the array have left the queue.
        ahead = self._timing.dataflow.tiles_ahead
        self._left[Engine.MATRIX].append(free - min(ahead * cost.last, cycles))
        drain = self._timing.drain
        origin, stretch = start + drain - self._timing.bank_lag, cycles / cost.cycles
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
        end = self._carried(len(self._stored), begin, self._rescaled(begin, end, cost.turns))
        self._writes_free = end
        self.starts[Engine.STORE].append((begin, end - begin))
        self._left[Engine.STORE].append(end - cost.slack)
        self._stored.append(finish := end - cost.slack + self._timing.store)
        self._finish = max(self._finish, finish)

    def _rescaled(self, start: float, end: float, turns: int) -> float:
        """When work ends that needs turns at the rescaler, which here only stores ask for."""
        return end

    def _carried(self, number: int, start: float, end: float) -> float:
        """When a store ends, if what carries its bytes away may hold it up. Here nothing does."""
        return end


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
