"""Simplification: a node takes over the work of the one before it, where that costs it nothing.

So a convolution absorbs its padding, tables compose, and transpositions cancel or move into
weights. Nodes whose results are then read by nothing are dropped.
"""

from ...errors import naming
from ...ir import Node, Tensor
from ..compilation import Compilation
from ..op import Op

__all__ = ["run", "show"]


def run(work: Compilation) -> Compilation:
    """Replace each node by its `simplified` form, for as long as it has one."""
    if not work.target.fuse:
        return work
    producers: dict[Tensor, Node] = {}
    layers: dict[Node, int] = {}
    for node, layer in work.layers.items():
        with naming(work.label(node)):
            while isinstance(node, Op) and (simpler := node.simplified(producers)):
                node = simpler
        layers[node] = layer
        if isinstance(node, Op) and node.in_place:
            # No later node can take over the work of one whose input is gone.
            producers = {t: each for t, each in producers.items() if node.x not in each.inputs}
        producers |= dict.fromkeys(node.outputs, node)
    wanted = {*work.graph.outputs, *work.graph.updates.values()}
    for node in reversed(list(layers)):
        if wanted.isdisjoint(node.outputs):
            del layers[node]
        else:
            wanted.update(node.inputs)
    return work.rewritten(layers, {})


def show(work: Compilation) -> str:
    """The graph."""
    return str(work.graph)
