"""Sums and maxima: over steps within each lane, and then across the lanes."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...spec.isa import Reduction
from ..parts.stage import Stage
from .operands import INT32, int32

__all__ = ["reduce"]


def reduce(m: Module, stage: Stage, values: list[Any]) -> tuple[Stage, list[Any]]:
    """The stage that has a whole result, and its lanes. Only steps that complete one reach it."""
    joining, totals = stage["joining"], []
    greatest = joining.reduction == Reduction.MAX
    nothing = Mux(greatest, -(1 << INT32.width - 1), 0)
    for lane, value in enumerate(values):
        totals.append(total := Signal(INT32, name=f"total{lane}", reset_less=True))
        counts = lane < joining.lanes
        replaces = joining.begins | counts & greatest & (total < value)
        with m.If(stage.valid & (joining.begins | counts)):
            fresh = Mux(counts, value, nothing)
            m.d.sync += total.eq(Mux(replaces, fresh, total + Mux(greatest, 0, value)))
    stage, half = stage.passing(joining.completes), len(totals) // 2

    while half:
        joining = stage["joining"]
        pairs = zip(totals[:half], totals[half:], strict=False)
        folded = [_join(joining, low, high) for low, high in pairs]
        totals = stage.keep_all([*folded, *totals[half:]], "folded")
        stage, half = stage.next, half // 2
    return stage, totals


def _join(joining: Any, a: Any, b: Any) -> Any:
    """Two lanes' sum or maximum, or the first lane as it is if they are not to be joined."""
    greatest = joining.across & (joining.reduction == Reduction.MAX)
    adds = joining.across & (joining.reduction == Reduction.SUM)
    return Mux(greatest & (a < b), b, int32(a + Mux(adds, b, 0)))
