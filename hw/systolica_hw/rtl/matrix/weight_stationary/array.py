"""The weight-stationary systolic array."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ...numbers.arithmetic import arithmetic
from ...parts.block import Block, has_user_cells, probe
from ...parts.pipeline import delayed, taps, wire
from ..operands import lane_layout
from .pe import ProcessingElement, input_layout, partial_sum_shape

__all__ = ["SystolicArray"]


class SystolicArray(Block):
    """A grid of PEs, with its inputs skewed and its sums straightened again.

    From outside, everything in a cycle seems to happen at once. A row whose `load` is set takes
    `weights` as its next weights; `swap`, given to every row, puts those loaded in earlier cycles
    to use; and `array_latency` cycles later `sums` is `inputs` times the weights in use. So the
    next tile loads behind the current one, and the array never drains. It never stalls.

    With `transposer`, weights reach a row only through the rows above it, which must `load` them
    too. So a tile enters with its last row first.

    With `depthwise`, a cycle may have `sliding`. Each PE then takes the value that the PE above it
    had a cycle earlier, and the top of column `c` takes that of `inputs[c]`. A column is thus a FIR
    filter, in which row `r` meets the input of `r` cycles ago. All else still travels east.

    With `offset`, the sums are those of each int8 input plus 128. A multiplier with an unsigned
    factor is an eighth smaller, and the corrector of zero points takes the excess off for nothing.
    """

    def __init__(self, config: Config, *, offset: bool = False) -> None:
        self._config, self._offset = config, offset
        super().__init__(
            inputs=In(input_layout(config)).array(config.rows),
            weights=In(lane_layout(config)).array(config.cols),
            sliding=In(int(config.has("depthwise"))),
            sums=Out(partial_sum_shape(config)).array(config.cols),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, stages = self._config, self._config.adder_latency
        cells = config.cols // config.cell_cols
        skewed = [
            taps(m, self._entering(m, row), row * stages, name=f"input{row}")
            for row in range(config.rows)
        ]
        weights = [
            delayed(m, weight, col // config.cell_cols, name=f"weight{col}")
            for col, weight in enumerate(self.weights)
        ]
        sums: list[Any] = [arithmetic(config).nothing] * config.cols
        # A row's skew holds its input as late as the column of the same number needs it.
        filters = min(config.rows, config.cols) if config.has("depthwise") else 0
        samples = [skewed[col][col].value for col in range(filters)]
        sliding = self._skewed_sliding(m, filters)

        for row in range(config.rows):
            pes = self._row(
                m, platform, row, skewed[row][-1], list(zip(sliding, samples, strict=True))
            )
            for col in range(config.cols):
                pe, lane = pes[col // config.cell_cols], col % config.cell_cols
                m.d.comb += [pe.north[lane].eq(weights[col]), pe.sum_in[lane].eq(sums[col])]
                weights[col], sums[col] = pe.south[lane], pe.sum_out[lane]
            if filters and row + 1 < config.rows:
                sliding = delayed(m, sliding, stages, name=f"sliding{row + 1}")
                samples = [
                    delayed(m, pe.east.value, stages, name=f"sample{row + 1}_{col}")
                    for col, pe in enumerate(pes[:filters])
                ]
            probe(m, platform, **{f"mac_{row}": Cat(pe.useful for pe in pes)})

        for col, total in enumerate(sums):
            straight = delayed(m, total, cells - 1 - col // config.cell_cols, name=f"sum{col}")
            m.d.comb += self.sums[col].eq(straight)
        return m

    def _entering(self, m: Module, row: int) -> Any:
        """A row's input, with its offset. An empty row stays zero, as it may hold stale weights."""
        given = self.inputs[row]
        if not self._offset:
            return given
        flip = (given.valid | self.sliding.any()) << len(given.value) - 1
        return given.shape()(wire(m, given.as_value() ^ flip, f"offset{row}"))

    def _skewed_sliding(self, m: Module, filters: int) -> Any:
        """A bit for each filter's top PE."""
        if filters < 2:
            return self.sliding[:filters]
        earlier = Signal(filters - 1, name="sliding_earlier", reset_less=True)
        sliding = wire(m, Cat(self.sliding, earlier), "sliding0")
        m.d.sync += earlier.eq(sliding)
        return sliding

    def _row(
        self, m: Module, platform: Any, row: int, operand: Any, above: list[tuple[Any, Any]]
    ) -> list[Any]:
        """A row's cells, joined from west to east. Each filter's may take a sample from `above`."""
        config, pes = self._config, []
        for col in range(0, config.cols, config.cell_cols):
            pe = self._cell(row, platform)
            m.submodules[f"pe_{row}_{col}"] = pe
            if col < len(above):
                sliding, sample = above[col]
                controls = operand.as_value()[len(sample) :]
                operand = Cat(Mux(sliding, sample, operand.value), controls)
            m.d.comb += pe.west.eq(operand)
            operand = pe.east
            pes.append(pe)
        return pes

    def _cell(self, row: int, platform: Any) -> ProcessingElement:
        """The smallest PE for a row, or else the one kind that a user's own may replace."""
        config = self._config
        if has_user_cells(platform):
            return ProcessingElement(config)
        return ProcessingElement(
            config, terms=row + 1, shifting=config.transposer, offset=self._offset
        )
