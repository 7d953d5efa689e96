"""What each node of a graph costs, measured or predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from systolica_hw.spec.isa import Command

from ..compiler.prediction.timing import Timing
from .graph import Node

__all__ = ["NodeCost"]


@dataclass(frozen=True)
class NodeCost:
    """One node's share of an inference. `Run` defines the terms."""

    node: Node
    cycles: int | None
    """From when the commands of all earlier nodes have finished, until its own have too."""
    bytes_read: int
    """By its own commands, whenever those run."""
    bytes_written: int
    commands: int

    @classmethod
    def of(cls, node: Node, commands: Sequence[Command], timing: Timing) -> Self:
        """The traffic of a node's commands, as yet without cycles."""
        read, written = (beats * timing.config.bus_bytes for beats in timing.beats(commands))
        return cls(node, None, read, written, len(commands))
