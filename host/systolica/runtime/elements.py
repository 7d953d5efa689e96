"""The NumPy types of a device's elements, which include those of ml_dtypes."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.formats import FORMATS
from systolica_hw.support.extras import require_extra

__all__ = [
    "integer_range",
    "is_float",
    "is_integer",
    "numpy_type",
    "operand_type",
    "pack",
    "per_byte",
    "sum_type",
    "unpack",
]


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    """The type of that name. ml_dtypes is imported only for those that NumPy lacks."""
    if hasattr(np, name):
        return np.dtype(name)
    require_extra(f"the type {name}", "dtypes", "ml_dtypes")
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def operand_type(config: Config) -> np.dtype[Any]:
    """What the array multiplies."""
    return numpy_type(config.dtype)


def sum_type(config: Config) -> np.dtype[Any]:
    """What the accumulator holds."""
    return numpy_type(config.format.sum_name)


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether it is a floating-point type of NumPy's, or of an array's."""
    known = FORMATS.get(dtype.type.__name__)
    return known.is_float if known else dtype.kind == "f"


def is_integer(dtype: np.dtype[Any]) -> bool:
    """Whether it is an integer type of NumPy's, or int4."""
    return dtype.kind in "iu" or per_byte(dtype) > 1


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    count = 1 << 8 * dtype.itemsize // per_byte(dtype)
    return (0, count - 1) if dtype.kind == "u" else (-count // 2, count // 2 - 1)


def per_byte(dtype: np.dtype[Any]) -> int:
    """2 for int4, which a device packs although ml_dtypes does not, and 1 for any other type."""
    return 2 if dtype.type.__name__ == "int4" else 1


def unpack(data: bytes) -> NDArray[np.uint8]:
    """Each nibble in a byte of its own, the low one first."""
    pairs = np.frombuffer(data, np.uint8)
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(-1)


def pack(nibbles: NDArray[np.uint8]) -> bytes:
    """The inverse of `unpack`."""
    return bytes(nibbles[::2] & 15 | nibbles[1::2] << 4)
