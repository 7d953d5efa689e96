"""What the element-wise operators of two tensors share, and the simplest two of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.op import Op, register
from ..compiler.staging import blockwise
from ..ir import Node, Shape, Tensor, check_same_numbers
from .clamped import Clamped
from .lookup import Lookup, every_value

__all__ = ["Binary", "Maximum", "Minimum"]


@dataclass(frozen=True, eq=False)
class Binary(Clamped):
    """A function of `x` and `other`, which broadcast. Each has its own scale and zero point."""

    other: Tensor

    def check(self) -> Shape:
        self._check_clamp()
        self.expect(np.int8, self.x, self.other, self.output)
        try:
            return np.broadcast_shapes(self.x.shape, self.other.shape)
        except ValueError:
            shapes = f"{self.x.shape} and {self.other.shape}"
            raise InputError(f"shapes {shapes} do not broadcast") from None

    @property
    def parallel_axes(self) -> Sequence[int]:
        return range(len(self.output.shape))

    def simplified(self, producers: Mapping[Tensor, Node]) -> Op | None:
        """With one tensor twice, or with a constant that is the same everywhere, it is a table."""
        uniform = {
            tensor: tensor.values.flat[0]
            for tensor in self.inputs
            if tensor.constant and tensor.values is not None and not np.ptp(tensor.values)
        }
        varying = set(self.inputs) - set(uniform)
        if len(varying) != 1 or (x := varying.pop()).shape != self.output.shape:
            return None
        values = every_value(x.dtype)
        table = self.reference(*(np.int64(uniform.get(t, values)) for t in self.inputs))
        return Lookup(self.name, x, self.output, table)


class _Extreme(Binary):
    operation: ClassVar[str]

    def check(self) -> Shape:
        shape = super().check()
        for tensor in self.inputs:
            check_same_numbers(tensor, self.output)
        return shape

    def reference(self, *inputs: Any) -> NDArray[Any]:
        choose = np.minimum if self.operation == "min" else np.maximum
        return np.asarray(np.clip(choose(*inputs), *self.clamp))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        for result, first, second in blockwise(core, *places):
            core.stream.vector(result, first, second, self.operation, clamp=self.clamp)


@register
class Minimum(_Extreme):
    """The smaller of `x` and `other`, which broadcast. All have the same scale and zero point."""

    operation = "min"


@register
class Maximum(_Extreme):
    """The larger of `x` and `other`, which broadcast. All have the same scale and zero point."""

    operation = "max"
