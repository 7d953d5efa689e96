"""A schedule's predicted cost, from timing its commands without running them.

A long loop is sampled, which bounds the work however large the operator is.
"""

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.memory_model import MemoryModel

from ..schedule import Schedule
from ..schedule.actions import Action, Sample, Slot, sampled_actions
from ..schedule.neighbours import ALONE, Neighbours
from ..schedule.plan import Plan
from .costs import Costs, Lowered, Usages
from .pipeline import NONE, Pipeline
from .timing import ProductCost, Timing, TransferCost
from .usage import Usage, side_by_side, summed

__all__ = ["Prediction", "Replay", "schedule_usage"]

_LOWERING_EFFORT = 20
_SAMPLE_STEPS = 12
"""Enough to fill the queues, and a multiple of every usual buffering depth."""
_DRIFT_STEPS = 144
"""Stores fall behind only over this many, if they are about as slow as the products or if loads
take their bandwidth."""


@dataclass(frozen=True)
class Prediction:
    """What a run is predicted to cost. The fields are those of `Run`, and none is measured."""

    cycles: int
    macs: int
    utilization: float
    bytes_read: int
    bytes_written: int
    commands: int

    @classmethod
    def of(
        cls,
        config: Config,
        cycles: int,
        macs: int,
        bytes_read: int,
        bytes_written: int,
        commands: int,
    ) -> Self:
        """With the utilization that follows."""
        utilization = macs / (config.pes * max(cycles, 1))
        return cls(cycles, macs, utilization, bytes_read, bytes_written, commands)


class Replay:
    """Replays a schedule, raising what a run on an empty device would.

    Cores run the same loops and so want the bus at the same times. Each is timed alone, with its
    share of the beats.
    """

    def __init__(
        self,
        schedule: Schedule,
        config: Config,
        memory: MemoryModel,
        *,
        serial: bool = False,
        neighbours: Neighbours = ALONE,
        lowered: Lowered | None = None,
    ) -> None:
        self._plan = plan = Plan(schedule, config)
        self._timing = Timing(config, memory, len(plan.shares))
        self._timed = 0
        # Equal shares may lie differently within beats, which counts where bytes are scarce.
        kinds: list[Hashable] = (
            [*range(len(plan.shares))] if self._timing.shared_beat else _kinds(plan)
        )
        self._neighbours = neighbours
        self._costs = Costs(plan, self._timing, {} if lowered is None else lowered, neighbours)
        runs = {kind: self._run(kinds.index(kind), serial) for kind in dict.fromkeys(kinds)}
        ends, *sums = zip(*(runs[kind] for kind in kinds), strict=True)
        read, written, commands = (round(sum(each)) for each in sums)
        # A sample may end before a backlog of stores has taken its part of the bandwidth.
        moved = read if neighbours.c_on_chip else read + written
        self._earning = moved * self._timing.shared_beat / self._timing.cores
        cycles = round(max(*ends, self._earning))
        traffic = read * config.bus_bytes, written * config.bus_bytes
        self.prediction = Prediction.of(config, cycles, schedule.operator.macs, *traffic, commands)

    @property
    def exposed_cycles(self) -> float:
        """Those that it adds to a graph, in which its neighbours hide its start and its end."""
        cycles, plan, pipeline = self.prediction.cycles, self._plan, self._pipeline
        if not self._neighbours.overlapped:
            return cycles
        nest, loops = plan.nest, plan.schedule.loops
        across = (at for at, loop in enumerate(loops) if loop.axis not in nest.rows)
        row_blocks, bands = (
            plan.count(nest.rows, 0, n) for n in (len(loops), next(across, len(loops)))
        )
        head, tail = (
            pipeline.starts[Engine.MATRIX][0][0],
            pipeline.finish() - pipeline.array_free[-1],
        )
        # The bus serves the neighbours meanwhile, so none of its own time is hidden.
        reading = self.prediction.bytes_read / plan.config.bus_bytes * self._timing.beat
        hidden = self._neighbours.hidden(head, tail, row_blocks, bands)
        return float(max(cycles - hidden, reading, self._earning))

    @property
    def effort(self) -> int:
        """The host's work, in units of timing one command."""
        return self._timed + _LOWERING_EFFORT * len(self._costs.kinds)

    @property
    def longest_call(self) -> int:
        """The most commands that one action took."""
        return max(map(len, self._costs.kinds.values()))

    def _run(self, core: int, serial: bool) -> list[float]:
        """A core's cycles, its beats read and written, and its commands."""
        plan, costs, earlier, marks = self._plan, self._costs, self._timed, []
        drifts = self._timing.shared_beat or self._timing.balanced(plan.nest.terms)
        sample = _DRIFT_STEPS if drifts else _SAMPLE_STEPS
        if plan.steps <= _DRIFT_STEPS * len(plan.shares):
            # A short run never settles, and costs little to replay whole.
            sample = plan.steps
        program = [
            (item, [] if isinstance(item, Sample) else costs.of(item))
            for item in sampled_actions(plan, costs.table_slots, core, sample)
        ]
        length = sum(len(commands) for _, commands in program)
        self._pipeline = pipeline = Pipeline(self._timing, length, serial=serial)
        self._loads: dict[Slot, int] = {}
        self._products: dict[Slot, int] = {}
        self._stores: dict[Slot | None, int] = {}
        """The last of each that uses a slot."""

        def counts() -> tuple[float, ...]:
            return pipeline.read_beats, pipeline.write_beats, self._timed - earlier

        for item, commands in program:
            self._timed += len(commands)
            if isinstance(item, Sample):
                marks.append((item, pipeline.products, counts()))
            elif item.writes is None:
                self._store(item, commands)
            elif item.engine is Engine.MATRIX:
                self._multiply(item, item.writes, commands)
            else:
                self._load(item.writes, commands)
        end = pipeline.finish(), *counts()
        timed = ((mark, (pipeline.array_free[n], *others)) for mark, n, others in marks)
        return list(_extrapolated(timed, end))

    def _load(self, target: Slot, commands: list[TransferCost]) -> None:
        ready = self._pipeline.stored(self._stores.pop(target, NONE))
        for cost in commands:
            self._loads[target] = self._pipeline.load(cost, ready, self._products.get(target, NONE))
        if self._neighbours.overlapped:
            # Within a graph the queues are full already, so no burst of fetches delays this load.
            self._pipeline.loaded(self._loads.get(target, NONE))

    def _multiply(self, action: Action, target: Slot, commands: list[ProductCost]) -> None:
        slots, bank = (*action.reads, target), self._costs.bank
        load = max([self._loads.get(slot, NONE) for slot in slots])
        store = max(self._stores.pop(target, NONE), self._stores.get(action.gate, NONE))
        clash = bank(slots[0]) == bank(slots[1])
        for cost in commands:
            number = self._pipeline.product(
                cost, 0, bank(target), clash=clash, load=load, store=store
            )
        for slot in slots:
            self._products[slot] = number

    def _store(self, action: Action, commands: list[TransferCost]) -> None:
        pipeline, sums = self._pipeline, action.reads[0]
        # The product has waited for any load of the sums' slot, which leaves the tables.
        ready = max((pipeline.loaded(self._loads[slot]) for slot in action.reads[1:]), default=0)
        for cost in commands:
            number = pipeline.store(cost, ready, self._costs.bank(sums), self._products[sums])
        for slot in (*action.reads, action.gate) if action.gate else action.reads:
            self._stores[slot] = number


