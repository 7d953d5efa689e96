"""A transformer's costs, measured or predicted, with the like nodes of all its blocks as one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler import Executable
from ..compiler.cost.usage import Usage
from ..compiler.pipeline import compile_graph
from ..compiler.program import Section
from ..compiler.program_cost import layer_usage, traffic
from ..compiler.target import Target
from ..device.transformer import Launch
from ..frontends.transformers.context import Chunk, Context
from ..frontends.transformers.graphs import Graphs, graph_of, role_of, useful_layers
from ..frontends.transformers.inference import chunk_inputs
from ..frontends.transformers.quantised import Quantised
from ..ir import Graph, Node, Tensor
from ..ops import Attention, Reshape, Split, Transpose
from .report import LayerCost

__all__ = ["DECODE", "PREFILL", "Costs", "Predictor"]

PREFILL, DECODE = "prefill", "decode"

_FIGURES = "cycles", "macs", "limit", "bytes_read", "bytes_written", "commands"
_MOST_TIMED_HEADS = 4
"""Of more heads of keys and values than this, a few stand for all."""
_ATTENTION_ROLES = "cache", "attention"
_OWN_ROLES = "rotary", *_ATTENTION_ROLES
"""Each sequence of a batch has these nodes to itself. It shares all others, and their weights."""


class Costs:
    """Sums by phase and role. Each is an array of `_FIGURES`, and then the fields of a `Usage`."""

    def __init__(self, config: Config, memory: MemoryModel, *, timed: bool = True) -> None:
        self._config, self._memory, self._timed = config, memory, timed
        self._sums: dict[str, NDArray[np.float64]] = {}
        self._shapes: dict[str, str] = {}
        self._counted: dict[Section, NDArray[np.float64]] = {}

    def list_rows(self, phase: str, nodes: Iterable[Node]) -> None:
        """Give the rows the order and the shapes of some nodes, whichever are counted for them."""
        for node in nodes:
            self._shapes.setdefault(f"{phase} {role_of(node.name)}", node.shape)

    def add(self, phase: str, executable: Executable, counts: Any, times: Sequence[float]) -> None:
        """Count each layer some times. `counts` has its figures, but for its MACs and its limit."""
        for layer, (cycles, *others), count in zip(executable.layers, counts, times, strict=True):
            name = f"{phase} {role_of(layer.name)}"
            figures = np.array([cycles, layer.macs, layer.limit, *others], np.float64)
            self._sums[name] = self._sums.get(name, 0) + count * figures
            self._shapes.setdefault(name, layer.shape)

    def add_launches(self, phase: str, launches: Iterable[Launch]) -> None:
        """Count what has run."""
        for executable, ends in launches:
            count = len(executable.layers)
            counts = np.zeros((count, len(_FIGURES) - 2 + len(Usage._fields)))
            reached = accumulate((ends.get(number, 0) for number in range(count)), max, initial=0)
            counts[:, 0] = [end - start for start, end in pairwise(reached)]
            # The like nodes of all blocks have the same commands, but for their numbers' values.
            alike: dict[object, NDArray[np.float64]] = {}
            for section in executable.sections:
                layer = executable.layers[section.layer]
                lengths = [commands.length for commands in section.commands()]
                if (key := (role_of(layer.name), layer.kind, *lengths)) not in alike:
                    alike[key] = self._count(executable, section)
                counts[section.layer, 1:] += alike[key]
            self.add(phase, executable, counts, [1] * count)

    def layers(self) -> list[LayerCost]:
        """A row for each phase and role."""
        rows = []
        for number, (name, shape) in enumerate(self._shapes.items(), 1):
            values = [round(each) for each in self._sums[name].tolist()]
            figures: dict[str, Any] = dict(zip(_FIGURES, values, strict=False))
            busy = min(figures["macs"] / (self._config.pes * max(figures["cycles"], 1)), 1.0)
            timing = {"utilization": busy} if self._timed else {"utilization": None, "cycles": None}
            usage = Usage(*values[len(_FIGURES) :])
            rows.append(
                LayerCost(number=number, name=name, shape=shape, usage=usage, **figures | timing)
            )
        return rows

    def _count(self, executable: Executable, section: Section) -> NDArray[np.float64]:
        """Its traffic and its usage. Only patched sections are new from one token to the next."""
        if section not in self._counted:
            alone = replace(
                executable, layers=executable.layers[:1], sections=[replace(section, layer=0)]
            )
            found = *traffic(alone)[0], *layer_usage(alone, self._memory)[0]
            self._counted[section] = np.array(found, np.float64)
        return self._counted[section]


class Predictor:
    """It times the commands of one block for all, and of a few positions for all between them."""

    def __init__(self, context: Context, target: Target) -> None:
        self._context, self._target = context, target
        self._model = Quantised.blank(context.model, layers=1)
        graphs = Graphs(self._model, target, context.capacity)
        self._body, self._head = cache(graphs.body), cache(graphs.head)
        self._parts = cache(self._timed_parts)
        self._compiled = cache(lambda graph: compile_graph(graph, target))
        self._timed = cache(self._time)
        self._costs = Costs(target.config, target.memory)

    def costs(self, prompt: int, steps: int, batch: int) -> list[LayerCost]:
        """Those of each sequence's prefill, one after another, and of decoding all side by side."""
        self._add_prefill(prompt, batch)
        if steps:
            self._add_steps(Chunk(prompt + (steps - 1) // 2, 1, 1), steps, batch)
        return self._costs.layers()

    def _add_prefill(self, prompt: int, batch: int) -> None:
        *full, last = chunks = list(self._context.chunks(prompt))
        self._costs.list_rows(PREFILL, self._body(chunks[0].size).nodes)
        # Attention's cost rises in proportion to the position.
        ends = dict.fromkeys(full[:1] + full[-1:])
        for chunk in ends:
            self._add_body(PREFILL, chunk, batch * len(full) / len(ends))
        self._add_body(PREFILL, last, batch)
        if self._model.head:
            self._add(PREFILL, self._head(1), Chunk(0, 1, 1), batch)

    def _add_steps(self, middle: Chunk, steps: int, batch: int) -> None:
        """A batch shares its weights as the tokens of one chunk would."""
        together = Chunk(0, batch, batch)
        body = Graphs(self._model, self._target, batch).body(batch)
        self._costs.list_rows(DECODE, body.nodes)
        if batch > 1:
            self._add(DECODE, _parted(body, _OWN_ROLES)[1], together, steps)
        self._add_body(DECODE, middle, steps * batch, _OWN_ROLES if batch > 1 else ())
        self._add(DECODE, self._head(batch), together, steps)

    def _timed_parts(self, size: int) -> list[tuple[Graph, float]]:
        """Graphs whose costs, each times a number, add up to a body's."""
        body, model = self._body(size), self._context.model
        few = self._target.config.cores * (_MOST_TIMED_HEADS if size == 1 else 1)
        if model.kv_heads <= max(few, _MOST_TIMED_HEADS):
            return [(body, 1)]
        fewer = replace(model, heads=model.heads // model.kv_heads * few, kv_heads=few)
        graphs = Graphs(Quantised.blank(fewer, layers=1), self._target, self._context.capacity)
        attention, _ = _parted(graphs.body(size), _ATTENTION_ROLES)
        _, others = _parted(body, _ATTENTION_ROLES)
        return [(others, 1), (attention, model.kv_heads / few)]

    def _add_body(self, phase: str, chunk: Chunk, times: float, roles: Sequence[str] = ()) -> None:
        for graph, share in self._parts(chunk.size):
            self._add(phase, graph, chunk, share * times, roles)

    def _add(
        self, phase: str, graph: Graph, chunk: Chunk, times: float, roles: Sequence[str] = ()
    ) -> None:
        """Count a graph's nodes, or only those of some roles."""
        attends = any(isinstance(node, Attention) for node in graph.nodes)
        executable, counts = self._timed(graph, chunk if attends else chunk._replace(start=0))

        def count(name: str) -> float:
            if roles and role_of(name) not in roles:
                return 0
            return times * (1 if name == role_of(name) else self._context.model.layers)

        self._costs.add(phase, executable, counts, [count(each.name) for each in executable.layers])

    def _time(self, graph: Graph, chunk: Chunk) -> tuple[Executable, list[tuple[float, ...]]]:
        target, parameters = self._target, chunk_inputs(graph, chunk)
        executable = self._compiled(graph).bound(*map(parameters.get, graph.inputs))
        executable = replace(executable, layers=useful_layers(executable, graph, chunk))
        predicted = executable.predict_layers(target.memory, target.serial)
        return executable, [
            (cost.cycles, cost.bytes_read, cost.bytes_written, cost.commands, *usage)
            for cost, usage in zip(predicted, layer_usage(executable, target.memory), strict=True)
        ]


def _parted(graph: Graph, roles: Sequence[str]) -> tuple[Graph, Graph]:
    """A graph of the nodes that have some roles, and one of all the others."""
    chosen = [node for node in graph.nodes if role_of(node.name) in roles]
    others = [node for node in graph.nodes if node not in chosen]
    return _without_last_views(chosen), _without_last_views(others)


def _without_last_views(nodes: Sequence[Node]) -> Graph:
    """A view costs nothing within a graph, but as an output it would be a copy."""
    kept, read = list[Node](), set[Tensor]()
    for node in reversed(nodes):
        if not isinstance(node, Reshape | Split | Transpose) or read.intersection(node.outputs):
            kept.insert(0, node)
            read.update(node.inputs)
    return graph_of(kept)
