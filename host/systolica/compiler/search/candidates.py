"""Choosing a schedule: rank thousands by a formula, replay the best few, and improve on them."""

import functools
import itertools
import math
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.memory_model import MemoryModel

from ..cost.costs import Lowered
from ..cost.replay import Prediction, Replay
from ..cost.timing import Timing
from ..schedule import Operator, Schedule
from ..schedule.neighbours import ALONE, Neighbours
from ..schedule.plan import Plan, check_parts
from ..staging import no_room
from .free_memory import FreeMemory
from .ranking import ranked, surcharge
from .strips import in_strips, is_matrix_product
from .variants import similar

__all__ = ["Candidate", "candidates"]

_MAX_RANKED = 12
_MAX_EFFORT = 20_000
"""Of all replays together, which bounds a search's duration."""
_MAX_FRUITLESS = 2_000
"""The effort without a gain after which refining a long operator is given up."""
_LONG = 200
"""In latencies of the device. Refining trims the ends of a run, so a shorter one is worth more."""
_WORTH = 0.004
"""The share of the cycles that the next ranked schedule must promise to save."""
_EARLY_FETCHES = 2.5
"""About so many rounds of prefetching pass before a run's first product has its operands."""
_SHORT_THRIFT = 0.2
"""The share of the surcharge that a short product pays, whose commands are few in any case."""
_CLOSE = 1.02
"""How close to the floor a matrix product must be, for unequal blocks to be pointless."""
_DOUBT = 1.005
"""So much may the flow shop's price exceed the best so far, for a replay to be worth its time."""
_NEAR = 1.05
"""How close to the floor a schedule must be, for refining to be pointless."""
_FAR = 1.4
"""From here on, something other than the block sizes holds a schedule back."""


class Candidate(NamedTuple):
    """A schedule that was replayed."""

    price: float
    schedule: Schedule
    prediction: Prediction
    cycles: float
    """Those of the prediction that no neighbour hides."""
    crowded: bool
    """One call's commands take much of a queue."""


@functools.lru_cache(maxsize=512)
def candidates(
    operator: Operator,
    config: Config,
    memory: MemoryModel,
    free: FreeMemory,
    neighbours: Neighbours = ALONE,
    thorough: bool = False,
) -> tuple[Candidate, ...]:
    """From the best to the worst. A `thorough` search does not stop when it has a good one."""
    check_parts(operator, config)
    estimates = itertools.islice(ranked(operator, config, memory, free, neighbours), _MAX_RANKED)
    if (first := next(estimates, None)) is None:
        raise no_room("the smallest blocks of a product")
    schedule = first.schedule()
    timing = Timing(config, memory, schedule._shares)
    # Refining is slow, so it is left to what the flow shop does not model, or has misjudged.
    undisturbed = neighbours == ALONE and not schedule._grid and not timing.shared_beat
    constrained = free.least_sum_bytes or free.weights_stay
    modelled = undisturbed and is_matrix_product(schedule._nest) and not constrained
    thrift = _SHORT_THRIFT if modelled and first.floor < _LONG * timing.latency else 1
    search = _Search(config, memory, free, neighbours, thrift)
    close = search.weigh(schedule).cycles < _CLOSE * first.floor + 2 * timing.latency
    if modelled and (thorough or not close):
        promised = math.inf
        for price, schedule in in_strips(search.best.schedule, timing, free, thrift):
            promised = min(price, promised)
            if thorough or price < search.best.price * _DOUBT:
                search.weigh(schedule)
        modelled = math.isfinite(promised) and search.best.price < promised * _NEAR

    # The formula leaves out the fetches that fill the queues, amid the first loads.
    fetching = 0 if neighbours.overlapped else _EARLY_FETCHES * timing.prefetched
    for estimate in estimates:
        settled = estimate.price + fetching > search.best.price * (1 - _WORTH)
        if not thorough and (settled or search.effort > _MAX_EFFORT / 3):
            break
        search.weigh(estimate.schedule())
    if (best := search.best).crowded:
        search.weigh(best.schedule.stagger(stores=1))
        search.weigh(best.schedule.stagger(products=1, stores=1))
    if thorough or not modelled:
        search.refine(first.floor, thorough=thorough)
    return search.sorted()


class _Search:
    def __init__(
        self,
        config: Config,
        memory: MemoryModel,
        free: FreeMemory,
        neighbours: Neighbours,
        thrift: float,
    ) -> None:
        self._config, self._memory, self._neighbours = config, memory, neighbours
        self._free, self._thrift = free, thrift
        self._lowered: Lowered = {}
        self.found: dict[Schedule, Candidate] = {}
        self.effort = 0
        self.fruitless = 0
        """The effort since the best last changed."""

    @property
    def best(self) -> Candidate:
        return min(self.found.values(), key=lambda candidate: candidate.price)

    def sorted(self) -> tuple[Candidate, ...]:
        return tuple(sorted(self.found.values(), key=lambda candidate: candidate.price))

    def refine(self, floor: float, *, thorough: bool) -> None:
        """Climb among the variants of the best, while it is neither near the floor nor hopeless."""
        timing = Timing(self._config, self._memory, self.best.schedule._shares)
        near, far = (share * floor + 3 * timing.latency for share in (_NEAR, _FAR))
        patience = math.inf if thorough else _MAX_FRUITLESS * max(_LONG * timing.latency / floor, 1)
        refined: set[Schedule] = set()
        self.fruitless = 0
        while self.effort < _MAX_EFFORT and (thorough or near < self.best.cycles < far):
            # The best that has not been refined yet: after a dead end, that is a runner-up.
            start = next((each for each in self.sorted() if each.schedule not in refined), None)
            if start is None or start.price > self.best.price * _NEAR:
                return
            refined.add(start.schedule)
            for schedule in similar(start.schedule, timing):
                if self.fruitless > patience:
                    return
                if self._fits(schedule) and self.weigh(schedule).price < start.price:
                    break

    def _fits(self, schedule: Schedule) -> bool:
        on_chip = self._neighbours.a_on_chip
        return schedule in self.found or self._free.holds(
            Plan(schedule, self._config), a_on_chip=on_chip
        )

    def weigh(self, schedule: Schedule) -> Candidate:
        if schedule in self.found:
            return self.found[schedule]
        config = self._config
        replay = Replay(
            schedule, config, self._memory, neighbours=self._neighbours, lowered=self._lowered
        )
        cost, crowded = replay.prediction, 2 * replay.longest_call > config.queue_depth
        cycles = replay.exposed_cycles
        beats = cost.bytes_read / config.bus_bytes
        extra = surcharge(cost.commands / schedule._shares, beats, self._neighbours)
        price = cycles + self._thrift * extra
        self.found[schedule] = Candidate(price, schedule, cost, cycles, crowded)
        self.effort += replay.effort
        self.fruitless = 0 if self.best is self.found[schedule] else self.fruitless + replay.effort
        return self.found[schedule]
