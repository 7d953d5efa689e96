"""The base of the wide operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...compiler.kernel import Kernel, LazyKernel
from ...compiler.needs import VECTOR_ENGINE, Needs
from ...compiler.op import Op
from ...compiler.site import Site
from ...ir import Tensor
from ...runtime.arrays import as_integer

__all__ = ["WideOp"]


@dataclass(frozen=True, eq=False)
class WideOp(Op):
    """Its operands lie in main memory, from where rows are loaded into the accumulator."""

    @property
    def needs(self) -> Needs:
        return {**VECTOR_ENGINE, "accumulator_loads": True}

    @property
    def streamed(self) -> Sequence[Tensor]:
        return *self.inputs, *self.outputs

    def schedule(self, site: Site) -> Kernel | LazyKernel:
        """It waits for the node before anyway, and so takes that one's room."""
        return super().schedule(site.alone())

    def expect_axes(self, dtype: Any, axes: int, tensor: Tensor) -> None:
        """Raise unless an operand has a type, so many axes, a single scale and zero point 0."""
        self.expect(dtype, tensor)
        as_integer(f"the zero point of {tensor.name!r}", tensor.zero_point, 0, 0)
        if len(tensor.shape) != axes:
            raise InputError(f"tensor {tensor.name!r} has shape {tensor.shape}, not {axes} axes")

    def expect_matrix(self, tensor: Tensor) -> NDArray[np.float64]:
        """Raise unless an operand is a matrix of symmetric int8, and return each row's scale."""
        if not isinstance(tensor, Tensor):
            raise InputError(f"an operand must be a Tensor, not {type(tensor).__name__}")
        symmetric = tensor.dtype == np.int8 and not np.any(tensor.zero_point)
        if not symmetric or len(tensor.shape) != 2 or tensor.axis:
            raise InputError(
                f"tensor {tensor.name!r} must be an int8 matrix with zero point 0, and with one "
                "scale or one for each row"
            )
        return np.broadcast_to(np.asarray(tensor.scale, np.float64), tensor.shape[0])
