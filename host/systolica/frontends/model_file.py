"""A `.tflite` or `.onnx` file that has been read, and can give a graph for any open sizes."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support.extras import require_extra
from systolica_hw.support.files import as_path, read_file
from systolica_hw.support.names import printable

from ..errors import naming
from ..ir import Graph, Shape, evaluate
from ..runtime.arrays import as_shape
from .images import Normalisation
from .samples import Samples, SamplesLike

if TYPE_CHECKING:
    from .onnx.source import OnnxSource
    from .translation.source import Source
    from .translation.translate import Translation

__all__ = ["ModelFile", "as_shapes", "relative_error"]

_COMPARED_SAMPLES = 4


class ModelFile:
    """`outputs` ends the model at other tensors, and `calibrate` quantises a float ONNX model."""

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        outputs: str | Sequence[str] | None = None,
        calibrate: SamplesLike | None = None,
        normalisation: Normalisation | None = None,
    ) -> None:
        from .translation.translate import needed

        if not isinstance(path, str | PathLike):
            raise InputError(f"a model must be a path or a Graph, not {type(path).__name__}")
        self.path = as_path(path)
        self.float_model: Callable[..., list[NDArray[Any]]] | None = None
        """What it was before it was calibrated."""
        self.samples: Samples | None = None
        source = _read(self.path)
        with naming(str(self.path)):
            self._outputs = _keys(source, outputs) if outputs else source.outputs
            self._keys = needed(source, self._outputs)[1]
            self.inputs = list(map(source.declared, self._keys))
            if calibrate is not None:
                _check_float(source, self.path.suffix.lower())
        self._source = self._quantised = source
        if calibrate is not None:
            self.samples = Samples(calibrate, self.inputs, normalisation or Normalisation())
            self._quantised = self._calibrated(source, self.samples)  # type: ignore[arg-type]

    def translated(self, shapes: Sequence[Sequence[int] | None] = ()) -> "Translation":
        """What becomes of each operator, given the shapes of any first inputs."""
        from .translation.translate import needed, translate

        given = as_shapes(shapes) or list(self.samples.shapes if self.samples else ())
        with naming(str(self.path)):
            found = translate(
                self._quantised, self._outputs, dict(zip(self._keys, given, strict=False))
            )
        if self._quantised is self._source:
            return found
        from .onnx.origins import in_float_terms

        return in_float_terms(found, needed(self._source, self._outputs)[0])

    def graph(self, shapes: Sequence[Sequence[int] | None] = ()) -> Graph:
        """Its graph, or an error with every operator that cannot run."""
        translation = self.translated(shapes)
        with naming(str(self.path)):
            return translation.whole()

    def spelled(self, keys: Sequence[str]) -> list[str]:
        """What `outputs` calls some tensors."""
        return [printable(self._source.spelled(key)) for key in keys if key]

    def takes(self, shapes: Sequence[Shape]) -> bool:
        """Whether inputs of some shapes differ from the file's only in open sizes."""
        return len(shapes) == len(self.inputs) and all(
            each.takes(shape) for each, shape in zip(self.inputs, shapes, strict=True)
        )

    def calibration_error(self) -> float | None:
        """That of the graph's reference against the float model, on the first few samples."""
        if not (self.samples and self.float_model):
            return None
        graph, results, reals = self.graph(), list[Any](), list[Any]()
        for inputs in islice(self.samples, _COMPARED_SAMPLES):
            values = evaluate(graph, *inputs)
            results += (values[tensor] for tensor in graph.outputs)
            reals += self.float_model(*inputs)
        return relative_error(results, reals)

    def _calibrated(self, source: "OnnxSource", samples: Samples) -> "Source":
        from .onnx.calibration import FloatModel, cut, quantise
        from .onnx.source import OnnxSource

        model = cut(source.model, source, self._outputs)
        self.float_model = FloatModel(model.SerializeToString())
        feeds = (dict(zip(self._keys, arrays, strict=True)) for arrays in samples)
        with naming(str(self.path)):
            return OnnxSource(quantise(model, feeds))


def as_shapes(shapes: Sequence[Sequence[int] | None]) -> list[Shape | None]:
    """A user's shapes for a model's first inputs, each of which may be `None`."""
    if not isinstance(shapes, Iterable):
        raise InputError(f"shapes = {shapes!r} is not allowed: give a list with each input's")
    return [None if shape is None else as_shape(shape) for shape in shapes]


def relative_error(results: Sequence[NDArray[Any]], reals: Sequence[NDArray[Any]]) -> float:
    """The RMS of the differences, relative to that of the real values."""
    given, wanted = (np.concat(each, axis=None, dtype=np.float64) for each in (results, reals))
    return float(np.linalg.norm(given - wanted) / (np.linalg.norm(wanted) or 1))


def _read(path: Path) -> "Source":
    if path.suffix.lower() == ".onnx":
        require_extra("an .onnx model", "onnx", "onnx", "onnxruntime")
        from .onnx.file import parse_model
        from .onnx.source import OnnxSource

        data = read_file(path)
        with naming(str(path)):
            return OnnxSource(parse_model(data, path.parent))
    require_extra("a .tflite model", "tflite", "tflite")
    from .tflite.source import TfliteSource

    data = read_file(path)
    with naming(str(path)):
        return TfliteSource(data)


def _check_float(source: "Source", suffix: str) -> None:
    if not source.float_remedy:
        raise InputError("it is quantised already, so there is nothing to calibrate")
    if suffix != ".onnx":
        raise InputError("only an ONNX model can be calibrated: export it to that")


def _keys(source: "Source", names: str | Sequence[str]) -> list[str]:
    """A name that no tensor has may be several, between commas."""
    keys = []
    for text in [names] if isinstance(names, str) else map(str, names):
        for name in [text] if source.find(text) else filter(None, map(str.strip, text.split(","))):
            if not (key := source.find(name)):
                known = [source.declared(k).name for each in source.operators for k in each.outputs]
                close = difflib.get_close_matches(name, known, 1)
                advice = (
                    f"did you mean {close[0]!r}?" if close else "`systolica inspect` lists them"
                )
                raise InputError(f"it has no tensor {name!r}: {advice}")
            keys.append(key)
    if not keys:
        raise InputError("no outputs are named")
    return list(dict.fromkeys(keys))
