"""Constant folding: a node that reads only constants is computed once, here, by its reference."""

from dataclasses import replace

from ...errors import naming
from ...ir import Tensor
from ..compilation import Compilation

__all__ = ["run", "show"]


def run(work: Compilation) -> Compilation:
    """Replace the outputs of such nodes by constants."""
    folded: dict[Tensor, Tensor] = {}
    kept = {}
    for node, layer in work.layers.items():
        inputs = [folded.get(tensor, tensor) for tensor in node.inputs]
        arrays = [each.values for each in inputs if each.values is not None and not each.state]
        if len(arrays) < len(inputs):
            kept[node] = layer
            continue
        with naming(work.label(node)):
            for tensor, values in zip(node.outputs, node.evaluate(*arrays), strict=True):
                folded[tensor] = replace(tensor, values=values)
    return work.rewritten(kept, folded) if folded else work


def show(work: Compilation) -> str:
    """The graph."""
    return str(work.graph)
