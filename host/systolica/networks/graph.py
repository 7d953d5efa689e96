"""A quantised network as tensors and the nodes between them, whatever file it came from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..errors import naming
from ..runtime.arrays import as_array, as_integer, as_integers, as_real, as_shape

__all__ = ["Graph", "Node", "Tensor", "sides"]

_MAX_AXES = 8


def sides(*sizes: int) -> str:
    """Sizes as a report shows them."""
    return "×".join(map(str, sizes)) or "1"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An int8 array, each element `q` of which stands for `scale * (q - zero_point)`."""

    name: str
    shape: tuple[int, ...]
    scale: float
    zero_point: int = 0
    values: NDArray[np.int8] | None = field(default=None, repr=False)
    """Those of a constant."""

    def __post_init__(self) -> None:
        with naming(f"tensor {self.name!r}"):
            shape = as_shape(self.shape)
            if 0 in shape or len(shape) > _MAX_AXES:
                raise InputError(f"shape {shape} must have at most {_MAX_AXES} axes, none empty")
            scale = as_real("scale", self.scale)
            zero_point = as_integer("zero_point", self.zero_point, -128, 127)
        vars(self).update(shape=shape, scale=scale, zero_point=zero_point)
        if self.values is not None:
            vars(self).update(values=self.checked(self.values).copy())

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def checked(self, values: ArrayLike) -> NDArray[np.int8]:
        """`values` as int8, if they are signed integers that fit it, in this tensor's shape."""
        name = f"tensor {self.name!r}"
        array = as_array(name, values)
        self.check_array(array.shape, array.dtype)
        return as_integers(name, array, np.int8)

    def check_array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """Raise unless an array of some shape and type could hold its values."""
        if dtype.kind not in "iO":
            raise InputError(
                f"tensor {self.name!r} takes int8, not {dtype}: quantise real values as "
                f"round(value / {self.scale:g}) {self.zero_point:+}"
            )
        if shape != self.shape:
            raise InputError(f"tensor {self.name!r} has shape {self.shape}, not {shape}")


@dataclass(frozen=True, eq=False)
class Node(ABC):
    """One operator, from `x` to `output`. It is checked as it is made."""

    name: str
    x: Tensor
    output: Tensor

    def __post_init__(self) -> None:
        with naming(str(self.name)):
            for tensor in *self.inputs, self.output:
                if not isinstance(tensor, Tensor):
                    raise InputError(f"an operand must be a Tensor, not {type(tensor).__name__}")
            if (shape := self._check()) != self.output.shape:
                raise InputError(
                    f"it gives shape {shape}, and its output {self.output.name!r} has "
                    f"{self.output.shape}"
                )

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors that it reads."""
        return (self.x,)

    @property
    def macs(self) -> int:
        """Its useful multiply-accumulates."""
        return 0

    @property
    def shape(self) -> str:
        """Its sizes, in a few characters."""
        return sides(*self.output.shape)

    @property
    def table(self) -> NDArray[Any] | None:
        """The constants that its kernel loads, other than a product's weights."""
        return None

    @abstractmethod
    def _check(self) -> tuple[int, ...]:
        """Raise unless the fields suit each other, and return the shape of the result."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order in which they run. Each reads inputs, constants and earlier results."""

    inputs: Sequence[Tensor]
    nodes: Sequence[Node]
    outputs: Sequence[Tensor]

    def __post_init__(self) -> None:
        for name, kind in ("inputs", Tensor), ("nodes", Node), ("outputs", Tensor):
            items = getattr(self, name)
            if not isinstance(items, Sequence) or not all(isinstance(i, kind) for i in items):
                raise InputError(f"a graph's {name} must be a sequence of {kind.__name__}")
            if not items:
                raise InputError(f"the graph has no {name}")
            vars(self)[name] = tuple(items)

        known: set[Tensor] = set()

        def define(tensor: Tensor) -> None:
            if tensor in known or tensor.values is not None:
                raise InputError(f"tensor {tensor.name!r} gets its values twice")
            known.add(tensor)

        def use(tensors: Sequence[Tensor]) -> None:
            for tensor in tensors:
                if tensor not in known and tensor.values is None:
                    raise InputError(f"tensor {tensor.name!r} is used before it has values")

        for tensor in self.inputs:
            define(tensor)
        for node in self.nodes:
            with naming(node.name):
                use(node.inputs)
                define(node.output)
        use(self.outputs)

    @property
    def constants(self) -> dict[Tensor, NDArray[np.int8]]:
        """The tensors that come with their values. Weights belong to their nodes instead."""
        used = *(tensor for node in self.nodes for tensor in node.inputs), *self.outputs
        return {tensor: tensor.values for tensor in used if tensor.values is not None}

    def checked(self, arrays: Sequence[ArrayLike]) -> dict[Tensor, NDArray[Any]]:
        """The values of each input, if `arrays` suits them."""
        if len(arrays) != len(self.inputs):
            names = ", ".join(repr(tensor.name) for tensor in self.inputs)
            raise InputError(
                f"the model takes one array for each of its inputs ({names}), not {len(arrays)}"
            )
        return {t: t.checked(array) for t, array in zip(self.inputs, arrays, strict=True)}
