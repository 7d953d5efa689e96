"""Filling the page's template."""

from os import PathLike
from typing import Any

from ...pages import write_offline
from ..comparison import Comparison
from ..costs import AREA, cost, label
from ..point import Point
from ..summary import cells, headings, notes, remark
from ..sweep import LATENCY

__all__ = ["write_page"]


def write_page(found: Comparison, path: str | PathLike[str]) -> None:
    """Write the page, with Plotly and the data inside it."""
    goals = found.goals
    area = AREA if goals.target else ()
    named = *goals.costs, *area, "pes", "memory_kib", "energy_pj"
    axes = {name: label(name) for name in named} | {"energy_pj": "Energy estimate, pJ"}
    drawn = [_drawn(point, list(axes)) for point in found.points if point.performance]
    write_offline(
        path,
        __package__,
        ["front.js"],
        found=found,
        axes=axes,
        data={"points": drawn},
        notes=notes(found),
        headings=headings(found),
        rows=[(point, cells(found, point), remark(point)) for point in found.points],
    )


def _drawn(point: Point, axes: list[str]) -> dict[str, Any]:
    assert point.performance
    return {
        "number": point.number,
        "name": str(point),
        "cycles": point.performance.cycles,
        "costs": {name: cost(point, name) for name in axes},
        "latency": point.settings.get(LATENCY),
        "measured": point.measurement is not None,
        "allowed": point.ok,
        "pareto": point.pareto,
    }
