"""Sums and maxima: over steps within each lane, and then across the lanes."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...spec.isa import Reduction
from ..parts.stage import Stage
from .operands import INT32, int32

__all__ = ["reduce"]


def reduce(m: Module, stage: Stage, values: list[Any]) -> tuple[Stage, list[Any]]:
    """The stage that has a whole result, and its lanes. Only steps that complete one reach it.

    A result that is reduced `across` takes `fold_cycles` more than others, which must therefore
    not follow it that closely.
    """
    joining = stage["joining"]
    totals = [_running(m, stage, value, lane) for lane, value in enumerate(values)]
    direct = stage.passing(joining.completes & ~joining.across)
    folding, lanes = stage.passing(joining.completes & joining.across), totals

    while half := len(lanes) // 2:
        greatest = folding["joining"].reduction == Reduction.MAX
        pairs = zip(lanes[:half], lanes[half:], strict=True)
        joined = (Mux(greatest, Mux(a < b, b, a), int32(a + b)) for a, b in pairs)
        lanes, folding = folding.keep_all(joined, "folded"), folding.next

    late = folding.valid
    target = direct["target"].shape()(Mux(late, folding["target"], direct["target"]))
    whole = Stage(m, direct.valid | late, {"target": target}, folding.depth)
    return whole, [Mux(late, lanes[0], totals[0]), *totals[1:]]


def _running(m: Module, stage: Stage, value: Any, lane: int) -> Signal:
    """A lane's sum or maximum so far, a cycle later."""
    joining, total = stage["joining"], Signal(INT32, name=f"total{lane}", reset_less=True)
    greatest, counts = joining.reduction == Reduction.MAX, lane < joining.lanes
    fresh = Mux(counts, value, Mux(greatest, -(1 << INT32.width - 1), 0))
    replaces = joining.begins | counts & greatest & (total < value)
    added = total + Mux(counts & ~greatest, value, 0)
    with m.If(stage.valid):
        m.d.sync += total.eq(Mux(replaces, fresh, added))
    return total
