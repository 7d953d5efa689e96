"""The released names for graphs. They now live in `systolica` and `systolica.ops`."""

from os import PathLike

from systolica_hw.spec.memory_model import MemoryModel

from .device import Model, NodeCost
from .frontends.models import compile, read_model
from .ir import Graph, Node, Tensor, evaluate
from .ops import Activation, Add, AveragePool, Conv, Dense, LayerNorm, MaxPool, Reshape, Softmax
from .runtime.settings import ConfigLike

__all__ = [
    "Activation",
    "Add",
    "AveragePool",
    "Conv",
    "Dense",
    "Graph",
    "LayerNorm",
    "MaxPool",
    "Model",
    "Node",
    "NodeCost",
    "Reshape",
    "Softmax",
    "Tensor",
    "check",
    "evaluate",
    "predict",
    "read_tflite",
]


def read_tflite(path: str | PathLike[str]) -> Graph:
    """As `systolica.read_model`."""
    return read_model(path)


def check(
    graph: Graph, config: ConfigLike = None, memory: MemoryModel | None = None, *, fuse: bool = True
) -> None:
    """Raise what `systolica.compile` would."""
    compile(graph, config, memory, fuse=fuse)


def predict(
    graph: Graph,
    config: ConfigLike = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
    *,
    fuse: bool = True,
) -> list[NodeCost]:
    """`Executable.predict_layers`, with each cost beside its node."""
    costs = compile(graph, config, memory, fuse=fuse).predict_layers(memory, serial)
    return [
        NodeCost(node, cost.cycles, cost.bytes_read, cost.bytes_written, cost.commands)
        for node, cost in zip(graph.nodes, costs, strict=True)
    ]
