"""The layers of ONNX models. Their images are NCHW, or NCL, and the device's are NHWC."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ... import ops
from ..translation.arithmetic import scaled
from ..translation.layers import MAX_SIDE, Layer, Weights, images, product, same_padding
from ..translation.movement import expanded, gathered, moved, padded, squeezed, transposed
from ..translation.values import Real, Stored, Value
from .call import CONVERTERS, OnnxCall
from .elementwise import rising
from .movement import TO_NCHW, TO_NHWC

__all__: list[str] = []

_AUTO_PADS = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"
_ROUNDINGS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _images(call: OnnxCall, x: Stored) -> tuple[Stored, Callable[[Stored], Stored]]:
    """NHWC images, and the way back for a result. A line is an image of one row."""
    b = call.b
    if len(x.shape) not in (3, 4):
        raise InputError(f"its input has shape {x.shape}: it must have one or two spatial axes")
    if len(x.shape) == 4:
        return images(b, transposed(x, TO_NHWC)), lambda y: transposed(y, TO_NCHW)
    lines = b.arranged(transposed(x, (0, 2, 1)))
    return expanded(b, lines, [1]), lambda y: transposed(squeezed(b, y, [1]), (0, 2, 1))


def _pair(call: OnnxCall, name: str, default: int = 1) -> NDArray[Any]:
    """An attribute's entries for height and width."""
    return np.array([default, default, *call.option(name, [])][-2:], np.int64)


def _auto_pad(call: OnnxCall) -> str:
    # Some exporters write an empty text for the default.
    return call.choice("auto_pad", *_AUTO_PADS, "") or "NOTSET"


def _padding(call: OnnxCall, sizes: Sequence[int], spans: NDArray[Any]) -> NDArray[Any]:
    """The pair for height, and that for width."""
    if (mode := _auto_pad(call)).startswith("SAME"):
        same = np.array(same_padding(sizes, spans.tolist(), _pair(call, "strides").tolist()))
        return same if mode == "SAME_UPPER" else same[:, ::-1]
    given = np.array(call.option("pads", []) if mode == "NOTSET" else [], np.int64)
    return np.concat([np.zeros((2, 2), np.int64), given.reshape(2, -1).T])[-2:]


def _weights(call: OnnxCall, order: Sequence[int]) -> Weights:
    """As OHWI, given that order of the axes of two-dimensional ones."""
    stored = call.quantised(1, "weights")
    if len(call.value().shape) == 4:
        return Weights.of(stored, order)
    weights = Weights.of(stored, (order[0], 2, order[3]))
    return replace(weights, values=weights.values[:, None])


def _biased(call: OnnxCall, layer: Layer) -> Value:
    result = layer.pending(call.b)
    if call.optional(2) is None:
        return result
    bias = call.array(2, "bias").reshape(-1, *[1] * (len(result.shape) - 2))
    return scaled(call.b, result, np.ones(()), bias)


@CONVERTERS.enter("Conv")
def _conv(call: OnnxCall) -> Value:
    """One or two spatial axes, with any stride, padding, dilation and groups."""
    (x, finish), weights = _images(call, call.quantised()), _weights(call, (0, 2, 3, 1))
    if weights.values.shape[-1] * call.option("group", 1) != x.shape[-1]:
        raise InputError(f"its weights and groups do not make the input's {x.shape[-1]} channels")
    dilation = _pair(call, "dilations")
    spans = (np.array(weights.values.shape[1:3]) - 1) * dilation + 1
    window = {"stride": _pair(call, "strides"), "dilation": dilation}
    window["padding"] = _padding(call, x.shape[1:3], spans)
    return _biased(call, Layer(ops.Conv, x, weights, window, finish, axis=1))


