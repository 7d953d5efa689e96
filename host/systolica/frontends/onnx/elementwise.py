"""The element-wise operators and the reductions of ONNX models."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from systolica_hw.spec.errors import InputError

from ... import ops
from ...compiler.staging import as_axis
from ...ir import Node
from ..translation import arithmetic, functions
from ..translation.builder import BYTES
from ..translation.movement import moved, reshaped
from ..translation.values import (
    Numbers,
    Real,
    Stored,
    Value,
    as_constant,
    as_quantised,
    is_constant,
)
from .call import CONVERTERS, OnnxCall

__all__ = ["UNARY", "rising"]

UNARY = {
    name.title().replace("_", ""): function
    for name, function in functions.FUNCTIONS.items()
    if name not in ("elu", "rsqrt", "square")
}
_BINARY: dict[str, tuple[type[Node] | None, Callable[[Any, Any], Any]]] = {
    "Add": (ops.Add, np.add),
    "Sub": (ops.Sub, np.subtract),
    "Mul": (ops.Mul, np.multiply),
    "PRelu": (ops.PRelu, functions.leaky_relu),
    "Min": (ops.Minimum, np.minimum),
    "Max": (ops.Maximum, np.maximum),
    "Div": (None, np.divide),
    "Pow": (None, np.power),
}
_ZERO, _ONE = np.zeros(()), np.ones(())


@CONVERTERS.enter("Identity", "Dropout")
def _identity(call: OnnxCall) -> Value:
    return call.value()


@CONVERTERS.enter("Cast")
def _cast(call: OnnxCall) -> Value:
    """Bytes, or a product's sums, to float32."""
    x, wanted = call.value(), helper.tensor_dtype_to_np_dtype(call.option("to", 1))
    given = x.numbers.dtype if isinstance(x, Stored) else np.dtype(np.float32)
    if wanted == given:
        return x
    if isinstance(x, Stored) and given.itemsize == 1 and wanted == np.float32:
        return Real(call.b.relabelled(x, Numbers(dtype=given)))
    raise InputError(f"it casts {given} to {wanted}")


@CONVERTERS.enter(*UNARY)
def _unary(call: OnnxCall) -> Value:
    """A table of the real function."""
    return arithmetic.mapped(call.value(), UNARY[call.operator.kind])


@CONVERTERS.enter("LeakyRelu", "Elu", "HardSigmoid", "Gelu")
def _unary_with_options(call: OnnxCall) -> Value:
    """A table of the real function."""
    match call.operator.kind:
        case "LeakyRelu":
            function = functools.partial(functions.leaky_relu, slope=call.option("alpha", 0.01))
        case "Elu":
            function = functools.partial(functions.elu, alpha=call.option("alpha", 1.0))
        case "HardSigmoid":
            line = {"slope": call.option("alpha", 0.2), "offset": call.option("beta", 0.5)}
            function = functools.partial(functions.hard_sigmoid, **line)
        case _:
            approximate = call.choice("approximate", "none", "tanh") == "tanh"
            function = functools.partial(functions.gelu, approximate=approximate)
    return arithmetic.mapped(call.value(), function)


@CONVERTERS.enter("Relu", "Clip")
def _clip(call: OnnxCall) -> Value:
    """It becomes the activation of a layer before it, or else a table."""
    lowest = 0.0 if call.operator.kind == "Relu" else -math.inf
    x, bounds = call.value(), (call.number("min", 1, lowest), call.number("max", 2, math.inf))
    if isinstance(x, Stored) and x.tensor.dtype == np.int8:
        low, high = np.clip(np.subtract(bounds, x.numbers.offset), -128, 127).astype(int)
        return call.b.clamped(x, (low, high))
    return arithmetic.clipped(x, bounds)


@CONVERTERS.enter("Add", "Sub", "Mul", "PRelu", "Min", "Max", "Sum")
def _binary(call: OnnxCall) -> Value:
    """Two quantised tensors, which broadcast, or one and a float for each channel."""
    return _combined(call)


def _combined(call: OnnxCall) -> Value:
    kind = "Add" if call.operator.kind == "Sum" else call.operator.kind
    if len(call.inputs) != 2:
        raise InputError(f"it has {len(call.inputs)} inputs, and must have 2")
    (operator, function), b, x, y = _BINARY[kind], call.b, call.value(0), call.value(1)
    if (table := arithmetic.chained(x, y, function)) is not None:
        return table
    if operator in (ops.Minimum, ops.Maximum):
        return arithmetic.extreme(b, operator, x, y)
    quantised = operator and isinstance(x, Real) and isinstance(y, Real)
    if not quantised and (affine := _affine(call, kind)) is not None:
        return affine
    if operator is None:
        call.array(1, "second input")
        call.quantised()
        raise InputError("its second input must be one number")
    if kind == "PRelu" and isinstance(y, np.ndarray):
        y = Real(b.quantised(y, Numbers(float(np.abs(y).max(initial=0)) / 127 or 1.0)))
    return arithmetic.binary(b, operator, call.quantised(), as_quantised("input", y))


