"""The cycles of a matrix product in strips, from a model far cheaper than a replay.

Each block of the result passes three engines in turn, as a job does in a flow shop:

    loaded[i]     = loaded[i-1] + load[i]
    multiplied[i] = max(multiplied[i-1], loaded[i-1] + wait[i], room[i]) + product[i]
    stored[i]     = max(stored[i-1], multiplied[i] + drain) + store[i]

`wait` is the part of a block's loads that its own products cannot hide. `room` is when the block
that last had its bank of the accumulator is out of the way.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from systolica_hw.spec.geometry import ceil_div

from ..cost.limit import array_limit
from ..cost.timing import Timing
from ..schedule import Operator
from ..schedule.neighbours import ALONE
from ..schedule.nest import Nest
from .cuts import Axis, Cut
from .transfers import transfer_cycles

__all__ = ["FlowShop", "Outcome", "Tiling"]


class Tiling(NamedTuple):
    """A cut of each axis. A strip is an iteration of the outer loop."""

    rows: Cut
    columns: Cut
    depth: Cut
    outer: str
    """The operand of which each strip has a part of its own. The other is loaded in the first."""


class Outcome(NamedTuple):
    """What the model says of a tiling."""

    cycles: float
    commands: int
    paced: bool
    """Some product would meet a store in its bank, unless it is held back."""


class _Block(NamedTuple):
    load: float
    wait: float
    product: float
    store: float
    commands: int
    overwriting: float
    """The cycles before its products first read the accumulator."""


_MARGIN = 12
"""A store that ends less than so many cycles before a product reads its bank may well meet it."""


class FlowShop:
    """The model for one product, whose sums take `banks` ranges of banks in turn."""

    def __init__(
        self, operator: Operator, nest: Nest, axes: tuple[Axis, ...], timing: Timing, banks: int
    ) -> None:
        self._timing, self._banks = timing, banks
        self._row_cycles = {name: _row_cycles(operator, nest, axes, timing, name) for name in "abc"}
        self._b_by_columns = nest.tensors["b"][-1].axis != nest.column
        self._array = functools.cache(self._array_cycles)
        self._block = functools.cache(self._new_block)
        self._strip = functools.cache(self._new_strip)
        self._command = timing.command_beats * timing.beat

    def outcome(self, tiling: Tiling, *, spare_slots: bool) -> Outcome:
        """With `spare_slots`, a bank holds two blocks, and can be entered during a store."""
        rows, columns, depth, outer = tiling
        strips, across = (rows, columns) if outer == "a" else (columns, rows)
        blocks = list(self._strip(strips[0], across, depth, outer, True))
        for size in strips[1:]:
            blocks += self._strip(size, across, depth, outer, False)

        timing, banks = self._timing, self._banks
        drain, handover, command = timing.drain, timing.handover, self._command
        commands = sum([block.commands for block in blocks])
        # Fetch fills the queues at once, and those commands' beats come before the first loads end.
        ahead, unfetched = 2 * timing.prefetched, commands * self._command
        loaded, multiplied = timing.fetch + timing.load + timing.lead - timing.prefetched, 0.0
        # The last read of each block by its store, and how early that can let a product go.
        stored, early, paced = [-math.inf] * 2 * banks, [0.0] * banks, False
        for load, wait, product, store, count, overwriting in blocks:
            # This loop is most of a search's time, so it compares where `max` would be plainer.
            unfetched -= count * command
            start = loaded + wait + (ahead if ahead < unfetched else unfetched)
            start = start if start > multiplied else multiplied
            room = stored[-banks] - drain
            if not spare_slots:
                room += handover
            elif overwriting < product and room + _MARGIN > start + overwriting:
                room, paced = room + handover - early[-banks], True
            else:
                room = stored[-2 * banks] - drain + handover
            loaded += load
            multiplied = (start if start > room else room) + product
            ready, free = multiplied + drain, stored[-1]
            stored.append((ready if ready > free else free) + store)
            early.append(handover if store > handover else 0.0)
        return Outcome(stored[-1] + timing.store, commands + (len(blocks) if paced else 0), paced)

    def handover_sums(self, tiling: Tiling) -> int:
        """Those that are stored while a product that waited for a store gets to its first read."""
        width = max(tiling.columns)
        return round(self._timing.handover * width / self._row_cycles["c"][width])

    def _array_cycles(self, m: int, n: int, k: int) -> int:
        config = self._timing.config
        rest = k % config.tile_depth
        return sum(array_limit(m, n, terms, config) for terms in (k - rest, rest) if terms)

    def _new_strip(
        self, size: int, across: Cut, depth: Cut, outer: str, first: bool
    ) -> tuple[_Block, ...]:
        if outer == "a":
            return tuple(self._block(size, n, depth, not at, first) for at, n in enumerate(across))
        return tuple(self._block(m, size, depth, first, not at) for at, m in enumerate(across))

    def _new_block(self, m: int, n: int, depth: Cut, loads_a: bool, loads_b: bool) -> _Block:
        config, (a, b, c) = self._timing.config, self._row_cycles.values()
        commands = 1 + int(loads_a) + int(loads_b)
        load = wait = product = 0.0
        steps: dict[int, tuple[float, float]] = {}
        for k in depth:
            if k not in steps:
                a_cycles = m * a[k] if loads_a else 0
                b_cycles = (n * b[k] if self._b_by_columns else k * b[n]) if loads_b else 0
                steps[k] = a_cycles + b_cycles + commands * self._command, self._array(m, n, k)
            loading, multiplying = steps[k]
            load += loading
            wait = max(wait, load - product)
            product += multiplying
        overwriting: float = steps[depth[0]][1]
        if self._timing.dataflow.reading(depth[0], 1):
            overwriting /= ceil_div(depth[0], config.tile_depth) * ceil_div(n, config.cols)
        count = commands * len(depth) + 1
        return _Block(load + self._command, wait, product, m * c[n], count, overwriting)


def _row_cycles(
    operator: Operator, nest: Nest, axes: tuple[Axis, ...], timing: Timing, tensor: str
) -> dict[int, float]:
    """The cycles to move a row of a block of a tensor, for each length that a cut can give it."""
    *outer, last = (dim.axis for dim in nest.tensors[tensor])
    axis = next(axis for axis in axes if axis.name == last)
    starts = np.arange(0, axis.size, axis.unit, dtype=np.int64)
    lengths = np.concatenate([starts[1:], axis.size - starts])
    extents = {**nest.sizes, last: lengths}
    cycles, _ = transfer_cycles(operator, nest, timing, ALONE, tensor, extents, extents)
    rows = math.prod(nest.sizes[name] for name in outer)
    return dict(zip(lengths.tolist(), (cycles / rows).tolist(), strict=True))
