"""Models as users give them: a graph, a compiled model, or the path of either's file."""

from importlib.util import find_spec
from os import PathLike

from systolica_hw.spec.errors import InputError, MissingExtraError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress
from systolica_hw.support.files import as_path, read_file

from ..compiler.executable import Executable
from ..compiler.pipeline import compile_graph
from ..compiler.target import Target
from ..errors import naming
from ..ir import Graph
from ..runtime.settings import ConfigLike, as_config, as_memory

__all__ = ["SUFFIXES", "ModelLike", "compile", "open_model", "read_tflite"]

ModelLike = Graph | Executable | str | PathLike[str]

SUFFIXES = (".tflite", ".sy")


def compile(
    model: Graph | str | PathLike[str],
    config: ConfigLike = None,
    memory: MemoryModel | None = None,
    *,
    fuse: bool = True,
) -> Executable:
    """Compile a graph, or a model's file, for one configuration.

    The model must fit `memory`, whose speed its schedules are chosen for; it runs with any other.
    Without `fuse`, every result goes through main memory.
    """
    config, memory, graph = as_config(config), as_memory(memory), open_model(model)
    if isinstance(graph, Executable):
        raise InputError("the model is compiled already, and does not keep its source")
    with progress.task("Compiling the model"):
        executable = compile_graph(graph, Target(config, memory, fuse=bool(fuse)))
        executable.check(config, memory)
        return executable._kept()


def open_model(model: ModelLike) -> Graph | Executable:
    """Read a file, if that is what was given. One whose name ends in `.sy` is a compiled model."""
    if isinstance(model, Graph | Executable):
        return model
    if isinstance(model, str | PathLike) and as_path(model).suffix.lower() == ".sy":
        return Executable.load(model)
    return read_tflite(model)


def read_tflite(path: str | PathLike[str]) -> Graph:
    """The graph of a `.tflite` model that is fully quantised to int8."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"a model must be a path or a Graph, not {type(path).__name__}")
    if not find_spec("tflite"):
        raise MissingExtraError("a .tflite model", "tflite")
    from .tflite.reader import parse_tflite

    data = read_file(file := as_path(path))
    with naming(str(file)):
        return parse_tflite(data)
