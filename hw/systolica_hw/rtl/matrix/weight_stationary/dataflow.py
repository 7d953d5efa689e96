"""The weight-stationary dataflow."""

from typing import Any

from amaranth import Module
from amaranth.lib.wiring import connect, flipped

from ....spec.config import Config
from ....spec.registers import Activity
from ...engine import first_activity
from ...memory.scratchpad import scratchpad_latency
from ...parts.block import replaces_cells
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
        # A cell that stands in for a PE or its multiplier is promised signed operands.
        offset = config.zero_points and config.cell_cols == 1 and not replaces_cells(platform)
        m.submodules.tiles = tiles = TileWalker(config)
        m.submodules.weights = weights = WeightFeeder(config)
        m.submodules.inputs = inputs = InputFeeder(config)
        m.submodules.array = array = SystolicArray(config, offset=offset)

        connect(m, flipped(self.commands), tiles.i)
        chain(m, tiles, weights, inputs)
        connect(m, inputs.read, flipped(self.read_a))
        connect(m, weights.read, flipped(self.read_b))
        for row, operand, load in zip(array.inputs, inputs.vector, weights.load, strict=True):
            m.d.comb += copy_fields(row, operand, ["value", "valid"])
            m.d.comb += [row.load.eq(load), row.swap.eq(inputs.swap)]
        m.d.comb += [*each_equal(array.weights, weights.vector), array.sliding.eq(inputs.sliding)]
        sums = array.sums
        if config.zero_points:
            m.submodules.corrector = corrector = Corrector(config, offset=offset)
            connect(m, corrector.table, flipped(self.read_zero))
            m.d.comb += _watching(corrector, weights, inputs, array)
            sums = corrector.corrected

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


def _watching(
    corrector: Corrector, weights: WeightFeeder, inputs: InputFeeder, array: SystolicArray
) -> list[Any]:
    """Assignments that show a corrector all that enters and leaves the array."""
    return [
        corrector.zeros.eq(inputs.zeros),
        *each_equal(corrector.inputs, inputs.vector),
        *each_equal(corrector.weights, weights.vector),
        corrector.first.eq(weights.first),
        corrector.a_zero.eq(weights.a_zero),
        corrector.swap.eq(inputs.swap),
        *each_equal(corrector.sums, array.sums),
    ]
