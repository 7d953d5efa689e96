"""Sums and maxima: over steps within each lane, and then across the lanes."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...spec.config import Config
from ...spec.isa import Reduction
from ..parts.stage import Stage
from .operands import INT32, int32

__all__ = ["reduce"]


def reduce(m: Module, config: Config, stage: Stage, values: list[Any]) -> tuple[Stage, list[Any]]:
    """The stage that has a whole result, and its lanes. Only steps that complete one reach it.

    A result that is reduced `across` takes `fold_cycles` more than others, which must therefore
    not follow it that closely.
    """
    settle = config.settle_cycles
    totals = [_running(m, stage, value, lane, settle) for lane, value in enumerate(values)]
    stage = stage.after(settle)
    joining = stage["joining"]
    direct = stage.passing(joining.completes & ~joining.across)
    folding, lanes = stage.passing(joining.completes & joining.across), totals

    while half := len(lanes) // 2:
        pairs = [
            folding.keep_all((a < b, a, b), f"pair{lane}_", settle)
            for lane, (a, b) in enumerate(zip(lanes[:half], lanes[half:], strict=True))
        ]
        folding = folding.after(settle)
        greatest = folding["joining"].reduction == Reduction.MAX
        joined = (Mux(greatest, Mux(less, b, a), int32(a + b)) for less, a, b in pairs)
        lanes, folding = folding.keep_all(joined, "folded"), folding.next

    late = folding.valid
    target = direct["target"].shape()(Mux(late, folding["target"], direct["target"]))
    whole = Stage(m, direct.valid | late, {"target": target}, folding.depth)
    return whole, [Mux(late, lanes[0], totals[0]), *totals[1:]]


def _running(m: Module, stage: Stage, value: Any, lane: int, settle: int) -> Signal:
    """A lane's sum or maximum so far, `1 + settle` cycles later. Steps come no closer than that."""
    joining, total = stage["joining"], Signal(INT32, name=f"total{lane}", reset_less=True)
    greatest, counts = joining.reduction == Reduction.MAX, lane < joining.lanes
    fresh = Mux(counts, value, Mux(greatest, -(1 << INT32.width - 1), 0))
    replaces = joining.begins | counts & greatest & (total < value)
    added = total + Mux(counts & ~greatest, value, 0)
    replaces, fresh, added = stage.keep_all((replaces, fresh, added), f"running{lane}_", settle)
    with m.If(stage.after(settle).valid):
        m.d.sync += total.eq(Mux(replaces, fresh, added))
    return total
