"""Reading an `.onnx` file and its external data."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from systolica_hw.spec.errors import InputError
from systolica_hw.support.names import printable

__all__ = ["parse_model"]


def parse_model(data: bytes, folder: Path) -> onnx.ModelProto:
    """The model, with the values that it keeps in other files of its folder."""
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise InputError("it is damaged or truncated, or is no ONNX model") from None
    if not (model.graph.output and model.opset_import):
        raise InputError(
            "it is damaged or truncated, or is no ONNX model" if data else "it is empty"
        )
    _check_names(model.graph)
    try:
        external = filter(uses_external_data, model.graph.initializer)
        for name in dict.fromkeys(ExternalDataInfo(tensor).location for tensor in external):
            if not (folder / name).exists():
                raise InputError(f"its weights are in {printable(name)!r}: put that file beside it")
        onnx.load_external_data_for_model(model, str(folder))
    except InputError:
        raise
    except (onnx.checker.ValidationError, OSError, ValueError, TypeError) as error:
        raise InputError(f"its external data cannot be read: {printable(str(error))}") from None
    return model


def _check_names(graph: onnx.GraphProto) -> None:
    """Protobuf gives bytes for text that is not UTF-8."""
    names = [each.name for each in (*graph.input, *graph.output, *graph.initializer)]
    for node in graph.node:
        names += node.name, node.op_type, node.domain, *node.input, *node.output
    if not all(isinstance(name, str) for name in names):
        raise InputError("it is damaged: a name is not text")
