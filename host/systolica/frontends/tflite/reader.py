"""The importer of `.tflite` files. Only this module needs the `tflite` extra."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...errors import naming
from ...ir import Graph, Node, Tensor
from ...ops import Add, AveragePool, Conv, Dense, MaxPool, Reshape, Softmax
from ...ops.pooling import Pool
from ...ops.windows import Pair

__all__ = ["parse_tflite"]

_SCHEMA_VERSION = 3
_ABSENT = -1
"""The tensor number of an optional operand that is left out."""

_BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}
"""The real values to which each fused activation clamps."""


def parse_tflite(data: bytes) -> Graph:
    """The graph of a model's main subgraph."""
    if data[4:8] != b"TFL3":
        raise InputError("it is not a .tflite model" if data else "it is empty")
    try:
        return _Reader(data).graph()
    except InputError:
        raise
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        # The flatbuffers package checks nothing, so a bad offset shows only when it is followed.
        raise InputError("it is damaged or truncated: it points beyond its own end") from None


def _name(enumeration: type, value: int) -> str:
    names = (name for name, each in vars(enumeration).items() if each == value)
    return next(names, f"number {value}")


def _text(name: bytes | None) -> str:
    decoded = (name or b"").decode(errors="replace")
    return "".join(each if each.isprintable() else "?" for each in decoded)


def _list(vector: NDArray[Any] | int) -> list[Any]:
    """The package gives 0 for a vector that is absent."""
    return [] if isinstance(vector, int) else list(vector.tolist())


