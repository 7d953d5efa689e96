"""The operators of a graph. Their integer arithmetic is that of LiteRT's reference kernels."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.operators import Conv2d, Gemm
from ..operators import lookup
from ..operators.fixed_point import fixed_point
from ..operators.layer_norm import Norm
from ..operators.softmax import exp_table
from ..runtime.arrays import as_array, as_integers, as_real
from ..runtime.rescale import Rescale
from .graph import Node, Tensor, sides

__all__ = [
    "Activation",
    "Add",
    "AveragePool",
    "Conv",
    "Dense",
    "LayerNorm",
    "MaxPool",
    "Pool",
    "Product",
    "Reshape",
    "Softmax",
]

Pair = tuple[int, int]

_MAX_WINDOW = 2**15 - 1


@dataclass(frozen=True, eq=False)
class _Clamped(Node):
    """A node with a fused activation."""

    clamp: Pair = field(default=(-128, 127), kw_only=True)
    """The lowest and the highest element of the output, as stored."""

    def _check_clamp(self) -> None:
        vars(self).update(clamp=Rescale(0, 2, clamp=self.clamp).clamp)


@dataclass(frozen=True, eq=False)
class _Windowed(_Clamped):
    """A node that slides a window over NHWC images. The fields are those of `Conv2d`."""

    stride: Pair = field(default=(1, 1), kw_only=True)
    padding: tuple[Pair, Pair] = field(default=((0, 0), (0, 0)), kw_only=True)

    def _slide(self, filters: int, kernel: Pair, dilation: Pair, groups: int) -> Conv2d:
        batch, height, width, channels = self.x.shape
        window = kernel, self.stride, self.padding, dilation, groups
        conv = Conv2d(batch, height, width, channels, filters, *window, bias=True, rescale=True)
        if max(*conv.window, *conv.stride) > _MAX_WINDOW:
            raise InputError(f"its window and its stride must be at most {_MAX_WINDOW:,} a side")
        vars(self).update(stride=conv.stride, padding=conv.padding)
        return conv

    def _check_images(self) -> None:
        if len(self.x.shape) != 4:
            raise InputError(f"{self.x.name!r} has shape {self.x.shape}: it must be NHWC")

    def _describe(self, kernel: Pair) -> str:
        image = self.x.shape[self.x.shape[0] == 1 :]
        stride = f"/{sides(*dict.fromkeys(self.stride))}" * (max(self.stride) > 1)
        return f"{sides(*image)} {sides(*kernel)}{stride}"


@dataclass(frozen=True, eq=False)
class Product(_Clamped):
    """A node with weights, whose first axis is the output's channel and whose zero point is 0."""

    weights: NDArray[np.int8] = field(repr=False)
    weight_scales: NDArray[np.float64] | float = field(repr=False)
    """One, or one for each output channel."""
    bias: NDArray[np.int32] | int = field(default=0, repr=False)
    """In steps of the input's scale times the weights'."""

    @property
    @abstractmethod
    def operator(self) -> Conv2d | Gemm:
        """Its shapes."""

    @property
    def macs(self) -> int:
        return self.operator.macs

    @property
    def rescale(self) -> Rescale:
        """What turns the sums into the output. Convolutions round twice, and dense layers once."""
        twice = isinstance(self, Conv)
        factors = self.x.scale * np.asarray(self.weight_scales) / self.output.scale
        multipliers, shifts = fixed_point(factors, above=not twice)
        return Rescale(multipliers, shifts, self.output.zero_point, self.clamp, twice)

    def _check_weights(self, layout: str) -> None:
        self._check_clamp()
        weights = as_integers("weights", self.weights, np.int8).copy()
        if weights.ndim != len(layout) or not weights.size:
            raise InputError(f"its weights have shape {weights.shape}: they must be {layout}")
        scales = as_array("weight_scales", self.weight_scales)
        if scales.dtype.kind not in "iuf" or not (np.isfinite(scales) & (scales >= 0)).all():
            raise InputError("its weights' scales must be finite numbers, and not negative")
        bias = as_integers("bias", self.bias, np.int32)
        for name, entries in ("weight_scales", scales.astype(np.float64)), ("bias", bias):
            if entries.shape not in ((), (1,), (len(weights),)):
                raise InputError(
                    f"{name} has shape {entries.shape}: it must have one entry, or one for each "
                    f"of the {len(weights)} output channels"
                )
            vars(self)[name] = np.broadcast_to(entries, len(weights)).copy()
        vars(self).update(weights=weights)
        _ = self.rescale


