"""Models as users give them: a graph, a compiled model, or the path of a file."""

from collections.abc import Sequence
from os import PathLike

from systolica_hw.spec.chips import ONE_CHIP
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress
from systolica_hw.support.files import as_path

from ..compiler.executable import Executable
from ..compiler.pipeline import compile_graph
from ..compiler.target import Target
from ..ir import Graph
from ..runtime.settings import ConfigLike, as_config, as_mapping, as_memory
from .images import Normalisation
from .model_file import ModelFile, as_shapes
from .samples import SamplesLike

__all__ = [
    "SUFFIXES",
    "ModelLike",
    "Names",
    "Numbers",
    "Shapes",
    "compile",
    "is_transformer",
    "open_model",
    "read_model",
]

ModelLike = Graph | Executable | str | PathLike[str]
Names = str | Sequence[str] | None
Numbers = float | Sequence[float] | None
Shapes = Sequence[Sequence[int] | None]

SUFFIXES = (".tflite", ".onnx", ".sy")


def compile(
    model: Graph | str | PathLike[str],
    config: ConfigLike = None,
    memory: MemoryModel | None = None,
    *,
    fuse: bool = True,
    outputs: Names = None,
    shapes: Shapes = (),
    calibrate: SamplesLike | None = None,
    mean: Numbers = None,
    scale: Numbers = None,
    mapping: str = "data",
    repeat: int = 1,
) -> Executable:
    """Compile a graph, or a model's file, for one configuration.

    The model must fit `memory`, whose speed its schedules are chosen for; it runs with any other.
    Without `fuse`, every result goes through main memory. With `mapping="pipeline"`, the program
    streams `repeat` inputs through the cores, and its inputs and outputs have a further first axis
    of that size. The rest is as for `read_model`.
    """
    config, memory = as_config(config), as_memory(memory)
    graph = read_model(
        model, outputs=outputs, shapes=shapes, calibrate=calibrate, mean=mean, scale=scale
    )
    with progress.task("Compiling the model"):
        target = Target(config, memory, fuse=bool(fuse))
        if as_mapping(mapping) == "pipeline":
            from ..compiler.linked.streaming import Pipeline

            executable = Pipeline(graph, target, ONE_CHIP).executable(repeat)
        elif repeat != 1:
            raise InputError(
                "only a pipeline is compiled for several inputs: use --mapping pipeline"
            )
        else:
            executable = compile_graph(graph, target)
        executable.check(config, memory)
        return executable._kept()


def read_model(
    path: Graph | str | PathLike[str],
    *,
    outputs: Names = None,
    shapes: Shapes = (),
    calibrate: SamplesLike | None = None,
    mean: Numbers = None,
    scale: Numbers = None,
) -> Graph:
    """The graph of a `.tflite` or `.onnx` file, or an error with every operator that cannot run.

    `outputs` names the tensors to end at. `shapes` has one for each input, to settle open sizes.
    `calibrate` has samples with which to quantise a float ONNX model: an array whose first axis is
    the batch, arrays by name, a file of either, or a folder of images, which are taken as
    `(pixel - mean) / scale`.
    """
    shapes = as_shapes(shapes)
    opened = open_model(path, outputs, calibrate, Normalisation(mean, scale))
    if isinstance(opened, Executable):
        raise InputError("the model is compiled already, and does not keep its source")
    graph = opened if isinstance(opened, Graph) else opened.graph(shapes)
    for tensor, shape in zip(graph.inputs, shapes, strict=False):
        if shape is not None:
            tensor.check_array(tuple(shape), tensor.dtype)
    return graph


def is_transformer(model: object) -> bool:
    """Whether it is `hf:NAME_OR_FOLDER`."""
    return isinstance(model, str) and model[:3].lower() == "hf:"


def open_model(
    model: ModelLike,
    outputs: Names = None,
    calibrate: SamplesLike | None = None,
    normalisation: Normalisation | None = None,
) -> Graph | Executable | ModelFile:
    """Read a file, if that is what was given. One whose name ends in `.sy` is a compiled model."""
    if is_transformer(model):
        raise InputError(
            f"{model} is several programs, which the host patches for each token, and not one to "
            "compile or export: run it, or give it to `load_model`"
        )
    if isinstance(model, str | PathLike) and as_path(model).suffix.lower() == ".sy":
        model = Executable.load(model)
    if not isinstance(model, Graph | Executable):
        return ModelFile(model, outputs=outputs, calibrate=calibrate, normalisation=normalisation)
    if outputs or calibrate is not None:
        kind = "a Graph" if isinstance(model, Graph) else "a compiled model"
        raise InputError(
            f"{kind} takes neither outputs nor calibration: a .tflite or .onnx file does"
        )
    return model
