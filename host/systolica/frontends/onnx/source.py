"""An ONNX model, ready to be translated."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from systolica_hw.spec.errors import InputError
from systolica_hw.support.names import printable

from ..translation.source import Call, Declared, Operator, Source
from ..translation.values import Numbers, Value
from . import elementwise, layers, movement, quantised  # noqa: F401 (They enter their converters.)
from .call import CONVERTERS, OnnxCall

__all__ = ["CONVERTERS", "OnnxSource"]

_STANDARD = "", "ai.onnx"
_UNFOLDED = "DequantizeLinear", "If", "Loop", "Scan"
"""Weights keep their integers, and control flow need not end."""
_DYNAMIC = "DynamicQuantize", "MatMulIntegerToFloat", "MatMulNBits"


class OnnxSource(Source):
    """A tensor's key is its name."""

    ties_even = True

    def __init__(self, model: onnx.ModelProto) -> None:
        graph, self.model = model.graph, model
        versions = {each.domain or "ai.onnx": each.version for each in model.opset_import}
        self._opset = versions.get("ai.onnx", 1)
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self.operators = list(map(_operator, graph.node))
        self._nodes = {node.output[0]: node for node in graph.node if node.output}
        self.inputs = [each.name for each in graph.input if each.name not in self._constants]
        self.outputs = [each.name for each in graph.output]
        inferred = graph
        # Inferred shapes only stand in after an operator that cannot run, and name outputs' types.
        with suppress(Exception):
            inferred = onnx.shape_inference.infer_shapes(model).graph
        declared = *inferred.value_info, *inferred.output, *graph.input
        self._types = {each.name: each.type.tensor_type for each in declared}
        self._known = {*self.inputs, *(key for each in self.operators for key in each.outputs)}

    def declared(self, key: str) -> Declared:
        shape, dtype = None, np.dtype(np.float32)
        if given := self._types.get(key):
            with suppress(KeyError):
                dtype = helper.tensor_dtype_to_np_dtype(given.elem_type)
            if given.HasField("shape"):
                shape = tuple(
                    size.dim_value if size.dim_value > 0 else None for size in given.shape.dim
                )
        numbers = self._input_numbers(key) if key in self.inputs and dtype.itemsize == 1 else ()
        return Declared(printable(key), shape, Numbers(*numbers)._replace(dtype=dtype))

    def constant(self, key: str) -> NDArray[Any] | None:
        if key not in self._constants:
            return None
        try:
            return numpy_helper.to_array(self._constants[key])
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"the file is damaged: tensor {printable(key)!r}: {error}") from None

    def check_kind(self, operator: Operator) -> None:
        if operator.kind.startswith(_DYNAMIC):
            raise InputError(
                "it works on floats whose scales depend on the data: give the float model, with "
                "--calibrate"
            )
        if operator.kind not in CONVERTERS:
            raise InputError("it is not supported")

    def convert(self, call: Call) -> Sequence[Value]:
        operator = call.operator
        node = self._nodes[operator.outputs[0]]
        plain = all(each is None or isinstance(each, np.ndarray) for each in call.inputs)
        fixed = not operator.kind.startswith(("Random", *_UNFOLDED))
        if plain and fixed and node.domain in _STANDARD:
            return self._folded(node, call)
        self.check_kind(operator)
        try:
            results = CONVERTERS[operator.kind](
                OnnxCall(call.b, operator, call.inputs, self._opset)
            )
        except InputError:
            raise
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise InputError(f"its inputs and attributes do not suit each other: {error}") from None
        return results if isinstance(results, list) else [results]

    def find(self, name: str) -> str | None:
        return name if name in self._known else None

    @property
    def float_remedy(self) -> str | None:
        marks = "Quantize", "Dequantize", "QLinear", "QGemm", "Integer"
        if any(mark in each.kind for each in self.operators for mark in marks):
            return None
        ends = *self.inputs, *self.outputs
        floats = any(self.declared(key).numbers.dtype.kind == "f" for key in ends)
        return "It is a float model: add --calibrate SAMPLES to quantise it" if floats else None

    def _input_numbers(self, key: str) -> tuple[Any, ...]:
        """ONNX gives a tensor no scale, so an input takes that of its first reader."""
        for operator in self.operators:
            if operator.kind.startswith(("Deq", "QLinear", "QGemm")) and key in operator.inputs[:1]:
                given = [self.constant(each) for each in operator.inputs[1:3] if each]
                known = tuple(x.item() for x in given if x is not None and x.size == 1)
                return known if len(known) == len(given) else ()
        return ()

    def _folded(self, node: onnx.NodeProto, call: Call) -> list[Value]:
        """Shapes and other constants are computed now, by ONNX's own reference."""
        from onnx.reference import ReferenceEvaluator

        feeds = {key: x for key, x in zip(node.input, call.inputs, strict=True) if key}
        inputs, outputs = [
            [helper.make_empty_tensor_value_info(key) for key in keys if key]
            for keys in (feeds, node.output)
        ]
        graph = helper.make_graph([node], "constants", inputs, outputs)
        try:
            with warnings.catch_warnings(action="ignore"):
                results = ReferenceEvaluator(graph, {"": self._opset}).run(None, feeds)
            return [np.asarray(each) for each in results]
        except Exception as error:  # The reference raises whatever NumPy does.
            cause = printable(str(error).partition("\n")[0])
            raise InputError(f"its constants cannot be computed: {cause}") from None


def _operator(node: onnx.NodeProto) -> Operator:
    known = node.domain in (*_STANDARD, "com.microsoft")
    kind = printable(node.op_type if known else f"{node.domain}.{node.op_type}")
    options = {}
    for attribute in node.attribute:
        with suppress(ValueError):
            value = helper.get_attribute_value(attribute)
            options[attribute.name] = (
                value.decode(errors="replace") if isinstance(value, bytes) else value
            )
    return Operator(
        kind, printable(node.name) or kind, list(node.input), list(node.output), options
    )
