"""Operators whose output holds their inputs. Where it can, a tensor is computed in its place."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.needs import COPIES, Needs
from ..compiler.op import Op, Padding, register
from ..compiler.staging import along, as_axis, copy, fill
from ..ir import Shape, check_same_numbers
from ..runtime.arrays import as_integer, as_integers
from ..runtime.elements import integer_range
from .movement import cut

__all__ = ["Concat", "Pad", "Repeat"]


class _Joining(Op):
    @abstractmethod
    def parts(self, output: Any) -> Sequence[Any]: ...

    @property
    def needs(self) -> Needs:
        return COPIES

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, *inputs = places
        for part, x in zip(self.parts(y), inputs, strict=True):
            copy(core, part, x)

    def _check_inputs(self, except_axis: int | None = None) -> None:
        first = self.inputs[0]
        for tensor in self.inputs:
            check_same_numbers(tensor, self.output)
            pairs = enumerate(zip(first.shape, tensor.shape, strict=False))
            if len(first.shape) != len(tensor.shape) or any(
                own != other for axis, (own, other) in pairs if axis != except_axis
            ):
                raise InputError(
                    f"{first.name!r} of shape {first.shape} cannot be joined with {tensor.name!r} "
                    f"of shape {tensor.shape}"
                )


@register
@dataclass(frozen=True, eq=False)
class Concat(_Joining):
    """A list of tensors `x`, one after another along an axis."""

    axis: int = -1

    def check(self) -> Shape:
        shape = self.inputs[0].shape
        vars(self).update(axis=(axis := as_axis(self.axis, shape)))
        self._check_inputs(axis)
        return *shape[:axis], sum(each.shape[axis] for each in self.inputs), *shape[axis + 1 :]

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.concat(inputs, axis=self.axis)

    def parts(self, output: Any) -> Sequence[Any]:
        return cut(output, self.axis, [tensor.shape[self.axis] for tensor in self.inputs])


@register
@dataclass(frozen=True, eq=False)
class Pad(_Joining):
    """`x` within `padding`, a pair for each axis, which holds `value` or else the zero point."""

    padding: Padding
    value: int | None = None

    @property
    def needs(self) -> Needs:
        return {**COPIES, "dma_padding": True}

    def check(self) -> Shape:
        self.expect([np.int8, np.uint8], self.x)
        self._check_inputs()
        widths, shape = as_integers("padding", self.padding, np.int64, (0, 1 << 31)), self.x.shape
        if widths.shape != (len(shape), 2):
            raise InputError(f"padding must have a pair for each of the {len(shape)} axes")
        value = self.x.zero_point if self.value is None else self.value
        value = as_integer("value", value, *integer_range(self.x.dtype))
        vars(self).update(padding=tuple(map(tuple, widths.tolist())), value=value)
        return tuple((shape + widths.sum(1)).tolist())

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(np.pad(inputs[0], self.padding, constant_values=self.value or 0))

    def around_images(self, value: int) -> Padding | None:
        """Its padding of height and width, if that is all that it has and holds a value."""
        images = len(self.padding) == 4 and not any(self.padding[0] + self.padding[3])
        return self.padding[1:3] if images and self.value == value else None

    def parts(self, output: Any) -> Sequence[Any]:
        pairs = zip(self.x.shape, self.padding, strict=True)
        return [output[tuple(slice(before, before + size) for size, (before, _) in pairs)]]

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        super().emit(core, *places)
        rest, x = places
        for axis, (size, (before, _)) in enumerate(zip(x.shape, self.padding, strict=True)):
            for side in slice(before), slice(before + size, None):
                fill(core, rest[along(axis, side)], self.value or 0)
            rest = rest[along(axis, slice(before, before + size))]


@register
@dataclass(frozen=True, eq=False)
class Repeat(Op):
    """`x`, so many `times` along each axis, as `numpy.tile` gives it."""

    times: Sequence[int]

    @property
    def needs(self) -> Needs:
        return COPIES

    def check(self) -> Shape:
        check_same_numbers(self.x, self.output)
        times = as_integers("times", self.times, np.int64, (1, 1 << 31))
        if times.shape != (len(self.x.shape),):
            raise InputError(f"times must have an entry for each of the {len(self.x.shape)} axes")
        vars(self).update(times=tuple(times.tolist()))
        return tuple(count * size for count, size in zip(self.times, self.x.shape, strict=True))

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.tile(inputs[0], self.times)

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        sizes = [size for pair in zip(self.times, x.shape, strict=True) for size in pair]
        copy(core, y.reshape(sizes), x[(None, slice(None)) * x.ndim])
