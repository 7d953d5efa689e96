"""The multipliers that a vendor's DSP block can stand in for."""

from typing import Any

from amaranth import Cat, Module, Shape, signed
from amaranth.lib.wiring import In, Out

from ...spec.geometry import ceil_div
from .block import Cell
from .pipeline import delayed

__all__ = ["Multiplier", "PairMultiplier"]

_KARATSUBA_BITS = 24
"""From this width on, the product that Karatsuba's method saves outweighs the adders it needs."""


class Multiplier(Cell):
    """`product` is the whole of `a × b`, `latency` cycles later. It never stalls."""

    def __init__(self, a_shape: Shape, b_shape: Shape, *, latency: int) -> None:
        self.a_shape, self.b_shape, self.latency = a_shape, b_shape, latency
        sizes = "x".join(f"{'us'[shape.signed]}{shape.width}" for shape in (a_shape, b_shape))
        super().__init__(
            f"multiplier_{sizes}_latency{latency}",
            a=In(a_shape),
            b=In(b_shape),
            product=Out(Shape(a_shape.width + b_shape.width, a_shape.signed or b_shape.signed)),
        )

    def build(self) -> Module:
        m = Module()
        split = self.latency > 1 and min(len(self.a), len(self.b)) >= _KARATSUBA_BITS
        product = _karatsuba(m, self.a, self.b) if split else self.a * self.b
        cycles = self.latency - 1 if split else self.latency
        m.d.comb += self.product.eq(
            delayed(m, product[: len(self.product)], cycles, name="product")
        )
        return m


def _karatsuba(m: Module, a: Any, b: Any) -> Any:
    """`a × b`, a cycle later, from three products of half the width where four are usual."""
    half = ceil_div(max(len(a), len(b)), 2)
    a_low, a_high, b_low, b_high = a[:half], a.shift_right(half), b[:half], b.shift_right(half)
    low = delayed(m, a_low * b_low, 1, name="low")
    high = delayed(m, a_high * b_high, 1, name="high")
    # The two mixed products, added, need only two bits more than either. So does this, then.
    bits = 2 * half + 2
    both = delayed(m, ((a_low + a_high) * (b_low + b_high))[:bits], 1, name="both")
    mixed = (both - low - high)[:bits]
    mixed = mixed.as_signed() if high.shape().signed else mixed
    upper = Cat(low[half:], high)
    return Cat(low[:half], (upper + mixed)[: len(upper)])


class PairMultiplier(Cell):
    """Two int8 products of one `a`, `latency` cycles later: what one DSP block can do at once."""

    def __init__(self, *, latency: int) -> None:
        self.latency = latency
        super().__init__(
            f"pair_multiplier_latency{latency}",
            a=In(signed(8)),
            w=In(signed(8)).array(2),
            products=Out(signed(16)).array(2),
        )

    def build(self) -> Module:
        m = Module()
        for lane, (w, product) in enumerate(zip(self.w, self.products, strict=True)):
            m.d.comb += product.eq(delayed(m, self.a * w, self.latency, name=f"product{lane}"))
        return m
