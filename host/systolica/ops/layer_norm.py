"""Layer normalisation of an int8 view along its last axis, on the vector engine."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.needs import VECTOR_ENGINE, Needs
from ..compiler.op import Op, register
from ..ir import Shape
from ..model.vector_arithmetic import inverse
from ..runtime.arrays import as_array, as_real
from ..runtime.memory.views import Buffer, Tile
from .fixed_point import fixed_point, rounded
from .rows import Rows

__all__ = ["LayerNorm", "Norm"]

# The fraction bits of a row's mean, its inverse root, an element times that, and a result.
_MEAN_BITS, _ROOT_BITS, _UNIT_BITS, _RESULT_BITS = 20, 30, 28, 8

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
        affine = np.rint([gains * 2.0**gain_bits, beta * 2**_RESULT_BITS]).astype(np.int32)
        added = round(epsilon * (length << spread_bits))
        shift = max(added.bit_length() - _CONSTANT_BITS, 0)
        return cls(
            affine, _UNIT_BITS + gain_bits - _RESULT_BITS, spread_bits, added >> shift, shift
        )


@register
@dataclass(frozen=True, eq=False)
class LayerNorm(Op):
    """`gamma * (x - mean) / sqrt(variance + epsilon) + beta` along the last axis."""

    gamma: ArrayLike = field(default=1.0, repr=False)
    """One number, or one for each index of the last axis. So is `beta`."""
    beta: ArrayLike = field(default=0.0, repr=False)
    epsilon: float = 1e-5

    @cached_property
    def norm(self) -> Norm:
        """The same in integers."""
        # What overflows is infinite, which `Norm` refuses.
        with np.errstate(over="ignore"):
            gamma, beta = (self._row(name) / self.output.scale for name in ("gamma", "beta"))
        epsilon = self.epsilon / self.x.scale / self.x.scale
        return Norm.of(gamma, beta + self.output.zero_point, epsilon)

    @property
    def table(self) -> NDArray[np.int32]:
        return self.norm.affine

    def _row(self, name: str) -> NDArray[np.float64]:
        values, length = as_array(name, getattr(self, name)), self.x.shape[-1]
        real = values.dtype.kind in "iuf" and np.isfinite(values).all()
        if not real or values.shape not in ((), (length,)):
            raise InputError(f"{name} must be one finite number, or {length} of them")
        return np.broadcast_to(values.astype(np.float64), length)

    def check(self) -> Shape:
        self.expect(np.int8, self.x, self.output)
        if not self.x.shape:
            raise InputError(f"{self.x.name!r} must have an axis")
        as_real("epsilon", self.epsilon, zero=True)
        _ = self.norm
        return self.x.shape

    @property
    def needs(self) -> Needs:
        # Gamma and beta are loaded beside the sums.
        return {**VECTOR_ENGINE, "accumulator_loads": True}

    @property
    def parallel_axes(self) -> Sequence[int]:
        return range(len(self.x.shape) - 1)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        x, length = inputs[0], self.x.shape[-1]
        norm = self.norm
        multiplier, shift = map(int, fixed_point(2**_MEAN_BITS / length))
        mean = rounded(x.sum(-1, keepdims=True) * multiplier, shift)
        centre = rounded(mean, _MEAN_BITS)
        offset = rounded(((centre << _MEAN_BITS) - mean) ** 2, 2 * _MEAN_BITS - 30)
        spread = ((x - centre) ** 2).sum(-1, keepdims=True) << norm.spread_bits
        spread += rounded(-length * offset, 30 - norm.spread_bits)
        root = inverse(spread + (norm.epsilon << norm.epsilon_shift), _ROOT_BITS, root=True)
        units = rounded(((x << _MEAN_BITS) - mean) * root, _MEAN_BITS + _ROOT_BITS - _UNIT_BITS)
        gains, offsets = norm.affine
        steps = rounded(rounded(units * gains, norm.gain_shift) + offsets, _RESULT_BITS)
        return np.asarray(np.clip(steps, -128, 127))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        _normalise(core, y, x, self.norm)


def _normalise(core: ProgramBuilder, y: Buffer | Tile, x: Buffer | Tile, norm: Norm) -> None:
    affine = core.buffer(norm.affine)
    stream, rows = core.stream, Rows(core, y, x, values=4, vectors=2)
    slot = core.accumulator((2, rows.width))

    @functools.lru_cache(maxsize=1)
    def parameters(piece: range) -> tuple[Tile, Tile]:
        tile = slot[:, : len(piece)]
        stream.load(tile, affine[:, piece.start : piece.stop])
        return tile[0], tile[1]

    for mean, spread, *spare in rows:
        _moments(core, rows, norm, mean, spread, *spare)
        stream.vector(spread, spread, op="rsqrt", shift=_ROOT_BITS)
        for piece in rows.pieces:
            sums, (gains, offsets) = rows.sums(piece), parameters(piece)
            stream.vector(sums, rows.read(piece), mean, "sub", a_shift=_MEAN_BITS)
            stream.vector(sums, sums, spread, "mul", shift=_MEAN_BITS + _ROOT_BITS - _UNIT_BITS)
            stream.vector(sums, sums, gains, "mul", shift=norm.gain_shift)
            rows.write(piece, sums, offsets, shift=_RESULT_BITS)


def _moments(
    core: ProgramBuilder,
    rows: Rows,
    norm: Norm,
    mean: Tile,
    spread: Tile,
    centre: Tile,
    excess: Tile,
) -> None:
    """Each row's mean, and its spread with epsilon added.

    Squares about the integer nearest to the mean add up exactly, and exceed the spread by the
    row's length times the square of the distance between the two.
    """
    vector, length = core.stream.vector, norm.affine.shape[1]
    multiplier, shift = map(int, fixed_point(2**_MEAN_BITS / length))
    rows.reduce(mean, "sum", rows.read)
    vector(mean, mean, multiplier=multiplier, shift=shift)
    vector(centre, mean, shift=_MEAN_BITS)
    rows.reduce(spread, "sum", rows.read, centre, "squared_difference")
    vector(
        excess, centre, mean, "squared_difference", a_shift=_MEAN_BITS, shift=2 * _MEAN_BITS - 30
    )
    vector(excess, excess, multiplier=-length, shift=30 - norm.spread_bits)
    vector(excess, norm.epsilon, excess, a_shift=norm.epsilon_shift)
    vector(spread, spread, excess, a_shift=norm.spread_bits)
