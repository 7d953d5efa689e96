"""Layers with weights: convolutions and fully-connected layers, as LiteRT's reference kernels."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ..compiler.cost.limit import prepared_limit
from ..compiler.needs import Needs
from ..compiler.op import Op, register
from ..compiler.schedule import Conv2d, Gemm
from ..compiler.schedule.nest import nest_of
from ..compiler.schedule.plan import can_slide
from ..compiler.schedule.shapes import Pair
from ..ir import Node, Shape, Tensor, sides
from ..ir.tensor import as_scales, per_channel
from ..runtime.arrays import as_integers
from ..runtime.rescale import Rescale
from .clamped import Clamped
from .fixed_point import fixed_point
from .joining import Pad
from .movement import Reshape, Transpose
from .product import Product, product_sums, rescaled
from .windows import Windowed, check_images, describe_conv

__all__ = ["Conv", "Dense", "Weighted"]


@dataclass(frozen=True, eq=False)
class Weighted(Clamped):
    """A node with int8 weights, whose first axis is the output's channel.

    `weights` and `bias` may be given as constant tensors, and the first then brings its own scales
    and zero points. They are kept as arrays. An int32 output holds the sums, whatever its scale.
    """

    weights: Any = field(repr=False)
    weight_scales: Any = field(default=None, repr=False)
    """One, or one for each output channel. So are `bias` and `weight_zero_points`."""
    bias: Any = field(default=0, repr=False)
    """In steps of the input's scale times the weights'."""
    weight_zero_points: Any = field(default=0, repr=False, kw_only=True)
    double_round: bool = field(default=True, repr=False, kw_only=True)
    """As LiteRT's convolutions do, and its fully-connected layers do not."""

    @property
    @abstractmethod
    def operator(self) -> Conv2d | Gemm:
        """Its shapes."""

    @property
    def macs(self) -> int:
        return self.operator.macs

    @property
    def rescale(self) -> Rescale:
        """What turns the sums into the output, if that is int8."""
        twice = self.double_round
        factors = self.x.scale * self.weight_scales / self.output.scale
        multipliers, shifts = fixed_point(factors, above=not twice)
        return Rescale(multipliers, shifts, self.output.zero_point, self.clamp, twice)

    @property
    def needs(self) -> Needs:
        found = {"dtype": "int8", "unaligned": True}
        if self._rescales:
            found["rescale_lanes"] = 1
        if isinstance(self.operator, Conv2d) and np.any(self.operator.padding):
            found["dma_padding"] = True
        if self.weight_zero_points.any():
            found["zero_points"] = True
        return found

    def limit(self, config: Config) -> int:
        varied = bool(np.ptp(self.weight_zero_points))
        return prepared_limit(replace(self.operator, column_zeros=varied), config)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return self._computed(inputs[0], self.weights)

    def lower(self, config: Config) -> list[Node]:
        """Prepare the weights, so that neither `x`'s zero point nor a transposer is needed."""
        operator, weights, zeros = self.operator, self.weights, self.weight_zero_points
        # Padding holds the input's zero point too, so every sum has the same excess.
        totals = weights.reshape(len(weights), -1).sum(1, np.int64) - zeros * weights[0].size
        tables = {"bias": self.bias - self.x.zero_point * totals}
        rescale = self.rescale if self._rescales else None
        if rescale:
            tables |= {"multiplier": rescale.multiplier, "shift": rescale.shift}
        if varied := bool((zeros != zeros[0]).any()):
            tables["b_zero"] = zeros
        operator = replace(operator, column_zeros=varied, rescale=self._rescales)
        if isinstance(operator, Conv2d):
            operator, weights = _regrouped(operator, weights, zeros, config)
        nest = nest_of(operator)
        weights = weights.reshape(nest.shape("b"))
        if not config.transposer:
            weights = np.moveaxis(weights, nest.axes["b"].index(nest.column), -1)
        fields: dict[str, Any] = {"b_zero": int(zeros[0])} | {
            name: Tensor.of(f"{self.name}.{name}", np.asarray(entries).astype(np.int32))
            for name, entries in tables.items()
        }
        product = Product(
            self.name,
            self.x,
            self.output,
            Tensor.of(f"{self.name}.weights", weights),
            operator,
            fill=self.x.zero_point,
            rescale=rescale,
            columns_last=not config.transposer,
            **fields,
        )
        return [product]

    @property
    def _rescales(self) -> bool:
        return bool(self.output.dtype != np.int32)

    def _computed(self, x: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        zeros = self.x.zero_point, self.weight_zero_points
        sums = np.asarray(product_sums(self.operator, x, weights, zeros) + self.bias)
        if not self._rescales:
            return sums
        rescale = self.rescale
        return rescaled(sums, rescale.multiplier, rescale.shift, rescale)

    def _check_depth(self) -> None:
        channels, depth = self.x.shape[-1], self.weights.shape[-1]
        if channels % depth:
            raise InputError(f"its weights' {depth} channels do not divide the input's {channels}")

    def _check_weights(self, layout: str) -> None:
        self._check_clamp()
        self.expect(np.int8, self.x)
        if self._rescales:
            self.expect(np.int8, self.output)
        self._unpack_tensors()
        weights = as_integers("weights", self.weights, np.int8).copy()
        if weights.ndim != len(layout) or not weights.size:
            raise InputError(f"its weights have shape {weights.shape}: they must be {layout}")
        given = {
            "weight_scales": as_scales("weight_scales", self.weight_scales),
            "bias": as_integers("bias", self.bias, np.int32),
            "weight_zero_points": as_integers(
                "weight_zero_points", self.weight_zero_points, np.int64, (-128, 127)
            ),
        }
        for name, entries in given.items():
            vars(self)[name] = per_channel(name, entries, len(weights), "output channels")
        vars(self).update(weights=weights)
        if self._rescales:
            _ = self.rescale

    def _unpack_tensors(self) -> None:
        weights = self.weights
        for name in "weights", "bias":
            if isinstance(tensor := getattr(self, name), Tensor):
                if not tensor.constant:
                    raise InputError(f"tensor {tensor.name!r} must be a constant")
                vars(self)[name] = tensor.values
        if isinstance(weights, Tensor):
            if weights.axis or self.weight_scales is not None:
                raise InputError(
                    f"tensor {weights.name!r} must bring the weights' scales: one, or one for each "
                    "index of axis 0"
                )
            vars(self).update(weight_scales=weights.scale, weight_zero_points=weights.zero_point)


@register
@dataclass(frozen=True, eq=False)
class Conv(Weighted, Windowed):
    """A convolution with OHWI weights. If they have fewer channels than `x`, it has groups.

    An int32 output holds the sums.
    """

    dilation: Pair = field(default=(1, 1), kw_only=True)

    @cached_property
    def operator(self) -> Conv2d:
        filters, high, wide, depth = self.weights.shape
        return self._slide(filters, (high, wide), self.dilation, self.x.shape[-1] // depth)

    @property
    def shape(self) -> str:
        return describe_conv(self.operator)

    def check(self) -> Shape:
        check_images(self.x)
        self._check_weights("OHWI")
        self._check_depth()
        return self.operator.batch, *self.operator.output, self.operator.filters

    def simplified(self, producers: Mapping[Tensor, Node]) -> Op | None:
        pad = producers.get(self.x)
        if isinstance(pad, Pad) and (around := pad.around_images(self.x.zero_point)):
            return replace(self, x=pad.x, padding=np.add(self.padding, around).tolist())
        return None


@register
@dataclass(frozen=True, eq=False)
class Dense(Weighted):
    """A fully-connected layer with OI weights. It takes `x`, whatever its shape, as rows of I.

    An int32 output holds the sums.
    """

    double_round: bool = field(default=False, repr=False, kw_only=True)

    @cached_property
    def operator(self) -> Gemm:
        n, k = self.weights.shape
        return Gemm(self.x.size // k, n, k, transpose_b=True, bias=True, rescale=True)

    @property
    def shape(self) -> str:
        return f"{sides(self.operator.m, self.operator.k)} →{self.operator.n}"

    def check(self) -> Shape:
        self._check_weights("OI")
        n, k = self.weights.shape
        if self.x.size % k:
            raise InputError(f"{self.x.name!r} of shape {self.x.shape} is not made of rows of {k}")
        rows, given = self.x.size // k, self.output.shape
        return given if given[-1:] == (n,) and math.prod(given[:-1]) == rows else (rows, n)

    def simplified(self, producers: Mapping[Tensor, Node]) -> Op | None:
        """A transposition within each row, as before a flattened image, moves into the weights."""
        before = producers.get(self.x)
        while isinstance(before, Reshape):
            before = producers.get(before.x)
        if not isinstance(before, Transpose):
            return None
        (n, k), shape = self.weights.shape, before.output.shape
        for first in range(len(shape)):
            if math.prod(shape[first:]) == k and before.order[:first] == tuple(range(first)):
                restoring = np.argsort(before.order[first:]) + 1
                weights = self.weights.reshape(n, *shape[first:]).transpose(0, *restoring)
                return replace(self, x=before.x, weights=weights.reshape(n, k))
        return None


def _regrouped(
    conv: Conv2d, weights: NDArray[Any], zeros: NDArray[Any], config: Config
) -> tuple[Conv2d, NDArray[Any]]:
    """Join narrow groups into ones that fill a tile, with real zeros for each other's channels."""
    if conv.groups == 1 or can_slide(conv, config) or (nest_of(conv).depthwise and config.windows):
        return conv, weights
    depth, filters = conv.channels // conv.groups, conv.filters // conv.groups
    most = max(min(config.rows // depth, config.cols // filters), 1)
    joined = max(count for count in range(1, most + 1) if not conv.groups % count)
    own = np.arange(conv.filters)[:, None] // filters % joined == np.arange(joined)
    nothing = zeros.astype(np.int8).reshape(-1, 1, 1, 1, 1)
    spread = np.where(own[:, None, None, :, None], weights[:, :, :, None, :], nothing)
    return replace(conv, groups=conv.groups // joined), spread.reshape(*weights.shape[:3], -1)
