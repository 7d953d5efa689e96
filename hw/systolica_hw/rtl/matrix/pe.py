"""The processing element."""

from typing import Any

from amaranth import Module, Mux, Shape, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ..parts.block import Cell
from ..parts.pipeline import delayed
from .operands import OPERAND

__all__ = ["INPUT", "ProcessingElement", "partial_sum_shape"]

INPUT = data.StructLayout({**OPERAND.members, "load": 1, "swap": 1})
"""What travels along a row."""


def partial_sum_shape(config: Config) -> Shape:
    """Wide enough for a column of products, so that nothing wraps inside the array."""
    return signed(16 + config.zero_points + (config.rows - 1).bit_length())


class ProcessingElement(Cell):
    """Multiplies what passes from west to east by its weight, and adds that to the sum going south.

    It holds two weights. `load` takes the weight passing from `north` as the next one, and `swap`
    puts the next one to use, starting with the input that it arrives with. Both may come at
    once. An input takes one cycle to cross, and a weight or a sum `adder_latency`; `sum_in` is
    due `1 + multiplier_latency` cycles after `west`. It never stalls and needs no reset: whatever
    it holds at first stays ahead of the first real wavefront.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            "pe",
            west=In(INPUT),
            east=Out(INPUT),
            north=In(OPERAND),
            south=Out(OPERAND),
            sum_in=In(partial_sum_shape(config)),
            sum_out=Out(partial_sum_shape(config)),
            useful=Out(1),
        )

    def build(self) -> Module:
        m = Module()
        config = self._config
        upcoming = Signal(OPERAND, reset_less=True)
        weight: Any = Signal(OPERAND, reset_less=True)
        m.d.sync += [
            upcoming.eq(Mux(self.west.load, self.north, upcoming)),
            weight.eq(Mux(self.west.swap, upcoming, weight)),
        ]

        operand = delayed(m, self.west, 1, name="operand")
        product = delayed(
            m, operand.value * weight.value, config.multiplier_latency, name="product"
        )
        total = (self.sum_in + product)[: len(self.sum_out)]
        m.d.comb += [
            self.east.eq(operand),
            self.south.eq(delayed(m, self.north, config.adder_latency, name="passing")),
            self.sum_out.eq(delayed(m, total, config.adder_latency, name="sum")),
            self.useful.eq(operand.valid & weight.valid),
        ]
        return m
