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
from ..ir import Graph
from ..ops import Attention
from .report import LayerCost

__all__ = ["DECODE", "PREFILL", "Costs", "Predictor"]

PREFILL, DECODE = "prefill", "decode"

_FIGURES = "cycles", "macs", "limit", "bytes_read", "bytes_written", "commands"
_MOST_TIMED_HEADS = 4
"""Of more heads of keys and values than this, a few stand for all."""
_OWN_ROLES = "rotary", "cache", "attention"
"""Each sequence of a batch has these nodes to itself. It shares all others, and their weights."""


class Costs:
    """Sums by phase and role. Each is an array of `_FIGURES`, and then the fields of a `Usage`."""

    def __init__(self, config: Config, memory: MemoryModel, *, timed: bool = True) -> None:
        self._config, self._memory, self._timed = config, memory, timed
        self._sums: dict[str, NDArray[np.float64]] = {}
        self._shapes: dict[str, str] = {}
        self._counted: dict[Section, NDArray[np.float64]] = {}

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
                layer, lengths = (
                    executable.layers[section.layer],
                    [c.length for c in section.commands()],
                )
                if (key := (role_of(layer.name), layer.kind, *lengths)) not in alike:
                    alike[key] = self._count(executable, section)
                counts[section.layer, 1:] += alike[key]
            self.add(phase, executable, counts, [1] * count)

    def layers(self) -> list[LayerCost]:
        """A row for each phase and role."""
        rows = []
        for number, (name, sums) in enumerate(self._sums.items(), 1):
            values = [round(each) for each in sums.tolist()]
            figures: dict[str, Any] = dict(zip(_FIGURES, values, strict=False))
            busy = min(figures["macs"] / (self._config.pes * max(figures["cycles"], 1)), 1.0)
            figures |= (
                {"utilization": busy} if self._timed else {"utilization": None, "cycles": None}
            )
            usage = Usage(*values[len(_FIGURES) :])
            rows.append(
                LayerCost(
                    number=number, name=name, shape=self._shapes[name], usage=usage, **figures
                )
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
        self._graphs = Graphs(self._model, target, context.capacity)
        self._parts, self._head = cache(self._timed_parts), cache(self._graphs.head)
        self._compiled = cache(lambda graph: compile_graph(graph, target))
        self._timed = cache(self._time)
        self._costs = Costs(target.config, target.memory)

    def costs(self, prompt: int, steps: int, batch: int) -> list[LayerCost]:
        """Those of each sequence's prefill, one after another, and of decoding all side by side."""
        *full, last = self._context.chunks(prompt)
        # Attention's cost rises in proportion to the position.
        ends = dict.fromkeys(full[:1] + full[-1:])
        for chunk in ends:
            self._add_body(PREFILL, chunk, batch * len(full) / len(ends))
        self._add_body(PREFILL, last, batch)
        if self._model.head:
            self._add(PREFILL, self._head(1), Chunk(0, 1, 1), batch)
        if steps:
            middle, together = Chunk(prompt + (steps - 1) // 2, 1, 1), Chunk(0, batch, batch)
            if batch > 1:
                nodes = Graphs(self._model, self._target, batch).body(batch).nodes
                shared = [node for node in nodes if role_of(node.name) not in _OWN_ROLES]
                self._add(DECODE, graph_of(shared), together, steps)
            self._add_body(DECODE, middle, steps * batch, _OWN_ROLES if batch > 1 else ())
            self._add(DECODE, self._head(batch), together, steps)
        return self._costs.layers()

    def _timed_parts(self, size: int) -> list[tuple[Graph, float]]:
        """Graphs whose costs, each times a number, add up to a body's."""
        body, heads = self._graphs.body(size), self._context.model.kv_heads
        few = self._target.config.cores * (_MOST_TIMED_HEADS if size == 1 else 1)
        if heads <= max(few, _MOST_TIMED_HEADS):
            return [(body, 1)]
        (whole,) = (node for node in body.nodes if isinstance(node, Attention))
        operands = (each for each in (*whole.inputs, whole.output) if each.shape)
        fewer = {t: replace(t, shape=(t.shape[0] * few // heads, *t.shape[1:])) for t in operands}
        others = graph_of([node for node in body.nodes if node is not whole])
        return [(others, 1), (Graph.of(whole.substituted(fewer)), heads / few)]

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
