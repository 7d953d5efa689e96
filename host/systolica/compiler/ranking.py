"""Schedules in the order of a closed-form estimate of their cycles.

The estimate is the largest of several lower bounds: one for each engine, with the work that
nothing can overlap before and after it, and one for each ring of buffers.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.config import Config

from .blockings import Blockings, Grid
from .operators import Operator
from .plan import round_up
from .room import Room
from .schedule import RUN, Schedule, ScheduleError
from .timing import Timing

__all__ = ["BEAT_PRICE", "COMMAND_PRICE", "ranked"]

COMMAND_PRICE = 1.5
"""The cycles that one command fewer is worth, since each costs the host time."""
BEAT_PRICE = 0.01
"""The cycles that one beat fewer is worth, since others may want the bus."""

_DEPTH = 4
"""The most buffers that are worth having."""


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


_FLOWS = [_Flow(*each) for each in itertools.product("ab", (False, True), (False, True))]


def ranked(operator: Operator, timing: Timing, room: Room) -> Iterator[Schedule]:
    """The best schedule for each blocking that fits, the most promising first."""
    base = _fused(Schedule(operator))
    for frugal in (False, True):
        ranking = _Ranking(
            base, Blockings(operator, base._nest, timing, frugal=frugal), timing, room
        )
        scores = np.array([ranking.score(flow) for flow in _FLOWS])
        best, flows = scores.min(axis=0), scores.argmin(axis=0)
        for place in np.argsort(best, axis=None, kind="stable")[: np.isfinite(best).sum()]:
            index = tuple(map(int, np.unravel_index(place, best.shape)))
            yield ranking.schedule(index, _FLOWS[flows[index]])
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
        self._nest = nest = base._nest
        self._results = grid.count(nest.separate) * grid.rows * grid.columns
        self._steps = self._results * grid.depths
        self._shape = np.shape(self._steps)
        size = grid.slot_bytes["c"]
        halves = min((half.size for half in room.halves), default=0) // size
        self._banked = halves > 0
        self._sums = np.minimum(np.where(halves, 2 * halves, room.accumulator // size), _DEPTH)

    def score(self, flow: _Flow) -> Grid:
        """Each blocking's estimated cycles with its prices, or infinity where it does not fit."""
        grid, timing, steps, results = self._grid, self._timing, self._steps, self._results
        depths, apart = self._operand_depths(flow)
        loads = {name: self._loads(flow, name) for name in "ab"}
        commands = loads["a"] + loads["b"] + grid.products + results
        moved = sum(loads[name] * grid.moving[name] for name in "ab")
        reading = moved + commands * timing.command_beats
        compute = grid.compute + np.where(apart, 0, grid.clash)
        store = grid.moving["c"]
        storing = results * store + np.where(self._banked, 0, compute * 0.9)

        step, result, first = (
            compute / steps,
            compute / results,
            grid.moving["a"] + grid.moving["b"],
        )
        busy = np.maximum(compute, storing - store)
        across = grid.columns if flow.outer == "a" else grid.rows
        # The first pass of the outer loop, and its first block, load all that they use.
        first_pass = grid.depths * (grid.moving[flow.outer] + across * grid.moving[flow.inner])
        handover = timing.load + timing.drain + 2 * self._config.rows
        bounds = [
            first + compute + store,
            reading + step + store,
            np.maximum(first + result, grid.depths * first + step) + storing,
            grid.depths * first + step + busy * (1 - 1 / results) + store,
            first_pass + step + busy * (1 - across / results) + store,
            results * (result + store + timing.store + timing.drain) / np.maximum(self._sums, 1),
            commands * (timing.fetch + timing.command_beats) / (self._config.prefetch_depth + 1),
        ]
        for name in "ab":
            # A slot is loaded, waits to be used, and only then can be loaded again.
            slots = self._kept(flow, name) * np.maximum(depths[name], 1)
            sets = loads[name] / self._kept(flow, name)
            cycle = grid.moving[name] + handover + step
            refill = np.where(slots > 1, loads[name] * cycle / slots, 0)
            stall = np.where(depths[name] < 2, (sets - 1) * self._stall(flow, name, step), 0)
            bounds += [refill, first + compute + store + stall]
        total = np.maximum.reduce(np.broadcast_arrays(*bounds))
        total = total + COMMAND_PRICE * commands + BEAT_PRICE * moved
        fits = (self._sums > 0) & (depths["a"] > 0) & (depths["b"] > 0)
        return np.where(fits, total, np.inf)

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

        depths, _ = self._operand_depths(flow)
        needs = {name: here(self._set_bytes(flow, name)) for name in "ab"}
        for name in "ab":
            most = _DEPTH if here(self._kept(flow, name)) == 1 else 2
            depth = min(here(depths[name]), most)
            schedule = schedule.buffer(name, depth)
            needs[name] *= depth
        for a, b in room.operands:
            if needs["a"] <= a.size and needs["b"] <= b.size:
                schedule = schedule.place("a", a.banks).place("b", b.banks)
                break
        if here(self._banked):
            schedule = schedule.place("c", *(half.banks for half in room.halves))
        return schedule.buffer("c", here(self._sums))

    def _changing(self, name: str) -> tuple[str, ...]:
        """The separate axes, down to the innermost along which an operand changes."""
        axes = self._nest.separate
        while axes and axes[-1] not in self._nest.axes[name]:
            axes = axes[:-1]
        return axes

    def _kept(self, flow: _Flow, name: str) -> Any:
        """The blocks in one set of an operand."""
        nest, grid = self._nest, self._grid
        if not flow.keeps(name):
            return 1
        outer = nest.rows if flow.outer == "a" else (nest.column,)
        fixed = nest.separate + outer * (name == flow.outer)
        return grid.count(axis for axis in set(nest.axes[name]) if axis not in fixed)

    def _loads(self, flow: _Flow, name: str) -> Any:
        nest = self._nest
        if not flow.keeps(name):
            return self._steps
        if name == flow.outer:
            return self._grid.count({*nest.separate, *nest.axes[name]})
        return self._grid.count({*self._changing(name), *nest.axes[name]})

    def _stall(self, flow: _Flow, name: str, step: Any) -> Any:
        """How long the array waits when a set must make way for the next, having no spare."""
        moving, kept = self._grid.moving[name], self._kept(flow, name)
        late = np.maximum(moving - step, 0) * (kept - 1)
        return np.maximum(moving + self._timing.load + self._timing.drain - (kept - 1) * step, late)

    def _set_bytes(self, flow: _Flow, name: str) -> Any:
        size = self._kept(flow, name) * self._grid.slot_bytes[name]
        return round_up(size, self._config.scratchpad.row_bytes)

    def _operand_depths(self, flow: _Flow) -> tuple[dict[str, Any], Any]:
        """How many sets of A and of B there is room for, and whether in different banks."""
        need = {name: self._set_bytes(flow, name) for name in "ab"}
        sets = {name: self._loads(flow, name) / self._kept(flow, name) for name in "ab"}
        shared = np.minimum(self._room.scratchpad // (need["a"] + need["b"]), _DEPTH)
        depths: dict[str, Any] = {"a": shared, "b": shared}
        best: Any = 0
        for way in self._room.operands:
            fit = {name: span.size // need[name] for name, span in zip("ab", way, strict=True)}
            # Room for every set is as good as any depth.
            a, b = (np.where(fit[n] >= sets[n], _DEPTH, np.minimum(fit[n], _DEPTH)) for n in "ab")
            merit = np.minimum(a, b) * (_DEPTH * 2 + a + b)
            depths = {name: np.where(merit > best, fit[name], depths[name]) for name in "ab"}
            best = np.maximum(merit, best)
        return depths, best > 0
