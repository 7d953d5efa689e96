"""What the passes have found out about a graph so far. Each returns this with more filled in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

from ..ir import Graph, Node, Tensor
from ..runtime.loader import Segment
from ..runtime.memory.views import Tile
from .builder import Taken
from .kernel import Kernel, LazyKernel
from .op import Op, Place
from .program import Section
from .target import Target

__all__ = ["Compilation", "Concessions", "MemoryPlan", "Pinning", "Scheduled", "Storage"]


@dataclass(eq=False)
class Storage:
    """Memory that several tensors share. It holds `root` in row-major order."""

    root: Tensor
    members: dict[Tensor, tuple[Tensor, Callable[[Any], Any]]]
    """For each tensor, an earlier one, and its own view as a function of that one's."""

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        """That of one tensor alone."""
        return cls(tensor, {tensor: (tensor, lambda root: root)})

    def views(self, root: Any) -> dict[Tensor, Any]:
        """Where each tensor lies, given where the root does."""
        found = {self.root: root}
        for tensor, (earlier, view) in self.members.items():
            found[tensor] = view(found[earlier])
        return found


class MemoryPlan(NamedTuple):
    """Where every tensor lies."""

    places: Mapping[Tensor, Place]
    borders: Mapping[Tensor, Tile]
    """The whole tile of each image on chip that lies within a border of its zero point."""
    live: Sequence[Taken]
    """For each node, what tensors hold on chip while it runs."""
    segments: Sequence[Segment]
    """The constants, the workspace, and then each input, output and tensor of state."""


class Scheduled(NamedTuple):
    """A node's kernel."""

    kernel: Kernel | LazyKernel
    temporaries: range
    """The bytes of the workspace that it uses, besides its operands'."""
    lazy: LazyKernel | None
    """What the commands were emitted from, if anything."""


class Concessions(NamedTuple):
    """What has to be given up, because a node could not be scheduled with it."""

    plain: frozenset[Tensor] = frozenset()
    """These lie in row-major order in main memory."""
    roomy: frozenset[Node] = frozenset()
    """No tensor is on chip while these run."""

    def union(self, other: Self) -> "Concessions":
        """Those of both."""
        return Concessions(self.plain | other.plain, self.roomy | other.roomy)


class Pinning(NamedTuple):
    """What makes a graph one stage of a pipeline, which keeps its weights on its one core."""

    received: frozenset[Tensor]
    """The inputs that another core writes, into two slots of the scratchpad by turns."""
    copied: frozenset[Tensor]
    """Those of them that only a copy reads, so that they may lie in any way."""
    sent: Mapping[Tensor, Tile]
    """The outputs that lie in another core."""
    turn: int
    """Which slots these are."""
    weight_bytes: int
    """The room that tensors must leave."""


@dataclass(frozen=True, eq=False)
class Compilation:
    """A graph on its way to an `Executable`."""

    source: Graph
    target: Target
    graph: Graph
    """As the passes have rewritten it. Its inputs and outputs match the source's by position."""
    layers: Mapping[Node, int]
    """For each node, the position in the source of the one that it stands for."""
    ties_even: frozenset[Tensor] = frozenset()
    """The source's inputs whose ties the host rounds to even."""
    pinning: Pinning | None = None
    concessions: Concessions = field(default_factory=Concessions)
    storages: Mapping[Tensor, Storage] = field(default_factory=dict)
    cores: Mapping[Op, int] = field(default_factory=dict)
    memory: MemoryPlan = field(default_factory=lambda: MemoryPlan({}, {}, (), ()))
    kernels: Mapping[Op, Scheduled] = field(default_factory=dict)
    sections: Sequence[Section] = ()

    @property
    def ops(self) -> Sequence[Op]:
        """The graph's nodes, once they have been legalised."""
        return cast(Sequence[Op], self.graph.nodes)

    def rewritten(self, layers: Mapping[Node, int], tensors: Mapping[Tensor, Tensor]) -> Self:
        """With other nodes, in order, and with other tensors in place of some."""
        layers = {node.substituted(tensors): layer for node, layer in layers.items()}
        old = self.graph
        outputs = [tensors.get(tensor, tensor) for tensor in old.outputs]
        updates = {state: tensors.get(new, new) for state, new in old.updates.items()}
        return replace(self, graph=Graph(old.inputs, list(layers), outputs, updates), layers=layers)

    def label(self, node: Node) -> str:
        """What messages call a node. The only one of a graph needs no number."""
        layer, nodes = self.layers[node], self.source.nodes
        name = nodes[layer].name
        label = f"layer {layer + 1} ({name})" if nodes[1:] else name
        return label if node.name == name else f"{label}, {node.name}"
