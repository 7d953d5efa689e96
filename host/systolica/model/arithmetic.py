"""The device's integer arithmetic, on whole arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["centred", "product", "rescale"]


def centred(operand: NDArray[np.uint8], zero: ArrayLike, *, unsigned: bool) -> NDArray[np.int16]:
    """An operand's bytes less the low byte of its zero points, both read as int8 or as uint8."""
    kind = np.uint8 if unsigned else np.int8
    return operand.view(kind).astype(np.int16) - np.asarray(zero).astype(np.uint8).view(kind)


def product(a: NDArray[np.integer], b: NDArray[np.integer]) -> NDArray[np.int32]:
    """`a @ b`, wrapping as int32."""
    # BLAS is far faster than an integer loop, and float64 is exact for any K below 2**37.
    exact = np.matmul(a.astype(np.float64), b.astype(np.float64))
    return np.asarray(exact).astype(np.int64).astype(np.int32)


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
    value, places = np.asarray(sums, np.int64), np.asarray(shift, np.int64)
    scaled = value * np.asarray(multiplier, np.int64)
    if double_round:
        scaled = scaled + np.where(places > 31, np.where(value >= 0, 1 << 30, -(1 << 30)), 0)
    # Adding the rounding term first could overflow; the last bit shifted out carries the same.
    carry = np.where(places > 0, (scaled >> np.maximum(places - 1, 0)) & 1, 0)
    result = (scaled >> places) + carry + zero_point
    return np.asarray(np.minimum(np.maximum(result, clamp[0]), clamp[1])).astype(np.int8)
