"""Operators that only rearrange elements. Where a view can express that, they move nothing."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.needs import COPIES, Needs, check_needs
from ..compiler.op import Op, register
from ..compiler.staging import along, as_axis, copy
from ..errors import naming
from ..ir import Node, Shape, Tensor, check_same_numbers
from ..runtime.arrays import as_integers

__all__ = ["Reshape", "Slice", "Split", "Transpose", "cut", "shuffled"]


@dataclass(frozen=True, eq=False)
class Rearrangement(Op):
    """A node whose outputs are `views` of `x`, in the terms that arrays and places share."""

    @abstractmethod
    def views(self, x: Any) -> Sequence[Any]: ...

    @property
    def needs(self) -> Needs:
        # Whether it has to copy shows only when its tensors have been placed.
        return {}

    def check(self) -> Shape | list[Shape]:
        for output in self.outputs:
            check_same_numbers(self.x, output)
        shapes = [view.shape for view in self.views(np.broadcast_to(np.int8(0), self.x.shape))]
        return shapes if isinstance(self.output, tuple) else shapes[0]

    def reference(self, *inputs: Any) -> NDArray[Any] | list[Any]:
        views = list(self.views(inputs[0]))
        return views if isinstance(self.output, tuple) else views[0]

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        *outputs, x = places
        for output, view in zip(outputs, self.views(x), strict=True):
            copy(core, output, view)


@register
class Reshape(Rearrangement):
    """The same elements in row-major order, in the output's shape."""

    def check(self) -> Shape:
        check_same_numbers(self.x, self.output)
        return self.output.shape if self.output.size == self.x.size else (self.x.size,)

    def views(self, x: Any) -> Sequence[Any]:
        return [x.reshape(self.output.shape)]

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        try:
            x = x.reshape(y.shape)
        except InputError:
            with naming("its elements have to be copied"):
                check_needs(COPIES, core.config)
            y = y.reshape(x.shape)
        copy(core, y, x)


@register
@dataclass(frozen=True, eq=False)
class Split(Rearrangement):
    """Consecutive parts of `x` along an axis, one for each output: equal ones, or of `sizes`."""

    axis: int = -1
    sizes: Sequence[int] | None = None

    def check(self) -> Shape | list[Shape]:
        axis, count = as_axis(self.axis, self.x.shape), len(self.outputs)
        length = self.x.shape[axis]
        given = [length // count] * count if self.sizes is None else self.sizes
        sizes = as_integers("sizes", given, np.int64, (0, length)).ravel().tolist()
        if sum(sizes) != length or len(sizes) != count:
            raise InputError(
                f"{count} parts of {sizes} do not make the {length} of {self.x.name!r}"
            )
        vars(self).update(axis=axis, sizes=tuple(sizes))
        return super().check()

    def views(self, x: Any) -> Sequence[Any]:
        return cut(x, self.axis, self.sizes or ())


@register
@dataclass(frozen=True, eq=False)
class Slice(Rearrangement):
    """`x[index]`, for a list of Python's slices whose steps are positive."""

    index: Sequence[slice]

    def check(self) -> Shape | list[Shape]:
        index = (self.index,) if isinstance(self.index, slice) else self.index
        try:
            kept = [range(self.x.shape[axis])[part] for axis, part in enumerate(index)]
            forwards = all(each.step > 0 for each in kept)
        except (AttributeError, IndexError, TypeError, ValueError):
            forwards = False
        if not forwards:
            raise InputError(f"index = {index} must have at most a forward slice for each axis")
        vars(self).update(index=tuple(slice(each.start, each.stop, each.step) for each in kept))
        return super().check()

    def views(self, x: Any) -> Sequence[Any]:
        return [x[(*self.index, ...)]]


@register
@dataclass(frozen=True, eq=False)
class Transpose(Rearrangement):
    """`x` with its axes in an `order`."""

    order: Sequence[int]

    def check(self) -> Shape | list[Shape]:
        given = as_integers("order", self.order, np.int64).ravel().tolist()
        order = tuple(as_axis(axis, self.x.shape) for axis in given)
        if sorted(order) != list(range(len(self.x.shape))):
            raise InputError(f"{tuple(given)} is not an order of {len(self.x.shape)} axes")
        vars(self).update(order=order)
        return super().check()

    def simplified(self, producers: Mapping[Tensor, Node]) -> Op | None:
        before = producers.get(self.x)
        if isinstance(before, Transpose):
            return replace(self, x=before.x, order=[before.order[axis] for axis in self.order])
        return None

    def views(self, x: Any) -> Sequence[Any]:
        return [x.transpose(self.order) if self.order else x]


def shuffled(name: str, x: Tensor, shape: Shape, order: Sequence[int], y: Tensor) -> list[Node]:
    """The nodes that see `x` in a shape and give its axes in an order, as `y`. They copy once."""
    split = Reshape(name, x, x.like(f"{name}.split", shape))
    turned = Transpose(name, split.output, x.like(f"{name}.turned"), order)
    return [split, turned, Reshape(name, turned.output, y)]


def cut(x: Any, axis: int, sizes: Sequence[int]) -> list[Any]:
    """Consecutive parts of an array or a view."""
    edges = pairwise(accumulate(sizes, initial=0))
    return [x[along(axis, slice(start, stop))] for start, stop in edges]
