"""A program's commands as a dependency graph, with predicted times and the critical path."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command, Engine, Matmul
from systolica_hw.spec.memory_model import MemoryModel

from ...disassembler import disassemble
from ...runtime.ordering.regions import regions
from .timeline import Times, timeline
from .timing import Timing

__all__ = ["CommandGraph", "Edge", "Node", "Reason"]


class Reason(StrEnum):
    """Why one command comes after another."""

    RAW = "RAW"
    WAR = "WAR"
    WAW = "WAW"
    WAIT = "wait"
    """It waits although they share no byte, as in a serial program."""
    ORDER = "order"
    """It is next on the same engine, and may start while the other's last data is in flight."""
    QUEUE = "queue"
    """Dispatch is held up by a full queue until the other leaves it."""


@dataclass(frozen=True)
class Edge:
    """The command at position `later` of the program comes after that at `earlier`."""

    earlier: int
    later: int
    reason: Reason


@dataclass(frozen=True)
class Node:
    """A command, and its predicted times in cycles from the doorbell."""

    position: int
    command: Command
    start: int
    cycles: int
    """For which it holds its engine."""
    finish: int
    """Later than that by the latency of memory or of the array."""
    edges: tuple[Edge, ...]
    """Those that lead here. A full queue is among them only where it decides `start`."""
    critical: Edge | None
    """The one that decides `start`, unless the command only had to be fetched."""


class CommandGraph:
    """The order that the hardware enforces on commands with the waits that they have.

    `Stream.recording` gives such commands. They are timed as those of a compiled model are.
    """

    def __init__(
        self, commands: Iterable[Command], config: Config, memory: MemoryModel | None = None
    ) -> None:
        commands = list(commands)
        times = timeline(commands, Timing(config, memory or MemoryModel()))
        nodes = _Nodes(config)
        self.nodes = tuple(map(nodes.add, range(len(commands)), commands, times))

    @property
    def edges(self) -> list[Edge]:
        """All of them, in order of the later command."""
        return [edge for node in self.nodes for edge in node.edges]

    @property
    def cycles(self) -> int:
        """The predicted length of the critical path."""
        return max((node.finish for node in self.nodes), default=0)

    @property
    def critical_path(self) -> list[Node]:
        """The chain, in program order, in which each holds up the next and the last ends last."""
        path = sorted(self.nodes, key=lambda node: node.finish)[-1:]
        while path and (edge := path[-1].critical):
            path.append(self.nodes[edge.earlier])
        return path[::-1]

    def dot(self) -> str:
        """The graph for Graphviz, with a colour for each engine and the critical path in red."""
        return "\n".join(["digraph commands {", *(f"  {line}" for line in _dot(self)), "}\n"])


class _Nodes:
    """Finds what each command comes after, and which of those it waits for longest."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._engines: dict[Engine, list[Node]] = {engine: [] for engine in Engine}

    def add(self, position: int, command: Command, times: Times) -> Node:
        own = self._engines[command.engine]
        bounds = {Edge(n.position, position, Reason.ORDER): n.start + n.cycles for n in own[-1:]}
        for awaited in self._awaited(command):
            edge = Edge(awaited.position, position, self._reason(awaited.command, command))
            bounds.pop(Edge(awaited.position, position, Reason.ORDER), None)
            bounds[edge] = awaited.finish
        critical = max(bounds, key=bounds.__getitem__, default=None)
        if critical is None or bounds[critical] < times.dispatched:
            critical = None
            if times.blocker:
                engine, number = times.blocker
                critical = Edge(self._engines[engine][number].position, position, Reason.QUEUE)
                bounds[critical] = round(times.dispatched)
        start, cycles, finish = map(round, (times.start, times.cycles, times.finish))
        own.append(Node(position, command, start, cycles, finish, tuple(bounds), critical))
        return own[-1]

    def _awaited(self, command: Command) -> Iterator[Node]:
        """For each engine, the last command that has to finish first."""
        for engine, nodes in self._engines.items():
            unfinished = command.waits[engine]
            if unfinished is not None and unfinished < len(nodes):
                yield nodes[-1 - unfinished]

    def _reason(self, earlier: Command, later: Command) -> Reason:
        shared = {
            (old.writes, new.writes)
            for old in regions(earlier, self._config)
            for new in regions(later, self._config)
            if old.conflicts(new)
        }
        if (True, False) in shared:
            return Reason.RAW
        if (True, True) in shared:
            return Reason.RAW if isinstance(later, Matmul) and later.accumulate else Reason.WAW
        return Reason.WAR if shared else Reason.WAIT


_FILLS = {
    Engine.LOAD: "#d6e6f7",
    Engine.MATRIX: "#dcefd4",
    Engine.VECTOR: "#e9dcf5",
    Engine.STORE: "#fbe5c8",
}
_CRITICAL = 'color="#c62828", penwidth=2.5'


def _dot(graph: CommandGraph) -> Iterator[str]:
    path = graph.critical_path
    positions = {node.position for node in path}
    steps = {(earlier.position, later.position) for earlier, later in pairwise(path)}
    yield (
        f'label="{len(graph.nodes):,} commands. All times are predicted, in cycles.\\n'
        f"The critical path, in red, has {len(path):,} commands and ends at {graph.cycles:,}.\\n"
        'Dashed edges are the order within an engine."'
    )
    yield "labelloc=t; fontname=Helvetica; ranksep=0.3"
    yield 'node [shape=box, style="filled,rounded", fontname=Helvetica, fontsize=11]'
    yield 'edge [color="#555555", fontname=Helvetica, fontsize=9]'
    for node in graph.nodes:
        text, engine = " ".join(disassemble(node.command).split()), node.command.engine
        title = " ".join(text.split()[: 4 if engine is Engine.MATRIX else 3])
        times = f"{node.cycles:,} cycles, from {node.start:,}; done at {node.finish:,}"
        yield (
            f'{node.position} [label="{node.position}: {title}\\n{times}", tooltip="{text}", '
            f'group={engine.name.lower()}, fillcolor="{_FILLS[engine]}"'
            f"{f', {_CRITICAL}' if node.position in positions else ''}]"
        )
    for edge in graph.edges:
        looks = ["style=dashed" if edge.reason is Reason.ORDER else f'label=" {edge.reason}"']
        if (edge.earlier, edge.later) in steps:
            looks.append(_CRITICAL)
        yield f"{edge.earlier} -> {edge.later} [{', '.join(looks)}]"
