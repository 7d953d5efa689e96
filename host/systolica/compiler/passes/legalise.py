"""Legalisation: every node becomes operators that emit commands on this configuration.

Lowering a layer also prepares its weights, which are constants from then on.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ...errors import brief, naming
from ...ir import Graph, Node, Tensor
from ..compilation import Compilation
from ..copying import Copy
from ..needs import check_needs
from ..op import Op

__all__ = ["lowered", "run", "show"]


def run(work: Compilation) -> Compilation:
    """Lower each node, and end with the copies that update the state."""
    config, layers = work.target.config, dict[Node, int]()
    obstacles, nodes = [], work.source.nodes
    for node, layer in work.layers.items():
        try:
            layers |= dict.fromkeys(lowered(node, config), layer)
        except InputError as error:
            if not nodes[1:]:
                raise type(error)(f"{work.label(node)}: {error}") from None
            obstacles.append((layer + 1, type(nodes[layer]).__name__, str(error)))
    if obstacles:
        raise InputError(brief("layer", obstacles))
    work = work.rewritten(layers, {})
    _check_operands(work.ops, work.graph)
    return _with_updates(work) if work.graph.state else work


def _with_updates(work: Compilation) -> Compilation:
    """With the copies that update the state, except for what a node overwrites in place."""
    graph, config, layers = work.graph, work.target.config, dict(work.layers)

    def copied(tensor: Tensor) -> Tensor:
        node = Copy.of(tensor)
        with naming(f"the copy of tensor {tensor.name!r}"):
            check_needs(node.needs, config)
        layers[node] = len(work.source.nodes) - 1
        return node.output

    overwritten = {op.x: op.output for op in work.ops if op.in_place}
    if kept := [
        old for old, new in overwritten.items() if old.state and graph.updates.get(old) is not new
    ]:
        raise InputError(f"tensor {kept[0].name!r} is overwritten, so the result must update it")
    pending = {state: new for state, new in graph.updates.items() if state not in overwritten}
    # An old value that is still wanted at the end is set aside before any is overwritten.
    ends = dict.fromkeys([*graph.outputs, *pending.values()])
    aside = {tensor: copied(tensor) if tensor.state else tensor for tensor in ends}
    updates = {state: copied(aside[new]) for state, new in pending.items()}
    outputs = [aside[tensor] for tensor in graph.outputs]
    return replace(work, graph=Graph(graph.inputs, list(layers), outputs, updates), layers=layers)


def _check_operands(ops: Sequence[Op], graph: Graph) -> None:
    """Raise unless the host knows every parameter, and nothing reads what was overwritten."""
    inputs, overwritten = set(graph.inputs), dict[Tensor, str]()
    for op in ops:
        for tensor in op.parameters:
            if not (tensor in inputs or tensor.constant):
                raise InputError(
                    f"{op.name}: the host reads tensor {tensor.name!r}, which must therefore be an "
                    "input of the graph or a constant"
                )
        _check_intact(op.inputs, overwritten)
        if op.in_place:
            if op.x.constant:
                raise InputError(f"{op.name} overwrites {op.x.name!r}: give that state=True")
            overwritten[op.x] = op.name
    _check_intact([*graph.outputs, *graph.updates.values()], overwritten)


def _check_intact(read: Sequence[Tensor], overwritten: Mapping[Tensor, str]) -> None:
    if gone := next((tensor for tensor in read if tensor in overwritten), None):
        raise InputError(f"tensor {gone.name!r} is read after {overwritten[gone]} overwrote it")


def show(work: Compilation) -> str:
    """The graph."""
    return str(work.graph)


def lowered(node: Node, config: Config) -> Iterator[Op]:
    """The operators that compute a node. It raises if the configuration cannot run them."""
    if not (isinstance(node, Op) and node.registered):
        raise InputError(
            f"{type(node).__name__} is no registered operator: derive it from systolica.Op, and "
            "decorate it with systolica.register"
        )
    check_needs(node.needs, config)
    simpler = node.lower(config)
    if simpler is None:
        yield node
    for each in simpler or ():
        yield from lowered(each, config)
