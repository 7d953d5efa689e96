"""Layers with weights, and products, on values. Images are NHWC."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ... import ops
from ...compiler.schedule.shapes import Pair
from ...ir import Node, Shape
from .builder import Clamp, GraphBuilder
from .movement import reshaped, transposed
from .values import Numbers, Pending, Stored, Sums

__all__ = ["MAX_SIDE", "Layer", "Weights", "identity_layer", "images", "product", "same_padding"]

MAX_SIDE = 1 << 16
"""The most pixels along an axis that a file may resize an image to."""
_SUMS = Numbers(dtype=np.dtype(np.int32))


@dataclass(frozen=True)
class Weights:
    """int8 whose first axis is the output's channel, with numbers for each of those."""

    values: NDArray[Any]
    scales: NDArray[Any]
    zero_points: NDArray[Any]
    bias: NDArray[Any]
    """In steps of the input's scale times the weights', and not yet rounded."""

    @classmethod
    def of(cls, stored: Stored, order: Sequence[int]) -> Self:
        """Those of a constant, with its axes in an order. They have no bias."""
        tensor = stored.tensor
        if tensor.values is None:
            raise InputError(f"its weights {tensor.name!r} must be a constant")
        if len(stored.shape) != len(order):
            raise InputError(f"its weights have shape {stored.shape}, not {len(order)} axes")
        if tensor.axis not in (None, stored.place(order[0])):
            raise InputError(
                f"its weights {tensor.name!r} must have one scale, or one for each output channel"
            )
        values = tensor.values.transpose(list(map(stored.place, order)))
        numbers = tensor.scale, tensor.zero_point, 0.0
        return cls(values, *(np.broadcast_to(each, len(values)) for each in numbers))

    def with_bias(self, steps: NDArray[Any]) -> Self:
        """With more bias, which is one number or one for each channel."""
        if steps.size not in (1, len(self.values)):
            raise InputError(
                f"its bias has {steps.size:,} entries for {len(self.values):,} channels"
            )
        return replace(self, bias=self.bias + steps.ravel())

    def times(self, gain: NDArray[Any]) -> Self:
        """With each channel multiplied. A negative factor mirrors it, as `~` does int8."""
        flipped, zeros = gain < 0, self.zero_points
        rows = flipped.reshape(-1, *[1] * (self.values.ndim - 1))
        symmetric = not zeros.any() and (self.values > -128).all()
        mirrored = (-self.values, zeros) if symmetric else (~self.values, ~zeros)
        # A scale of 0 would leave no steps to count a bias in, so such a channel loses its weights.
        dead = (gain == 0).reshape(rows.shape)
        values = np.where(rows, mirrored[0], self.values)
        return type(self)(
            np.where(dead, zeros.astype(np.int8).reshape(rows.shape), values),
            self.scales * np.where(gain == 0, 1, abs(gain)),
            np.where(flipped, mirrored[1], zeros),
            self.bias * np.sign(gain),
        )


@dataclass(frozen=True)
class Layer:
    """A convolution or a dense layer that has not been added yet."""

    kind: type[Node]
    x: Stored
    weights: Weights
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further keywords of `GraphBuilder.apply`."""
    finish: Callable[[Stored], Stored] = lambda y: y
    """Gives its output the file's shape."""
    axis: int = -1
    """The file's axis for the output's channels."""

    def pending(self, b: GraphBuilder) -> Pending:
        """Its output, which may yet be scaled, biased or clamped at no cost."""
        owner, weights = b.owner, self.weights
        steps = self.x.tensor.scale * weights.scales

        def compute(numbers: Numbers, clamp: Clamp = (-128, 127)) -> Stored:
            bias = np.rint(weights.bias)
            if not (abs(bias) < 2**31).all():
                raise InputError("its bias does not fit int32, in steps of its scales")
            given = weights.values, weights.scales, bias.astype(np.int32)
            keywords = {"weight_zero_points": weights.zero_points, "clamp": clamp, **self.options}
            return self.finish(b.apply(self.kind, self.x, *given, numbers=numbers, **keywords))

        def affine(gain: NDArray[Any], offset: NDArray[Any]) -> Pending:
            gains, offsets = (self._per_channel(each, result.shape) for each in (gain, offset))
            changed = weights.times(gains)
            more = np.where(offsets, offsets / (self.x.tensor.scale * changed.scales), 0)
            with b.owned_by(owner):
                return replace(self, weights=changed.with_bias(more)).pending(b)

        def sums() -> Sums:
            with b.owned_by(owner):
                return Sums(compute(_SUMS), steps, self.axis)

        result = b.pending(compute, affine=affine, sums=sums)
        return result

    def _per_channel(self, values: NDArray[Any], shape: Shape) -> NDArray[Any]:
        sizes = [1] * len(shape)
        sizes[self.axis] = shape[self.axis]
        try:
            return np.broadcast_to(values, sizes).astype(np.float64).ravel()
        except ValueError:
            raise InputError(
                f"its constant of shape {values.shape} is not quantised, nor one number a channel"
            ) from None


