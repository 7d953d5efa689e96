"""Schedules in the order of a closed-form estimate of their cycles.

A *blocking* gives the size of a block along each axis, and a *flow* says which loop is outermost
and what stays on chip. For each pair, `Blockings` knows the cycles that one block takes to load,
to multiply and to store. The run can be no shorter than any of these bounds:

- **An engine's:** all its work, plus whatever must happen before it can start and after it ends.
  The array starts after the first loads and is followed by the last store; the stores start after
  the first result; and the first pass of the outer loop has to load all that it uses.
- **A ring of buffers':** each slot is filled, used and emptied before it is filled again, so `n`
  blocks through `d` slots take `n / d` such cycles.
- **Fetch's:** only `prefetch_depth + 1` commands can be on their way at once.
- **Main memory's:** where its bandwidth is limited, loads, stores and commands all share it.

The estimate is the largest of them, plus the latency of one pass through the device.
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.memory_model import MemoryModel

from ..cost.timing import Timing
from ..schedule import RUN, Operator, Schedule
from ..schedule.neighbours import Neighbours
from .blockings import Blockings, Grid
from .forms import forms
from .free_memory import FreeMemory
from .partitions import partitions

__all__ = ["Estimate", "ranked", "surcharge"]

_COMMAND_PRICE = 0.75
"""The cycles that one command fewer is worth, since each costs the host time."""

_BEAT_PRICE = 0.01
"""The cycles that one beat fewer is worth, since others may want the bus."""

_OVERLAPPED_PRICES = 5
"""In a graph both cost so many times more, since they delay the next node's weights."""

_DEPTH = 4
"""The most buffers that are worth having."""


class Estimate(NamedTuple):
    """A schedule, and what the formula says of it."""

    schedule: Callable[[], Schedule]
    """Makes it, which takes longer than to rank it."""
    price: float
    floor: float
    """The cycles that no schedule of the operator can beat."""


class _Flow(NamedTuple):
    """Which of rows and columns is the outer loop, and what is kept rather than loaded again."""

    outer: str
    """The operand whose blocks follow the outer loop."""
    keep_outer: bool
    """Through the inner loop."""
    keep_inner: bool
    """Through both loops."""

    @property
    def inner(self) -> str:
        return "b" if self.outer == "a" else "a"

    def keeps(self, operand: str) -> bool:
        return self.keep_outer if operand == self.outer else self.keep_inner


class _Sets(NamedTuple):
    """The sets in which an operand lies on chip, in one flow."""

    kept: Any
    """The blocks in one."""
    loads: Any
    """The blocks that are loaded in all."""
    bytes: Any
    """Of one."""


_FLOWS = [_Flow(*each) for each in itertools.product("ab", (False, True), (False, True))]


def surcharge(commands: Any, beats: Any, neighbours: Neighbours) -> Any:
    """What is added to a schedule's cycles, so that the most frugal of equally fast ones wins."""
    price = _COMMAND_PRICE * commands + _BEAT_PRICE * beats
    return _OVERLAPPED_PRICES * price if neighbours.overlapped else price


def ranked(
    operator: Operator,
    config: Config,
    memory: MemoryModel,
    free: FreeMemory,
    neighbours: Neighbours,
) -> Iterator[Estimate]:
    """The best schedule for each form, grid of cores and blocking that fits, by rising price."""
    bases = (x for form in forms(operator, config, neighbours) for x in partitions(form, config))
    each = (_ranked(base, Timing(config, memory, base._shares), free, neighbours) for base in bases)
    return heapq.merge(*each, key=lambda estimate: estimate.price)


def _ranked(
    base: Schedule, timing: Timing, free: FreeMemory, neighbours: Neighbours
) -> Iterator[Estimate]:
    for frugal in (False, True):
        grid = Blockings(base.operator, base._share, timing, neighbours, frugal=frugal)
        ranking, floor = _Ranking(base, grid, timing, free, neighbours), grid.floor()
        scores = np.array([ranking.score(flow) for flow in _FLOWS])
        best, flows = scores.min(axis=0), scores.argmin(axis=0)
        for place in np.argsort(best, axis=None, kind="stable")[: np.isfinite(best).sum()]:
            index = tuple(map(int, np.unravel_index(place, best.shape)))
            schedule = functools.partial(ranking.schedule, index, _FLOWS[flows[index]])
            yield Estimate(schedule, best[index], floor)
        if np.isfinite(best).any():
            return


