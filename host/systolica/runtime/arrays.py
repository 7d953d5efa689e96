"""Users' values as arrays of the device's types: checked, and never wrapped or saturated."""

import math
import numbers
import operator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from systolica_hw.spec import units
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.formats import FORMATS

from .elements import integer_range, is_float, is_integer, numpy_type

__all__ = [
    "as_array",
    "as_clamp",
    "as_dtype",
    "as_flag",
    "as_integer",
    "as_integers",
    "as_real",
    "as_shape",
    "as_values",
]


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


def as_values(name: str, values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """`values` in any `dtype`. Integers must fit it, and floats are rounded to nearest even."""
    target = np.dtype(dtype)
    return (_as_floats if is_float(target) else as_integers)(name, values, target)


def as_integers(
    name: str, values: ArrayLike, dtype: DTypeLike, allowed: tuple[int, int] | None = None
) -> NDArray[Any]:
    """`values` in an integer `dtype`, if each lies within it, or within `allowed` inclusive."""
    array, target = as_array(name, values), np.dtype(dtype)
    huge = array.dtype == object and all(isinstance(x, numbers.Integral) for x in array.flat)
    if not is_integer(array.dtype) and not huge:
        raise InputError(f"{name} must hold integers, not {array.dtype}")
    low, high = allowed or integer_range(target)
    certain = not array.size or (not allowed and np.can_cast(array.dtype, target))
    if not certain and not low <= int(array.min()) <= int(array.max()) <= high:
        verdict = "is not allowed" if allowed else f"does not fit {target.name}"
        culprit = _first(name, array, (array < low) | (array > high))
        raise InputError(f"{culprit} {verdict}: it must be {low} to {high}")
    return array.astype(target, copy=False)


def _as_floats(name: str, values: ArrayLike, target: np.dtype[Any]) -> NDArray[Any]:
    """Refuses what rounds beyond the largest number, and an infinity where the type has none."""
    array = as_array(name, values)
    if array.dtype == target:
        return array
    if not (is_integer(array.dtype) or is_float(array.dtype)):
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        # ml_dtypes cannot convert every pair of types, but float32 holds all the narrow ones.
        array = array.astype(np.float32) if array.itemsize < 4 else array
        rounded = array.astype(target)
        lost = (np.isinf(rounded) != np.isinf(array)) | (np.isnan(rounded) != np.isnan(array))
    if lost.any():
        from ml_dtypes import finfo

        largest = float(finfo(target).max)  # type: ignore[no-untyped-call]
        raise InputError(
            f"{_first(name, array, lost)} is too large: values must fit {target}, up to {largest:g}"
        )
    return rounded


def _first(name: str, array: NDArray[Any], marked: NDArray[Any]) -> str:
    """The first marked element, with its index."""
    index = np.unravel_index(np.argmax(marked), array.shape)
    where = f"[{', '.join(map(str, index))}]" if index else ""
    return f"{name}{where} = {array[index]}"


def as_integer(name: str, value: object, low: int, high: int) -> int:
    """`value` as an `int` from `low` to `high`. It may be an array of no dimensions."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    return units.as_integer(name, value, low, high)


def as_real(name: str, value: object, *, zero: bool = False) -> float:
    """`value` as a finite `float` above 0, or with `zero` from 0."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if 0 < (real := float(value)) < math.inf or (zero and real == 0):
                return real
    least = "of 0 or more" if zero else "above 0"
    raise InputError(f"{name} = {value!r} is not allowed: it must be a finite number {least}")


def as_flag(name: str, value: object) -> bool:
    """`value` as a `bool`, if it is one of Python's or NumPy's."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} = {value!r} is not allowed: it must be True or False")
    return bool(value)


def as_clamp(
    clamp: ArrayLike, dtype: DTypeLike, allowed: tuple[int, int] | None = None
) -> tuple[int, int]:
    """The lowest and the highest result, each within `dtype` or `allowed`."""
    bounds = as_integers("clamp", clamp, dtype, allowed)
    if bounds.shape != (2,) or bounds[0] > bounds[1]:
        raise InputError(f"clamp = {clamp!s} is not allowed: it must be (lowest, highest)")
    return int(bounds[0]), int(bounds[1])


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
        parsed = (
            numpy_type(dtype) if isinstance(dtype, str) and dtype in FORMATS else np.dtype(dtype)
        )
    except (TypeError, ValueError, SyntaxError) as error:
        raise InputError(f"{dtype!r} is not a dtype: {error}") from None
    if not (is_integer(parsed) or is_float(parsed)):
        raise InputError(f"device memory holds integers or floats, not {parsed}")
    return parsed if parsed == parsed.newbyteorder("<") else parsed.newbyteorder("<")
