"""Each lane's arithmetic: its two factors, which the rescaler multiplies, rounds and clamps."""

from typing import Any

from amaranth import Module, Mux

from ...spec.config import Config
from ...spec.isa import Operation
from ..parts.pipeline import wire
from ..parts.stage import Stage
from ..parts.streams import copy_fields
from ..rescale.rescaler import rescale_latency
from ..rescale.rounding import ROUNDING
from .inverse import inverse
from .operands import int32
from .steps import is_inverse

__all__ = ["evaluate"]


def evaluate(
    m: Module, config: Config, start: Stage, a: list[Any], b: list[Any], rescaler: Any
) -> tuple[Stage, list[Any]]:
    """The stage that has each lane's clamped value, and those."""
    settle = config.settle_cycles
    combined, due = start.after(settle), start.after(2 * settle)
    operation = combined["product"].operation
    multiplies = wire(m, operation == Operation.MUL, "multiplies")
    squares = wire(m, operation == Operation.SQUARED_DIFFERENCE, "squares")
    m.d.comb += copy_fields(rescaler.rounding, due["product"], ROUNDING.members)
    kept = start.keep_all(b, "b", settle)
    for lane, left in enumerate(_first_factors(m, start, a, b, settle)):
        right = Mux(squares, left, Mux(multiplies, kept[lane], combined["product"].multiplier))
        m.d.comb += [
            rescaler.value[lane].eq(combined.keep(left, f"left{lane}", settle)),
            rescaler.multiplier[lane].eq(combined.keep(right, f"right{lane}", settle)),
            rescaler.shift[lane].eq(due["product"].shift),
        ]

    product, end = start["product"], due.after(rescale_latency(config))
    inverting = Stage(m, start.valid & is_inverse(product.operation), product, start.depth)
    inverted = inverse(m, config, inverting, a[0])
    first = Mux(inverting.after(end.depth - start.depth).valid, inverted, rescaler.result[0])
    return end, [first, *rescaler.result[1:]]


def _first_factors(m: Module, stage: Stage, a: list[Any], b: list[Any], cycles: int) -> list[Any]:
    """One adder a lane adds, subtracts, compares or passes A, so many `cycles` later."""
    operation, later = (each["product"].operation for each in (stage, stage.after(cycles)))
    adds = wire(m, operation == Operation.ADD, "adds")
    subtracts = wire(m, ~operation.matches(Operation.ADD, Operation.MUL), "subtracts")
    chooses = wire(m, later.matches(Operation.MIN, Operation.MAX), "chooses")
    wants_less = wire(m, later == Operation.MIN, "wants_less")
    factors = []
    for lane, (x, y) in enumerate(zip(a, b, strict=True)):
        total = x + Mux(subtracts, ~y, Mux(adds, y, 0)) + subtracts
        total = wire(m, total[: len(x) + 1], f"combined{lane}")
        total, *choices = stage.keep_all((total, x, y), f"compared{lane}_", cycles)
        chosen = Mux(total[-1] == wants_less, *choices)
        factors.append(wire(m, Mux(chooses, chosen, int32(total)), f"factor{lane}"))
    return factors
