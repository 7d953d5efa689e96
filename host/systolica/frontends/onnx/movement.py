"""The operators of ONNX models that move elements without changing them."""

import math

import numpy as np

from systolica_hw.spec.geometry import ceil_div

from ...compiler.staging import as_axis
from ..translation import movement
from ..translation.builder import Clamp
from ..translation.values import Numbers, Real, Stored, Value
from .call import CONVERTERS, OnnxCall

__all__ = ["TO_NCHW", "TO_NHWC"]

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


@CONVERTERS.enter("Shape", "Size")
def _shape(call: OnnxCall) -> Value:
    """Known when compiling, as is any operator on constants."""
    shape = call.value().shape[call.option("start", 0) : call.option("end", None)]
    return np.array(shape if call.operator.kind == "Shape" else math.prod(shape), np.int64)


@CONVERTERS.enter("Reshape")
def _reshape(call: OnnxCall) -> Value:
    """A shape that is known when compiling."""
    old, sizes = call.value().shape, call.listed("shape", 1)
    if not call.option("allowzero", 0):
        sizes = [size or old[axis] for axis, size in enumerate(sizes)]
    return call.moved(movement.reshaped, sizes)


@CONVERTERS.enter("Flatten")
def _flatten(call: OnnxCall) -> Value:
    rows = math.prod(call.value().shape[: call.option("axis", 1)])
    return call.moved(movement.reshaped, (rows, -1))


@CONVERTERS.enter("Squeeze", "Unsqueeze")
def _squeeze(call: OnnxCall) -> Value:
    move = movement.squeezed if call.operator.kind == "Squeeze" else movement.expanded
    return call.moved(move, call.listed("axes", 1))


@CONVERTERS.enter("Transpose")
def _transpose(call: OnnxCall) -> Value:
    order = call.option("perm", list(range(len(call.value().shape)))[::-1])
    return movement.moved(call.b, call.value(), lambda x: movement.transposed(x, order))


@CONVERTERS.enter("Slice")
def _slice(call: OnnxCall) -> Value:
    """Steps of either sign."""
    shape, starts, ends = call.value().shape, call.listed("starts", 1), call.listed("ends", 2)
    axes, steps = (
        call.listed("axes", 3, range(len(starts))),
        call.listed("steps", 4, [1] * len(starts)),
    )
    index = [slice(None)] * len(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        axis = as_axis(axis, shape)
        # Going backwards, ONNX starts at the first element where Python would take none.
        index[axis] = slice(max(start, -shape[axis]), end, step)
    return call.moved(movement.indexed, index)


@CONVERTERS.enter("Gather")
def _gather(call: OnnxCall) -> Value:
    """Constant indices."""
    return call.moved(movement.gathered, call.array(1, "indices"), call.option("axis", 0))


@CONVERTERS.enter("Split")
def _split(call: OnnxCall) -> list[Value]:
    x, count = call.value(), len(call.operator.outputs)
    axis = as_axis(call.option("axis", 0), x.shape)
    size = ceil_div(x.shape[axis], count)
    equal = [*[size] * (count - 1), x.shape[axis] - size * (count - 1)]
    return movement.split(call.b, x, axis, call.listed("split", 1, equal))


@CONVERTERS.enter("Concat")
def _concat(call: OnnxCall) -> Value:
    """Inputs of any scales."""
    parts = [call.value(position) for position in range(len(call.inputs))]
    return movement.concatenated(call.b, parts, call.option("axis", 0))


@CONVERTERS.enter("Pad")
def _pad(call: OnnxCall) -> Value:
    """Every mode."""
    b, x, mode = call.b, call.value(), call.option("mode", "constant")
    widths = np.zeros((len(x.shape), 2), np.int64)
    widths[call.listed("axes", 3, range(len(x.shape)))] = np.reshape(
        call.listed("pads", 1), (2, -1)
    ).T
    if mode in ("reflect", "edge", "wrap"):
        return call.moved(movement.mirrored, widths, mode)
    call.demand(mode="constant")
    value = call.number("value", 2, 0.0)
    if isinstance(x, Stored):
        return movement.padded(b, x, widths, int(value) - x.numbers.offset)

    def padded(stored: Stored) -> Stored:
        return movement.padded(b, stored, widths, stored.tensor.quantise(value).item())

    def compute(numbers: Numbers, clamp: Clamp) -> Stored:
        return b.clamped(padded(b.quantised(x, numbers)), clamp)

    exact = isinstance(x, Real) and not x.function and not value
    return movement.moved(b, x, padded) if exact else b.pending(compute)


@CONVERTERS.enter("Tile")
def _tile(call: OnnxCall) -> Value:
    return call.moved(movement.tiled, call.integers(1, "repeats"))


@CONVERTERS.enter("Expand")
def _expand(call: OnnxCall) -> Value:
    return call.moved(movement.broadcast, call.integers(1, "shape"))


@CONVERTERS.enter("DepthToSpace", "SpaceToDepth")
def _blocks(call: OnnxCall) -> Value:
    b, block = call.b, call.option("blocksize", 0)

    def move(x: Stored) -> Stored:
        images = movement.transposed(x, TO_NHWC)
        if call.operator.kind == "SpaceToDepth":
            call.demand(mode="DCR")
            return movement.transposed(movement.space_to_depth(b, images, block), TO_NCHW)
        last = call.choice("mode", "DCR", "CRD") == "CRD"
        return movement.transposed(
            movement.depth_to_space(b, images, block, pixels_last=last), TO_NCHW
        )

    return movement.moved(b, call.value(), move)
