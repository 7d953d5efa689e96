"""The systolic array on its own, with plain ports, for designs that feed it themselves."""

from typing import Any

from amaranth import Module
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ..numbers.arithmetic import arithmetic
from ..parts.block import Block
from .output_stationary import array as output_stationary
from .weight_stationary import array as weight_stationary

__all__ = ["Array", "OutputStationaryArray", "WeightStationaryArray", "array_class"]


class Array(Block):
    """The array of a configuration's `dataflow`, as one of the two subclasses, without zero points.

    `a` has an operand for each row, and `b` and `sums` an element for each column.
    """

    def __new__(cls, config: Config) -> "Array":
        return super().__new__(array_class(config) if cls is Array else cls)

    @staticmethod
    def latency_of(config: Config) -> int:
        """The `latency` of such an array."""
        raise NotImplementedError

    def _set_up(self, config: Config, grid: Any, **controls: int) -> None:
        self._grid = grid = grid(
            config.replace(zero_points=False, transposer=False, depthwise=None)
        )
        self.latency = self.latency_of(config)
        operand = arithmetic(config).operand
        super().__init__(
            a=In(ArrayLayout(operand, config.rows)),
            b=In(ArrayLayout(operand, config.cols)),
            **{name: In(bits) for name, bits in controls.items()},
            sums=Out(ArrayLayout(grid.sums[0].shape(), config.cols)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.grid = grid = self._grid
        for lane, value in zip([*grid.inputs, *grid.weights], [*self.a, *self.b], strict=True):
            m.d.comb += [lane.value.eq(value), lane.valid.eq(1)]
        for row, lane in enumerate(grid.inputs):
            m.d.comb += [lane[name].eq(value) for name, value in self._controls(row).items()]
        m.d.comb += [outer.eq(inner) for outer, inner in zip(self.sums, grid.sums, strict=True)]
        return m

    def _controls(self, row: int) -> dict[str, Any]:
        raise NotImplementedError


class WeightStationaryArray(Array):
    """Multiplies a row of A each cycle by a tile of B that its PEs hold. It never stalls.

    1. In a cycle with bit `r` of `load`, row `r` takes `b` as its next weights.
    2. In a cycle with `swap`, those that were loaded in earlier cycles come into use, starting
       with that cycle's `a`.
    3. `latency` cycles after each `a`, `sums` is that `a` times the weights that were in use.

    So the next tile loads while this one is in use, starting in the cycle of its `swap`.
    """

    def __init__(self, config: Config) -> None:
        self._set_up(config, weight_stationary.SystolicArray, load=config.rows, swap=1)

    @staticmethod
    def latency_of(config: Config) -> int:
        return config.replace(zero_points=False).array_latency

    def _controls(self, row: int) -> dict[str, Any]:
        return {"load": self.load[row], "swap": self.swap}


class OutputStationaryArray(Array):
    """Adds the outer product of `a` and `b` each cycle to sums that its PEs hold. It never stalls.

    1. A tile is `adder_latency` or more steps, each with a column of A and a row of B. `keep` is
       low in the first `adder_latency` of them, and `closes` is high in the last.
    2. In the following cycles, set each bit of `emit` in turn, starting with bit 0.
    3. `latency` cycles after bit `r`, `sums` is row `r` of the tile.

    The next tile may start at once, and may close once the last row has been asked for.
    """

    def __init__(self, config: Config) -> None:
        self._set_up(config, output_stationary.SystolicArray, keep=1, closes=1, emit=config.rows)

    @staticmethod
    def latency_of(config: Config) -> int:
        return output_stationary.drain_cycles(config)

    def _controls(self, row: int) -> dict[str, Any]:
        return {"keep": self.keep, "closes": self.closes, "emit": self.emit[row]}


def array_class(config: Config) -> type[Array]:
    """What `Array(config)` is an instance of."""
    return WeightStationaryArray if config.dataflow == "ws" else OutputStationaryArray
