"""The multipliers that a vendor's DSP block can stand in for."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Shape, signed
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ...spec.geometry import ceil_div
from .block import Cell
from .pipeline import delayed

__all__ = ["Multiplier", "PairMultiplier", "side_product"]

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


def side_product(m: Module, config: Config, a: Any, b: Any, *, name: str) -> Any:
    """`a × b`, `multiplier_latency - 1` cycles later, for a product beside the array.

    Only `retiming = 2` makes it a cell. Otherwise synthesis may put it in LUTs, so that a small
    FPGA keeps its DSP blocks for the array.
    """
    cycles = config.multiplier_latency - 1
    if not (cycles and config.settle_cycles):
        return delayed(m, a * b, cycles, name=name)
    m.submodules[name] = multiplier = Multiplier(a.shape(), b.shape(), latency=cycles)
    m.d.comb += [multiplier.a.eq(a), multiplier.b.eq(b)]
    return multiplier.product


def _karatsuba(m: Module, a: Any, b: Any) -> Any:
    """The bits of `a × b`, a cycle later, from three products of half the width in place of four.

    The factors are taken as unsigned. That makes a negative one too large by two to the power of
    its width, and the product by that times the other factor.
    """
    half, width = ceil_div(max(len(a), len(b)), 2), len(a) + len(b)
    low = delayed(m, a[:half] * b[:half], 1, name="low")
    high = delayed(m, a[half:] * b[half:], 1, name="high")
    both = (a[:half] + a[half:]) * (b[:half] + b[half:])
    both = delayed(m, both[: 2 * half + 1], 1, name="both")
    mixed = (both - low - high)[: len(both)]

    place = min(len(a), len(b))
    excess = sum(
        (
            Mux(x[-1], y.as_unsigned(), 0).shift_left(len(x) - place)
            for x, y in ((a, b), (b, a))
            if x.shape().signed
        ),
        C(0, 0),
    )
    excess = delayed(m, excess[: width - place], 1, name="excess")
    upper = Cat(low[half:], high) + mixed - excess.shift_left(place - half)
    return Cat(low[:half], upper)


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
