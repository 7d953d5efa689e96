"""The matrix engine."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib.wiring import Out, connect, flipped

from ...spec.config import Config
from ...spec.isa import Matmul
from ...spec.registers import Activity, Fault
from ..engine import STATUS, command_layout, first_activity, report
from ..memory.banked import row_read_port, row_write_layout
from ..memory.scratchpad import scratchpad_latency, scratchpad_read_port
from ..memory.tables import zero_read_port
from ..parts.block import Block, probe, sink, source
from ..parts.streams import chain, copy_fields, fired
from .array import SystolicArray
from .inputs import InputFeeder
from .tiles import TileWalker
from .update import Updater
from .weights import WeightFeeder, weight_vector_bytes
from .zero_points import Corrector, correction_cycles

__all__ = ["MatrixEngine"]


class MatrixEngine(Block):
    """Runs `Matmul` commands, one vector a cycle and back to back.

    `macs` is the useful work of the vector that was read a cycle ago.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            commands=sink(command_layout(config, Matmul)),
            status=Out(STATUS),
            read_a=Out(scratchpad_read_port(config, config.rows)),
            read_b=Out(scratchpad_read_port(config, weight_vector_bytes(config))),
            read_zero=Out(zero_read_port(config)),
            read_c=Out(row_read_port(config.accumulator)),
            write_c=source(row_write_layout(config.accumulator)),
            macs=Out(range(config.rows * config.cols + 1)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, status = self._config, self.status
        array_delay = scratchpad_latency(config) + correction_cycles(config)
        m.submodules.tiles = tiles = TileWalker(config)
        m.submodules.weights = weights = WeightFeeder(config)
        m.submodules.inputs = inputs = InputFeeder(config)
        m.submodules.array = array = SystolicArray(config)
        m.submodules.updater = updater = Updater(config, lead=array_delay + array.latency)

        connect(m, flipped(self.commands), tiles.i)
        chain(m, tiles, weights, inputs)
        connect(m, inputs.read, flipped(self.read_a))
        connect(m, weights.read, flipped(self.read_b))
        connect(m, updater.read, flipped(self.read_c))
        connect(m, updater.write, flipped(self.write_c))

        m.d.comb += [inputs.halt.eq(status.halt), self.macs.eq(inputs.macs)]

        entrance: Any = array
        if config.zero_points:
            m.submodules.corrector = entrance = Corrector(config)
            connect(m, entrance.table, flipped(self.read_zero))
            m.d.comb += [
                entrance.zeros.eq(inputs.zeros),
                *_each(array.inputs, entrance.late_inputs),
                *_each(array.weights, entrance.late_weights),
                *_each(array.offsets, entrance.corrections),
            ]
        for row, operand, load in zip(entrance.inputs, inputs.vector, weights.load, strict=True):
            m.d.comb += copy_fields(row, operand, ["value", "valid"])
            m.d.comb += [row.load.eq(load), row.swap.eq(inputs.swap)]
        m.d.comb += [
            *_each(entrance.weights, weights.vector),
            *_each(updater.sums, array.sums),
            updater.update.eq(inputs.update),
        ]

        fault = Mux(updater.strayed, Fault.BAD_ADDRESS, Fault.NONE)
        report(m, status, finishing=updater.finishing, fault=fault)
        m.d.comb += status.quiet.eq(status.halt)
        m.d.comb += status.activity.eq(
            first_activity(
                (inputs.update.valid, Activity.WORKING),
                (inputs.hazard, Activity.HAZARD),
                (weights.read.request.valid & ~weights.read.request.ready, Activity.BANK),
                (weights.busy, Activity.WEIGHTS),
            )
        )
        probe(
            m,
            platform,
            array_delay=array_delay,
            scratchpad_read_a=fired(self.read_a.request),
            scratchpad_read_b=fired(self.read_b.request),
            accumulator_read_matrix=fired(self.read_c.request),
            accumulator_write_matrix=fired(self.write_c),
        )
        return m


def _each(targets: list[Any], values: list[Any]) -> list[Any]:
    return [target.eq(value) for target, value in zip(targets, values, strict=True)]