@functools.lru_cache(maxsize=512)
def schedule_usage(
    schedule: Schedule, config: Config, memory: MemoryModel, neighbours: Neighbours
) -> Usage:
    """That of a schedule's commands, from a sample of its loops. Answers are remembered."""
    plan = Plan(schedule, config)
    usages, kinds = Usages(plan, Timing(config, memory), {}, neighbours), _kinds(plan)

    def of_core(core: int) -> NDArray[np.float64]:
        marks, total = [], Usage()
        for item in sampled_actions(plan, usages.table_slots, core, _SAMPLE_STEPS):
            if isinstance(item, Sample):
                marks.append((item, total))
            else:
                total = summed([total, *usages.of(item)])
        return _extrapolated(marks, total)

    cores = {kind: of_core(kinds.index(kind)) for kind in dict.fromkeys(kinds)}
    return side_by_side(cores[kind] for kind in kinds)


def _kinds(plan: Plan) -> list[Hashable]:
    """For each core, something that is equal for cores whose shares have equal sizes."""
    return [tuple(tuple(map(len, s.values())) for s in shares) for shares in plan.shares]


def _extrapolated(
    marks: Iterable[tuple[Sample, Sequence[float]]], end: Sequence[float]
) -> NDArray[np.float64]:
    """The totals of a whole run, from a sampled run's at each mark and at its end."""
    skipped, starts = np.zeros(len(end)), []
    for mark, totals in marks:
        if mark.repeats is None:
            starts.append(skipped + totals)
        else:
            skipped = skipped + (skipped + totals - starts.pop()) * mark.repeats
    return skipped + end