@CONVERTERS.enter("ConvTranspose")
def _conv_transpose(call: OnnxCall) -> Value:
    """One or two spatial axes, with any stride, padding, dilation and groups."""
    (x, finish), given = _images(call, call.quantised()), _weights(call, (1, 2, 3, 0))
    groups = call.option("group", 1)
    stride, dilation = _pair(call, "strides"), _pair(call, "dilations")
    filters, *kernel, channels = given.values.shape
    if channels != x.shape[-1]:
        raise InputError(f"its weights have {channels} channels, and its input {x.shape[-1]}")
    spans = (np.array(kernel) - 1) * dilation + 1
    spread = np.empty((filters, *spans, channels), np.int8)
    spread[...] = given.zero_points.reshape(-1, 1, 1, 1)
    spread[:, :: dilation[0], :: dilation[1]] = given.values
    numbers = (np.tile(each, groups) for each in (given.scales, given.zero_points, given.bias))
    weights = Weights(np.concat(np.split(spread, groups, axis=-1)), *numbers)

    sizes, more = np.array(x.shape[1:3]), _pair(call, "output_padding", 0)
    mode, padding = _auto_pad(call), _padding(call, x.shape[1:3], spans)
    if call.option("output_shape", []) or mode.startswith("SAME"):
        wanted = _pair(call, "output_shape") if call.option("output_shape", []) else sizes * stride
        totals = (sizes - 1) * stride + spans + more - wanted
        halves = np.maximum(totals, 0) // 2
        befores = halves if mode == "SAME_UPPER" else np.maximum(totals, 0) - halves
        padding = np.stack([befores, totals - befores], axis=1)
    window = {"stride": stride, "padding": padding - np.outer(more, (0, 1))}
    return _biased(call, Layer(ops.TransposedConv, x, weights, window, finish, axis=1))


@CONVERTERS.enter("MatMul")
def _matmul(call: OnnxCall) -> Value:
    """Tensors or constants, with batches that broadcast."""
    return product(call.b, call.quantised(0), call.quantised(1, "second input"))


@CONVERTERS.enter("Gemm")
def _gemm(call: OnnxCall) -> Value:
    """With a constant bias for each column, or none."""
    x, other = (
        transposed(call.quantised(position, role), (1, 0) if call.option(flag, 0) else (0, 1))
        for position, (role, flag) in enumerate([("input", "transA"), ("weights", "transB")])
    )
    bias = np.zeros(()) if call.optional(2) is None else call.array(2, "bias")
    gain, offset = np.array(call.option("alpha", 1.0)), bias * call.option("beta", 1.0)
    result = product(call.b, x, other)
    return scaled(call.b, result, gain, offset) if gain != 1 or offset.any() else result


