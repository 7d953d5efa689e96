"""The edges: the host converts from and to float32 at a graph's inputs and outputs."""

from collections import Counter
from dataclasses import replace

from ...ir import Graph
from ..compilation import Compilation
from ..conversions import Dequantise, Quantise

__all__ = ["run", "show"]


def run(work: Compilation) -> Compilation:
    """Put the integer tensor in the place of each such input or output."""
    graph = work.graph
    readers = Counter(tensor for node in graph.nodes for tensor in node.inputs)
    readers.update(graph.updates.values())
    inputs, outputs = set(graph.inputs), set(graph.outputs)
    taken = {
        node.x: node
        for node in graph.nodes
        if isinstance(node, Quantise) and node.x in inputs - outputs and readers[node.x] == 1
    }
    given = {
        node.output: node
        for node in graph.nodes
        if isinstance(node, Dequantise) and not readers[node.output]
    }
    hosts = {*taken.values(), *given.values()}
    layers = {node: layer for node, layer in work.layers.items() if node not in hosts}
    inside = Graph(
        [taken[tensor].output if tensor in taken else tensor for tensor in graph.inputs],
        list(layers),
        [given[tensor].x if tensor in given else tensor for tensor in graph.outputs],
        graph.updates,
    )
    even = frozenset(tensor for tensor, node in taken.items() if node.ties_even)
    return replace(work, graph=inside, layers=layers, ties_even=even)


def show(work: Compilation) -> str:
    """What the host converts."""
    source, graph = work.source, work.graph
    pairs = (
        *zip(source.inputs, graph.inputs, strict=True),
        *zip(graph.outputs, source.outputs, strict=True),
    )
    lines = (f"the host converts {old} to {new}" for old, new in pairs if old is not new)
    return "\n".join(lines) or "the host converts nothing"
