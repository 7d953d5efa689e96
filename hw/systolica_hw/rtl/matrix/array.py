"""The weight-stationary systolic array."""

from typing import Any

from amaranth import Cat, Module
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ..parts.block import Block, probe
from ..parts.pipeline import delayed
from .operands import OPERAND
from .pe import INPUT, ProcessingElement, partial_sum_shape

__all__ = ["SystolicArray"]


class SystolicArray(Block):
    """A grid of PEs, with its inputs skewed and its sums straightened again.

    From outside, everything in a cycle seems to happen at once. A row whose `load` is set takes
    `weights` as its next weights; `swap`, given to every row, puts those loaded in earlier cycles
    to use; and `latency` cycles later `sums` is `inputs` times the weights in use. So the next
    tile loads behind the current one, and the array never drains. It never stalls.

    With `zero_points`, `offsets` is added to the sums. It is due `1 + multiplier_latency` cycles
    after `inputs`.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.latency = config.rows * config.adder_latency + config.cols + config.multiplier_latency
        super().__init__(
            inputs=In(INPUT).array(config.rows),
            weights=In(OPERAND).array(config.cols),
            offsets=In(partial_sum_shape(config)).array(config.cols),
            sums=Out(partial_sum_shape(config)).array(config.cols),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        weights = [delayed(m, w, col, name=f"weight{col}") for col, w in enumerate(self.weights)]
        sums = [
            delayed(m, offset, col, name=f"offset{col}") if config.zero_points else 0
            for col, offset in enumerate(self.offsets)
        ]

        for row, entering in enumerate(self.inputs):
            operand = delayed(m, entering, row * config.adder_latency, name=f"input{row}")
            useful = []
            for col in range(config.cols):
                m.submodules[f"pe_{row}_{col}"] = pe = ProcessingElement(config)
                m.d.comb += [
                    pe.west.eq(operand),
                    pe.north.eq(weights[col]),
                    pe.sum_in.eq(sums[col]),
                ]
                operand, weights[col], sums[col] = pe.east, pe.south, pe.sum_out
                useful.append(pe.useful)
            probe(m, platform, **{f"mac_{row}": Cat(*useful)})

        for col, total in enumerate(sums):
            m.d.comb += self.sums[col].eq(
                delayed(m, total, config.cols - 1 - col, name=f"sum{col}")
            )
        return m