@dataclass(frozen=True, eq=False)
class Conv(Product, _Windowed):
    """A convolution with OHWI weights. If they have fewer channels than `x`, it has groups."""

    dilation: Pair = field(default=(1, 1), kw_only=True)

    @cached_property
    def operator(self) -> Conv2d:
        filters, high, wide, depth = self.weights.shape
        return self._slide(filters, (high, wide), self.dilation, self.x.shape[-1] // depth)

    @property
    def shape(self) -> str:
        conv = self.operator
        groups = " dw" if conv.groups == conv.channels else f" g{conv.groups}"
        return f"{self._describe(conv.kernel)}{groups * (conv.groups > 1)} →{conv.filters}"

    def _check(self) -> tuple[int, ...]:
        self._check_images()
        self._check_weights("OHWI")
        channels, depth = self.x.shape[-1], self.weights.shape[-1]
        if channels % depth:
            raise InputError(f"its weights' {depth} channels do not divide the input's {channels}")
        return self.operator.batch, *self.operator.output, self.operator.filters


@dataclass(frozen=True, eq=False)
class Dense(Product):
    """A fully-connected layer with OI weights. It takes `x`, whatever its shape, as rows of I."""

    @cached_property
    def operator(self) -> Gemm:
        n, k = self.weights.shape
        return Gemm(self.x.size // k, n, k, transpose_b=True, bias=True, rescale=True)

    @property
    def shape(self) -> str:
        return f"{sides(self.operator.m, self.operator.k)} →{self.operator.n}"

    def _check(self) -> tuple[int, ...]:
        self._check_weights("OI")
        n, k = self.weights.shape
        if self.x.size % k:
            raise InputError(f"{self.x.name!r} of shape {self.x.shape} is not made of rows of {k}")
        rows, given = self.x.size // k, self.output.shape
        return given if given[-1:] == (n,) and math.prod(given[:-1]) == rows else (rows, n)


@dataclass(frozen=True, eq=False)
class Add(_Clamped):
    """`x + other`, which broadcast. Each tensor has its own scale and zero point."""

    other: Tensor

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.x, self.other

    def _check(self) -> tuple[int, ...]:
        self._check_clamp()
        try:
            return np.broadcast_shapes(self.x.shape, self.other.shape)
        except ValueError:
            shapes = f"{self.x.shape} and {self.other.shape}"
            raise InputError(f"shapes {shapes} do not broadcast") from None


@dataclass(frozen=True, eq=False)
class Pool(_Windowed):
    """One value for each window of each channel. Padding is no part of any window."""

    window: Pair

    @property
    def shape(self) -> str:
        return self._describe(self.window)

    def _check(self) -> tuple[int, ...]:
        self._check_clamp()
        self._check_images()
        _check_same_numbers(self)
        channels = self.x.shape[-1]
        conv = self._slide(channels, self.window, (1, 1), channels)
        vars(self).update(window=conv.kernel)
        if any(max(pad) >= size for pad, size in zip(conv.padding, conv.kernel, strict=True)):
            raise InputError(f"padding = {conv.padding} leaves a window of {conv.kernel} empty")
        return conv.batch, *conv.output, channels


class MaxPool(Pool):
    """The largest element of each window."""


class AveragePool(Pool):
    """The mean of each window's stored elements, with ties rounded away from zero."""


class Reshape(Node):
    """The same elements in row-major order, in the output's shape."""

    def _check(self) -> tuple[int, ...]:
        _check_same_numbers(self)
        return self.output.shape if self.output.size == self.x.size else (self.x.size,)


@dataclass(frozen=True, eq=False)
class Softmax(Node):
    """The softmax of `beta * x` along the last axis. The output's steps are 1/256, from -128."""

    beta: float = 1.0

    @property
    def table(self) -> NDArray[np.int32]:
        return exp_table(self.beta * self.x.scale)

    def _check(self) -> tuple[int, ...]:
        as_real("beta", self.beta)
        if self.output.zero_point != -128 or abs(self.output.scale * 256 - 1) > 1e-3:
            raise InputError(f"{self.output.name!r} must have scale 1/256 and zero point -128")
        return self.x.shape


@dataclass(frozen=True, eq=False)
class LayerNorm(Node):
    """`gamma * (x - mean) / sqrt(variance + epsilon) + beta` along the last axis."""

    gamma: ArrayLike = field(default=1.0, repr=False)
    """One number, or one for each index of the last axis. So is `beta`."""
    beta: ArrayLike = field(default=0.0, repr=False)
    epsilon: float = 1e-5

    @cached_property
    def norm(self) -> Norm:
        """The same in integers."""
        # What overflows is infinite, which `Norm` refuses.
        with np.errstate(over="ignore"):
            gamma, beta = (self._row(name) / self.output.scale for name in ("gamma", "beta"))
        epsilon = self.epsilon / self.x.scale / self.x.scale
        return Norm.of(gamma, beta + self.output.zero_point, epsilon)

    @property
    def table(self) -> NDArray[np.int32]:
        return self.norm.affine

    def _row(self, name: str) -> NDArray[np.float64]:
        values, length = as_array(name, getattr(self, name)), self.x.shape[-1]
        real = values.dtype.kind in "iuf" and np.isfinite(values).all()
        if not real or values.shape not in ((), (length,)):
            raise InputError(f"{name} must be one finite number, or {length} of them")
        return np.broadcast_to(values.astype(np.float64), length)

    def _check(self) -> tuple[int, ...]:
        if not self.x.shape:
            raise InputError(f"{self.x.name!r} must have an axis")
        as_real("epsilon", self.epsilon, zero=True)
        _ = self.norm
        return self.x.shape


@dataclass(frozen=True, eq=False)
class Activation(Node):
    """A real function of each element, by table: one of an array, or a name such as `"gelu"`."""

    function: lookup.Activation

    @cached_property
    def table(self) -> NDArray[np.int8]:
        x, y = ((tensor.scale, tensor.zero_point) for tensor in (self.x, self.output))
        return lookup.activation_table(self.function, x, y)

    def _check(self) -> tuple[int, ...]:
        _ = self.table
        return self.x.shape


def _check_same_numbers(node: Node) -> None:
    x, y = node.x, node.output
    if x.zero_point != y.zero_point or not math.isclose(x.scale, y.scale, rel_tol=1e-4):
        raise InputError(f"{x.name!r} and {y.name!r} must have the same scale and zero point")
