"""The product of two tensors, neither of which need be a constant."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.formats import FORMATS

from ..compiler.cost.limit import gemm_limit
from ..compiler.needs import Needs
from ..compiler.op import register
from ..compiler.schedule import Gemm
from ..compiler.schedule.matmul_shapes import Shapes
from ..ir import Node, Shape, Tensor, sides
from ..runtime.elements import numpy_type
from ..runtime.rescale import Rescale
from .clamped import Clamped
from .fixed_point import fixed_point
from .product import Product, product_sums, rescaled

__all__ = ["MatMul"]


@register
@dataclass(frozen=True, eq=False)
class MatMul(Clamped):
    """`x @ other`, by NumPy's rules for shapes, in any of the array's formats.

    An int8 output is rescaled to its own scale. Any other holds the sums, in their own type.
    `other` may have a scale and a zero point for each column. Float sums depend on their order, so
    the reference gives those only to within their rounding.
    """

    other: Tensor
    transpose_other: bool = field(default=False, kw_only=True)
    """The last two axes of `other` are N and K."""

    def check(self) -> Shape:
        self._check_clamp()
        self.expect([*map(numpy_type, FORMATS), np.dtype(np.uint8)], self.x)
        other, bytewide = self.other, self._format == "int8"
        if not isinstance(other, Tensor) or _format(other) != self._format:
            raise InputError(
                f"the other operand must be a Tensor of {self._format}, as {self.x.name!r} is"
            )
        sums = numpy_type(FORMATS[self._format].sum_name)
        self.expect([np.dtype(np.int8), sums] if bytewide else sums, self.output)
        if not bytewide and (self.x.zero_point or np.any(other.zero_point)):
            raise InputError(f"{self._format} has no zero points: only int8 and uint8 do")
        if self.transpose_other and len(other.shape) < 2:
            raise InputError(f"{other.name!r} has shape {other.shape}, which cannot be transposed")
        column = len(other.shape) - (2 if self.transpose_other else 1)
        if other.axis is not None and (other.axis != column or len(other.shape) < 2):
            raise InputError(f"{other.name!r} must have one scale, or one for each column")
        _ = self._rescale
        return self._shapes.result

    @cached_property
    def operator(self) -> Gemm:
        """Its shapes."""
        shapes, rescale = self._shapes, self._rescale is not None
        sizes = shapes.m, shapes.n, shapes.k, shapes.a_batch, shapes.b_batch, self.transpose_other
        return Gemm(*sizes, rescale=rescale, column_zeros=np.ptp(self.other.zero_point) > 0)

    @property
    def macs(self) -> int:
        return self.operator.macs

    @property
    def shape(self) -> str:
        gemm = self.operator
        return sides(*gemm.batch, gemm.m, gemm.n, gemm.k)

    @property
    def needs(self) -> Needs:
        found: dict[str, object] = {"dtype": self._format}
        if self._rescale:
            found["rescale_lanes"] = 1
        if any(np.any(t.zero_point) or t.dtype == np.uint8 for t in (self.x, self.other)):
            found["zero_points"] = True
        return found

    def limit(self, config: Config) -> int:
        return gemm_limit(self.operator, config)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        a, b = inputs
        sums = product_sums(self.operator, a, b, (self.x.zero_point, self.other.zero_point))
        rescale = self._rescale
        return rescaled(sums, rescale.multiplier, rescale.shift, rescale) if rescale else sums

    def lower(self, config: Config) -> list[Node]:
        gemm, zeros, rescale = self.operator, self.other.zero_point, self._rescale
        tables = {"b_zero": zeros} if gemm.column_zeros else {}
        if rescale:
            tables |= {"multiplier": rescale.multiplier, "shift": rescale.shift}
        fields: dict[str, Any] = {"b_zero": int(np.ravel(zeros)[0])} | {
            name: Tensor.of(
                f"{self.name}.{name}", np.broadcast_to(entries, gemm.n).astype(np.int32)
            )
            for name, entries in tables.items()
        }
        fields |= {"a_zero": self.x.zero_point, "rescale": rescale}
        return [Product(self.name, self.x, self.output, self.other, gemm, **fields)]

    @property
    def _format(self) -> str:
        return _format(self.x)

    @cached_property
    def _shapes(self) -> Shapes:
        other = self.other.shape
        return Shapes.of(
            self.x.shape, (*other[:-2], *other[:-3:-1]) if self.transpose_other else other
        )

    @cached_property
    def _rescale(self) -> Rescale | None:
        if self.output.dtype != np.int8:
            return None
        factors = fixed_point(self.x.scale * self.other.scale / self.output.scale)
        return Rescale(*factors, self.output.zero_point, self.clamp, double_round=True)


def _format(tensor: Tensor) -> str:
    """The configuration's `dtype` that multiplies a tensor's elements."""
    return "int8" if tensor.dtype == np.uint8 else str(tensor.dtype.name)
