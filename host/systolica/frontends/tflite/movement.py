"""The operators of `.tflite` files that move elements without changing them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...compiler.staging import as_axis
from ..translation import movement
from ..translation.values import Real, Stored, Value
from .call import CONVERTERS, TfliteCall

__all__ = ["strided_index"]


@CONVERTERS.enter("SHAPE", "RANK")
def _shape(call: TfliteCall) -> Value:
    """Known when compiling, as is the arithmetic that follows."""
    shape = call.value().shape
    return np.array(shape if call.operator.kind == "SHAPE" else len(shape), np.int64)


@CONVERTERS.enter("RESHAPE")
def _reshape(call: TfliteCall) -> Value:
    """A shape that is known when compiling."""
    given = call.optional(1)
    if given is not None and len(given.shape) == 1:
        return call.moved(movement.reshaped, call.integers(1, "shape"))
    shape = call.options("ReshapeOptions")["NewShape"] or call.output.usual_shape
    # Old converters wrote [0] for a scalar.
    return call.moved(movement.reshaped, () if shape == [0] else shape)


@CONVERTERS.enter("SQUEEZE")
def _squeeze(call: TfliteCall) -> Value:
    return call.moved(movement.squeezed, call.options("SqueezeOptions")["SqueezeDims"])


@CONVERTERS.enter("EXPAND_DIMS")
def _expand_dims(call: TfliteCall) -> Value:
    return call.moved(movement.expanded, [call.integer(1, "axis")])


@CONVERTERS.enter("TRANSPOSE")
def _transpose(call: TfliteCall) -> Value:
    order = call.integers(1, "order")
    return movement.moved(call.b, call.value(), lambda x: movement.transposed(x, order))


@CONVERTERS.enter("SLICE")
def _slice(call: TfliteCall) -> Value:
    starts, sizes = call.integers(1, "start"), call.integers(2, "size")
    shape = call.value().shape
    axes = zip(starts, sizes, shape, strict=False)
    if not len(starts) == len(sizes) == len(shape) or any(
        start < 0 or size < -1 or start + size > length for start, size, length in axes
    ):
        raise InputError(f"{sizes} elements from {starts} do not lie within shape {shape}")
    pairs = zip(starts, sizes, strict=True)
    return call.moved(movement.indexed, [slice(a, a + n if n >= 0 else None) for a, n in pairs])


def strided_index(call: TfliteCall) -> list[Any]:
    """NumPy's index for a STRIDED_SLICE."""
    options, index = call.options("StridedSliceOptions"), list[Any]()
    given = (call.integers(n, role) for n, role in enumerate(("start", "end", "stride"), 1))
    for position, (start, end, step) in enumerate(zip(*given, strict=False)):
        marked = {name for name, mask in options.items() if mask >> position & 1}
        if "EllipsisMask" in marked:
            index.append(...)
        elif "NewAxisMask" in marked:
            index.append(None)
        elif "ShrinkAxisMask" in marked:
            index.append(0 if "BeginMask" in marked else start)
        else:
            stop = None if "EndMask" in marked else end + start if options["Offset"] else end
            index.append(slice(None if "BeginMask" in marked else start, stop, step))
    return index


@CONVERTERS.enter("STRIDED_SLICE")
def _strided_slice(call: TfliteCall) -> Value:
    """Every mask, and strides of either sign."""
    return call.moved(movement.indexed, strided_index(call))


@CONVERTERS.enter("REVERSE_V2")
def _reverse(call: TfliteCall) -> Value:
    shape = call.value().shape
    axes = {as_axis(axis, shape) for axis in call.integers(1, "axes")}
    index = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(shape))]
    return call.moved(movement.indexed, index)


@CONVERTERS.enter("GATHER")
def _gather(call: TfliteCall) -> Value:
    """Constant indices."""
    options = call.options("GatherOptions")
    if options["BatchDims"]:
        raise InputError("batch_dims is not supported")
    return call.moved(movement.gathered, call.array(1, "indices"), options["Axis"])


@CONVERTERS.enter("SPLIT")
def _split(call: TfliteCall) -> list[Value]:
    x, count = call.value(1), len(call.operator.outputs)
    axis = as_axis(call.integer(0, "axis"), x.shape)
    return movement.split(call.b, x, axis, [x.shape[axis] // count] * count)


@CONVERTERS.enter("SPLIT_V")
def _split_v(call: TfliteCall) -> list[Value]:
    x, sizes = call.value(), call.integers(1, "sizes")
    axis = as_axis(call.integer(2, "axis"), x.shape)
    rest = x.shape[axis] - sum(sizes) - 1
    return movement.split(call.b, x, axis, [rest if size == -1 else size for size in sizes])


@CONVERTERS.enter("UNPACK")
def _unpack(call: TfliteCall) -> list[Value]:
    b, x = call.b, call.value()
    axis = as_axis(call.options("UnpackOptions")["Axis"], x.shape)
    parts = movement.split(b, x, axis, [1] * len(call.operator.outputs))
    return [movement.moved(b, part, lambda x: movement.squeezed(b, x, [axis])) for part in parts]


@CONVERTERS.enter("CONCATENATION")
def _concatenation(call: TfliteCall) -> Value:
    """Inputs of any scales."""
    options = call.options("ConcatenationOptions")
    parts = [call.value(position) for position in range(max(len(call.inputs), 1))]
    if all(entry and entry.scales for entry in call.entries):
        parts = [Real(part) if isinstance(part, Stored) else part for part in parts]
    return call.activated(movement.concatenated(call.b, parts, options["Axis"]), options)


@CONVERTERS.enter("PACK")
def _pack(call: TfliteCall) -> Value:
    b, axis = call.b, call.options("PackOptions")["Axis"]
    parts = (call.value(position) for position in range(max(len(call.inputs), 1)))
    layers = [movement.moved(b, part, lambda x: movement.expanded(b, x, [axis])) for part in parts]
    return movement.concatenated(b, layers, axis)


def _widths(call: TfliteCall) -> NDArray[Any]:
    return np.array(call.integers(1, "padding"), np.int64).reshape(call.value(1).shape)


@CONVERTERS.enter("PAD", "PADV2")
def _pad(call: TfliteCall) -> Value:
    x, numbers = call.quantised(), call.output.numbers
    value = numbers.zero_point if call.optional(2) is None else call.integer(2, "value")
    return movement.padded(call.b, x, _widths(call), value - numbers.offset)


@CONVERTERS.enter("MIRROR_PAD")
def _mirror_pad(call: TfliteCall) -> Value:
    mode = "symmetric" if call.options("MirrorPadOptions")["Mode"] else "reflect"
    return call.moved(movement.mirrored, _widths(call), mode)


@CONVERTERS.enter("TILE")
def _tile(call: TfliteCall) -> Value:
    return call.moved(movement.tiled, call.integers(1, "multiples"))


@CONVERTERS.enter("BROADCAST_TO")
def _broadcast_to(call: TfliteCall) -> Value:
    return call.moved(movement.broadcast, call.integers(1, "shape"))


@CONVERTERS.enter("DEPTH_TO_SPACE")
def _depth_to_space(call: TfliteCall) -> Value:
    return call.moved(movement.depth_to_space, call.options("DepthToSpaceOptions")["BlockSize"])


@CONVERTERS.enter("SPACE_TO_DEPTH")
def _space_to_depth(call: TfliteCall) -> Value:
    return call.moved(movement.space_to_depth, call.options("SpaceToDepthOptions")["BlockSize"])
