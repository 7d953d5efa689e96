"""Operators on arrays, each as a graph of one node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.operators import Conv2d
from ..operators import lookup
from ..runtime.runtime import Runtime
from .graph import Graph, Node, Tensor
from .model import Model
from .nodes import Activation, Add, LayerNorm, Pool, Softmax

__all__ = ["activation", "add", "layer_norm", "pool", "softmax"]

Numbers = tuple[float, int]
"""A scale and a zero point."""


def add(
    dev: Runtime,
    a: NDArray[Any],
    b: NDArray[Any],
    scales: Sequence[float],
    zero_points: Sequence[int],
    clamp: tuple[int, int],
) -> NDArray[Any]:
    """The operator behind `Device.add`."""
    for name, given in ("scales", scales), ("zero_points", zero_points):
        if not isinstance(given, Sequence | np.ndarray) or np.array(given, object).shape != (3,):
            raise InputError(f"{name} = {given!r} must be three numbers: for a, b and the result")
    try:
        shapes = a.shape, b.shape, np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise InputError(f"shapes {a.shape} and {b.shape} do not broadcast") from None
    x, other, result = map(Tensor, ("a", "b", "result"), shapes, scales, zero_points)
    return _run(dev, Add("add", x, result, other, clamp=clamp), a, b)


def pool(
    dev: Runtime, kind: type[Pool], x: NDArray[Any], window: Any, stride: Any, padding: Any
) -> NDArray[Any]:
    """The operator behind `Device.max_pool` and `Device.average_pool`."""
    if x.ndim != 4 or not x.size:
        raise InputError(f"x has shape {x.shape}: it must be NHWC, with no empty axis")
    batch, height, width, channels = x.shape
    steps = window if stride is None else stride
    conv = Conv2d(batch, height, width, channels, channels, window, steps, padding)
    images, result = Tensor("x", x.shape, 1), Tensor("result", (batch, *conv.output, channels), 1)
    node = kind("pool", images, result, conv.kernel, stride=conv.stride, padding=conv.padding)
    return _run(dev, node, x)


def softmax(dev: Runtime, x: NDArray[Any], scale: float) -> NDArray[Any]:
    """The operator behind `Device.softmax`."""
    return _run(dev, Softmax("softmax", *_ends(x, (scale, 0), (1 / 256, -128))), x)


def layer_norm(
    dev: Runtime,
    x: NDArray[Any],
    given: Numbers,
    wanted: Numbers,
    gamma: ArrayLike,
    beta: ArrayLike,
    epsilon: float,
) -> NDArray[Any]:
    """The operator behind `Device.layer_norm`."""
    return _run(dev, LayerNorm("layer_norm", *_ends(x, given, wanted), gamma, beta, epsilon), x)


def activation(
    dev: Runtime, x: NDArray[Any], given: Numbers, wanted: Numbers, function: lookup.Activation
) -> NDArray[Any]:
    """The operator behind `Device.activation`."""
    return _run(dev, Activation("activation", *_ends(x, given, wanted), function), x)


def _ends(x: NDArray[Any], given: Numbers, wanted: Numbers) -> tuple[Tensor, Tensor]:
    return Tensor("x", x.shape, *given), Tensor("result", x.shape, *wanted)


def _run(dev: Runtime, node: Node, *arrays: NDArray[Any]) -> NDArray[Any]:
    graph = Graph(node.inputs, [node], [node.output])
    graph.checked(arrays)
    with Model(dev, graph) as model:
        result: NDArray[Any] = model(*arrays)
    return result
