"""The output-stationary processing element."""

from typing import Any

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ...numbers.arithmetic import arithmetic
from ...parts.block import Cell
from ...parts.pipeline import delayed, taps

__all__ = ["ProcessingElement", "centred_layout", "input_layout"]


def centred_layout(config: Config) -> data.StructLayout:
    """One lane of A or B, less its zero point. An invalid value is zero."""
    operand = arithmetic(config).operand
    value = Shape(operand.width + config.zero_points, operand.signed)
    return data.StructLayout({"value": value, "valid": 1})


def input_layout(config: Config) -> data.StructLayout:
    """What travels along a row."""
    return data.StructLayout({**centred_layout(config).members, "keep": 1, "closes": 1, "emit": 1})


class ProcessingElement(Cell):
    """Adds the product of what passes from west to east and from north to south to its own sum.

    The adder holds `adder_latency` partial sums, which meet the products in turn. Without `keep`,
    the one whose turn it is starts afresh. After `closes`, each is set aside as it leaves the
    adder, so the next tile may start at once.

    Each has a shift register down the column, from `sums_in` to `sums_out`, which `emit` loads.
    Way `n` shows the `n`-th to have left the adder, `3 + multiplier_latency + n` cycles after
    `emit`, which must come after `closes` and no later than the next.

    Everything takes one cycle to cross. It never stalls and needs no reset: whatever it holds at
    first stays ahead of the first real wavefront.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        total, ways = arithmetic(config).total, config.adder_latency
        super().__init__(
            "pe",
            west=In(input_layout(config)),
            east=Out(input_layout(config)),
            north=In(centred_layout(config)),
            south=Out(centred_layout(config)),
            sums_in=In(total).array(ways),
            sums_out=Out(total).array(ways),
            useful=Out(1),
        )

    def build(self) -> Module:
        m = Module()
        config, numbers = self.config, arithmetic(self.config)
        a, b = delayed(m, self.west, 1, name="a"), delayed(m, self.north, 1, name="b")
        m.d.comb += [self.east.eq(a), self.south.eq(b), self.useful.eq(a.valid & b.valid)]

        (product,) = numbers.multiply(m, a, [b])
        keep = delayed(m, a.keep, config.multiplier_latency, name="keep")
        total = Signal(numbers.total, reset_less=True)
        earlier = Signal(numbers.total)
        m.d.comb += earlier.eq(Mux(keep, total, numbers.nothing))
        m.d.sync += total.eq(numbers.add(m, earlier, product, name="adding"))

        closes, emits = self._by_way(m, a.closes, "closes"), self._by_way(m, a.emit, "emit")
        for way, (passing, leaving) in enumerate(zip(self.sums_in, self.sums_out, strict=True)):
            finished = Signal(numbers.total, name=f"finished{way}", reset_less=True)
            m.d.sync += finished.eq(Mux(closes[way], total, finished))
            shifted = Mux(emits[way], finished, passing)
            m.d.comb += leaving.eq(delayed(m, shifted, 1, name=f"shifting{way}"))
        return m

    def _by_way(self, m: Module, flag: Any, name: str) -> list[Any]:
        """A step's flag, in each of the cycles in which a partial sum up to it leaves the adder."""
        ways = self.config.adder_latency
        return taps(m, flag, self.config.multiplier_latency + ways, name=name)[-ways:]
