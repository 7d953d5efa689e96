"""The layers of `.tflite` files: convolutions, products, pools and resizing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ... import ops
from ...ops.resize import FRACTION_BITS
from ..translation.layers import MAX_SIDE, Layer, Weights, images, product, same_padding
from ..translation.movement import transposed
from ..translation.values import Stored, Value
from .call import CONVERTERS, TfliteCall
from .file import name_in

__all__: list[str] = []


def _weights(call: TfliteCall, x: Stored, order: Sequence[int], bias: int = 2) -> Weights:
    stored = call.quantised(1, "weights")
    weights = Weights.of(stored, order)
    if stored.unsigned and call.operator.kind != "FULLY_CONNECTED":
        # For a uint8 convolution, LiteRT multiplies the two scales in float32.
        steps = np.float32(x.tensor.scale) * weights.scales.astype(np.float32)
        weights = replace(weights, scales=steps.astype(np.float64) / x.tensor.scale)
    if call.optional(bias) is None:
        return weights
    if (steps := call.array(bias, "bias")).dtype != np.int32:
        raise InputError(f"its bias is {steps.dtype}, and must be int32")
    return weights.with_bias(steps)


def _is_same(options: Mapping[str, Any]) -> bool:
    if (kind := name_in("Padding", options["Padding"])) not in ("SAME", "VALID"):
        raise InputError(f"padding {kind} is not allowed")
    return kind == "SAME"


def _window(
    options: Mapping[str, Any], sizes: Sequence[int], spans: Sequence[int]
) -> dict[str, Any]:
    """The stride and the padding, for a window that spans so many pixels."""
    stride = options["StrideH"], options["StrideW"]
    padding = same_padding(sizes, spans, stride)
    return {"stride": stride, "padding": padding if _is_same(options) else 0}


@CONVERTERS.enter("CONV_2D", "DEPTHWISE_CONV_2D")
def _conv(call: TfliteCall) -> Value:
    """`SAME` or `VALID`, and any stride, dilation, groups or depth multiplier."""
    depthwise, x = call.operator.kind != "CONV_2D", images(call.b, call.quantised())
    table = "DepthwiseConv2DOptions" if depthwise else "Conv2DOptions"
    options = call.options(table, optional=False)
    weights = _weights(call, x, (3, 1, 2, 0) if depthwise else (0, 1, 2, 3))
    _, *kernel, depth = weights.values.shape
    if depthwise and depth != 1:
        raise InputError(f"its weights cannot have shape {call.value(1).shape}")
    dilation = options["DilationHFactor"], options["DilationWFactor"]
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    window = _window(options, x.shape[1:3], spans) | {"dilation": dilation}
    return call.activated(Layer(ops.Conv, x, weights, window).pending(call.b), options)


@CONVERTERS.enter("TRANSPOSE_CONV")
def _transpose_conv(call: TfliteCall) -> Value:
    """`SAME` or `VALID`, and any stride."""
    x, options = (
        images(call.b, call.quantised(2)),
        call.options("TransposeConvOptions", optional=False),
    )
    weights, shape = _weights(call, x, (0, 1, 2, 3), bias=3), call.integers(0, "output's shape")
    if len(shape) != 4 or min(shape) < 1:
        raise InputError(f"its output cannot have shape {tuple(shape)}")
    kernel = weights.values.shape[1:3]
    window = _window(options, shape[1:3], kernel)
    befores = np.broadcast_to(window["padding"], (2, 2))[:, 0]
    whole = (np.array(x.shape[1:3]) - 1) * window["stride"] + kernel
    window["padding"] = np.stack([befores, whole - befores - shape[1:3]], axis=1)
    return call.activated(Layer(ops.TransposedConv, x, weights, window).pending(call.b), options)


@CONVERTERS.enter("FULLY_CONNECTED")
def _fully_connected(call: TfliteCall) -> Value:
    """Any rank, with or without `keep_num_dims`."""
    b, options = call.b, call.options("FullyConnectedOptions")
    x, other = b.arranged(call.quantised()), call.quantised(1, "weights")
    if options["WeightsFormat"]:
        raise InputError("shuffled weights are not supported")
    if not other.tensor.constant and call.optional(2) is None and len(x.shape) == 2:
        return call.activated(product(b, x, transposed(other, (1, 0))), options)
    weights = _weights(call, x, (0, 1))
    n, k = weights.values.shape
    kept = options["KeepNumDims"] and x.shape[-1:] == (k,)
    shape = (*x.shape[:-1], n) if kept else (max(x.tensor.size // k, 1), n)
    layer = Layer(ops.Dense, x, weights, {"shape": shape, "order": range(len(shape))})
    return call.activated(layer.pending(b), options)


@CONVERTERS.enter("BATCH_MATMUL")
def _batch_matmul(call: TfliteCall) -> Value:
    """Tensors or constants, either of them transposed, with batches that broadcast."""
    options, operands = call.options("BatchMatMulOptions"), []
    for position, flag in enumerate(("AdjX", "AdjY")):
        if len((x := call.quantised(position)).shape) < 2:
            raise InputError(f"an input of shape {x.shape} is no matrix")
        operands.append(transposed(x, [*range(len(x.shape) - 2), -1, -2]) if options[flag] else x)
    return product(call.b, operands[0], operands[1], double_round=True)


@CONVERTERS.enter("MAX_POOL_2D", "AVERAGE_POOL_2D")
def _pool(call: TfliteCall) -> Value:
    """`SAME` or `VALID`, and any window and stride."""
    b, options = call.b, call.options("Pool2DOptions", optional=False)
    # LiteRT pools the stored values, whatever their scales.
    x = b.relabelled(images(b, call.quantised()), call.output.numbers)
    window = options["FilterHeight"], options["FilterWidth"]
    fields = _window(options, x.shape[1:3], window)
    kind = ops.MaxPool if call.operator.kind == "MAX_POOL_2D" else ops.AveragePool
    if kind is ops.AveragePool:
        fields["ties_up"] = x.unsigned
    pooled = b.pending(lambda _, clamp: b.apply(kind, x, window, clamp=clamp, **fields))
    return call.activated(pooled, options)


@CONVERTERS.enter("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR")
def _resize(call: TfliteCall) -> Value:
    """Any size, with `align_corners` or `half_pixel_centers`."""
    x, sizes = images(call.b, call.quantised()), call.integers(1, "size")
    bilinear = call.operator.kind == "RESIZE_BILINEAR"
    options = call.options("ResizeBilinearOptions" if bilinear else "ResizeNearestNeighborOptions")
    if len(sizes) != 2 or not 1 <= min(sizes) <= max(sizes) <= MAX_SIDE:
        raise InputError(f"its size must be a height and a width up to {MAX_SIDE:,}, not {sizes}")
    locate = _nearest if not bilinear else _in_floats if x.unsigned else _in_integers
    positions = []
    for old, new in zip(x.shape[1:3], sizes, strict=True):
        corners = options["AlignCorners"] and new > 1
        ratio = (old - 1, new - 1) if corners else (old, new)
        positions.append(locate(np.arange(new), *ratio, options))
    return call.b.apply(ops.Resize, x, *positions, ties_up=x.unsigned)


def _nearest(pixels: NDArray[Any], old: int, new: int, options: Mapping[str, Any]) -> Any:
    centres = pixels.astype(np.float32) + (0.5 if options["HalfPixelCenters"] else 0)
    places = (centres * (np.float32(old) / np.float32(new))).astype(np.float64)
    return np.floor(places + 0.5 if options["AlignCorners"] else places)


def _in_floats(pixels: NDArray[Any], old: int, new: int, options: Mapping[str, Any]) -> Any:
    half = 0.5 if options["HalfPixelCenters"] else 0
    return (pixels + half) * old / new - half


def _in_integers(pixels: NDArray[Any], old: int, new: int, options: Mapping[str, Any]) -> Any:
    """LiteRT rounds the step between int8 pixels, so its positions drift."""
    one = 1 << FRACTION_BITS
    step = (one * old + new // 2) // new
    return (pixels * step + (step // 2 - one // 2 if options["HalfPixelCenters"] else 0)) / one
