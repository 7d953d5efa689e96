"""The kernel of a product: choosing its schedule for the site where it runs, and emitting that."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.memory_model import MemoryModel

from ..errors import CapacityError
from ..runtime.lowering.depthwise import correcting_taps
from ..runtime.memory.views import Buffer, Tile
from .builder import CONSTANTS, Instruction, Recorder
from .cost.limit import array_cycles
from .cost.replay import Prediction, schedule_usage
from .cost.timing import Timing
from .cost.usage import Usage
from .kernel import LazyKernel, Step
from .schedule import RUN, Conv2d, Operator, Schedule, Staging
from .schedule.actions import actions
from .schedule.listing import listing
from .schedule.lowering import Lowering, Operands
from .schedule.neighbours import Neighbours
from .schedule.nest import nest_of
from .schedule.plan import Plan, can_slide, check_parts, lanes
from .search.candidates import Candidate, candidates
from .search.free_memory import FreeMemory
from .search.predictor import replayed
from .search.tuned import Tuned
from .site import Site

__all__ = ["ProductKernel", "SummedBlock", "schedule_product"]

_NEAR = 1.03
"""A product that is this close to what the array needs gains nothing from more room."""


class SummedBlock(NamedTuple):
    """Some commands, after which a block of the result lies complete in the accumulator."""

    instructions: Sequence[Instruction]
    result: Buffer | Tile
    sums: Tile


class ProductKernel(LazyKernel):
    """A schedule with its tiles allocated on a site's cores."""

    def __init__(
        self, search: "_Search", site: Site, schedule: Schedule, found: Candidate | None = None
    ) -> None:
        self.site, self.schedule, self.entry = site, schedule, search.entry
        self._search, self._found = search, found
        self._plan = plan = Plan(_turned(schedule, site.busy_bank), search.config)
        self._lowerings = [
            Lowering(core, plan, search.operands) for core in site.cores[: len(plan.shares)]
        ]
        self.cores = len(self._lowerings)
        self.length = ceil_div(plan.steps, self.cores)

    def steps(self) -> Iterator[Step]:
        return zip_longest(*map(self._core_steps, range(self.cores)), fillvalue=())

    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        if self._found and memory == self.site.target.memory and not serial:
            return self._found.prediction
        search = self._search
        return replayed(self.schedule, search.config, memory, serial, search.neighbours)

    def usage(self, memory: MemoryModel) -> Usage:
        return schedule_usage(self.schedule, self._search.config, memory, self._search.neighbours)

    @property
    def is_sampled_truly(self) -> bool:
        # A schedule does not know of the further passes that a filter's zero point takes.
        return not self._plan.slides or _filter_passes(self._search.operands) == 1

    @property
    def searched(self) -> bool:
        """Whether its schedule was neither tuned nor given."""
        return self._found is not None

    def rivals(self) -> Sequence[Schedule]:
        """Those that tuning should measure, its own first."""
        others = self._search.ranked(self.site.afresh(), thorough=True)
        return list(dict.fromkeys([self.schedule, *(each.schedule for each in others)]))

    def __str__(self) -> str:
        return listing(self.schedule, loaded="b" if self._search.neighbours.a_on_chip else "ab")

    @property
    def result_blocks(self) -> int:
        """Roughly how many `summed_blocks` the first core has."""
        plan = self._plan
        axes = plan.nest.axes["c"]
        return len(plan.shares[0]) * plan.count(axes, len(plan.grid), plan.store_level)

    def sums_of(self, core: int) -> int:
        """The elements of the result that a core computes."""
        axes = self._plan.nest.axes["c"]
        return sum(math.prod(len(each[x]) for x in axes) for each in self._plan.shares[core])

    def summed_blocks(self, core: int) -> Iterator[SummedBlock]:
        """A core's commands without their stores, cut where each store would be."""
        stream, lowering = Recorder(self._plan.config), self._lowerings[core]
        for action in actions(self._plan, lowering.table_slots, core):
            if action.engine is Engine.STORE:
                yield SummedBlock(stream.take(), *lowering.stored(action))
            else:
                lowering.emit(stream, action)

    def _core_steps(self, core: int) -> Iterator[list[Instruction]]:
        """A core's commands, cut after each product."""
        stream, lowering = Recorder(self._plan.config), self._lowerings[core]
        for action in actions(self._plan, lowering.table_slots, core):
            lowering.emit(stream, action)
            if action.engine is Engine.MATRIX:
                yield stream.take()
        yield stream.take()


def schedule_product(
    site: Site, operator: Operator, operands: Operands, given: Schedule | None
) -> ProductKernel:
    """The user's schedule, or a tuned one that has room, or else the best that a search finds."""
    search = _Search(site, operator, operands, chooses=given is None)
    if given:
        return ProductKernel(search, site, given)
    if search.pins:
        return search.pinned(site)
    tuned = site.target.trials.get(search.entry.key) or search.entry.read()
    if tuned and not site.target.least_sum_bytes:
        for attempt in site.afresh(), site.alone():
            with suppress(InputError):
                return ProductKernel(search, attempt, tuned)
    return search.best(site.afresh())