def _pooling(call: OnnxCall, x: Stored) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The window, its padding, and the further padding that `ceil_mode` adds."""
    if (_pair(call, "dilations") != 1).any():
        raise InputError("dilations are not supported")
    window, stride, sizes = _pair(call, "kernel_shape"), _pair(call, "strides"), x.shape[1:3]
    padding = _padding(call, sizes, window)
    slack = sizes + padding.sum(1) - window
    overhang = -slack % stride if call.option("ceil_mode", 0) else np.zeros(2, np.int64)
    # A last window that would start beyond the image does not exist.
    overhang = np.where(slack + overhang < sizes + padding[:, 0], overhang, 0)
    return window, padding, np.outer(overhang, (0, 1))


@CONVERTERS.enter("MaxPool")
def _max_pool(call: OnnxCall) -> Value:
    """One or two spatial axes, with any window, stride, padding and `ceil_mode`."""

    def move(stored: Stored) -> Stored:
        x, finish = _images(call, stored)
        window, padding, overhang = _pooling(call, x)
        fields = {"stride": _pair(call, "strides"), "padding": padding + overhang}
        return finish(call.b.apply(ops.MaxPool, x, window, **fields))

    return moved(call.b, rising(call.value()), move)


@CONVERTERS.enter("AveragePool")
def _average_pool(call: OnnxCall) -> Value:
    """As `MaxPool`, with or without `count_include_pad`."""
    b, (x, finish) = call.b, _images(call, call.quantised())
    (window, padding, overhang), stride = _pooling(call, x), _pair(call, "strides")
    counted = call.option("count_include_pad", 0)
    if not overhang.any() and (counted or not padding.any()):
        # Every mean has as many terms, so a depthwise layer rounds it once, to any scale.
        zeros, ones = np.zeros(x.shape[-1], np.int64), np.ones((x.shape[-1], *window, 1), np.int8)
        weights = Weights(ones, zeros + 1 / math.prod(window), zeros, zeros)
        fields = {"stride": stride, "padding": padding}
        return Layer(ops.Conv, x, weights, fields, finish, axis=1).pending(b)
    if counted:
        x = padded(b, x, np.array([(0, 0), *padding, (0, 0)]), x.tensor.zero_point)
    uncounted = overhang if counted else padding + overhang
    return Real(finish(b.apply(ops.AveragePool, x, window, stride=stride, padding=uncounted)))


@CONVERTERS.enter("Resize")
def _resize(call: OnnxCall) -> Value:
    """`nearest` along any axes, or `linear` along two of four, by sizes or scales."""
    call.demand(antialias=0, keep_aspect_ratio_policy="stretch")
    b, positions = call.b, _positions(call)
    if call.option("mode", "nearest") == "nearest":
        return moved(b, call.value(), lambda x: _nearest(call, x, positions))
    call.demand(mode="linear")
    x = call.quantised()
    spatial = [2, 3] if 3 in positions or 1 not in positions else [1, 2]
    if len(x.shape) != 4 or not set(positions) <= set(spatial):
        raise InputError("it must resize the height and the width of images")
    order = TO_NHWC if spatial == [2, 3] else (0, 1, 2, 3)
    sides = (positions.get(axis, np.arange(x.shape[axis])) for axis in spatial)
    resized = b.apply(ops.Resize, images(b, transposed(x, order)), *sides)
    return Real(transposed(resized, np.argsort(order).tolist()))


def _positions(call: OnnxCall) -> dict[int, NDArray[Any]]:
    """For each axis that is resized, where in the input each output lies."""
    shape, old_style = call.value().shape, call.opset < 11
    axes = [axis % len(shape) for axis in call.option("axes", list(range(len(shape))))]
    lengths = np.array([shape[axis] for axis in axes], np.float32)
    if call.optional(3) is not None and call.integers(3, "sizes"):
        sizes = np.array(call.integers(3, "sizes"))
        scales = sizes.astype(np.float32) / lengths
    else:
        given = call.array(1 if old_style else 2, "scales")
        sizes = (lengths * (scales := np.array(given, np.float32))).astype(np.int64)
    if not 1 <= sizes.min() <= sizes.max() <= MAX_SIDE:
        raise InputError(f"its sizes must be 1 to {MAX_SIDE:,}, not {sizes.tolist()}")
    mode = (
        "asymmetric" if old_style else call.option("coordinate_transformation_mode", "half_pixel")
    )
    found = {}
    for axis, old, new, scale in zip(axes, lengths, sizes.tolist(), scales, strict=True):
        pixels = np.arange(new, dtype=np.float32)
        centred = (pixels + 0.5) / scale - 0.5
        choices = {
            "half_pixel": centred,
            "pytorch_half_pixel": centred if new > 1 else pixels,
            "half_pixel_symmetric": centred + old / 2 * (1 - new / (old * scale)),
            "align_corners": pixels * (old - 1) / max(new - 1, 1),
            "asymmetric": pixels / scale,
        }
        if mode not in choices:
            raise InputError(f"coordinate_transformation_mode = {mode!r} is not supported")
        if scale != 1:
            found[axis] = choices[mode]
    return found


def _nearest(call: OnnxCall, x: Stored, positions: dict[int, NDArray[Any]]) -> Stored:
    mode = call.choice("nearest_mode", *_ROUNDINGS) if call.opset >= 11 else "floor"
    for axis, places in reversed(positions.items()):
        indices = _ROUNDINGS[mode](places).clip(0, x.shape[axis] - 1).astype(np.int64)
        x = gathered(call.b, x, indices, axis)
    return x
