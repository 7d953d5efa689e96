"""Element-wise operators and reductions on values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import ops
from ...compiler.staging import as_axis
from ...ir import Node
from .builder import Clamp, GraphBuilder
from .layers import identity_layer
from .movement import expanded, without
from .values import (
    Bounds,
    Function,
    Numbers,
    Pending,
    Real,
    Stored,
    Value,
    as_constant,
    as_quantised,
    is_constant,
)

__all__ = [
    "along_last",
    "binary",
    "chained",
    "clipped",
    "extreme",
    "mapped",
    "reduced",
    "scaled",
    "softmax",
]


def mapped(x: Value, function: Function) -> Value:
    """A function of each real number. Those between two integer tensors compose into one table."""
    if isinstance(x, np.ndarray):
        return np.asarray(function(x))
    if not isinstance(x, Real):
        as_quantised("input", x)
    assert isinstance(x, Real)
    earlier = x.function
    return Real(x.stored, (lambda reals: function(earlier(reals))) if earlier else function)


def chained(x: Value, y: Value, function: Callable[[Any, Any], Any]) -> Value | None:
    """A function of two values, if each is one number or a function of the same integers."""
    sources = {each.stored for each in (x, y) if isinstance(each, Real) and not _is_number(each)}
    if len(sources) != 1 or not all(isinstance(v, Real) or _is_number(v) for v in (x, y)):
        return None
    source = sources.pop()
    if max(len(x.shape), len(y.shape)) > len(source.shape):
        return None

    def of(value: Value) -> Function:
        if _is_number(value):
            number = np.float32(as_constant("operand", value).item())
            return lambda _: number
        assert isinstance(value, Real)
        return value.function or (lambda reals: reals)

    first, second = of(x), of(y)
    return Real(source, lambda reals: function(first(reals), second(reals)))


def clipped(x: Value, bounds: Bounds) -> Value:
    """Within real bounds. A layer that is still pending takes them as its activation."""
    if isinstance(x, Pending):
        low, high = np.clip(x.bounds, *bounds).tolist()
        return x if (low, high) == x.bounds else Pending(x.like, x.compute, (low, high))
    return x if np.isinf(bounds).all() else mapped(x, lambda reals: np.clip(reals, *bounds))


def scaled(b: GraphBuilder, x: Value, gain: NDArray[Any], offset: NDArray[Any]) -> Pending:
    """`x * gain + offset`, for constants that are one number, or one for each channel."""
    if isinstance(x, Pending) and x.affine:
        return x.affine(gain, offset)
    if isinstance(x, Pending) and gain.size == 1 and gain.item() > 0 and not offset.any():
        factor, owner = float(gain.item()), b.owner

        def compute(numbers: Numbers, bounds: Bounds) -> Stored:
            finer = numbers._replace(scale=numbers.scale / factor)
            result = x.compute(finer, (bounds[0] / factor, bounds[1] / factor))
            with b.owned_by(owner):
                return b.relabelled(result, numbers)

        return Pending(x.like, compute, (x.bounds[0] * factor, x.bounds[1] * factor))
    stored, shape = as_quantised("input", x), np.broadcast_shapes(gain.shape, offset.shape)
    axis = next((axis for axis in range(-len(shape), 0) if shape[axis] > 1), -1)
    layer = identity_layer(b, stored, as_axis(axis, stored.shape))
    assert layer.affine
    return layer.affine(gain, offset)


def binary(b: GraphBuilder, kind: type[Node], x: Stored, y: Stored, **options: Any) -> Pending:
    """An element-wise operator of two quantised tensors, which broadcast."""
    x, y, order = _aligned(b, x, y)
    return b.pending(
        lambda numbers, clamp: b.apply(
            kind, x, y.tensor, numbers=numbers, order=order, clamp=clamp, **options
        )
    )


def extreme(b: GraphBuilder, kind: type[Node], x: Value, y: Value) -> Pending:
    """The minimum or the maximum of real numbers, which are first quantised as the result is."""

    def compute(numbers: Numbers, clamp: Clamp) -> Stored:
        first, second, order = _aligned(b, b.quantised(x, numbers), b.quantised(y, numbers))
        return b.apply(kind, first, second.tensor, order=order, clamp=clamp)

    return b.pending(compute)


def reduced(
    b: GraphBuilder,
    kind: type[Node],
    x: Stored,
    axes: Sequence[int],
    keep_axes: bool,
    numbers: Numbers | None = None,
) -> Stored:
    """A reduction along some axes."""
    axes = sorted({as_axis(axis, x.shape) for axis in axes})
    order = x.order if keep_axes else without(x.order, axes)
    return b.apply(kind, x, list(map(x.place, axes)), keep_axes, numbers=numbers, order=order)


def along_last(b: GraphBuilder, x: Stored, axis: int) -> Stored:
    """The same with one of its axes lying last."""
    last = as_axis(axis, x.shape)
    return b.arranged(x, [*(each for each in x.order if each != last), last])


def softmax(b: GraphBuilder, x: Stored, axis: int, beta: float = 1.0) -> Real:
    """The softmax along an axis, in steps of 1/256."""
    rows = along_last(b, x, axis) if x.shape else x
    return Real(b.apply(ops.Softmax, rows, beta, numbers=Numbers(1 / 256, -128)))


def _is_number(value: Value) -> bool:
    return is_constant(value) and not isinstance(value, Stored) and np.prod(value.shape) == 1


def _aligned(b: GraphBuilder, x: Stored, y: Stored) -> tuple[Stored, Stored, tuple[int, ...]]:
    """Both in the order of the one that would cost most to move, and the order of the result."""
    count = max(len(x.shape), len(y.shape))
    if all(list(each.order) == sorted(each.order) for each in (x, y)):
        return x, y, tuple(range(count))
    x, y = (expanded(b, each, range(count - len(each.shape))) for each in (x, y))
    order = max(x, y, key=lambda each: (not each.tensor.constant, each.tensor.size)).order
    return b.arranged(x, order), b.arranged(y, order), order