@CONVERTERS.enter("Div", "Pow")
def _by_constant(call: OnnxCall) -> Value:
    """By a constant."""
    return _combined(call)


def _affine(call: OnnxCall, kind: str) -> Value | None:
    """An operator with one constant as a gain and an offset, if it is linear in the other."""
    x, y = call.value(0), call.value(1)
    if second := is_constant(y):
        x, y = y, x
    if not is_constant(x):
        return None
    values = as_constant("constant", x)
    choices = {"Add": (_ONE, values), "Mul": (values, _ZERO)}
    choices["Sub"] = (_ONE, -values) if second else (-_ONE, values)
    if second and values.dtype.kind == "f" and values.all():
        choices["Div"] = 1 / values.astype(np.float64), _ZERO
    return arithmetic.scaled(call.b, y, *choices[kind]) if kind in choices else None


@CONVERTERS.enter("BatchNormalization")
def _batch_normalization(call: OnnxCall) -> Value:
    """It joins a layer before it, or else is a depthwise one."""
    call.demand(training_mode=0)
    x, roles = call.value(), ("scale", "bias", "mean", "variance")
    scale, bias, mean, variance = (
        call.array(position, role).astype(np.float64).reshape(-1, *[1] * (len(x.shape) - 2))
        for position, role in enumerate(roles, 1)
    )
    gain = scale / np.sqrt(variance + call.option("epsilon", 1e-5))
    return arithmetic.scaled(call.b, x, gain, bias - mean * gain)


@CONVERTERS.enter("LayerNormalization")
def _layer_normalization(call: OnnxCall) -> Value:
    """Along the last axis."""
    b, x = call.b, call.quantised()
    if as_axis(call.option("axis", -1), x.shape) != len(x.shape) - 1:
        raise InputError("it must normalise the last axis alone")
    gamma = call.array(1, "scale").ravel()
    beta = 0.0 if call.optional(2) is None else call.array(2, "bias").ravel()
    rows, options = arithmetic.along_last(b, x, -1), (gamma, beta, call.option("epsilon", 1e-5))
    return b.pending(
        lambda numbers, clamp: b.clamped(
            b.apply(ops.LayerNorm, rows, *options, numbers=numbers), clamp
        )
    )


@CONVERTERS.enter("Softmax")
def _softmax(call: OnnxCall) -> Value:
    """Any axis."""
    b, x = call.b, call.quantised()
    if call.opset >= 13:
        return arithmetic.softmax(b, x, call.option("axis", -1))
    kept = x.shape[: as_axis(call.option("axis", 1), x.shape)]
    shares = arithmetic.softmax(b, reshaped(b, x, (*kept, -1)), -1)
    return Real(reshaped(b, shares.stored, x.shape))


def rising(x: Value) -> Value:
    """A value whose largest real number comes from its largest integer."""
    if isinstance(x, Real) and not (np.diff(x.of(np.sort(BYTES))) >= 0).all():
        raise InputError("its input is not quantised")
    return x


@CONVERTERS.enter("ReduceMean", "ReduceSum", "ReduceMax", "GlobalAveragePool", "GlobalMaxPool")
def _reduce(call: OnnxCall) -> Value:
    """Any axes."""
    b, x, kind = call.b, call.value(), call.operator.kind
    axes = call.listed("axes", 1)
    if not axes and call.option("noop_with_empty_axes", 0):
        return x
    axes = axes or list(range(2 if kind.startswith("Global") else 0, len(x.shape)))
    keep = bool(call.option("keepdims", 1))
    if "Max" in kind:
        return moved(b, rising(x), lambda x: arithmetic.reduced(b, ops.ReduceMax, x, axes, keep))
    total, stored = ops.Sum if "Sum" in kind else ops.Mean, call.quantised()
    return b.pending(
        lambda numbers, clamp: b.clamped(
            arithmetic.reduced(b, total, stored, axes, keep, numbers), clamp
        )
    )


@CONVERTERS.enter("ArgMax")
def _arg_max(call: OnnxCall) -> Value:
    """Any axis, and the first of equals."""
    call.demand(select_last_index=0)
    x, keep = call.value(), bool(call.option("keepdims", 1))
    stored = x if isinstance(x, Stored) else as_quantised("input", x)
    indices = Numbers(dtype=np.dtype(np.int64))
    return arithmetic.reduced(call.b, ops.ArgMax, stored, [call.option("axis", 0)], keep, indices)
