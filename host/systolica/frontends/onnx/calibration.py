"""Quantising a float model with ONNX Runtime's quantiser, and running the float model itself."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx.numpy_helper import to_array
from onnxruntime import quantization

from systolica_hw.spec.errors import Error, InputError
from systolica_hw.support.names import printable

from ..translation.source import Source
from ..translation.translate import needed
from .elementwise import UNARY

__all__ = ["FloatModel", "cut", "quantise"]

Feeds = Mapping[str, NDArray[Any]]

_PER_CHANNEL_OPSET = 13
_CHAINED = {*UNARY, "Div", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "Pow"}
"""These join a table, so nothing is gained by rounding between them."""
_QUANTISER_OPTIONS = {
    # Pools and moves get quantised inputs even where a table comes before them.
    "ForceQuantizeNoInputCheck": True,
    # Every range is widened to hold zero, so it cannot stand in for a Clip whose own does not.
    "QDQKeepRemovableActivations": True,
}


@dataclass(frozen=True)
class FloatModel:
    """Gives a float model's outputs for its inputs, from ONNX Runtime."""

    data: bytes = field(repr=False)

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        with _runtime("run the float model"):
            session = onnxruntime.InferenceSession(self.data, _options())
            names = (each.name for each in session.get_inputs())
            return list(session.run(None, dict(zip(names, inputs, strict=True))))


def cut(model: onnx.ModelProto, source: Source, outputs: Sequence[str]) -> onnx.ModelProto:
    """The part of a model that some outputs need."""
    operators, inputs = needed(source, outputs)
    nodes = [model.graph.node[position] for position in operators]
    read = {key for node in nodes for key in node.input}
    graph = onnx.helper.make_graph(
        nodes,
        model.graph.name or "model",
        [each for each in model.graph.input if each.name in inputs],
        list(map(onnx.helper.make_empty_tensor_value_info, outputs)),
        [each for each in model.graph.initializer if each.name in read],
    )
    return onnx.helper.make_model(
        graph,
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        functions=model.functions,
    )


def quantise(model: onnx.ModelProto, samples: Iterator[Feeds]) -> onnx.ModelProto:
    """Its QDQ form: int8 throughout, with a scale for each channel of weights.

    ONNX Runtime first folds batch norms and constants. Ranges are the extremes that it then sees.
    """

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Feeds | None:
            return next(samples, None)

    with TemporaryDirectory(prefix="systolica-") as folder, _runtime("quantise it"):
        folded, result = (Path(folder, name) for name in ("folded.onnx", "quantised.onnx"))
        options = _options()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        # That fusion turns `x * (1 / y)` into a division of two tensors, which cannot run.
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, disabled_optimizers=["DivMulFusion"]
        )
        model = onnx.load(folded)
        if next(x.version for x in model.opset_import if not x.domain) < _PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
        ends = {each.name for each in model.graph.output}
        # The quantiser gives a Relu's range to a tensor that nothing else reads, and it leaves an
        # input alone that only a table reads. A second reader prevents both at the model's edges.
        read = {key for node in model.graph.node for key in node.input}
        for key in sorted(read & {*ends, *(each.name for each in model.graph.input)}):
            model.graph.node.append(onnx.helper.make_node("Identity", [key], [f"{key} kept"]))
        kinds = {
            node.op_type
            for node in model.graph.node
            if node.op_type not in _CHAINED or not ends.isdisjoint(node.output)
        }
        onnx.save(model, folded)
        quantization.quantize_static(
            folded,
            result,
            Reader(),
            op_types_to_quantize=sorted(kinds),
            per_channel=True,
            extra_options=_QUANTISER_OPTIONS,
        )
        return _finite(onnx.load(result))


def _finite(model: onnx.ModelProto) -> onnx.ModelProto:
    for tensor in model.graph.initializer:
        if tensor.name.endswith("_scale") and not np.isfinite(to_array(tensor)).all():
            name = printable(tensor.name.removesuffix("_scale"))
            raise InputError(f"tensor {name!r} holds NaN or an infinity, which int8 cannot hold")
    return model


def _options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return options


@contextmanager
def _runtime(task: str) -> Iterator[None]:
    """ONNX Runtime's advice is not the user's to follow, and its errors share no base class."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Error:
        raise
    except Exception as error:
        cause = printable(" ".join(str(error).split()))
        raise InputError(f"ONNX Runtime cannot {task}: {cause}") from error
    finally:
        logging.disable(disabled)
