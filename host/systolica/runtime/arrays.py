"""Users' values as arrays of the device's types: checked, and never wrapped or truncated."""

import numbers
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from systolica_hw.spec.errors import InputError

__all__ = ["as_array", "as_dtype", "as_integer", "as_integers", "as_shape"]


def as_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """`values` as an array, without copying one."""
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise InputError(f"{name} has masked elements: fill them first")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array: {error}") from None
    # NumPy takes an empty list for floats, though it holds none.
    return array.astype(np.int8) if isinstance(values, list | tuple) and not array.size else array


def as_integers(
    name: str, values: ArrayLike, dtype: DTypeLike, allowed: tuple[int, int] | None = None
) -> NDArray[Any]:
    """`values` in an integer `dtype`, if each lies within it, or within `allowed` inclusive."""
    array, target = as_array(name, values), np.dtype(dtype)
    huge = array.dtype == object and all(isinstance(x, numbers.Integral) for x in array.flat)
    if array.dtype.kind not in "iu" and not huge:
        raise InputError(f"{name} must hold integers, not {array.dtype}")
    low, high = allowed or (np.iinfo(target.name).min, np.iinfo(target.name).max)
    certain = not array.size or (not allowed and np.can_cast(array.dtype, target))
    if not certain and not low <= int(array.min()) <= int(array.max()) <= high:
        index = np.unravel_index(np.argmax((array < low) | (array > high)), array.shape)
        where = f"[{', '.join(map(str, index))}]" if index else ""
        verdict = "is not allowed" if allowed else f"does not fit {target.name}"
        raise InputError(f"{name}{where} = {array[index]} {verdict}: it must be {low} to {high}")
    return array.astype(target, copy=False)


def as_integer(name: str, value: object, low: int, high: int) -> int:
    """`value` as an `int` from `low` to `high`."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        if low <= int(value) <= high:
            return int(value)
        value = int(value)
    raise InputError(
        f"{name} = {value!r} is not allowed: it must be an integer from {low} to {high}"
    )


def as_shape(shape: Any) -> tuple[int, ...]:
    """A size, or a sequence of sizes, as a tuple."""
    try:
        single = hasattr(shape, "__index__") and not np.ndim(shape)
        sizes = tuple(map(operator.index, [shape] if single else shape))
    except TypeError:
        raise InputError(f"{shape!r} is not a shape: it must be a tuple of integers") from None
    if min(sizes, default=0) < 0:
        raise InputError(f"{sizes} is not a shape: a size cannot be negative")
    return sizes


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """An integer or floating-point type, in the device's byte order."""
    try:
        parsed = np.dtype(dtype)
    except TypeError as error:
        raise InputError(f"{dtype!r} is not a dtype: {error}") from None
    if parsed.kind not in "iuf":
        raise InputError(f"device memory holds integers or floats, not {parsed}")
    return parsed if parsed == parsed.newbyteorder("<") else parsed.newbyteorder("<")