class _Search:
    """A product at its site, as the search for schedules sees it.

    If it `chooses` the schedule, it also leaves the filters unused where the diagonal is faster.
    """

    def __init__(
        self, site: Site, operator: Operator, operands: Operands, *, chooses: bool
    ) -> None:
        target = site.target
        check_parts(operator, target.config)
        self._operator, self._memory, self.operands = operator, target.memory, operands
        self.pins = site.pinned and operands.b._storage.segment == CONSTANTS
        alone = site.core_count == 1 < target.config.cores
        self.config: Config = target.config.replace(cores=1) if alone else target.config
        if chooses and _diagonal_is_faster(operator, operands, self.config):
            self.config = self.config.with_part("depthwise", False)
        self.neighbours = Neighbours(
            a_on_chip=isinstance(operands.a, Tile),
            c_on_chip=isinstance(operands.c, Tile),
            dense=_is_matrix(operands.a) and _is_matrix(operands.c),
            follows=site.follows,
            precedes=site.precedes,
            pixels_adjoin=not can_slide(operator, self.config)
            or (_pixels_adjoin(operands.a) and _pixels_adjoin(operands.c)),
        )
        self.entry = Tuned(operator, self.config, target.memory, target.serial, self.neighbours)

    def best(self, site: Site) -> ProductKernel:
        """Within half of the room, so that both neighbours overlap it, unless all is better."""
        options: list[tuple[float, Site, Candidate]] = []
        latency = Timing(self.config, self._memory).latency
        if site.precedes or site.previous:
            with suppress(CapacityError):
                found = self.ranked(site)[0]
                options.append((found.price, site, found))
        enough = _NEAR * array_cycles(nest_of(self._operator), self.config) + latency
        if not options or options[0][2].cycles > enough:
            site = replace(site.alone(), precedes=False)
            with suppress(CapacityError) if options else nullcontext():
                found = self.ranked(site)[0]
                # Without that room, it waits for each neighbour's commands to pass the device.
                waiting = latency * (int(self.neighbours.follows) + int(self.neighbours.precedes))
                options.append((found.price + waiting, site, found))
        _, site, found = min(options, key=lambda option: option[0])
        return ProductKernel(self, site, found.schedule, found)

    def pinned(self, site: Site) -> ProductKernel:
        """The best that has room for all of B at once, in the highest banks that do."""
        banks = len(self.config.scratchpad.banks)
        for found in self.ranked(site.afresh()):
            for first in reversed(range(banks)):
                whole = Staging(RUN, 1, ((first, banks),))
                with suppress(CapacityError):
                    schedule = replace(_evened(found.schedule, self.config), b=whole, assembled=())
                    return ProductKernel(self, site.afresh(), schedule)
        raise CapacityError("its weights do not fit the scratchpad, beside those of its stage")

    def ranked(self, site: Site, *, thorough: bool = False) -> Sequence[Candidate]:
        free = FreeMemory.of(*site.cores)._replace(least_sum_bytes=site.target.least_sum_bytes)
        if self.neighbours.a_on_chip:
            free = free.beside_tensors(site.cores[0])
        elif isinstance(result := self.operands.c, Tile):
            free = free.beside_result(site.cores[0], result)
        if site.precedes:
            free = free.halved(self.config)
        if self.pins:
            free = free.keeping_weights(self.config, a_on_chip=self.neighbours.a_on_chip)
        return candidates(
            self._operator, self.config, self._memory, free, self.neighbours, thorough
        )


def _filter_passes(operands: Operands) -> int:
    """How often filters would stream A, given the zero point of the weights."""
    return 1 + len(correcting_taps(operands.b_zero, unsigned=operands.b.dtype.kind == "u"))


def _diagonal_is_faster(operator: Operator, operands: Operands, config: Config) -> bool:
    """Whether the passes for a zero point cost filters more than they gain, as with a stride."""
    nest, passes = nest_of(operator), _filter_passes(operands)
    if passes == 1 or not nest.depthwise or not can_slide(operator, config):
        return False
    assert isinstance(operator, Conv2d)
    # Few channels can be packed into the lanes, which gains as much as a second pass costs.
    if operator.stride[1] == 1 and 2 * operator.channels <= lanes(config):
        return False
    diagonal = array_cycles(nest, config.with_part("depthwise", False))
    return diagonal < passes * array_cycles(nest, config)


def _is_matrix(view: Buffer | Tile) -> bool:
    """Whether all axes but the last are as good as one."""
    with suppress(InputError):
        view.reshape((view.size // view.shape[-1], view.shape[-1]) if view.ndim else 1)
        return True
    return False


def _pixels_adjoin(view: Buffer | Tile) -> bool:
    """Whether each row of NHWC images is one run. In any other shape, all of them must be."""
    *outer, width, channels = view.shape if view.ndim == 4 else (1, view.size)
    with suppress(InputError):
        return view.reshape((*outer, width * channels)).strides[-1] == view.dtype.itemsize
    return False


def _evened(schedule: Schedule, config: Config) -> Schedule:
    """With as many blocks of columns, but nearly equal ones, as each takes the largest's room."""
    nest = schedule._nest
    along = [loop for loop in schedule.loops if loop.axis == nest.column]
    if len(along) != 1 or nest.depthwise or along[0].sizes[0] % config.cols:
        return schedule
    columns = nest.sizes[nest.column]
    size = round_up(ceil_div(columns, along[0].count(columns)), config.cols)
    loops = (replace(x, sizes=(size,)) if x is along[0] else x for x in schedule.loops)
    return replace(schedule, loops=tuple(loops))


def _turned(schedule: Schedule, busy_bank: int | None) -> Schedule:
    """The same, but starting in a bank of the accumulator that the node before has left."""
    banks = schedule.c.banks
    if banks[1:] and busy_bank in range(*banks[0]):
        first = next((n for n, each in enumerate(banks) if each != banks[0]), 0)
        return replace(schedule, c=replace(schedule.c, banks=banks[first:] + banks[:first]))
    return schedule
