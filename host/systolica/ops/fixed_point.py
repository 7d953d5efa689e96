"""Real factors as the multipliers and shifts with which a device rescales, and its roundings."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

__all__ = ["fixed_point", "rounded", "rounded_once", "rounded_twice"]

_BITS = 31
_LEAST_SHIFT, _MOST_SHIFT = 2, 62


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


def rounded_once(values: Any, multiplier: Any, shift: Any) -> NDArray[Any]:
    """`values * multiplier / 2**shift` to the nearest integer, with ties up."""
    return rounded(values * multiplier, shift)


def rounded_twice(values: Any, multiplier: Any, shift: Any) -> NDArray[Any]:
    """To the nearest at 31 bits with ties up, and then over the rest with ties away from zero."""
    high, rest = rounded_once(values, multiplier, np.minimum(shift, 31)), np.maximum(shift - 31, 0)
    return np.asarray(np.sign(high) * rounded(np.abs(high), rest))
