"""The weight-stationary processing element."""

from typing import Any

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ....spec.geometry import ceil_pow2
from ...numbers.arithmetic import arithmetic
from ...parts.block import Cell
from ...parts.pipeline import delayed
from ..operands import lane_layout

__all__ = ["ProcessingElement", "input_layout", "partial_sum_shape"]


def input_layout(config: Config) -> data.StructLayout:
    """What travels along a row."""
    return data.StructLayout({**lane_layout(config).members, "load": 1, "swap": 1})


def partial_sum_shape(config: Config) -> Shape:
    """Wide enough for a column of products, and for the terms of their zero points."""
    return arithmetic(config).partial_sum(ceil_pow2(config.rows) << config.zero_points)


class ProcessingElement(Cell):
    """Multiplies what passes from west to east by its weight, and adds that to the sum going south.

    It holds two weights. `load` takes the weight passing from `north` as the next one, and `swap`
    puts the next one to use, starting with the input that it arrives with. Both may come at
    once. An input takes one cycle to cross, and a weight or a sum `adder_latency`; `sum_in` is
    due `1 + multiplier_latency` cycles after `west`. It never stalls and needs no reset: whatever
    it holds at first stays ahead of the first real wavefront.

    One cell is `cell_cols` such PEs side by side, which see the same input at the same time.
    Its sums are just wide enough for `terms` products, and an integer PE whose product is the only
    term ignores `sum_in`. With `shifting`, `south` comes from the register of the next weight,
    which spares one. The array then sets `load` for every weight that has to pass.
    With `offset`, the bits of an input are an unsigned number.
    """

    def __init__(
        self,
        config: Config,
        *,
        terms: int | None = None,
        shifting: bool = False,
        offset: bool = False,
    ) -> None:
        self.config, self._shifting = config, shifting
        self._adds = terms != 1 or config.format.is_float
        self._numbers = arithmetic(config, unsigned_a=offset)
        cols, partial_sum = config.cell_cols, self._numbers.partial_sum
        shape = partial_sum(terms) if terms else partial_sum_shape(config)
        narrow = shape.width < partial_sum(config.rows).width
        super().__init__(
            f"pe_sum{shape.width}" if narrow else "pe",
            west=In(input_layout(config)),
            east=Out(input_layout(config)),
            north=In(lane_layout(config)).array(cols),
            south=Out(lane_layout(config)).array(cols),
            sum_in=In(shape).array(cols),
            sum_out=Out(shape).array(cols),
            useful=Out(cols),
        )

    def build(self) -> Module:
        m = Module()
        numbers = self._numbers
        operand = delayed(m, self.west, 1, name="operand")
        m.d.comb += self.east.eq(operand)

        weights = [self._weight_in_use(m, col) for col in range(len(self.north))]
        products = numbers.multiply(m, operand, weights)
        for col, (weight, product) in enumerate(zip(weights, products, strict=True)):
            if self._adds:
                total = numbers.add(m, self.sum_in[col], product, name=f"adding{col}")
            else:
                total = delayed(m, product, self.config.adder_latency - 1, name=f"adding{col}")
            m.d.comb += [
                self.sum_out[col].eq(delayed(m, total, 1, name=f"sum{col}")),
                self.useful[col].eq(operand.valid & weight.valid),
            ]
        return m

    def _weight_in_use(self, m: Module, col: int) -> Any:
        upcoming = Signal(lane_layout(self.config), name=f"upcoming{col}", reset_less=True)
        weight = Signal(lane_layout(self.config), name=f"weight{col}", reset_less=True)
        # As gates of their own, these let Verilator see past a multiplexer on the input's value.
        load, swap = self.west.load != 0, self.west.swap != 0
        m.d.sync += [
            upcoming.eq(Mux(load, self.north[col], upcoming)),
            weight.eq(Mux(swap, upcoming, weight)),
        ]
        passing, cycles = self.north[col], self.config.adder_latency
        if self._shifting:
            passing, cycles = upcoming, cycles - 1
        m.d.comb += self.south[col].eq(delayed(m, passing, cycles, name=f"passing{col}"))
        return weight
