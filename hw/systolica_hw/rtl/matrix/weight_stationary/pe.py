"""The weight-stationary processing element."""

from typing import Any

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ...numbers.arithmetic import arithmetic
from ...parts.block import Cell
from ...parts.pipeline import delayed
from ..operands import lane_layout

__all__ = ["ProcessingElement", "input_layout", "partial_sum_shape"]


def input_layout(config: Config) -> data.StructLayout:
    """What travels along a row."""
    return data.StructLayout({**lane_layout(config).members, "load": 1, "swap": 1})


def partial_sum_shape(config: Config) -> Shape:
    """Wide enough for a column of products, so that nothing wraps inside the array."""
    return arithmetic(config).partial_sum(config.rows)


class ProcessingElement(Cell):
    """Multiplies what passes from west to east by its weight, and adds that to the sum going south.

    It holds two weights. `load` takes the weight passing from `north` as the next one, and `swap`
    puts the next one to use, starting with the input that it arrives with. Both may come at
    once. An input takes one cycle to cross, and a weight or a sum `adder_latency`; `sum_in` is
    due `1 + multiplier_latency` cycles after `west`. It never stalls and needs no reset: whatever
    it holds at first stays ahead of the first real wavefront.

    One cell is `cell_cols` such PEs side by side, which see the same input at the same time.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        cols = config.cell_cols
        super().__init__(
            "pe",
            west=In(input_layout(config)),
            east=Out(input_layout(config)),
            north=In(lane_layout(config)).array(cols),
            south=Out(lane_layout(config)).array(cols),
            sum_in=In(partial_sum_shape(config)).array(cols),
            sum_out=Out(partial_sum_shape(config)).array(cols),
            useful=Out(cols),
        )

    def build(self) -> Module:
        m = Module()
        numbers, stages = arithmetic(self.config), self.config.adder_latency
        operand = delayed(m, self.west, 1, name="operand")
        m.d.comb += self.east.eq(operand)

        weights = [self._weight_in_use(m, col) for col in range(len(self.north))]
        products = numbers.multiply(m, operand, weights)
        for col, (weight, product) in enumerate(zip(weights, products, strict=True)):
            total = numbers.add(m, self.sum_in[col], product, name=f"adding{col}")
            m.d.comb += [
                self.south[col].eq(delayed(m, self.north[col], stages, name=f"passing{col}")),
                self.sum_out[col].eq(delayed(m, total, 1, name=f"sum{col}")),
                self.useful[col].eq(operand.valid & weight.valid),
            ]
        return m

    def _weight_in_use(self, m: Module, col: int) -> Any:
        upcoming = Signal(lane_layout(self.config), name=f"upcoming{col}", reset_less=True)
        weight = Signal(lane_layout(self.config), name=f"weight{col}", reset_less=True)
        m.d.sync += [
            upcoming.eq(Mux(self.west.load, self.north[col], upcoming)),
            weight.eq(Mux(self.west.swap, upcoming, weight)),
        ]
        return weight
