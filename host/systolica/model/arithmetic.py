"""The device's arithmetic, on whole arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = [
    "NOTHING",
    "canonical",
    "centred",
    "float_sum",
    "numbers",
    "product",
    "rescale",
    "rounding_shift",
]

NOTHING = np.float32(-0.0)
"""What a float sum starts from. Unlike +0, adding it changes no number."""

_QUIET_NAN = np.uint32(0x7FC0_0000).view(np.float32)
_EXACT_TERMS = 1 << 22
"""A product of 16-bit integers is at most 2**30, so this many sum exactly in float64's 53 bits."""


def numbers(data: NDArray[np.uint8], dtype: str) -> NDArray[Any]:
    """The elements that each row of bytes holds: as integers, or widened to float32."""
    if dtype == "int4":
        nibbles = np.stack([data << 4, data], axis=-1).view(np.int8) >> 4
        return nibbles.reshape(len(data), -1)
    if dtype.startswith("int"):
        return data.view(np.dtype(dtype).newbyteorder("<"))
    import ml_dtypes

    with np.errstate(invalid="ignore"):
        return np.asarray(data.view(getattr(ml_dtypes, dtype)), np.float32)


def centred(operand: NDArray[Any], zero: ArrayLike, *, unsigned: bool) -> NDArray[np.int16]:
    """An operand's bytes less the low byte of its zero points, both read as int8 or as uint8."""
    kind = np.uint8 if unsigned else np.int8
    return operand.view(kind).astype(np.int16) - np.asarray(zero).astype(np.uint8).view(kind)


def product(
    a: NDArray[np.integer], b: NDArray[np.integer], sums: DTypeLike = np.int32
) -> NDArray[np.integer]:
    """`a @ b` of integers of up to 16 bits, wrapping as `sums`."""
    # BLAS is far faster than an integer loop.
    parts = (np.s_[start : start + _EXACT_TERMS] for start in range(0, len(b), _EXACT_TERMS))
    exact = sum((a[:, k].astype(float) @ b[k].astype(float)).astype(np.int64) for k in parts)
    return np.asarray(exact).astype(sums)


def float_sum(
    a: NDArray[np.float32], b: NDArray[np.float32], used: NDArray[np.bool_], terms: Iterable[int]
) -> NDArray[np.float32]:
    """Some terms of `a @ b`, added in order. Each product and each sum is rounded to float32.

    An element of `b` that is not `used` takes no part, whatever it and its partner hold.
    """
    total = np.full((len(a), b.shape[1]), NOTHING)
    for j in terms:
        np.add(total, a[:, j, None] * b[j], out=total, where=used[j])
    return total


def canonical(sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """Sums, with every NaN replaced by the only one that the device makes."""
    return np.where(np.isnan(sums), _QUIET_NAN, sums)


def rescale(
    sums: ArrayLike,
    multiplier: ArrayLike,
    shift: ArrayLike,
    *,
    zero_point: int = 0,
    clamp: tuple[int, int] = (-128, 127),
    double_round: bool = False,
) -> NDArray[np.int8]:
    """TOSA's 32-bit RESCALE of int32 `sums`, for any 31-bit multiplier and 6-bit shift."""
    scaled = np.asarray(sums, np.int64) * np.asarray(multiplier, np.int64)
    result = rounding_shift(scaled, shift, double_round=double_round) + zero_point
    return np.asarray(np.minimum(np.maximum(result, clamp[0]), clamp[1])).astype(np.int8)


def rounding_shift(
    scaled: NDArray[np.int64], shift: ArrayLike, *, double_round: bool
) -> NDArray[np.int64]:
    """`scaled / 2**shift`, with ties rounded up, after a first rounding at bit 31 if asked for."""
    places = np.asarray(shift, np.int64)
    if double_round:
        scaled = scaled + np.where(places > 31, np.where(scaled >= 0, 1 << 30, -(1 << 30)), 0)
    # Adding a half before the shift could overflow. Adding the last bit that is shifted out
    # afterwards gives the same result.
    carry = np.where(places > 0, (scaled >> np.maximum(places - 1, 0)) & 1, 0)
    return np.asarray((scaled >> places) + carry)
