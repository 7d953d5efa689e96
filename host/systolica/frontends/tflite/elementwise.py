"""The element-wise operators and the reductions of `.tflite` files.

Where LiteRT's reference kernel has a formula in integers, the table here comes from the same one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ... import ops
from ...ir import Node
from ...ops.fixed_point import Factor
from ..translation import arithmetic
from ..translation.builder import BYTES
from ..translation.functions import FUNCTIONS, gelu, leaky_relu
from ..translation.values import Function, Numbers, Pending, Real, Stored, Value
from .call import BOUNDS, CONVERTERS, TfliteCall

__all__: list[str] = []

_UNARY = {
    "LOGISTIC": "sigmoid",
    "TANH": "tanh",
    "HARD_SWISH": "hard_swish",
    "ELU": "elu",
    "RSQRT": "rsqrt",
    "SQRT": "sqrt",
    "SQUARE": "square",
    "EXP": "exp",
    "LOG": "log",
    "NEG": "neg",
    "SIN": "sin",
    "COS": "cos",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "ROUND": "round",
}
_BINARY: dict[str, tuple[type[Node] | None, Callable[[Any, Any], Any], str | None]] = {
    "ADD": (ops.Add, np.add, "AddOptions"),
    "SUB": (ops.Sub, np.subtract, "SubOptions"),
    "MUL": (ops.Mul, np.multiply, "MulOptions"),
    "SQUARED_DIFFERENCE": (ops.SquaredDifference, lambda x, y: (x - y) ** 2, None),
    "PRELU": (ops.PRelu, leaky_relu, None),
    "MINIMUM": (ops.Minimum, np.minimum, None),
    "MAXIMUM": (ops.Maximum, np.maximum, None),
    "DIV": (None, np.divide, "DivOptions"),
    "POW": (None, np.power, None),
}
"""The operator on integers, the function of floats, and the options with a fused activation."""
_REDUCTIONS: dict[str, type[Node]] = {"MEAN": ops.Mean, "SUM": ops.Sum, "REDUCE_MAX": ops.ReduceMax}


def _is_float(call: TfliteCall) -> bool:
    return not isinstance(call.value(), Stored)


def _mapped(call: TfliteCall, function: Function) -> Value:
    if isinstance(x := call.value(), Pending):
        raise InputError("it computes in floats")
    return arithmetic.mapped(x if _is_float(call) else Real(call.quantised()), function)


def _rescaled(call: TfliteCall, steps: Callable[[NDArray[Any], float], Any]) -> Stored:
    """The table of a formula, given the distances from the zero point and the input's scale."""
    x, numbers = call.quantised(), call.output.numbers
    zero_point = numbers.tensor(call.output.name).zero_point
    table = steps(BYTES - x.tensor.zero_point, x.tensor.scale) + zero_point
    return call.b.looked_up(x, numbers, table)


def _factor(call: TfliteCall, *scales: float) -> Factor:
    return Factor.in_float32(*scales, over=call.output.numbers.scale)


@CONVERTERS.enter("QUANTIZE")
def _quantize(call: TfliteCall) -> Value:
    """Between int8 and uint8 of any scales, at the end of a float chain, or on a float input."""
    if _is_float(call):
        return call.b.quantised(call.value(), call.output.numbers)
    ratio = call.output.numbers.scale
    return _rescaled(call, lambda steps, scale: Factor.of(scale / ratio).times(steps))


@CONVERTERS.enter("DEQUANTIZE")
def _dequantize(call: TfliteCall) -> Value:
    """At the start of a float chain, or for a float output."""
    return Real(call.quantised())


@CONVERTERS.enter("CAST")
def _cast(call: TfliteCall) -> Value:
    """Between int8, uint8 and the floats of a chain."""
    x, numbers = call.value(), call.output.numbers
    entry = call.entries[0]
    if entry and entry.kind == str(numbers.dtype):
        return x
    if isinstance(x, Stored) and x.tensor.dtype == np.int8:
        x = Real(call.b.relabelled(x, Numbers(dtype=x.numbers.dtype)))
    if not isinstance(x, Real) or numbers.dtype not in (np.float32, np.int8, np.uint8):
        raise InputError(f"it casts {entry and entry.kind} to {numbers.dtype}")
    if numbers.dtype == np.float32:
        return x
    wrapped = (
        np.nan_to_num(x.of(BYTES)).clip(-(2**31), 2**31).astype(np.int64).astype(numbers.dtype)
    )
    return call.b.looked_up(x.stored, numbers, wrapped.astype(np.int64) - numbers.offset)


