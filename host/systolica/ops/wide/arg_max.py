"""The index of a wide row's largest element, which is a language model's next token."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Space

from ...compiler.builder import ProgramBuilder
from ...compiler.op import register
from ...compiler.staging import no_room
from ...ir import Shape, sides
from ...runtime.memory.views import Tile
from .op import WideOp

__all__ = ["WideArgMax"]

_INDEX_BITS = 24
_LONGEST_PIECE = 4096


@register
@dataclass(frozen=True, eq=False)
class WideArgMax(WideOp):
    """The first index of the largest element of each int32 row, which must exceed `-2**31`."""

    def check(self) -> Shape:
        self.expect_axes(np.int32, 2, self.x)
        self.expect(np.int32, self.output)
        if self.x.shape[1] >> _INDEX_BITS:
            raise InputError(f"its rows must have fewer than {1 << _INDEX_BITS:,} elements")
        return self.x.shape[:1]

    @property
    def shape(self) -> str:
        return sides(*self.x.shape)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(inputs[0].argmax(1))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        """Each piece of a row gives its largest element and that one's index, and so do those."""
        y, x = places
        stream, length, config = core.stream, x.shape[1], core.config
        if not (rows := core.available(Space.ACCUMULATOR) // config.accumulator.row_bytes // 3):
            raise no_room()
        size = min(rows * config.cols, _LONGEST_PIECE, length)
        count = ceil_div(length, size)
        slots, places_in_piece = core.accumulator((2, size)), core.accumulator(size)
        tops, indices, starts = (core.scratchpad(count, np.int32) for _ in range(3))
        top, index = (core.scratchpad(1, np.int32) for _ in range(2))
        stream.load(places_in_piece, core.buffer(-np.arange(size), np.int32))
        stream.load(starts, core.buffer(-size * np.arange(count), np.int32))
        for token in range(x.shape[0]):
            for number in range(count):
                piece, own = x[token, number * size :][:size], slice(number, number + 1)
                stream.load(tile := slots[number % 2, : piece.size], piece)
                _best(core, tops[own], indices[own], tile, places_in_piece[: piece.size])
            stream.vector(indices, indices, starts)
            _best(core, top, index, tops, indices)
            stream.vector(index, index, multiplier=-1)
            stream.store(y[token : token + 1], index)


def _best(core: ProgramBuilder, top: Tile, index: Tile, values: Tile, indices: Tile) -> None:
    """Enqueue the largest value, and the largest of the negated `indices` where that lies."""
    vector = core.stream.vector
    vector(top, values, reduce="max")
    # The values become 0 where they are the largest, and -1 elsewhere. No difference can wrap.
    vector(values, values, top, "max", b_zero=1)
    vector(values, values, top, "sub")
    vector(index, values, indices, a_shift=_INDEX_BITS, reduce="max")