class _Ranking:
    def __init__(
        self,
        base: Schedule,
        grid: Blockings,
        timing: Timing,
        free: FreeMemory,
        neighbours: Neighbours,
    ) -> None:
        self._neighbours = neighbours
        self._loaded = "b" if neighbours.a_on_chip else "ab"
        self._base, self._grid, self._timing, self._free = base, grid, timing, free
        self._config: Config = timing.config
        self._nest = nest = base._share
        self._results = grid.count(nest.separate) * grid.rows * grid.columns
        self._steps = self._results * grid.depths
        self._shape = np.shape(self._steps)
        self._sets = {flow: {name: self._held(flow, name) for name in "ab"} for flow in _FLOWS}
        self._operands = {flow: self._operand_depths(flow) for flow in _FLOWS}

        # The result's blocks go to as many parts of the accumulator as they fit.
        size = grid.slot_bytes["c"]
        self._parts: Any = 1
        slots = free.accumulator // size
        for way in free.sums:
            each = min(part.size for part in way) // size
            self._parts = np.where(each, len(way), self._parts)
            slots = np.where(each, each * len(way), slots)
        self._sums = np.minimum(slots, _DEPTH)

    def score(self, flow: _Flow) -> Grid:
        """Each blocking's estimated cycles with its prices, or infinity where it does not fit."""
        grid, timing = self._grid, self._timing
        depths, apart = self._operands[flow]
        loads = {name: sets.loads for name, sets in self._sets[flow].items()}
        commands = sum(loads[name] for name in self._loaded) + grid.products + self._results
        moved = sum(loads[name] * grid.moving[name] for name in "ab")
        compute = grid.compute + np.where(apart, 0, grid.clash)
        reading = moved + commands * timing.command_beats
        earning = (
            sum(loads[name] * grid.earning[name] for name in "ab")
            + self._results * grid.earning["c"]
            + commands * timing.command_beats * timing.shared_beat
        )
        bounds = [
            earning,
            *self._engine_bounds(flow, compute, reading),
            *self._buffer_bounds(flow, compute),
            commands * (timing.fetch + timing.command_beats) / (self._config.prefetch_depth + 1),
        ]
        cycles = functools.reduce(np.maximum, bounds) + timing.latency
        if self._neighbours.overlapped:
            busiest = functools.reduce(np.maximum, (compute, reading, earning))
            cycles = np.maximum(cycles - self._hidden(flow), busiest)
        price = surcharge(commands, moved, self._neighbours)
        fits = (self._sums > 0) & (depths["a"] > 0) & (depths["b"] > 0)
        fits = fits & (grid.channels <= self._free.channels)
        fits = fits & (grid.slot_bytes["c"] >= self._free.least_sum_bytes)
        return np.where(fits, cycles + price, np.inf)

    def _hidden(self, flow: _Flow) -> Any:
        """The cycles of the first loads and of the last store that other nodes overlap."""
        grid, nest, timing = self._grid, self._nest, self._timing
        load = sum(grid.moving[name] * grid.first(nest.axes[name]) for name in "ab")
        head, tail = (
            timing.fetch + timing.load + load,
            timing.drain + timing.store + grid.moving["c"],
        )
        bands = grid.rows if flow.outer == "a" else np.where(grid.columns == 1, grid.rows, 1)
        return self._neighbours.hidden(head, tail, grid.rows, 1 if nest.separate else bands)

    def _engine_bounds(self, flow: _Flow, compute: Any, reading: Any) -> list[Any]:
        grid, nest, results = self._grid, self._nest, self._results
        step, result, store = compute / self._steps, compute / results, grid.moving["c"]
        full = grid.first(nest.axes["c"])
        last = np.where((grid.rows > 1) & (grid.columns > 1), 1, grid.last(nest.axes["c"]))
        load = sum(grid.moving[name] * grid.first(nest.axes[name]) for name in "ab")
        summed = np.maximum(load + compute, reading + step * last * grid.first(nest.depth))
        first_loads = load * grid.depths / grid.first(nest.depth) + step * full

        storing = results * store + self._conflicts(flow, result)
        busy = np.maximum(compute, storing - store)

        across = grid.columns if flow.outer == "a" else grid.rows
        first_pass = grid.depths * (grid.moving[flow.outer] + across * grid.moving[flow.inner])
        return [
            summed + store * last,
            summed * (1 - last / results) + np.where(results > 1, store * (full + last), 0),
            np.maximum(load + result * full, first_loads) + storing,
            # The first block, and the first pass of the outer loop, load all that they use.
            first_loads + busy * (1 - full / results) + store * last,
            first_pass + step * last + busy * (1 - across / results) + store * last,
        ]

    def _conflicts(self, flow: _Flow, result: Any) -> Any:
        """The cycles in which a store waits, because a product is reading its bank."""
        grid, nest, store = self._grid, self._nest, self._grid.moving["c"]
        reads = self._timing.dataflow.reading(nest.terms, grid.depths)
        # With two banks, a product that waits for one store runs on into the second after it.
        # A short block between two long ones has the same effect.
        columns = (grid.columns > 1) & ((flow.outer == "a") | (grid.rows == 1))
        across = np.where(columns, grid.columns, grid.rows)
        short = np.where(columns, grid.last([nest.column]), grid.last(nest.rows))
        full = np.where(columns, grid.first([nest.column]), grid.first(nest.rows))
        delay = self._timing.store + self._timing.drain
        steady = np.clip(result + delay - store, 0, result) / (1 + reads)
        uneven = np.maximum(store * full - result * short, result * full + delay - store * short)
        lagging = store * full > result * short
        lost = np.maximum(steady, np.clip(uneven, 0, result * full) / across)
        meet = lagging & (self._parts == 2) & (self._sums > 2)
        lost = np.where(self._parts == 1, result, np.where(meet, lost, 0))
        return np.maximum(self._results - 2, 0) * lost * reads

    def _buffer_bounds(self, flow: _Flow, compute: Any) -> list[Any]:
        """A slot is filled, waits, and is emptied before it can be filled again."""
        grid, timing, results = self._grid, self._timing, self._results
        step, (depths, _) = compute / self._steps, self._operands[flow]
        handover = timing.drain + 2 * self._config.rows
        cycle = compute / results + grid.moving["c"] + timing.store + handover
        bounds = [(results - 1) * cycle / np.maximum(self._sums, 1)]
        for name in self._loaded:
            (kept, loads, _), moving = self._sets[flow][name], grid.moving[name]
            cycle = moving + timing.load + handover
            bounds.append((loads - 1) * (cycle + step) / (kept * np.maximum(depths[name], 1)))
            # With no spare set, the array waits whenever one set makes way for the next.
            stall = np.maximum(cycle - (kept - 1) * step, np.maximum(moving - step, 0) * (kept - 1))
            stalls = np.where(depths[name] < 2, (loads / kept - 1) * stall, 0)
            bounds.append(compute + stalls)
        return bounds

    def schedule(self, index: tuple[int, ...], flow: _Flow) -> Schedule:
        """The schedule of one blocking and flow."""
        nest, free, schedule = self._nest, self._free, self._base

        def here(grid: Any) -> int:
            return int(np.broadcast_to(grid, self._shape)[index])

        sizes = self._grid.sizes(index)
        outer, inner = (nest.rows, (nest.column,))[:: 1 if flow.outer == "a" else -1]
        for axis in (*nest.separate, *outer, *inner, *nest.depth):
            if sizes[axis] < nest.sizes[axis]:
                schedule = schedule.split(axis, sizes[axis])
        for name in filter(flow.keeps, self._loaded):
            around = self._changing(name) + (outer if name == flow.outer else ())
            loops = [loop.name for loop in schedule.loops if loop.axis in around]
            schedule = schedule.keep(name, loops[-1] if loops else RUN)

        (depths, _), sets = self._operands[flow], self._sets[flow]
        needs = {name: here(sets[name].bytes) for name in "ab"}
        for name in self._loaded:
            most = _DEPTH if here(sets[name].kept) == 1 else 2
            depth = min(here(depths[name]), most)
            schedule = schedule.buffer(name, depth)
            needs[name] *= depth
        for a, b in free.operands:
            if needs["a"] <= a.size and needs["b"] <= b.size:
                schedule = schedule.place("a", a.banks) if a.banks else schedule
                schedule = schedule.place("b", b.banks)
                break
        for way in free.sums:
            if len(way) == here(self._parts):
                schedule = schedule.place("c", *(part.banks for part in way))
        return schedule.buffer("c", here(self._sums))

    def _changing(self, name: str) -> tuple[str, ...]:
        """The separate axes, down to the innermost along which an operand changes."""
        axes = self._nest.separate
        while axes and axes[-1] not in self._nest.axes[name]:
            axes = axes[:-1]
        return axes

    def _held(self, flow: _Flow, name: str) -> _Sets:
        nest, grid = self._nest, self._grid
        kept, loads = 1, self._steps
        if flow.keeps(name):
            outer = nest.rows if flow.outer == "a" else (nest.column,)
            fixed = nest.separate + (outer if name == flow.outer else ())
            kept = grid.count(axis for axis in set(nest.axes[name]) if axis not in fixed)
            around = nest.separate if name == flow.outer else self._changing(name)
            loads = grid.count({*around, *nest.axes[name]})
        size = round_up(kept * grid.slot_bytes[name], self._config.scratchpad.row_bytes)
        return _Sets(kept, loads, size)

    def _operand_depths(self, flow: _Flow) -> tuple[dict[str, Any], Any]:
        """How many sets of A and of B there is room for, and whether in different banks."""
        need = {name: each.bytes for name, each in self._sets[flow].items()}
        sets = {name: each.loads / each.kept for name, each in self._sets[flow].items()}
        shared = np.minimum(self._free.scratchpad // (need["a"] + need["b"]), _DEPTH)
        depths: dict[str, Any] = {"a": shared, "b": shared}
        best: Any = 0
        for way in self._free.operands:
            sizes = {name: np.int64(part.size) for name, part in zip("ab", way, strict=True)}
            fit = {name: sizes[name] // need[name] for name in "ab"}
            # Room for every set is as good as any depth.
            a, b = (np.where(fit[n] >= sets[n], _DEPTH, np.minimum(fit[n], _DEPTH)) for n in "ab")
            merit = np.minimum(a, b) * (_DEPTH * 2 + a + b)
            better = merit > best
            depths = {name: np.where(better, fit[name], depths[name]) for name in "ab"}
            best = np.maximum(merit, best)
        return depths, best > 0