def _item(table: Any, vector: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{vector}Length")():
        raise InputError(f"the file is damaged: its {vector} have no number {index}")
    return getattr(table, vector)(index)


class _Reader:
    """A model's tensors, by number."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._model = tflite.Model.GetRootAs(data, 0)
        if (version := self._model.Version()) != _SCHEMA_VERSION:
            raise InputError(f"its schema has version {version}, not {_SCHEMA_VERSION}")
        self._main = _item(self._model, "Subgraphs", 0)
        self._tensors: dict[int, Tensor] = {}

    def graph(self) -> Graph:
        main = self._main
        nodes = [self._node(index) for index in range(main.OperatorsLength())]
        inputs, outputs = (
            [self.tensor(index) for index in _list(indices)]
            for indices in (main.InputsAsNumpy(), main.OutputsAsNumpy())
        )
        return Graph(inputs, nodes, outputs)

    def tensor(self, index: int) -> Tensor:
        """An operand with one scale, which is a constant if the file holds its values."""
        if index not in self._tensors:
            name, shape, values = self._read(index, "INT8")
            scales, zeros, _ = self._quantisation(index)
            if len(scales) != 1 or len(zeros) != 1:
                raise InputError(f"tensor {name!r} has {len(scales)} scales, and must have one")
            self._tensors[index] = Tensor(name, shape, scales[0], zeros[0], values)
        return self._tensors[index]

    def constant(self, index: int, kind: str) -> NDArray[Any]:
        name, _, values = self._read(index, kind)
        if values is None:
            raise InputError(f"tensor {name!r} must be a constant")
        return values

    def weights(self, index: int, axis: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Their values and their scales, which may differ along `axis`."""
        values = self.constant(index, "INT8")
        scales, zeros, along = self._quantisation(index)
        if not scales or any(zeros) or (scales[1:] and along != axis):
            raise InputError(
                f"tensor {self._read(index, 'INT8')[0]!r} must have zero point 0, and one scale or "
                "one for each output channel"
            )
        return values, np.array(scales)

    def _node(self, index: int) -> Node:
        operator = self._main.Operators(index)
        code = _item(self._model, "OperatorCodes", operator.OpcodeIndex())
        kind = _name(tflite.BuiltinOperator, code.BuiltinCode())
        if kind == "CUSTOM":
            kind = f"CUSTOM {_text(code.CustomCode())!r}"
        label = f"operator {index + 1} ({kind})"
        if kind not in _OPERATORS:
            advice = f"the operators that run are {', '.join(_OPERATORS)}"
            if kind in ("QUANTIZE", "DEQUANTIZE"):
                advice = "convert the model with int8 weights, inputs and outputs"
            raise InputError(f"{label} is not supported: {advice}")
        with naming(label):
            make = _OPERATORS[kind](_Operator(self, operator))
        with naming(f"operator {index + 1}"):
            return make(kind)

    def _read(self, index: int, kind: str) -> tuple[str, tuple[int, ...], NDArray[Any] | None]:
        """A tensor's name, its shape and any values, if it has the type `kind`."""
        tensor = _item(self._main, "Tensors", index)
        name, shape = _text(tensor.Name()) or str(index), tuple(_list(tensor.ShapeAsNumpy()))
        if (found := _name(tflite.TensorType, tensor.Type())) != kind:
            raise InputError(
                f"tensor {name!r} is {found.lower()}, and must be {kind.lower()}: only models "
                "that are fully quantised to int8 run"
            )
        if tensor.Sparsity() or tensor.IsVariable():
            raise InputError(f"tensor {name!r} is sparse or a variable, which is not supported")
        buffer = _item(self._model, "Buffers", tensor.Buffer())
        # A large model keeps its constants after the flatbuffer.
        data = self._data[buffer.Offset() : buffer.Offset() + buffer.Size()]
        if buffer.DataLength():
            data = buffer.DataAsNumpy().tobytes()
        if not data and not buffer.Size():
            return name, shape, None
        dtype = np.dtype(kind.lower()).newbyteorder("<")
        if min(shape, default=1) < 1 or len(data) != math.prod(shape) * dtype.itemsize:
            raise InputError(
                f"the file is damaged: tensor {name!r} of shape {shape} has {len(data):,} bytes"
            )
        return name, shape, np.frombuffer(data, dtype).reshape(shape)

    def _quantisation(self, index: int) -> tuple[list[float], list[int], int]:
        """A tensor's scales and zero points, and the axis along which they differ."""
        table = self._main.Tensors(index).Quantization()
        if table is None:
            return [], [], 0
        scales, zeros = _list(table.ScaleAsNumpy()), _list(table.ZeroPointAsNumpy())
        return scales, zeros, table.QuantizedDimension()


class _Operator:
    """One operator's operands and options."""

    def __init__(self, reader: _Reader, table: Any) -> None:
        self.reader, self._table = reader, table
        self._inputs, outputs = _list(table.InputsAsNumpy()), _list(table.OutputsAsNumpy())
        if len(outputs) != 1:
            raise InputError(f"it has {len(outputs)} outputs, and must have one")
        self.x, self.output = reader.tensor(self.input(0)), reader.tensor(outputs[0])

    def input(self, position: int) -> int:
        index: int = self._inputs[position] if position < len(self._inputs) else _ABSENT
        return index

    def bias(self) -> NDArray[Any] | int:
        index = self.input(2)
        return 0 if index == _ABSENT else self.reader.constant(index, "INT32").ravel()

    def options(self, name: str, *, optional: bool = False) -> Any:
        """Its table of options. One that may be absent then has every default."""
        table, options = self._table.BuiltinOptions(), getattr(tflite, name)()
        if table and self._table.BuiltinOptionsType() == getattr(tflite.BuiltinOptions, name):
            options.Init(table.Bytes, table.Pos)
        elif optional:
            options.Init(struct.pack("<HHi", 4, 4, 4), 4)
        else:
            raise InputError(f"the file is damaged: the operator has no {name}")
        return options

    def clamp(self, options: Any) -> Pair:
        """The stored values that the fused activation lets through."""
        name = _name(tflite.ActivationFunctionType, options.FusedActivationFunction())
        if name not in _BOUNDS:
            raise InputError(f"the fused activation {name} is not supported")
        with np.errstate(over="ignore"):
            steps = np.array(_BOUNDS[name], np.float32) / np.float32(self.output.scale)
        rounded = np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64))
        low, high = np.clip(rounded + self.output.zero_point, -128, 127).astype(int).tolist()
        return low, high

    def window(self, options: Any, spans: Sequence[int]) -> dict[str, Any]:
        """The stride, the padding and the clamp, for a window that spans so many pixels."""
        stride = options.StrideH(), options.StrideW()
        kind = _name(tflite.Padding, options.Padding())
        if kind not in ("SAME", "VALID") or min(stride) < 1:
            raise InputError(f"padding {kind} with stride {stride} is not allowed")
        axes = zip(self.x.shape[1:3], spans, stride, strict=False)
        totals = [max(span - (size - 1) % step - 1, 0) for size, span, step in axes]
        padding = tuple((total // 2, total - total // 2) for total in totals)
        fields = {"stride": stride, "clamp": self.clamp(options)}
        return fields | {"padding": padding} if kind == "SAME" else fields


_Maker = Callable[[str], Node]
"""Makes a node, given its name."""


def _conv(operator: _Operator, *, depthwise: bool) -> _Maker:
    weights, scales = operator.reader.weights(operator.input(1), 3 if depthwise else 0)
    if weights.ndim != 4 or (depthwise and len(weights) != 1):
        raise InputError(f"its weights cannot have shape {weights.shape}")
    options = operator.options("DepthwiseConv2DOptions" if depthwise else "Conv2DOptions")
    dilation = options.DilationHFactor(), options.DilationWFactor()
    spans = [(size - 1) * step + 1 for size, step in zip(weights.shape[1:3], dilation, strict=True)]
    weights = weights.swapaxes(0, 3) if depthwise else weights
    fields = operator.window(options, spans)
    fields.update(dilation=dilation, bias=operator.bias())
    return lambda name: Conv(name, operator.x, operator.output, weights, scales, **fields)


def _dense(operator: _Operator) -> _Maker:
    weights, scales = operator.reader.weights(operator.input(1), 0)
    options = operator.options("FullyConnectedOptions", optional=True)
    if options.WeightsFormat():
        raise InputError("shuffled weights are not supported")
    bias, clamp = operator.bias(), operator.clamp(options)
    return lambda name: Dense(name, operator.x, operator.output, weights, scales, bias, clamp=clamp)


def _add(operator: _Operator) -> _Maker:
    other = operator.reader.tensor(operator.input(1))
    clamp = operator.clamp(operator.options("AddOptions", optional=True))
    return lambda name: Add(name, operator.x, operator.output, other, clamp=clamp)


def _pool(kind: type[Pool], operator: _Operator) -> _Maker:
    options = operator.options("Pool2DOptions")
    window = options.FilterHeight(), options.FilterWidth()
    fields = operator.window(options, window)
    return lambda name: kind(name, operator.x, operator.output, window, **fields)


def _reshape(operator: _Operator) -> _Maker:
    return lambda name: Reshape(name, operator.x, operator.output)


def _softmax(operator: _Operator) -> _Maker:
    beta = operator.options("SoftmaxOptions").Beta()
    return lambda name: Softmax(name, operator.x, operator.output, beta)


_OPERATORS: dict[str, Callable[[_Operator], _Maker]] = {
    "ADD": _add,
    "AVERAGE_POOL_2D": partial(_pool, AveragePool),
    "CONV_2D": partial(_conv, depthwise=False),
    "DEPTHWISE_CONV_2D": partial(_conv, depthwise=True),
    "FULLY_CONNECTED": _dense,
    "MAX_POOL_2D": partial(_pool, MaxPool),
    "RESHAPE": _reshape,
    "SOFTMAX": _softmax,
}
