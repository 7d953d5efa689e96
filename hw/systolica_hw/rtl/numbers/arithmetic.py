"""What the matrix engine asks of a number format, and the one place where a format is chosen."""

from collections.abc import Sequence
from typing import Any, Protocol

from amaranth import Module, Shape

from ...spec.config import Config
from .floats import FloatArithmetic
from .integers import IntegerArithmetic

__all__ = ["Arithmetic", "arithmetic"]


class Arithmetic(Protocol):
    """Builds pipelines that take new values every cycle, and never stall."""

    operand: Shape
    """An element of A or B."""
    total: Shape
    """An element of the accumulator."""
    nothing: int
    """The sum of no terms. Adding it changes no bit of a number."""

    def partial_sum(self, terms: int) -> Shape:
        """What holds the sum of so many products."""

    def multiply(self, m: Module, a: Any, others: Sequence[Any]) -> list[Any]:
        """The products of one lane with some others, `multiplier_latency` cycles later.

        A lane has `value` and `valid`. Unless both are valid, their product is `nothing`.
        """

    def add(self, m: Module, a: Any, b: Any, *, name: str) -> Any:
        """`a + b` in the shape of `a`, `adder_latency - 1` cycles later.

        The last stage's register is the caller's, which often has one anyway.
        """


def arithmetic(config: Config, *, unsigned_a: bool = False) -> Arithmetic:
    """The arithmetic of a configuration's `dtype`. Integers may take the bits of A as unsigned."""
    if config.format.is_float:
        return FloatArithmetic(config)
    return IntegerArithmetic(config, unsigned_a=unsigned_a)