def identity_layer(b: GraphBuilder, x: Stored, axis: int) -> Pending:
    """A depthwise layer that changes nothing, and whose channels are along an axis."""
    others = [each for each in x.order if each != axis]
    turned, channels = b.arranged(transposed(x, [*others, axis])), x.shape[axis]
    image = turned if len(x.shape) == 4 else reshaped(b, turned, (1, 1, -1, channels))
    zeros = np.zeros(channels, np.int64)
    # Large weights leave fine steps for a bias.
    weights = Weights(np.full((channels, 1, 1, 1), 64, np.int8), zeros + 1 / 64, zeros, zeros)
    restoring = np.argsort([*others, axis]).tolist()

    def finish(y: Stored) -> Stored:
        return transposed(reshaped(b, y, turned.shape), restoring)

    return Layer(ops.Conv, image, weights, {}, finish, axis).pending(b)


def product(b: GraphBuilder, x: Stored, other: Stored, **dense: Any) -> Pending:
    """`x @ other`. With a constant matrix it is a `dense` layer, whose weights are prepared."""
    if not x.shape or not other.shape:
        raise InputError("it cannot multiply scalars")
    if other.tensor.constant and len(other.shape) == 2:
        last, (k, n) = len(x.shape) - 1, other.shape
        if x.shape[-1] != k:
            raise InputError(f"shapes {x.shape} and {other.shape} cannot be multiplied")
        rows = b.arranged(x, [*(axis for axis in x.order if axis != last), last])
        options = {"shape": (*rows.tensor.shape[:-1], n), **dense}
        return Layer(ops.Dense, rows, Weights.of(other, (1, 0)), options).pending(b)
    *batch, k, n = [0, *range(len(other.shape))][-max(len(other.shape), 2) :]
    turned = k != n and other.place(n) < other.place(k)
    left, right = b.arranged(x), b.arranged(other, [*batch, n, k] if turned else None)

    def compute(numbers: Numbers, clamp: Clamp = (-128, 127)) -> Stored:
        options = {"transpose_other": turned, "clamp": clamp}
        y = b.apply(ops.MatMul, left, right.tensor, numbers=numbers, **options)  # type: ignore[arg-type]
        return replace(y, order=tuple(range(len(y.tensor.shape))))

    def sums() -> Sums:
        with b.owned_by(owner):
            axis = None if right.tensor.axis is None else -1
            return Sums(compute(_SUMS), left.tensor.scale * right.tensor.scale, axis)

    owner = b.owner
    return b.pending(compute, sums=sums)


def images(b: GraphBuilder, x: Stored) -> Stored:
    """NHWC images, lying in that order."""
    if len(x.shape) != 4:
        raise InputError(f"{x.tensor.name!r} has shape {x.shape}: it must be NHWC")
    return b.arranged(x)


def same_padding(
    sizes: Sequence[int], spans: Sequence[int], stride: Sequence[int]
) -> tuple[Pair, ...]:
    """That with which windows of some spans give a pixel a stride. The larger half comes last."""
    if min(stride) < 1:
        raise InputError(f"stride = {tuple(stride)} is not allowed: it must be at least 1")
    axes = zip(sizes, spans, stride, strict=True)
    totals = [max(span - (size - 1) % step - 1, 0) for size, span, step in axes]
    return tuple((total // 2, math.ceil(total / 2)) for total in totals)
