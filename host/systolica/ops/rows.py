"""Working through a view's last axis in several passes, however long that axis is."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.isa import Space

from ..compiler.builder import ProgramBuilder
from ..compiler.staging import Index, Stage, at_origin, blocks, fitted, sum_bytes
from ..runtime.memory.views import Buffer, Tile

__all__ = ["Rows"]

_BLOCK_ELEMENTS = 8192
_JOINS = {"sum": "add", "max": "max"}


class Rows:
    """Takes `x` to `y` in groups of rows, each cut into `pieces` if a row is too long for the chip.

    It has room for `values` numbers a row, and leaves room for `vectors` int32 tiles of `width`.
    """

    def __init__(
        self,
        core: ProgramBuilder,
        y: Buffer | Tile,
        x: Buffer | Tile,
        *,
        values: int,
        vectors: int = 0,
    ) -> None:
        y, x = y[None], x[None]
        scratch, sums = core.available(Space.SCRATCHPAD), core.available(Space.ACCUMULATOR)

        def fits(sizes: list[int]) -> bool:
            elements, beside = math.prod(sizes), vectors * sum_bytes(core, sizes[-1:])
            staged = sum(Stage.room(core, view, elements) for view in (y, x))
            numbers = (values + 1) * math.prod(sizes[:-1]) * SUM_BYTES
            return (
                elements <= _BLOCK_ELEMENTS
                and staged + numbers <= scratch
                and sum_bytes(core, sizes) + beside <= sums
            )

        *outer, last = range(x.ndim)
        cuts = *((axis, 1) for axis in outer), (last, core.config.cols), (last, 1)
        *self._group, self.width = fitted(x.shape, fits, cuts)
        self.pieces = [range(cut.start, cut.stop) for (cut,) in blocks(x.shape[-1:], [self.width])]
        block = (*self._group, self.width)
        self._stream, self._shape = core.stream, x.shape[:-1]
        self._y, self._x = (Stage(core, view, math.prod(block)) for view in (y, x))
        self._sums = core.accumulator(block)
        self._values = core.scratchpad((values + 1, *self._group, 1), np.int32)
        self._staged: tuple[Index, Tile] | None = None

    def __iter__(self) -> Iterator[list[Tile]]:
        """Move to each group in turn, and give its int32 tiles of one number a row."""
        for index in blocks(self._shape, self._group):
            self._index = index
            self._used = at_origin(index)
            self._partial, *values = (
                self._values[number][self._used] for number in range(self._values.shape[0])
            )
            yield values

    def read(self, piece: range) -> Tile:
        """A piece of the group's `x`. Whole rows are loaded only once."""
        index = (*self._index, slice(piece.start, piece.stop))
        if not self._staged or self._staged[0] != index:
            self._staged = index, self._x.read(index)
        return self._staged[1]

    def sums(self, piece: range) -> Tile:
        """An accumulator tile of a piece's shape. All pieces share it."""
        return self._sums[(*self._used, slice(len(piece)))]

    def reduce(
        self, y: Tile, how: str, source: Callable[[range], Tile], *operation: Any, **stages: Any
    ) -> None:
        """Set `y` to each row's "sum" or "max" of a vector operation on the pieces of `source`."""
        for piece in self.pieces:
            target = self._partial if piece.start else y
            self._stream.vector(target, source(piece), *operation, **stages, reduce=how)
            if piece.start:
                self._stream.vector(y, y, target, _JOINS[how])

    def write(self, piece: range, *operation: Any, **stages: Any) -> None:
        """Set a piece of the group's `y` to the result of a vector operation."""
        with self._y.writing((*self._index, slice(piece.start, piece.stop))) as tile:
            self._stream.vector(tile, *operation, **stages)
