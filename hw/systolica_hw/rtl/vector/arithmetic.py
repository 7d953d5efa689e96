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
    product, end = start["product"], start.after(rescale_latency(config))
    operation = product.operation
    multiplies = wire(m, operation == Operation.MUL, "multiplies")
    squares = wire(m, operation == Operation.SQUARED_DIFFERENCE, "squares")
    m.d.comb += copy_fields(rescaler.rounding, product, ROUNDING.members)
    for lane, left in enumerate(_first_factors(m, operation, a, b)):
        right = Mux(squares, left, Mux(multiplies, b[lane], product.multiplier))
        m.d.comb += [
            rescaler.value[lane].eq(left),
            rescaler.multiplier[lane].eq(right),
            rescaler.shift[lane].eq(product.shift),
        ]

    inverting = Stage(m, start.valid & is_inverse(operation), product, start.depth)
    inverted = inverse(m, inverting, a[0], end.depth)
    first = Mux(inverting.after(end.depth - start.depth).valid, inverted, rescaler.result[0])
    return end, [first, *rescaler.result[1:]]


def _first_factors(m: Module, operation: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """One adder a lane adds, subtracts, compares or passes A."""
    adds = wire(m, operation == Operation.ADD, "adds")
    subtracts = wire(m, ~operation.matches(Operation.ADD, Operation.MUL), "subtracts")
    chooses = wire(m, operation.matches(Operation.MIN, Operation.MAX), "chooses")
    wants_less = wire(m, operation == Operation.MIN, "wants_less")
    factors = []
    for lane, (x, y) in enumerate(zip(a, b, strict=True)):
        total = x + Mux(subtracts, ~y, Mux(adds, y, 0)) + subtracts
        total = wire(m, total[: len(x) + 1], f"combined{lane}")
        chosen = Mux(total[-1] == wants_less, x, y)
        factors.append(wire(m, Mux(chooses, chosen, int32(total)), f"factor{lane}"))
    return factors
