"""Writing a library for Yosys and ABC, which so meet only a small and regular Liberty file."""

from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Template

from .library import Arc, Edge, Gate, Library, Table

__all__ = ["liberty_text"]

_POINTS = 7
"""On each axis of every table."""

_UNIT_DELAY = Table.linear(0.1)
"""For a gate without delays, so that ABC minimises the depth of the logic."""


def liberty_text(library: Library) -> str:
    """The gates with their delays, and the flip-flop without."""
    source = files(__package__).joinpath("cells.lib.j2").read_text("utf-8")
    template = Template(source, trim_blocks=True)
    return str(template.render(library=library, points=_POINTS, function=_function, timing=_timing))


def _function(gate: Gate) -> str:
    """A sum of one product for each row of the truth table that is true."""
    products = (
        "&".join(pin if case >> bit & 1 else f"!{pin}" for bit, pin in enumerate(gate.inputs))
        for case, value in enumerate(gate.truth)
        if value
    )
    return "|".join(f"({product})" for product in products)


def _timing(gate: Gate, pin: str) -> tuple[str, list[list[float]], dict[str, Any]]:
    """A pin's arcs as one: its sense, its grid, and the worst of each kind of table on that."""
    arcs = [arc for arc in gate.arcs if arc.pin == pin] or [
        Arc(pin, cause, effect, _UNIT_DELAY, _UNIT_DELAY) for cause in Edge for effect in Edge
    ]
    senses = {"positive_unate" if arc.cause == arc.effect else "negative_unate" for arc in arcs}
    grid = [_resampled(arcs[0].delay.slews), _resampled(arcs[0].delay.loads)]
    at = np.meshgrid(*grid, indexing="ij")
    tables = {}
    for edge in Edge:
        name, alike = edge.name.lower(), [arc for arc in arcs if arc.effect == edge]
        tables[f"cell_{name}"] = np.max([arc.delay(*at) for arc in alike], axis=0).tolist()
        tables[f"{name}_transition"] = np.max([arc.slew(*at) for arc in alike], axis=0).tolist()
    return senses.pop() if len(senses) == 1 else "non_unate", grid, tables


def _resampled(axis: tuple[float, ...]) -> list[float]:
    places = np.linspace(0, len(axis) - 1, _POINTS)
    return list(map(float, np.interp(places, range(len(axis)), axis)))
