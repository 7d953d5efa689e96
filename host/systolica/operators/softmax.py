"""The softmax of an int8 view along its last axis, on the vector engine."""

import functools
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ..runtime.core import Core
from ..runtime.memory.views import Buffer, Tile
from ..runtime.sketch import Sketch
from .rows import Rows

__all__ = ["EXP_BITS", "RECIPROCAL_BITS", "SHORT_ROW", "dropped_bits", "exp_table", "softmax"]

EXP_BITS = 26
"""The fraction bits of an exponential."""
RECIPROCAL_BITS = 30
SHORT_ROW = 256
"""Up to this length, rounding each term of a row's sum moves no result by 1/100 of a step."""

_MAX_ROW = 2**18 - 1
"""What the roundings of a longer row's terms add up to may not fit int32."""


def exp_table(scale: float) -> NDArray[np.int32]:
    """The exponential of an element that is so many steps of `scale` below its row's largest."""
    powers = np.exp(-min(scale, EXP_BITS) * np.arange(LOOKUP_ENTRIES))
    return np.asarray(np.rint(powers * 2**EXP_BITS), np.int32)


def dropped_bits(length: int) -> int:
    """The low bits that the sum of a row's exponentials must lose to fit int32."""
    return max(length.bit_length() + EXP_BITS - 31, 0)


def softmax(
    dev: Core | Sketch, held: ExitStack, y: Buffer | Tile, x: Buffer | Tile, exps: Buffer
) -> None:
    """Enqueue `y = softmax(x)`, in steps of 1/256 from -128. `exps` holds an `exp_table`.

    `held` gets the tiles that this takes.
    """
    if not x.ndim:
        y, x = y[None], x[None]
    if (length := x.shape[-1]) > _MAX_ROW:
        raise InputError(f"a softmax takes rows of up to {_MAX_ROW:,} elements, not {length:,}")
    stream, dropped = dev.stream, dropped_bits(length)
    table = held.enter_context(dev.scratchpad(exps.shape, exps.dtype))
    stream.load(table, exps)
    rows = Rows(dev, held, y, x, values=3)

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
        if length > SHORT_ROW:
            # The exact sum wraps, but its low bits tell what rounding the terms has lost.
            rows.reduce(lost, "sum", powers)
            stream.vector(lost, total, lost, "sub", a_shift=dropped, shift=dropped)
            stream.vector(total, total, lost, "sub")
        stream.vector(total, total, op="reciprocal", shift=RECIPROCAL_BITS + EXP_BITS - dropped)
        for piece in rows.pieces:
            shift = RECIPROCAL_BITS + EXP_BITS - 8
            rows.write(piece, powers(piece), total, "mul", shift=shift, zero_point=-128)

    for values in rows:
        enqueue(*values)
