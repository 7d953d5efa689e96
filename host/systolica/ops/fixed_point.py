"""Real factors as the multipliers and shifts with which a device rescales, and its roundings."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

__all__ = [
    "Factor",
    "fixed_point",
    "float32_ratio",
    "rounded",
    "rounded_away",
    "rounded_once",
    "rounded_twice",
]

_BITS = 31
_LEAST_SHIFT, _MOST_SHIFT = 2, 62
_SATURATING = 2.0**9
"""Times this, every integer but 0 leaves the range of a byte, whatever the zero point."""


class Factor(NamedTuple):
    """A real factor on the way to a byte, as the vector engine applies it: with two roundings."""

    multiplier: int
    shift: int

    @classmethod
    def of(cls, factor: float) -> Self:
        """The nearest one, or a smaller one that saturates the same values."""
        return cls(*map(int, fixed_point(min(factor, _SATURATING))))

    @classmethod
    def in_float32(cls, *scales: float, over: float) -> Self:
        """That of a `float32_ratio`."""
        return cls.of(float32_ratio(*scales, over=over))

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `Stream.vector` that apply it."""
        return {"multiplier": self.multiplier, "shift": self.shift, "double_round": True}

    def times(self, values: Any) -> NDArray[Any]:
        """What that gives."""
        return rounded_twice(values, self.multiplier, self.shift)


def float32_ratio(*scales: float, over: float) -> float:
    """A product of scales divided by another, with each step rounded to float32."""
    with np.errstate(all="ignore"):
        return float(np.prod(scales, dtype=np.float32) / np.float32(over))


def fixed_point(factors: ArrayLike, *, above: bool = False) -> tuple[NDArray[Any], NDArray[Any]]:
    """The nearest `multiplier / 2**shift` to each factor, with 31 significant bits, as in LiteRT.

    With `above` it is the next one up, with which a single rounding takes ties away from zero.
    A factor too small to change any sum becomes 0.
    """
    largest = np.max(np.asarray(factors))
    if not largest < 2.0 ** (_BITS - _LEAST_SHIFT - 1):
        raise InputError(f"its scales ask for a factor of {largest:g}, which is too large")
    fractions, exponents = np.frexp(np.asarray(factors, np.float64))
    multipliers = np.floor(fractions * 2**_BITS + (1 if above else 0.5)).astype(np.int64)
    carries = multipliers >> _BITS
    shifts = _BITS - exponents - carries
    vanishing = (shifts > _MOST_SHIFT) | (fractions == 0)
    return np.where(vanishing, 0, multipliers >> carries), np.where(vanishing, _BITS, shifts)


def rounded(values: Any, shift: Any) -> NDArray[Any]:
    """`values / 2**shift` to the nearest integer, with ties up."""
    return np.asarray((values + (1 << shift >> 1)) >> shift)


def rounded_away(values: Any, shift: Any) -> NDArray[Any]:
    """`values / 2**shift` to the nearest integer, with ties away from zero."""
    return np.asarray(np.sign(values) * rounded(np.abs(values), shift))


def rounded_once(values: Any, multiplier: Any, shift: Any) -> NDArray[Any]:
    """`values * multiplier / 2**shift` to the nearest integer, with ties up."""
    return rounded(values * multiplier, shift)


def rounded_twice(values: Any, multiplier: Any, shift: Any) -> NDArray[Any]:
    """To the nearest at 31 bits with ties up, and then over the rest with ties away from zero."""
    high, rest = rounded_once(values, multiplier, np.minimum(shift, 31)), np.maximum(shift - 31, 0)
    return rounded_away(high, rest)
