"""A product as the array computes it. Every layer with weights, and `MatMul`, lowers to one."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from ..compiler.cost.limit import array_cycles, conv_limit, gemm_limit
from ..compiler.needs import Needs
from ..compiler.op import Op, Padding, register
from ..compiler.product_kernel import ProductKernel, schedule_product
from ..compiler.schedule import Conv2d, Operator, Schedule
from ..compiler.schedule.lowering import Operands
from ..compiler.schedule.nest import nest_of
from ..compiler.schedule.plan import arrays
from ..compiler.site import Site
from ..ir import Shape, Tensor
from ..runtime.elements import is_float
from ..runtime.memory.views import Buffer
from ..runtime.rescale import Rescale
from .fixed_point import rounded_once, rounded_twice
from .reference import reference_conv2d, reference_matmul

__all__ = ["Product", "ProductOf", "product_sums", "rescaled"]

_TABLES = "bias", "multiplier", "shift", "b_zero"


@register
@dataclass(frozen=True, eq=False)
class Product(Op):
    """`rescale((x - a_zero) @ (b - b_zero) + bias)`, in stored values and whatever their scales.

    Its operands may have any shapes with the elements of `operator`'s, in the same order.
    """

    b: Tensor
    operator: Operator
    _: KW_ONLY
    bias: Tensor | None = None
    multiplier: Tensor | None = None
    shift: Tensor | None = None
    b_zero: Tensor | int = 0
    a_zero: int = 0
    fill: int | None = None
    """What the padding of `x` holds, if not `a_zero`."""
    rescale: Rescale | None = None
    """Gives the zero point, the clamp and the rounding."""
    columns_last: bool = False
    """`b` has been transposed, so that its last axis is the result's column."""
    chosen: Schedule | None = None
    """The user's schedule."""

    @classmethod
    def of(cls, name: str, operator: Operator, config: Config, **fields: Any) -> Self:
        """One whose operands are all inputs. `unsigned` names those that are uint8."""
        unsigned = fields.pop("unsigned", ())
        tensors = {
            role: Tensor(role, shape, dtype=np.uint8 if role in unsigned else dtype)
            for role, (shape, dtype) in arrays(operator, config).items()
        }
        a, b, c = map(tensors.pop, "abc")
        if operator.rescale and not fields.get("rescale"):
            fields["rescale"] = Rescale(0, 2)
        fields |= tensors
        return cls(name, a, c, b, operator, **fields)

    def check(self) -> Shape:
        return self.output.shape

    @property
    def macs(self) -> int:
        return self.operator.macs

    @property
    def needs(self) -> Needs:
        # They depend on each other, so scheduling checks them.
        return {}

    @property
    def borders(self) -> Mapping[Tensor, Padding]:
        conv = self.operator
        if isinstance(conv, Conv2d) and np.any(conv.padding):
            return {self.x: ((0, 0), *conv.padding, (0, 0))}
        return {}

    def limit(self, config: Config) -> int:
        shapes = self.operator
        return (
            conv_limit(shapes, config) if isinstance(shapes, Conv2d) else gemm_limit(shapes, config)
        )

    def cycles(self, config: Config) -> int:
        return array_cycles(nest_of(self.operator), config)

    def most_cores(self, config: Config) -> int:
        return config.cores

    def reference(self, *inputs: Any) -> NDArray[Any]:
        given = dict(zip(self.inputs, inputs, strict=True))
        tables = {name: np.ravel(given.get(getattr(self, name), 0)) for name in _TABLES}
        nest, b = nest_of(self.operator), given[self.b]
        if self.columns_last:
            b = b.transpose(self._restoring_order())
        zeros = tables["b_zero"] if isinstance(self.b_zero, Tensor) else self.b_zero
        b = b.reshape(nest.shape("b"))
        sums = product_sums(self.operator, given[self.x], b, (self.a_zero, zeros), self.fill)
        sums = sums + tables["bias"]
        if self.rescale is None:
            return np.asarray(sums)
        return rescaled(sums, tables["multiplier"], tables["shift"], self.rescale)

    def schedule(self, site: Site) -> ProductKernel:
        views = site.views
        b = views[self.b].transpose(self._restoring_order()) if self.columns_last else views[self.b]
        assert isinstance(b, Buffer)
        held = {name: getattr(self, name) for name in _TABLES}
        tables = {name: views[each] for name, each in held.items() if isinstance(each, Tensor)}
        operands = Operands(
            a=site.padded.get(self.x, views[self.x]),
            b=b,
            c=views[self.output],
            tables={name: view for name, view in tables.items() if isinstance(view, Buffer)},
            a_zero=self.a_zero,
            b_zero=0 if isinstance(self.b_zero, Tensor) else self.b_zero,
            rescale=self.rescale,
            fill=self.fill,
        )
        return schedule_product(site, self.operator, operands, self.chosen)

    @property
    def streamed(self) -> tuple[Tensor, ...]:
        return self.inputs[1:]

    def _restoring_order(self) -> list[int]:
        """That which moves the last axis of `b` back to where the operator has its column."""
        nest = nest_of(self.operator)
        *order, last = range(len(nest.axes["b"]))
        order.insert(nest.axes["b"].index(nest.column), last)
        return order


@dataclass(frozen=True)
class ProductOf:
    """Makes the node of `Device.matmul` or `Device.conv2d`, or that of one chip's share of it."""

    config: Config
    unsigned: tuple[str, ...] = ()
    a_zero: int = 0
    b_zero: int = 0
    rescale: Rescale | None = None

    def __call__(self, operator: Operator, schedule: Schedule | None) -> Product:
        name = "conv2d" if isinstance(operator, Conv2d) else "matmul"
        return Product.of(name, operator, chosen=schedule, **vars(self))


def product_sums(
    operator: Operator,
    a: NDArray[Any],
    b: NDArray[Any],
    zeros: tuple[int, Any],
    fill: int | None = None,
) -> NDArray[Any]:
    """The exact sums of an operator, whose last axis is the column. Padding holds `fill`."""
    (a_zero, b_zero), wide = zeros, np.float64 if is_float(a.dtype) else np.int64
    a, b = a.astype(wide), b.astype(wide)
    if isinstance(operator, Conv2d):
        conv, fill = operator, a_zero if fill is None else fill
        images = a.reshape(conv.batch, conv.height, conv.width, conv.channels) - fill
        filters = b.reshape(conv.filters, *conv.kernel, -1) - np.reshape(b_zero, (-1, 1, 1, 1))
        sums, _ = reference_conv2d(images, filters, conv.stride, conv.padding, conv.dilation, wide)
        return np.asarray(sums + (fill - a_zero) * filters.sum((1, 2, 3)))
    gemm = operator
    left = a.reshape(*gemm.a_batch, gemm.m, gemm.k) - a_zero
    sides = (gemm.n, gemm.k) if gemm.transpose_b else (gemm.k, gemm.n)
    right = b.reshape(*gemm.b_batch, *sides)
    return reference_matmul(left, (right.mT if gemm.transpose_b else right) - b_zero, wide)[0]


def rescaled(sums: NDArray[Any], multiplier: Any, shift: Any, rescale: Rescale) -> NDArray[Any]:
    """What a store makes of sums, which first wrap as int32."""
    wrapped = sums.astype(np.int32).astype(np.int64)
    rounded = rounded_twice if rescale.double_round else rounded_once
    factors = (np.asarray(each, np.int64) for each in (multiplier, shift))
    return np.asarray(np.clip(rounded(wrapped, *factors) + rescale.zero_point, *rescale.clamp))
