"""The weight-stationary dataflow."""

from typing import Any

from amaranth import Module
from amaranth.lib.wiring import connect, flipped

from ....spec.config import Config
from ....spec.registers import Activity
from ...engine import first_activity
from ...memory.scratchpad import scratchpad_latency
from ...parts.streams import chain, copy_fields
from ..dataflow import Dataflow
from ..operands import each_equal
from ..tiles import TileWalker
from .array import SystolicArray
from .inputs import InputFeeder
from .pe import partial_sum_shape
from .weights import WeightFeeder
from .zero_points import Corrector, correction_cycles

__all__ = ["WeightStationary"]


class WeightStationary(Dataflow):
    """Holds a tile of B in the array while all M vectors of A pass, each giving a row of sums."""

    def __init__(self, config: Config) -> None:
        delay = scratchpad_latency(config)
        super().__init__(
            config,
            sum_shape=partial_sum_shape(config),
            array_delay=delay,
            lead=delay + config.array_latency + correction_cycles(config),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.tiles = tiles = TileWalker(config)
        m.submodules.weights = weights = WeightFeeder(config)
        m.submodules.inputs = inputs = InputFeeder(config)
        m.submodules.array = array = SystolicArray(config)

        connect(m, flipped(self.commands), tiles.i)
        chain(m, tiles, weights, inputs)
        connect(m, inputs.read, flipped(self.read_a))
        connect(m, weights.read, flipped(self.read_b))
        for row, operand, load in zip(array.inputs, inputs.vector, weights.load, strict=True):
            m.d.comb += copy_fields(row, operand, ["value", "valid"])
            m.d.comb += [row.load.eq(load), row.swap.eq(inputs.swap)]
        m.d.comb += [*each_equal(array.weights, weights.vector), array.sliding.eq(inputs.sliding)]
        sums = self._corrected(m, weights, inputs, array) if config.zero_points else array.sums

        m.d.comb += [
            *each_equal(self.sums, sums),
            inputs.halt.eq(self.halt),
            self.update.eq(inputs.update),
            self.macs.eq(inputs.macs),
            self.activity.eq(
                first_activity(
                    (inputs.issued, Activity.WORKING),
                    (inputs.hazard, Activity.HAZARD),
                    (weights.busy, Activity.WEIGHTS),
                )
            ),
        ]
        return m

    def _corrected(
        self, m: Module, weights: WeightFeeder, inputs: InputFeeder, array: SystolicArray
    ) -> Any:
        m.submodules.corrector = corrector = Corrector(self._config)
        connect(m, corrector.table, flipped(self.read_zero))
        m.d.comb += [
            corrector.zeros.eq(inputs.zeros),
            *each_equal(corrector.inputs, inputs.vector),
            *each_equal(corrector.weights, weights.vector),
            corrector.first.eq(weights.first),
            corrector.a_zero.eq(weights.a_zero),
            corrector.swap.eq(inputs.swap),
            *each_equal(corrector.sums, array.sums),
        ]
        return corrector.corrected
