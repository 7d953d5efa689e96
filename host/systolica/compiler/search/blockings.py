"""The block sizes that are worth trying, and what each would cost each engine in all.

A blocking is one choice each for the rows, the column and the depth. Every figure is an array over
the three choices, so that thousands are weighed at once.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.geometry import ceil_div, round_up

from ..cost.filters import block_cover
from ..cost.timing import Timing
from ..schedule import Operator
from ..schedule.neighbours import Neighbours
from ..schedule.nest import Nest
from ..schedule.plan import aligned, can_slide, column_blocks, table_names
from .transfers import touched, transfer_cycles

__all__ = ["Blockings", "Grid"]

Grid = NDArray[Any]

_Sizes = dict[str, int]


class Blockings:
    """With `frugal`, blocks smaller than the array are among them, for when no other fits.

    The sizes of `nest` are those of one core's share.
    """

    def __init__(
        self,
        operator: Operator,
        nest: Nest,
        timing: Timing,
        neighbours: Neighbours,
        *,
        frugal: bool,
    ) -> None:
        self._operator, self._neighbours = operator, neighbours
        self._slides = nest.depthwise and can_slide(operator, timing.config)
        self._nest, self._timing, self._config = nest, timing, timing.config
        config, sizes = self._config, nest.sizes
        self._choices = self._rows(frugal), self._columns(frugal), self._depths(frugal)
        self._extents: dict[str, Any] = dict.fromkeys(nest.separate, 1)
        for position, choices in enumerate(self._choices):
            shape = [-1 if position == other else 1 for other in range(3)]
            for axis in choices[0]:
                # NumPy's default integers have 32 bits on a 32-bit host.
                extents = np.array([each[axis] for each in choices], np.int64)
                self._extents[axis] = extents.reshape(shape)
        self._counts = {axis: np.ceil(sizes[axis] / self._extents[axis]) for axis in sizes}
        self._means = {axis: sizes[axis] / self._counts[axis] for axis in sizes}
        self._firsts = {axis: self._extents[axis] / self._means[axis] for axis in sizes}
        self._lasts = {a: ((sizes[a] - 1) % self._extents[a] + 1) / self._means[a] for a in sizes}

        self.rows, self.columns = self.count(nest.rows), self.count([nest.column])
        self.depths = self.count(nest.depth)
        """How many blocks each has."""
        bits, sum_bytes = config.format.bits, config.format.sum_bytes
        self.slot_bytes = {
            "a": self._elements("a", aligned(config)) * bits // 8,
            "b": self._elements("b", aligned(config)) * bits // 8,
            "c": self._elements("c", config.cols) * sum_bytes,
        }
        tabled = table_names(operator, config)
        self.channels = self._elements("tables", config.cols) if tabled else 0
        """The entries of each table that a block needs."""
        transfers = {
            name: transfer_cycles(
                operator, nest, timing, neighbours, name, self._extents, self._means
            )
            for name in "abc"
        }
        self.moving = {name: cycles for name, (cycles, _) in transfers.items()}
        """The cycles to move a mean block of each tensor."""
        self.earning = {name: cycles for name, (_, cycles) in transfers.items()}
        """Those in which main memory earns its bytes, if reads and writes compete for them."""
        if neighbours.a_on_chip:
            self.slot_bytes["a"], self.moving["a"], self.earning["a"] = 1, 0.0, 0.0
        self.compute, self.clash, self.products = (
            self._filters() if self._slides else self._products()
        )
        """The array's cycles, those more with A and B in one bank, and the commands."""

    def floor(self) -> float:
        """The cycles that the busiest engine needs, whatever the blocking."""
        total = {name: self.count(self._nest.axes[name]) * self.moving[name] for name in "abc"}
        memory = sum(np.min(self.count(self._nest.axes[x]) * self.earning[x]) for x in "abc")
        engines = self.compute, np.min(total["a"]) + np.min(total["b"]), total["c"], memory
        return max(float(np.min(cycles)) for cycles in engines)

    def count(self, axes: Iterable[str]) -> Any:
        """The number of blocks along some axes."""
        return math.prod(self._counts[axis] for axis in axes)

    def first(self, axes: Iterable[str]) -> Any:
        """The first block's size along some axes, as a share of the mean."""
        return math.prod(self._firsts[axis] for axis in axes)

    def last(self, axes: Iterable[str]) -> Any:
        """The last block's size along some axes, as a share of the mean."""
        return math.prod(self._lasts[axis] for axis in axes)

    def sizes(self, index: Sequence[int]) -> _Sizes:
        """The block sizes of one blocking."""
        rows, column, depth = (each[at] for each, at in zip(self._choices, index, strict=True))
        return dict.fromkeys(self._nest.separate, 1) | rows | column | depth

    def _rows(self, frugal: bool) -> list[_Sizes]:
        unit = 1 if frugal else self._timing.dataflow.row_unit
        chain = self._chain(self._nest.rows, unit, self._config.accumulator.rows)
        # Far fewer rows than the array has leave it waiting for weights.
        least = 0 if frugal else min(math.prod(chain[-1].values()), self._config.rows * 2 / 3)
        return [each for each in chain if math.prod(each.values()) >= least]

    def _columns(self, frugal: bool) -> list[_Sizes]:
        nest, config = self._nest, self._config
        unit, most = column_blocks(self._operator, nest, config)
        most = most or config.accumulator.rows * unit
        whole = nest.sizes[nest.column]
        # A short last block shortens the last store, without cutting the rows of B again.
        uneven = [round_up(int(whole / blocks), unit) for blocks in (1.15, 1.4, 2.3, 3.3, 4.4)]
        sizes = _ladder(whole, unit, most) + [
            size
            for size in self._below(unit)
            if frugal and nest.packed == 1 and not size % nest.repeat
        ]
        sizes += [size for size in uneven if 0 < size <= most]
        return [{nest.column: size} for size in sorted({min(size, whole) for size in sizes})]

    def _depths(self, frugal: bool) -> list[_Sizes]:
        nest, config = self._nest, self._config
        *taps, last = nest.depth
        whole = {axis: nest.sizes[axis] for axis in nest.depth}
        if self._slides and not frugal:
            return [whole]
        chain = self._chain(nest.depth, config.tile_depth, config.scratchpad.size)
        # With whole windows, neighbouring outputs share most of what is loaded.
        shallow = [whole | {last: each[last]} for each in chain if each[last] < whole[last]]
        tiny = [dict.fromkeys(taps, 1) | {last: size} for size in self._below(config.tile_depth)]
        tiny = [each for each in tiny if frugal and each[last] < whole[last]]
        found = {tuple(each.items()): each for each in chain + shallow + tiny}
        return list(found.values())

    def _below(self, side: int) -> list[int]:
        return [size for size in _ladder(side, aligned(self._config), side) if size < side]

    def _chain(self, axes: Sequence[str], unit: int, most: int) -> list[_Sizes]:
        """Growing blocks, which take a part of an axis only with all of the axes inside it."""
        sizes, block = self._nest.sizes, dict.fromkeys(axes, 1)
        found: list[_Sizes] = []
        for axis in reversed(axes):
            inner = math.prod(block.values())
            step = unit if inner == 1 else 1
            parts = _ladder(sizes[axis], step, max(most // inner, step))
            found += [block | {axis: size} for size in parts if size > 1 or not found]
            block = block | {axis: sizes[axis]}
            if inner * sizes[axis] > most:
                break
        return found

    def _elements(self, tensor: str, pitch: int) -> Any:
        *outer, last = (touched(dim, self._extents)[0] for dim in self._nest.on_chip(tensor))
        if tensor == "b" and self._nest.depthwise and not self._slides:
            last = last * self._extents[self._nest.column]
        return math.prod(outer) * round_up(last, pitch)

    def _column_tiles(self) -> Any:
        """The array's tiles along the column, in all blocks. Each block may end in a ragged one."""
        column, cols = self._nest.column, self._config.cols
        size, block = self._nest.sizes[column], self._extents[column]
        return size // block * np.ceil(block / cols) + np.ceil(size % block / cols)

    def _products(self) -> tuple[Any, Any, Any]:
        """`compute`, `clash` and `products`.

        A tile takes as long as its rows of A or its weights take to enter, whichever is longer. If
        both come from one bank it takes their sum, and so the shorter of the two more.
        """
        nest, config = self._nest, self._config
        rows = np.array(list(map(self._row_runs, self._choices[0])), np.int64).T[..., None, None]
        tiles, walks = np.array([self._depth_tiles(each) for each in self._choices[2]]).T
        size, widths = nest.sizes[nest.column], self._column_tiles()
        weights = nest.terms / tiles
        if nest.depthwise:
            weights = size / widths
        elif config.transposer and nest.tensors["b"][-1].axis != nest.column:
            weights = np.maximum(weights, size / widths)
        passes = self.count(nest.separate) * widths * tiles
        runs = [
            (height, count * bands)
            for length, count in (rows[:2], rows[2:])
            for height, bands in self._timing.dataflow.bands(length)
        ]
        compute = passes * sum(count * np.maximum(length, weights) for length, count in runs)
        clash = passes * sum(count * np.minimum(length, weights) for length, count in runs)
        return (
            compute,
            clash,
            self.count(nest.separate) * self.columns * (rows[1] + rows[3]) * walks,
        )

    def _filters(self) -> tuple[Any, Any, Any]:
        """As `_products`, where the array's columns are filters."""
        nest, config = self._nest, self._config
        rows, _, depths = self._choices
        totals = [[self._filtering(row | depth) for depth in depths] for row in rows]
        cycles, commands = np.moveaxis(np.array(totals, np.float64), -1, 0)[:, :, None, :]
        widths = self._column_tiles()
        # Commands repeat for each tile of columns if those share channels.
        repeats = widths if nest.repeat > 1 else self.columns
        return cycles * widths, commands * widths * config.rows, commands * repeats

    def _filtering(self, block: _Sizes) -> tuple[int, int]:
        """The cycles and the commands of one tile of columns, in all its full and ragged blocks."""
        cuts = []
        for axis, size in block.items():
            full, rest = divmod(self._nest.sizes[axis], size)
            cuts.append([(size, full), (rest, 1)] if rest else [(size, full)])
        cycles = commands = 0
        for cut in itertools.product(*cuts):
            sizes, counts = zip(*cut, strict=True)
            cover = block_cover(self._nest, dict(zip(block, sizes, strict=True)), self._config)
            cycles += math.prod(counts) * cover.cycles
            commands += math.prod(counts) * cover.commands
        return cycles, commands

    def _row_runs(self, block: _Sizes) -> tuple[float, ...]:
        """The rows that a command walks, and the number of such: in full and ragged blocks."""
        sizes = self._nest.sizes
        walked = [axis for axis in reversed(block) if block[axis] > 1][
            : 2 if self._config.windows else 1
        ]
        length = math.prod(block[axis] for axis in walked)
        others = math.prod(sizes[axis] for axis in block if axis not in walked)
        if not walked:
            return 1, others, 0, 0
        full, rest = divmod(sizes[walked[-1]], block[walked[-1]])
        return length, others * full, length // block[walked[-1]] * rest, others if rest else 0

    def _depth_tiles(self, block: _Sizes) -> tuple[float, float]:
        """The tiles of weights along the whole depth, and the commands that walk them."""
        nest, config = self._nest, self._config
        depth = nest.terms
        blocks = math.prod(ceil_div(nest.sizes[axis], size) for axis, size in block.items())
        if nest.depthwise:
            return depth, blocks if config.windows else depth
        # In a tile of A, the channels run on into the taps of a filter row.
        contiguous, gaps = [], block[nest.depth[-1]] % aligned(config)
        if self._neighbours.a_on_chip:
            gaps = nest.sizes[nest.depth[-1]] - block[nest.depth[-1]]
        for dim in reversed(nest.on_chip("a")):
            axis = dim.tap or dim.axis
            if axis in block and (dim.dilation == 1 or block[axis] == 1):
                contiguous.append(axis)
            if dim.tap or axis in nest.rows or (axis == nest.depth[-1] and gaps):
                break
        run = math.prod(block[axis] for axis in contiguous)
        extent = math.prod(nest.sizes[axis] for axis in contiguous)
        full, rest = divmod(extent, run)
        tiles = full * ceil_div(run, config.tile_depth) + ceil_div(rest, config.tile_depth)
        return depth // extent * tiles, blocks if config.windows else depth / run


def _ladder(size: int, unit: int, most: int) -> list[int]:
    """Multiples of `unit` up to `most`, some 40% apart, that cut `size` into nearly even blocks."""
    units, found = ceil_div(size, unit), {size} if size <= most else set()
    rung = 1
    while rung < units and rung * unit <= most:
        found.add(ceil_div(units, ceil_div(units, rung)) * unit)
        rung += max((1 << rung.bit_length() - 1) // 2, 1)
    return sorted(found) or [min(size, unit)]
