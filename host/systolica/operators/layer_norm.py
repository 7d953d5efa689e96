"""Layer normalisation of an int8 view along its last axis, on the vector engine."""

import functools
import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..runtime.core import Core
from ..runtime.memory.views import Buffer, Tile
from ..runtime.sketch import Sketch
from .fixed_point import fixed_point
from .rows import Rows

__all__ = ["MEAN_BITS", "RESULT_BITS", "ROOT_BITS", "UNIT_BITS", "Norm", "layer_norm"]

# The fraction bits of a row's mean, of its inverse root, of an element times that, and of a result.
MEAN_BITS, ROOT_BITS, UNIT_BITS, RESULT_BITS = 20, 30, 28, 8

_MAX_VARIANCE = 2**14
_CONSTANT_BITS = 14


@dataclass(frozen=True, eq=False)
class Norm:
    """A layer normalisation in integers. A row's *spread* is its length times its variance."""

    affine: NDArray[np.int32]
    """A gain and an offset for each element of a row, as two rows."""
    gain_shift: int
    spread_bits: int
    """The fraction bits of a spread."""
    epsilon: int
    """What is added to a spread, once shifted left by `epsilon_shift`."""
    epsilon_shift: int

    @classmethod
    def of(cls, gamma: NDArray[Any], beta: NDArray[Any], epsilon: float) -> Self:
        """`gamma` and `beta` are in steps of the result, and `epsilon` in squared steps of `x`."""
        length = gamma.size
        if not (widest := length * (_MAX_VARIANCE + epsilon * 1.001)) < 2**31:
            raise InputError(
                f"the variance of {length:,} elements, with an epsilon of {epsilon:g} squared "
                "steps, does not fit int32: use shorter rows, a smaller epsilon or a larger scale"
            )
        if not (reach := np.max(abs(gamma) * math.sqrt(length) + abs(beta))) < 2**22:
            raise InputError(
                f"gamma and beta reach {reach:g} steps of the result, which is too many: its "
                "scale must be larger"
            )
        spread_bits = 31 - int(widest).bit_length()
        gains = gamma * math.sqrt(length << spread_bits)
        gain_bits = min(30 - math.frexp(abs(gains).max())[1], 40)
        affine = np.rint([gains * 2.0**gain_bits, beta * 2**RESULT_BITS]).astype(np.int32)
        added = round(epsilon * (length << spread_bits))
        shift = max(added.bit_length() - _CONSTANT_BITS, 0)
        return cls(affine, UNIT_BITS + gain_bits - RESULT_BITS, spread_bits, added >> shift, shift)


def layer_norm(
    dev: Core | Sketch,
    held: ExitStack,
    y: Buffer | Tile,
    x: Buffer | Tile,
    affine: Buffer,
    norm: Norm,
) -> None:
    """Enqueue the normalisation of each row of `x`. `affine` holds `norm.affine`.

    `held` gets the tiles that this takes.
    """
    if not dev.config.accumulator_loads:
        raise InputError("gamma and beta cannot be loaded, with accumulator_loads = false")
    stream, rows = dev.stream, Rows(dev, held, y, x, values=4, vectors=2)
    slot = held.enter_context(dev.accumulator((2, rows.width)))

    @functools.lru_cache(maxsize=1)
    def parameters(piece: range) -> tuple[Tile, Tile]:
        tile = slot[:, : len(piece)]
        stream.load(tile, affine[:, piece.start : piece.stop])
        return tile[0], tile[1]

    for mean, spread, *spare in rows:
        _moments(dev, rows, norm, mean, spread, *spare)
        stream.vector(spread, spread, op="rsqrt", shift=ROOT_BITS)
        for piece in rows.pieces:
            sums, (gains, offsets) = rows.sums(piece), parameters(piece)
            stream.vector(sums, rows.read(piece), mean, "sub", a_shift=MEAN_BITS)
            stream.vector(sums, sums, spread, "mul", shift=MEAN_BITS + ROOT_BITS - UNIT_BITS)
            stream.vector(sums, sums, gains, "mul", shift=norm.gain_shift)
            rows.write(piece, sums, offsets, shift=RESULT_BITS)


def _moments(
    dev: Core | Sketch, rows: Rows, norm: Norm, mean: Tile, spread: Tile, centre: Tile, excess: Tile
) -> None:
    """Each row's mean, and its spread with epsilon added.

    Squares about the integer nearest to the mean add up exactly, and exceed the spread by the
    row's length times the square of the distance between the two.
    """
    vector, length = dev.stream.vector, norm.affine.shape[1]
    multiplier, shift = map(int, fixed_point(2**MEAN_BITS / length))
    rows.reduce(mean, "sum", rows.read)
    vector(mean, mean, multiplier=multiplier, shift=shift)
    vector(centre, mean, shift=MEAN_BITS)
    rows.reduce(spread, "sum", rows.read, centre, "squared_difference")
    vector(excess, centre, mean, "squared_difference", a_shift=MEAN_BITS, shift=2 * MEAN_BITS - 30)
    vector(excess, excess, multiplier=-length, shift=30 - norm.spread_bits)
    vector(excess, norm.epsilon, excess, a_shift=norm.epsilon_shift)
    vector(spread, spread, excess, a_shift=norm.spread_bits)
