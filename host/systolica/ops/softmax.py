"""The softmax of an int8 view along its last axis, on the vector engine."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ..compiler.builder import ProgramBuilder
from ..compiler.op import Op, register
from ..ir import Shape
from ..model.vector_arithmetic import inverse
from ..runtime.arrays import as_real
from ..runtime.memory.views import Buffer, Tile
from .fixed_point import rounded
from .rows import Rows

__all__ = ["Softmax"]

_EXP_BITS = 26
"""The fraction bits of an exponential."""
_RECIPROCAL_BITS = 30
_SHORT_ROW = 256
"""Up to this length, rounding each term of a row's sum moves no result by 1/100 of a step."""

_MAX_ROW = 2**18 - 1
"""What the roundings of a longer row's terms add up to may not fit int32."""


@register
@dataclass(frozen=True, eq=False)
class Softmax(Op):
    """The softmax of `beta * x` along the last axis. The output's steps are 1/256, from -128."""

    beta: float = 1.0

    def check(self) -> Shape:
        self.expect(np.int8, self.x, self.output)
        as_real("beta", self.beta)
        if self.output.zero_point != -128 or abs(self.output.scale * 256 - 1) > 1e-3:
            raise InputError(f"{self.output.name!r} must have scale 1/256 and zero point -128")
        return self.x.shape

    @property
    def table(self) -> NDArray[np.int32]:
        """The exponential of an element that is so many steps below its row's largest."""
        powers = np.exp(-min(self.beta * self.x.scale, _EXP_BITS) * np.arange(LOOKUP_ENTRIES))
        return np.asarray(np.rint(powers * 2**_EXP_BITS), np.int32)

    @property
    def parallel_axes(self) -> Sequence[int]:
        return range(len(self.x.shape) - 1)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        rows = np.atleast_1d(inputs[0])
        powers = self.table.astype(np.int64)[rows.max(-1, keepdims=True) - rows]
        dropped = _dropped_bits(rows.shape[-1])
        total = rounded(powers, dropped).sum(-1, keepdims=True)
        if rows.shape[-1] > _SHORT_ROW:
            total -= rounded((total << dropped) - powers.sum(-1, keepdims=True), dropped)
        share = inverse(total, _RECIPROCAL_BITS + _EXP_BITS - dropped, root=False)
        steps = rounded(powers * share, _RECIPROCAL_BITS + _EXP_BITS - 8)
        return np.asarray(np.clip(steps - 128, -128, 127))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        _softmax(core, y, x, core.buffer(self.table))


def _dropped_bits(length: int) -> int:
    """The low bits that the sum of a row's exponentials must lose to fit int32."""
    return max(length.bit_length() + _EXP_BITS - 31, 0)


def _softmax(core: ProgramBuilder, y: Buffer | Tile, x: Buffer | Tile, exps: Buffer) -> None:
    if not x.ndim:
        y, x = y[None], x[None]
    if (length := x.shape[-1]) > _MAX_ROW:
        raise InputError(f"a softmax takes rows of up to {_MAX_ROW:,} elements, not {length:,}")
    stream, dropped = core.stream, _dropped_bits(length)
    table = core.scratchpad(exps.shape, exps.dtype)
    stream.load(table, exps)
    rows = Rows(core, y, x, values=3)

    def enqueue(top: Tile, total: Tile, lost: Tile) -> None:
        # Pieces share one tile, so only the latest piece's are still there.
        @functools.lru_cache(maxsize=1)
        def powers(piece: range) -> Tile:
            sums = rows.sums(piece)
            stream.vector(
                sums, rows.read(piece), top, "sub", multiplier=-1, clamp=(0, 255), table=table
            )
            return sums

        rows.reduce(top, "max", rows.read)
        rows.reduce(total, "sum", powers, shift=dropped)
        if length > _SHORT_ROW:
            # The exact sum wraps, but its low bits tell what rounding the terms has lost.
            rows.reduce(lost, "sum", powers)
            stream.vector(lost, total, lost, "sub", a_shift=dropped, shift=dropped)
            stream.vector(total, total, lost, "sub")
        stream.vector(total, total, op="reciprocal", shift=_RECIPROCAL_BITS + _EXP_BITS - dropped)
        for piece in rows.pieces:
            shift = _RECIPROCAL_BITS + _EXP_BITS - 8
            rows.write(piece, powers(piece), total, "mul", shift=shift, zero_point=-128)

    for values in rows:
        enqueue(*values)
