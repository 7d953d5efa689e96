"""A schedule's predicted cost, from timing its commands without running them.

A long loop is sampled, which bounds the work however large the operator is.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.memory_model import MemoryModel

from ..schedule import Schedule
from ..schedule.actions import Action, Sample, Slot, sampled_actions
from ..schedule.neighbours import ALONE, Neighbours
from ..schedule.plan import Plan
from .costs import Costs, Lowered
from .pipeline import Pipeline
from .timing import Timing

__all__ = ["Prediction", "Replay"]

_LOWERING_EFFORT = 20
_SAMPLE_STEPS = 12
"""Enough to fill the queues, and a multiple of every usual buffering depth."""
_DRIFT_STEPS = 144
"""Stores that are about as slow as the products fall behind them only over this many."""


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
        kinds = [tuple(tuple(map(len, s.values())) for s in shares) for shares in plan.shares]
        self._neighbours = neighbours
        self._costs = Costs(plan, self._timing, {} if lowered is None else lowered, neighbours)
        runs = {kind: self._run(kinds.index(kind), serial) for kind in dict.fromkeys(kinds)}
        ends, *sums = zip(*(runs[kind] for kind in kinds), strict=True)
        cycles, read, written, commands = round(max(ends)), *(round(sum(each)) for each in sums)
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
        head, tail = pipeline.starts[Engine.MATRIX][0][0], pipeline.finish() - pipeline.array_free
        # The bus serves the neighbours meanwhile, so none of its own time is hidden.
        reading = self.prediction.bytes_read / plan.config.bus_bytes * self._timing.beat
        return float(max(cycles - self._neighbours.hidden(head, tail, row_blocks, bands), reading))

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
        self._pipeline = pipeline = Pipeline(self._timing, serial=serial)
        self._written: dict[Slot, float] = {}
        self._preloaded: dict[Slot, float] = {}
        self._multiplied: dict[Slot, float] = {}
        self._stores: dict[Slot, int] = {}
        plan, skipped, marks = self._plan, np.array([0.0, 0.0, 0.0, -self._timed]), []

        def totals(now: float) -> Any:
            return np.add(skipped, (now, pipeline.read_beats, pipeline.write_beats, self._timed))

        sample = _DRIFT_STEPS if self._timing.balanced(plan.nest.terms) else _SAMPLE_STEPS
        if plan.steps <= _DRIFT_STEPS * len(plan.shares):
            # A short run never settles, and costs little to replay whole.
            sample = plan.steps
        for item in sampled_actions(plan, self._costs.table_slots, core, sample):
            if isinstance(item, Sample):
                if item.repeats is None:
                    marks.append(totals(pipeline.array_free))
                else:
                    skipped = skipped + (totals(pipeline.array_free) - marks.pop()) * item.repeats
            elif item.writes is None:
                self._store(item)
            elif item.stored:
                self._multiply(item, item.writes)
            else:
                self._load(item, item.writes)
        return list(totals(pipeline.finish()))

    def _load(self, action: Action, target: Slot) -> None:
        ready = max(self._drained(target), self._multiplied.get(target, 0.0))
        for cost in self._costs.transfer(action):
            self._timed += 1
            self._written[target] = self._pipeline.load(cost, ready)
        if target[0] == "c":
            self._preloaded[target] = self._written[target]

    def _multiply(self, action: Action, target: Slot) -> None:
        written, reads, bank = self._written, action.reads, self._costs.bank
        ready = max(
            self._drained(target),
            self._preloaded.pop(target, 0.0),
            *(written.get(slot, 0.0) for slot in reads),
        )
        clash = bank(reads[0]) == bank(reads[1])
        for cost in self._costs.product(action):
            self._timed += 1
            written[target] = self._pipeline.product(cost, ready, bank(target), clash=clash)
        for slot in reads:
            self._multiplied[slot] = written[target]

    def _store(self, action: Action) -> None:
        ready = max(map(self._written.__getitem__, action.reads))
        for cost in self._costs.transfer(action):
            self._timed += 1
            number = self._pipeline.store(cost, ready, self._costs.bank(action.reads[0]))
            for slot in action.reads:
                self._stores[slot] = number

    def _drained(self, slot: Slot) -> float:
        """When the last store that reads a slot has finished."""
        return self._pipeline.stored(self._stores.pop(slot)) if slot in self._stores else 0.0