@CONVERTERS.enter(*_UNARY)
def _unary(call: TfliteCall) -> Value:
    """A table of the real function."""
    return _mapped(call, FUNCTIONS[_UNARY[call.operator.kind]])


@CONVERTERS.enter("GELU")
def _gelu(call: TfliteCall) -> Value:
    """A table of the real function, exact or approximate."""
    return _mapped(call, lambda x: gelu(x, approximate=call.options("GeluOptions")["Approximate"]))


@CONVERTERS.enter("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def _relu(call: TfliteCall) -> Value:
    """A table of LiteRT's formula."""
    bounds = BOUNDS[call.operator.kind]
    if _is_float(call):
        return arithmetic.clipped(call.value(), bounds)
    output = call.output.numbers.tensor(call.output.name)
    low, high = output.quantise(np.array(bounds, np.float32)).astype(int) - output.zero_point
    return _rescaled(call, lambda steps, scale: _factor(call, scale).times(steps).clip(low, high))


@CONVERTERS.enter("LEAKY_RELU")
def _leaky_relu(call: TfliteCall) -> Value:
    """A table of LiteRT's formula."""
    slope = call.options("LeakyReluOptions")["Alpha"]
    if _is_float(call) or not slope >= 0:
        return _mapped(call, lambda x: leaky_relu(x, slope))
    return _rescaled(
        call,
        lambda steps, scale: np.where(
            steps >= 0, _factor(call, scale).times(steps), _factor(call, scale, slope).times(steps)
        ),
    )


@CONVERTERS.enter("ABS")
def _abs(call: TfliteCall) -> Value:
    """A table of LiteRT's formula."""
    if _is_float(call):
        return _mapped(call, np.abs)
    return _rescaled(call, lambda steps, scale: _factor(call, scale).times(abs(steps)))


@CONVERTERS.enter(*(kind for kind, (operator, *_) in _BINARY.items() if operator))
def _binary(call: TfliteCall) -> Value:
    """Tensors or constants, which broadcast."""
    return _combined(call)


def _combined(call: TfliteCall) -> Value:
    kind, function, table = _BINARY[call.operator.kind]
    b, result = call.b, arithmetic.chained(call.value(0), call.value(1), function)
    if result is None:
        x, y = call.quantised(0), call.quantised(1)
        if kind is None:
            raise InputError("it is supported only within a chain of floats")
        if call.operator.kind in ("MINIMUM", "MAXIMUM"):
            # LiteRT compares the stored values, whatever their scales.
            x, y = (b.relabelled(each, call.output.numbers) for each in (x, y))
            result = arithmetic.extreme(b, kind, Real(x), Real(y))
        else:
            options = {"wraps": True} if kind is ops.Mul else {}
            result = arithmetic.binary(b, kind, x, y, **options)
    return call.activated(result, call.options(table)) if table else result


@CONVERTERS.enter(*(kind for kind, (operator, *_) in _BINARY.items() if not operator))
def _float_binary(call: TfliteCall) -> Value:
    """Only within a float chain."""
    return _combined(call)


@CONVERTERS.enter(*_REDUCTIONS)
def _reduce(call: TfliteCall) -> Value:
    """Any axes."""
    kind = _REDUCTIONS[call.operator.kind]
    x, axes = call.quantised(), call.integers(1, "axes")
    numbers = None if kind is ops.ReduceMax else call.output.numbers
    keep_axes = call.options("ReducerOptions")["KeepDims"]
    return arithmetic.reduced(call.b, kind, x, axes, keep_axes, numbers)


@CONVERTERS.enter("ARG_MAX")
def _arg_max(call: TfliteCall) -> Value:
    """Any axis, to int32 or int64."""
    x, axes = call.quantised(), [call.integer(1, "axis")]
    return arithmetic.reduced(call.b, ops.ArgMax, x, axes, False, call.output.numbers)


@CONVERTERS.enter("SOFTMAX")
def _softmax(call: TfliteCall) -> Value:
    """Any `beta` above 0, and rows of up to 262,143."""
    beta = call.options("SoftmaxOptions", optional=False)["Beta"]
    return arithmetic.softmax(call.b, call.quantised(), -1, beta)
