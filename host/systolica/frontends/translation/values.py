"""What a tensor of a model's file stands for while it is being translated.

Only integers exist on a device. A float tensor is therefore a promise: a `Real` is a function of
integers that exist, and a `Pending` is a computation that waits to be told its output's scale. A
constant that is not quantised, such as a shape, is a NumPy array.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...ir import Shape, Tensor

__all__ = [
    "UNBOUNDED",
    "Bounds",
    "Function",
    "Numbers",
    "Pending",
    "Real",
    "Stored",
    "Sums",
    "Value",
    "as_constant",
    "as_quantised",
    "constant",
    "is_constant",
]

Bounds = tuple[float, float]
Function = Callable[[NDArray[np.float32]], Any]

UNBOUNDED: Bounds = (-math.inf, math.inf)
_UNSIGNED_OFFSET = 128


class Numbers(NamedTuple):
    """A quantisation as the file gives it. A graph holds uint8 as the int8 that is 128 lower."""

    scale: Any = 1.0
    zero_point: Any = 0
    dtype: Any = np.dtype(np.int8)

    @property
    def offset(self) -> int:
        """What the file's values exceed the graph's by."""
        return _UNSIGNED_OFFSET if self.dtype == np.uint8 else 0

    @property
    def held(self) -> "Numbers":
        """Those of the graph's tensor."""
        return Numbers(self.scale, self.zero_point - self.offset) if self.offset else self

    def tensor(self, name: str, shape: Shape | None = None) -> Tensor:
        """The graph's tensor. Without a shape, its node is to infer that."""
        return Tensor.unshaped(name, *self.held).like(name, shape)


@dataclass(frozen=True)
class Stored:
    """Integers in a graph's tensor, whose axes are the file's in some `order`.

    A transposition only changes the order, and elements move when an operator needs another.
    """

    tensor: Tensor
    order: tuple[int, ...]
    """For each axis of the tensor, the file's axis that it is."""
    unsigned: bool = False
    """The file's type is uint8."""

    @property
    def shape(self) -> Shape:
        """The file's."""
        return tuple(self.tensor.shape[self.place(axis)] for axis in range(len(self.order)))

    @property
    def numbers(self) -> Numbers:
        """The file's."""
        tensor = self.tensor
        numbers = Numbers(tensor.scale, dtype=np.dtype(np.uint8) if self.unsigned else tensor.dtype)
        return numbers._replace(zero_point=tensor.zero_point + numbers.offset)

    def place(self, axis: int) -> int:
        """The tensor's axis for one of the file's."""
        return self.order.index(axis)


@dataclass(frozen=True)
class Real:
    """The real numbers that integers stand for, or an element-wise function of those."""

    stored: Stored
    function: Function | None = None

    @property
    def shape(self) -> Shape:
        """The file's."""
        return self.stored.shape

    def of(self, elements: NDArray[Any]) -> NDArray[Any]:
        """Its values where the tensor has some elements."""
        reals = self.stored.tensor.dequantise(elements).astype(np.float32)
        with np.errstate(all="ignore"):
            return np.asarray(self.function(reals) if self.function else reals)


class Sums(NamedTuple):
    """A product's int32 result, and what its steps stand for."""

    stored: Stored
    scale: Any
    axis: int | None
    """The file's axis along which the scales differ."""


@dataclass(frozen=True)
class Pending:
    """Real numbers that are computed, within `bounds`, once their quantisation is known."""

    like: Stored
    """Has the shape and the order that they will have."""
    compute: Callable[[Numbers, Bounds], Stored]
    bounds: Bounds = UNBOUNDED
    affine: Callable[[NDArray[Any], NDArray[Any]], "Pending"] | None = None
    """Gives a layer that also multiplies each channel by a constant, and then adds another."""
    sums: Callable[[], Sums] | None = None

    @property
    def shape(self) -> Shape:
        """The file's."""
        return self.like.shape


Value = Stored | Real | Pending | NDArray[Any]


def constant(name: str, values: NDArray[Any], numbers: Numbers, axis: int | None = None) -> Stored:
    """A constant whose scale and zero point may differ along an axis."""
    held = (values.astype(np.int16) - numbers.offset).astype(np.int8) if numbers.offset else values
    zeros = np.asarray(numbers.zero_point, np.int64) - numbers.offset
    tensor = Tensor.of(name, held, numbers.scale, zeros, axis=axis)
    return Stored(tensor, tuple(range(values.ndim)), bool(numbers.offset))


def is_constant(value: Value | None) -> bool:
    """Whether it is known before anything runs."""
    stored = value.stored if isinstance(value, Real) else value
    return stored.tensor.constant if isinstance(stored, Stored) else isinstance(value, np.ndarray)


def as_constant(role: str, value: Value | None) -> NDArray[Any]:
    """A constant's values as the file has them."""
    if isinstance(value, np.ndarray):
        return value
    stored = value.stored if isinstance(value, Real) else value
    if not isinstance(stored, Stored) or stored.tensor.values is None:
        raise InputError(f"its {role} must be a constant" if value else f"it has no {role}")
    values, numbers = stored.tensor.values, stored.numbers
    if isinstance(value, Real):
        values = value.of(values)
    elif numbers.offset:
        values = (values.astype(np.int16) + numbers.offset).astype(np.uint8)
    return values.transpose(np.argsort(stored.order)) if stored.order else values


def as_quantised(role: str, value: Value | None) -> Stored:
    """The int8 or uint8 behind real numbers that have only been dequantised."""
    if not isinstance(value, Real) or value.function:
        raise InputError(
            f"its {role} is not quantised" if value is not None else f"it has no {role}"
        )
    if value.stored.tensor.dtype != np.int8:
        raise InputError(f"its {role} is {value.stored.tensor.dtype}, and must be int8 or uint8")
    return value.stored
