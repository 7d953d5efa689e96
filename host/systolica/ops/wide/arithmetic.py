"""Real constants as int32, and the vector engine's int32 arithmetic in NumPy."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...ir import Shape
from ...runtime.arrays import as_array
from ..fixed_point import rounded

__all__ = ["MOST_SHIFT", "Factors", "as_reals", "byte", "in_steps", "plus", "times"]

MOST_SHIFT = 62

_LOWEST, _HIGHEST = -(1 << 31), (1 << 31) - 1


class Factors(NamedTuple):
    """Real factors as `values / 2**shift`, with 30 bits for the largest."""

    values: NDArray[np.int32]
    shift: int

    @classmethod
    def of(cls, reals: NDArray[Any], shifts: range = range(MOST_SHIFT + 1)) -> Self:
        """The nearest ones that one of some shifts allows."""
        largest = float(np.abs(reals).max())
        shift = min(30 - math.frexp(largest)[1], shifts[-1])
        if shift not in shifts or not math.isfinite(largest):
            raise InputError(f"its scales ask for a factor of {largest:g}, which is too large")
        return cls(np.rint(np.ldexp(reals, shift)).astype(np.int32), shift)


def as_reals(name: str, given: Any, shape: Shape) -> NDArray[np.float64]:
    """Finite numbers that broadcast to a shape."""
    array = as_array(name, given)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers")
    try:
        return np.broadcast_to(array.astype(np.float64), shape)
    except ValueError:
        raise InputError(f"{name} has shape {array.shape}, and must have {shape}") from None


def in_steps(name: str, reals: Any, scale: float) -> NDArray[np.int32]:
    """Real numbers as a wide tensor's elements."""
    if (largest := float(np.abs(reals).max())) >= _HIGHEST * scale:
        raise InputError(f"{name} reaches {largest:g}, which does not fit int32 at scale {scale:g}")
    return np.asarray(np.rint(reals / scale), np.int32)


def times(a: Any, b: Any, shift: int) -> NDArray[np.int64]:
    """A product, which is rounded and saturates."""
    return np.asarray(np.clip(rounded(np.multiply(a, b, dtype=np.int64), shift), _LOWEST, _HIGHEST))


def plus(a: Any, b: Any) -> NDArray[np.int64]:
    """A sum, which wraps."""
    return np.asarray(np.add(a, b, dtype=np.int64).astype(np.int32).astype(np.int64))


def byte(values: Any) -> NDArray[np.int64]:
    """Values that saturate as int8."""
    return np.asarray(np.clip(values, -128, 127))
