"""Two's-complement operands, whose sums are exact until they wrap."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Shape, signed, unsigned

from ...spec.config import Config
from ..parts.multiplier import Multiplier, PairMultiplier
from ..parts.pipeline import delayed

__all__ = ["IntegerArithmetic"]


class IntegerArithmetic:
    """The `Arithmetic` of int4, int8 and int16. It relies on an invalid lane's value being zero."""

    nothing = 0

    def __init__(self, config: Config, *, unsigned_a: bool = False) -> None:
        self._config, self._unsigned_a = config, unsigned_a
        self.operand = signed(config.format.bits)
        self.total = signed(8 * config.format.sum_bytes)

    def partial_sum(self, terms: int) -> Shape:
        # The largest products are those of the most negative weight.
        weight = 1 << self.operand.width - 1
        largest = weight * (2 * weight - 1 if self._unsigned_a else weight)
        return signed((terms * largest).bit_length() + 1)

    def multiply(self, m: Module, a: Any, others: Sequence[Any]) -> list[Any]:
        latency, shape = self._config.multiplier_latency, a.value.shape()
        if len(others) == 1:
            a_shape = unsigned(shape.width) if self._unsigned_a else shape
            m.submodules.multiplier = one = Multiplier(a_shape, shape, latency=latency)
            m.d.comb += [one.a.eq(a.value), one.b.eq(others[0].value)]
            return [one.product]
        m.submodules.multiplier = pair = PairMultiplier(latency=latency)
        m.d.comb += pair.a.eq(a.value)
        m.d.comb += [w.eq(other.value) for w, other in zip(pair.w, others, strict=True)]
        return list(pair.products)

    def add(self, m: Module, a: Any, b: Any, *, name: str) -> Any:
        total = (a + b)[: len(a)].as_signed()
        return delayed(m, total, self._config.adder_latency - 1, name=name)
