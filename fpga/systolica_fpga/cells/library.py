"""The part of a cell library that an estimate uses, in ns, pF and µm²."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.support.cache import digest

__all__ = ["BUFFER", "INVERTER", "Arc", "Edge", "FlipFlop", "Gate", "Library", "Table"]

BUFFER, INVERTER = (False, True), (True, False)
"""Their truth tables."""


class Edge(IntEnum):
    """The way in which a signal changes."""

    RISE = 0
    FALL = 1


@dataclass(frozen=True)
class Table:
    """A time, by the slew of an input and the load on an output.

    It is linear between its points and beyond them. Each axis rises, and has two points or more.
    """

    slews: tuple[float, ...]
    loads: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]
    """A row for each slew."""

    @classmethod
    def linear(cls, unloaded: float, per_load: float = 0.0) -> Self:
        """One that takes no account of the slew."""
        return cls((0.0, 1.0), (0.0, 1.0), ((unloaded, unloaded + per_load),) * 2)

    def __call__(self, slew: ArrayLike, load: ArrayLike) -> NDArray[np.float64]:
        values = np.array(self.values)
        (row, down), (col, across) = _locate(self.slews, slew), _locate(self.loads, load)
        upper = values[row, col] * (1 - across) + values[row, col + 1] * across
        lower = values[row + 1, col] * (1 - across) + values[row + 1, col + 1] * across
        return np.asarray(upper * (1 - down) + lower * down)


@dataclass(frozen=True)
class Arc:
    """How an edge on an input `pin` makes an edge on the output."""

    pin: str
    cause: Edge
    effect: Edge
    delay: Table
    slew: Table


@dataclass(frozen=True)
class Gate:
    """A cell with one output."""

    name: str
    area_um2: float
    inputs: Mapping[str, tuple[float, float]]
    """The capacitance of each pin, by `Edge`."""
    output: str
    truth: tuple[bool, ...]
    """The output for each value of the inputs, of which the first is the lowest bit."""
    arcs: tuple[Arc, ...]


@dataclass(frozen=True)
class FlipFlop(Gate):
    """A buffer or an inverter, whose `arcs` start at the rising edge of its clock."""

    clock: str
    setup: tuple[Table, Table]
    """By the data's `Edge`. In place of a load, these tables take the clock's slew."""


@dataclass(frozen=True)
class Library:
    """Gates from which any logic can be built, and the one flip-flop that every register uses."""

    name: str
    gates: tuple[Gate, ...]
    flip_flop: FlipFlop

    @cached_property
    def digest(self) -> str:
        """A name that changes with any cell."""
        return digest(self.name, self.gates, self.flip_flop)

    @property
    def timed(self) -> bool:
        """Whether it has delays, and not just areas."""
        cells = *self.gates, self.flip_flop
        delays = (arc.delay.values for cell in cells for arc in cell.arcs)
        return all(cell.arcs for cell in cells) and any(map(np.any, delays))

    @property
    def buffer(self) -> Gate:
        """The smallest, whose drive is taken for that of whatever feeds a block."""
        buffers = (gate for gate in self.gates if gate.truth == BUFFER)
        return min(buffers, key=lambda gate: gate.area_um2)


def _locate(axis: tuple[float, ...], at: ArrayLike) -> tuple[Any, Any]:
    """The nearest interval of an axis, and how far along that a value lies."""
    points = np.array(axis)
    index = np.searchsorted(points[1:-1], at)
    return index, (at - points[index]) / (points[index + 1] - points[index])
