"""ONNX's quantisation: the QDQ pair, and the operators that are a float one between such pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from systolica_hw.spec.errors import InputError

from ...compiler.staging import as_axis
from ..translation.arithmetic import scaled
from ..translation.values import Numbers, Pending, Real, Stored, Value, constant
from .call import CONVERTERS, OnnxCall

__all__: list[str] = []

_ONE = np.ones(1, np.float32)


def _dequantised(
    call: OnnxCall, x: Value, scale: NDArray[Any], zero_position: int, axis: int = 1
) -> Value:
    given = call.optional(zero_position) is not None
    zero = call.array(zero_position, "zero point") if given else np.zeros((), np.int8)
    if scale.size == zero.size == 1:
        numbers, along = Numbers(scale.item(), int(zero.item())), None
    else:
        along = as_axis(axis, x.shape)
        if max(scale.ndim, zero.ndim) > 1:
            raise InputError("scales for blocks are not supported: give each channel one")
        numbers = Numbers(scale, zero.astype(np.int64))
    if isinstance(x, np.ndarray) and x.dtype in (np.int8, np.uint8):
        return Real(constant(call.b.owner.output, x, numbers._replace(dtype=x.dtype), along))
    sizes = () if along is None else (-1, *[1] * (len(x.shape) - 1 - along))
    scale, zero = (np.asarray(each, np.float64).reshape(sizes) for each in numbers[:2])
    if isinstance(x, np.ndarray):
        if x.dtype != np.int32:
            raise InputError(f"its constant is {x.dtype}, and must be int8, uint8 or int32")
        return np.asarray((x - zero) * scale)
    if isinstance(x, Pending) and x.sums:
        return scaled(call.b, x, scale, -zero * scale)
    if not isinstance(x, Stored) or x.tensor.dtype != np.int8:
        raise InputError("its input must be int8 or uint8")
    if along is not None:
        raise InputError("only a constant may have a scale for each channel")
    return Real(call.b.relabelled(x, numbers._replace(dtype=x.numbers.dtype)))


def _operand(call: OnnxCall, position: int, axis: int = 1) -> Value:
    """The real numbers of an input that is followed by its scale and its zero point."""
    scale = call.array(position + 1, "scale")
    return _dequantised(call, call.value(position), scale, position + 2, axis)


def _quantised(call: OnnxCall, x: Value, position: int, dtype: Any) -> Stored:
    """In the scale at a position and the zero point after it, whose type is otherwise `dtype`."""
    scale, given = call.array(position, "scale"), call.optional(position + 1) is not None
    zero = call.array(position + 1, "zero point") if given else np.zeros((), dtype)
    if scale.size != 1 or zero.size != 1:
        raise InputError("only a constant may have a scale for each channel")
    return call.b.quantised(x, Numbers(scale.item(), int(zero.item()), zero.dtype))


def _as_float(call: OnnxCall, kind: str, *inputs: Value | None) -> Any:
    operator = call.operator._replace(kind=kind)
    return CONVERTERS[kind](replace(call, operator=operator, inputs=inputs))


def _type_of(call: OnnxCall, position: int = 0) -> Any:
    x = call.value(position)
    return x.numbers.dtype if isinstance(x, Stored) else getattr(x, "dtype", np.uint8)


def _bias(call: OnnxCall, position: int, factor: float = 1) -> Value | None:
    """One that counts in steps of the first two operands' scales."""
    if call.optional(position) is None:
        return None
    steps = call.array(1, "scale").astype(np.float64) * call.array(4, "scale") * factor
    return np.asarray(call.array(position, "bias") * steps.ravel())


@CONVERTERS.enter("DequantizeLinear")
def _dequantize(call: OnnxCall) -> Value:
    """int8 or uint8. Constants may also be int32, and have a scale for each channel."""
    return _operand(call, 0, call.option("axis", 1))


@CONVERTERS.enter("QuantizeLinear")
def _quantize(call: OnnxCall) -> Value:
    """To int8 or uint8."""
    dtype = helper.tensor_dtype_to_np_dtype(call.option("output_dtype", 0) or TensorProto.UINT8)
    return _quantised(call, call.value(), 1, dtype)


@CONVERTERS.enter("QLinearConv")
def _conv(call: OnnxCall) -> Value:
    y = _as_float(call, "Conv", _operand(call, 0), _operand(call, 3, axis=0), _bias(call, 8))
    return _quantised(call, y, 6, _type_of(call))


@CONVERTERS.enter("QLinearMatMul", "QLinearAdd", "QLinearMul")
def _binary(call: OnnxCall) -> Value:
    kind = call.operator.kind.removeprefix("QLinear")
    y = _as_float(call, kind, _operand(call, 0), _operand(call, 3, axis=-1))
    return _quantised(call, y, 6, _type_of(call))


@CONVERTERS.enter("QGemm")
def _gemm(call: OnnxCall) -> Value:
    weights = _operand(call, 3, axis=0 if call.option("transB", 0) else 1)
    bias = _bias(call, 6, call.option("alpha", 1.0))
    y: Value = _as_float(call, "Gemm", _operand(call, 0), weights, bias)
    return y if call.optional(7) is None else _quantised(call, y, 7, _type_of(call))


@CONVERTERS.enter(
    "QLinearAveragePool",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearSigmoid",
    "QLinearSoftmax",
)
def _unary(call: OnnxCall) -> Value:
    call.demand(channels_last=0)
    as_of = replace(call, opset=call.option("opset", call.opset))
    y = _as_float(as_of, call.operator.kind.removeprefix("QLinear"), _operand(call, 0))
    return _quantised(call, y, 3, _type_of(call))


@CONVERTERS.enter("QLinearConcat")
def _concat(call: OnnxCall) -> Value:
    parts = [_operand(call, position) for position in range(2, len(call.inputs), 3)]
    return _quantised(call, _as_float(call, "Concat", *parts), 0, _type_of(call, 2))


@CONVERTERS.enter("MatMulInteger", "ConvInteger")
def _integer(call: OnnxCall) -> Any:
    """The sums may be an output, or be scaled and biased on their way to `QuantizeLinear`."""
    kind = call.operator.kind.removesuffix("Integer")
    x = _dequantised(call, call.value(0), _ONE, 2)
    return _as_float(
        call, kind, x, _dequantised(call, call.value(1), _ONE, 3, 0 if kind == "Conv" else -1)
    )
