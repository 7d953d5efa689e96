"""A tensor: a name, a shape, an element type, and the real numbers that its elements stand for."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..errors import naming
from ..runtime.arrays import (
    as_array,
    as_dtype,
    as_integer,
    as_integers,
    as_real,
    as_shape,
    as_values,
)
from ..runtime.elements import integer_range, is_float

__all__ = ["Shape", "Tensor", "Unshaped", "as_scales", "check_same_numbers", "per_channel", "sides"]

Shape = tuple[int, ...]

_MAX_AXES = 32


def sides(*sizes: int) -> str:
    """Sizes as a report shows them."""
    return "×".join(map(str, sizes)) or "1"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array, each element `q` of which stands for `scale * (q - zero_point)`.

    With `axis`, the scale and the zero point are arrays, with an entry for each index of that axis.
    A tensor with `values` is a constant. One that is `state` instead keeps its elements from one
    inference to the next, and starts from its `values` or from its zero point.
    """

    name: str
    shape: Shape
    scale: Any = 1.0
    zero_point: Any = 0
    values: NDArray[Any] | None = field(default=None, repr=False)
    _: KW_ONLY
    dtype: Any = np.int8
    """A NumPy or ml_dtypes type, or its name. It is kept as a `numpy.dtype`."""
    axis: int | None = None
    state: bool = False

    @classmethod
    def of(cls, name: str, values: ArrayLike, *quantisation: Any, axis: int | None = None) -> Self:
        """A constant with the shape and the type of an array, and any scale and zero point."""
        array = as_array(f"tensor {name!r}", values)
        tensor = cls(name, array.shape, *quantisation, dtype=array.dtype, axis=axis)
        return replace(tensor, values=array)

    @staticmethod
    def unshaped(
        name: str, scale: Any = 1.0, zero_point: Any = 0, dtype: Any = np.int8
    ) -> "Tensor":
        """An output whose shape its node is to infer. The node's `output` is then the tensor."""
        return Unshaped(name, (), scale, zero_point, dtype=dtype)

    def stacked(self, count: int) -> Self:
        """That of so many like it, along a further first axis."""
        axis = None if self.axis is None else self.axis % len(self.shape) + 1
        return replace(self, shape=(count, *self.shape), axis=axis)

    def __post_init__(self) -> None:
        with naming(f"tensor {self.name!r}"):
            shape = as_shape(self.shape)
            if 0 in shape or len(shape) > _MAX_AXES:
                raise InputError(f"shape {shape} must have at most {_MAX_AXES} axes, none empty")
            vars(self).update(shape=shape, dtype=as_dtype(self.dtype), state=bool(self.state))
            vars(self).update(self._per_tensor() if self.axis is None else self._per_channel())
        if self.values is not None:
            vars(self).update(values=self.checked(self.values).copy())
        elif self.state:
            vars(self).update(values=self.quantise(np.zeros(shape)))

    def like(self, name: str, shape: Shape | None = None) -> "Tensor":
        """An output with the same type, scale and zero point. Its node may infer the shape."""
        unshaped = Unshaped(name, (), self.scale, self.zero_point, dtype=self.dtype)
        return unshaped if shape is None else unshaped.shaped(shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def constant(self) -> bool:
        """Whether its values are known before anything runs."""
        return self.values is not None and not self.state

    def checked(self, values: ArrayLike) -> NDArray[Any]:
        """`values` in this tensor's type, if they fit that and have its shape."""
        name = f"tensor {self.name!r}"
        array = as_array(name, values)
        self.check_array(array.shape, array.dtype)
        return as_values(name, array, self.dtype)

    def check_array(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        """Raise unless an array of some shape and type could hold its values."""
        # Pixels that are given for int8 may well fit, and yet have not been quantised.
        pixels = dtype.kind == "u" and self.dtype == np.int8
        if not is_float(self.dtype) and (pixels or is_float(dtype)):
            advice = ""
            if self.axis is None:
                advice = f" as round(value / {self.scale:g}) {self.zero_point:+}"
            raise InputError(
                f"tensor {self.name!r} takes {self.dtype}, not {dtype}: "
                f"quantise real values{advice}"
            )
        if shape != self.shape:
            raise InputError(f"tensor {self.name!r} has shape {self.shape}, not {shape}")

    def quantise(self, reals: ArrayLike, *, ties_even: bool = False) -> NDArray[Any]:
        """The nearest elements to real numbers. Ties go away from zero, and the ends saturate.

        float32 is divided in float32, as the runtimes of models do.
        """
        if is_float(self.dtype):
            return np.asarray(reals).astype(self.dtype)
        array = np.asarray(reals)
        if np.isnan(array).any():
            raise InputError(f"tensor {self.name!r} cannot hold NaN")
        kind = np.float32 if array.dtype == np.float32 else np.float64
        with np.errstate(all="ignore"):
            steps = (array / np.asarray(self._along_axis(self.scale), kind)).astype(np.float64)
        # A channel's scale may be 0, and any scale may be 0 or infinite as a float32.
        steps = np.where(np.isnan(steps), array, steps)
        rounded = np.rint(steps) if ties_even else np.trunc(steps + np.copysign(0.5, steps))
        rounded = rounded + self._along_axis(self.zero_point)
        low, high = integer_range(self.dtype)
        # float64 cannot hold the highest int64, and would round that up and out of its range.
        top = min(high, np.nextafter(float(high + 1), 0))
        return np.where(rounded > top, high, np.clip(rounded, low, top).astype(self.dtype)).astype(
            self.dtype
        )

    def dequantise(self, elements: ArrayLike) -> NDArray[np.float64]:
        """The real numbers that elements stand for."""
        steps = np.asarray(elements).astype(np.float64) - self._along_axis(self.zero_point)
        with np.errstate(over="ignore"):
            return np.asarray(steps * self._along_axis(self.scale))

    def __str__(self) -> str:
        kind = " state" if self.state else " constant" if self.constant else ""
        return f"{self.name}:{self.dtype}[{sides(*self.shape)}]{kind}"

    def _along_axis(self, numbers: Any) -> Any:
        if self.axis is None:
            return numbers
        return numbers.reshape(-1, *[1] * (len(self.shape) - 1 - self.axis))

    def _zero_points(self) -> tuple[int, int]:
        return (0, 0) if is_float(self.dtype) else integer_range(self.dtype)

    def _per_tensor(self) -> dict[str, object]:
        if isinstance(self.scale, list | tuple | np.ndarray) and np.size(self.scale) > 1:
            raise InputError("several scales need an axis, along which they differ")
        zero_point = as_integer("zero_point", self.zero_point, *self._zero_points())
        return {"scale": as_real("scale", self.scale), "zero_point": zero_point}

    def _per_channel(self) -> dict[str, object]:
        axes = len(self.shape)
        axis = as_integer("axis", self.axis, -axes, axes - 1) % axes
        count, channels = self.shape[axis], f"indices of axis {axis}"
        zeros = as_integers("zero_point", self.zero_point, np.int64, self._zero_points())
        return {
            "scale": per_channel("scale", as_scales("scale", self.scale), count, channels),
            "zero_point": per_channel("zero_point", zeros, count, channels),
            "axis": axis,
        }


class Unshaped(Tensor):
    """What `Tensor.unshaped` gives."""

    def shaped(self, shape: Shape) -> Tensor:
        """The tensor that it stands for."""
        return Tensor(self.name, shape, self.scale, self.zero_point, dtype=self.dtype)


def check_same_numbers(x: Tensor, y: Tensor) -> None:
    """Raise unless equal elements of two tensors stand for the same real numbers."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        raise InputError("it takes one tensor, and not a list")
    if x.dtype != y.dtype:
        raise InputError(f"{x.name!r} is {x.dtype}, so {y.name!r} cannot be {y.dtype}")
    if x.dtype == np.int32:
        # Sums stand for what their last reader says, which may differ from channel to channel.
        return
    if x.axis is not None or y.axis is not None:
        raise InputError(f"{x.name!r} and {y.name!r} must have one scale each, not one a channel")
    if x.zero_point != y.zero_point or not math.isclose(x.scale, y.scale, rel_tol=1e-4):
        raise InputError(f"{x.name!r} and {y.name!r} must have the same scale and zero point")


def as_scales(name: str, given: ArrayLike) -> NDArray[np.float64]:
    """Those of channels. One may be 0, as where all of a channel's weights are."""
    scales = as_array(name, given)
    if scales.dtype.kind not in "iuf" or not (np.isfinite(scales) & (scales >= 0)).all():
        raise InputError(f"{name} must be finite, and not negative")
    return scales.astype(np.float64)


def per_channel(name: str, entries: NDArray[Any], count: int, channels: str) -> NDArray[Any]:
    """An entry for each of so many `channels`, given those or one for all."""
    if entries.shape not in ((), (1,), (count,)):
        raise InputError(
            f"{name} has shape {entries.shape}: it must have one entry, or one for each of the "
            f"{count} {channels}"
        )
    return np.broadcast_to(entries, count).copy()
