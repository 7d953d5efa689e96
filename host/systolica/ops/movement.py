"""Operators that only rearrange elements. Where a view can express that, they move nothing."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.needs import Needs
from ..compiler.op import Op, register
from ..compiler.staging import copy
from ..ir import Shape
from ..runtime.arrays import as_integer, as_integers
from .windows import check_same_numbers

__all__ = ["Rearrangement", "Reshape", "Split"]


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


def as_axis(axis: object, shape: Shape) -> int:
    """An axis of a shape, counted from the first."""
    if not shape:
        raise InputError("its input has no axis")
    return as_integer("axis", axis, -len(shape), len(shape) - 1) % len(shape)


def cut(x: Any, axis: int, sizes: Sequence[int]) -> list[Any]:
    """Consecutive parts of an array or a view."""
    edges = pairwise(accumulate(sizes, initial=0))
    return [x[(*[slice(None)] * axis, slice(start, stop))] for start, stop in edges]
