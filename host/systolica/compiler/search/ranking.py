"""Schedules in the order of a closed-form estimate of their cycles.

The estimate is the largest of several lower bounds: one for each engine, with the work that
nothing can overlap before and after it, and one for each ring of buffers.
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.memory_model import MemoryModel

from ..operators import Operator
from ..prediction.timing import Timing
from ..schedule import RUN, Schedule, ScheduleError
from .blockings import Blockings, Grid
from .partitions import partitions
from .room import Room

__all__ = ["BEAT_PRICE", "COMMAND_PRICE", "Estimate", "ranked"]

COMMAND_PRICE = 0.75
"""The cycles that one command fewer is worth, since each costs the host time."""
BEAT_PRICE = 0.01
"""The cycles that one beat fewer is worth, since others may want the bus."""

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


def ranked(
    operator: Operator, config: Config, memory: MemoryModel, room: Room
) -> Iterator[Estimate]:
    """The best schedule for each grid of cores and each blocking that fits, by rising price."""
    bases = partitions(_fused(Schedule(operator)), config)
    each = (_ranked(base, Timing(config, memory, base._shares), room) for base in bases)
    return heapq.merge(*each, key=lambda estimate: estimate.price)


def _ranked(base: Schedule, timing: Timing, room: Room) -> Iterator[Estimate]:
    for frugal in (False, True):
        grid = Blockings(base.operator, base._share, timing, frugal=frugal)
        ranking, floor = _Ranking(base, grid, timing, room), grid.floor()
        scores = np.array([ranking.score(flow) for flow in _FLOWS])
        best, flows = scores.min(axis=0), scores.argmin(axis=0)
        for place in np.argsort(best, axis=None, kind="stable")[: np.isfinite(best).sum()]:
            index = tuple(map(int, np.unravel_index(place, best.shape)))
            schedule = functools.partial(ranking.schedule, index, _FLOWS[flows[index]])
            yield Estimate(schedule, best[index], floor)
        if np.isfinite(best).any():
            return


def _fused(schedule: Schedule) -> Schedule:
    """With the rows fused wherever they can be, which gives more block sizes to choose from."""
    *outer, inner = schedule._nest.rows
    with suppress(ScheduleError):
        for axis in reversed(outer):
            schedule, inner = schedule.fuse(axis, inner), axis + inner
    return schedule


class _Ranking:
    def __init__(self, base: Schedule, grid: Blockings, timing: Timing, room: Room) -> None:
        self._base, self._grid, self._timing, self._room = base, grid, timing, room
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
        slots = room.accumulator // size
        for way in room.sums:
            each = min(span.size for span in way) // size
            self._parts = np.where(each, len(way), self._parts)
            slots = np.where(each, each * len(way), slots)
        self._sums = np.minimum(slots, _DEPTH)

    def score(self, flow: _Flow) -> Grid:
        """Each blocking's estimated cycles with its prices, or infinity where it does not fit."""
        grid, timing = self._grid, self._timing
        depths, apart = self._operands[flow]
        loads = {name: sets.loads for name, sets in self._sets[flow].items()}
        commands = loads["a"] + loads["b"] + grid.products + self._results
        moved = sum(loads[name] * grid.moving[name] for name in "ab")
        compute = grid.compute + np.where(apart, 0, grid.clash)
        bounds = [
            *self._engine_bounds(flow, compute, moved + commands * timing.command_beats),
            *self._buffer_bounds(flow, compute),
            commands * (timing.fetch + timing.command_beats) / (self._config.prefetch_depth + 1),
        ]
        cycles = functools.reduce(np.maximum, bounds) + timing.latency
        price = COMMAND_PRICE * commands + BEAT_PRICE * moved
        fits = (self._sums > 0) & (depths["a"] > 0) & (depths["b"] > 0)
        fits = fits & (grid.channels <= self._room.channels)
        return np.where(fits, cycles + price, np.inf)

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
            summed * (1 - last / results) + store * (full + last) * (results > 1),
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
        lost = lagging * np.maximum(steady, np.clip(uneven, 0, result * full) / across)
        lost = np.where(self._parts == 1, result, lost * (self._parts == 2) * (self._sums > 2))
        return np.maximum(self._results - 2, 0) * lost * reads

    def _buffer_bounds(self, flow: _Flow, compute: Any) -> list[Any]:
        """A slot is filled, waits, and is emptied before it can be filled again."""
        grid, timing, results = self._grid, self._timing, self._results
        step, (depths, _) = compute / self._steps, self._operands[flow]
        handover = timing.drain + 2 * self._config.rows
        cycle = compute / results + grid.moving["c"] + timing.store + handover
        bounds = [(results - 1) * cycle / np.maximum(self._sums, 1)]
        for name, (kept, loads, _) in self._sets[flow].items():
            moving = grid.moving[name]
            cycle = moving + timing.load + handover
            bounds.append((loads - 1) * (cycle + step) / (kept * np.maximum(depths[name], 1)))
            # With no spare set, the array waits whenever one set makes way for the next.
            stall = np.maximum(cycle - (kept - 1) * step, np.maximum(moving - step, 0) * (kept - 1))
            stalls = np.where(depths[name] < 2, (loads / kept - 1) * stall, 0)
            bounds.append(compute + stalls)
        return bounds

    def schedule(self, index: tuple[int, ...], flow: _Flow) -> Schedule:
        """The schedule of one blocking and flow."""
        nest, room, schedule = self._nest, self._room, self._base

        def here(grid: Any) -> int:
            return int(np.broadcast_to(grid, self._shape)[index])

        sizes = self._grid.sizes(index)
        outer, inner = (nest.rows, (nest.column,))[:: 1 if flow.outer == "a" else -1]
        for axis in (*nest.separate, *outer, *inner, *nest.depth):
            if sizes[axis] < nest.sizes[axis]:
                schedule = schedule.split(axis, sizes[axis])
        for name in filter(flow.keeps, "ab"):
            around = self._changing(name) + outer * (name == flow.outer)
            loops = [loop.name for loop in schedule.loops if loop.axis in around]
            schedule = schedule.keep(name, loops[-1] if loops else RUN)

        (depths, _), sets = self._operands[flow], self._sets[flow]
        needs = {name: here(sets[name].bytes) for name in "ab"}
        for name in "ab":
            most = _DEPTH if here(sets[name].kept) == 1 else 2
            depth = min(here(depths[name]), most)
            schedule = schedule.buffer(name, depth)
            needs[name] *= depth
        for a, b in room.operands:
            if needs["a"] <= a.size and needs["b"] <= b.size:
                schedule = schedule.place("a", a.banks).place("b", b.banks)
                break
        for way in room.sums:
            if len(way) == here(self._parts):
                schedule = schedule.place("c", *(span.banks for span in way))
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
            fixed = nest.separate + outer * (name == flow.outer)
            kept = grid.count(axis for axis in set(nest.axes[name]) if axis not in fixed)
            around = nest.separate if name == flow.outer else self._changing(name)
            loads = grid.count({*around, *nest.axes[name]})
        size = round_up(kept * grid.slot_bytes[name], self._config.scratchpad.row_bytes)
        return _Sets(kept, loads, size)

    def _operand_depths(self, flow: _Flow) -> tuple[dict[str, Any], Any]:
        """How many sets of A and of B there is room for, and whether in different banks."""
        need = {name: each.bytes for name, each in self._sets[flow].items()}
        sets = {name: each.loads / each.kept for name, each in self._sets[flow].items()}
        shared = np.minimum(self._room.scratchpad // (need["a"] + need["b"]), _DEPTH)
        depths: dict[str, Any] = {"a": shared, "b": shared}
        best: Any = 0
        for way in self._room.operands:
            fit = {name: span.size // need[name] for name, span in zip("ab", way, strict=True)}
            # Room for every set is as good as any depth.
            a, b = (np.where(fit[n] >= sets[n], _DEPTH, np.minimum(fit[n], _DEPTH)) for n in "ab")
            merit = np.minimum(a, b) * (_DEPTH * 2 + a + b)
            better = merit > best
            depths = {name: np.where(better, fit[name], depths[name]) for name in "ab"}
            best = np.maximum(merit, best)
        return depths, best > 0
