"""Adding the array's sums into the accumulator."""

from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ..memory.banked import read_latency, row_read_port, row_write_layout
from ..numbers.arithmetic import arithmetic
from ..parts.block import Block, source
from ..parts.lanes import split, through
from ..parts.pipeline import delayed_tag, wire
from ..parts.streams import stored_tag

__all__ = ["Updater", "hazard_cycles", "update_layout"]

_LEAST_RAM_CYCLES = 16
"""The shortest delay of updates that is built as a RAM rather than as registers."""


def update_layout(config: Config) -> data.StructLayout:
    """What to do with one vector of sums."""
    return data.StructLayout(
        {
            "valid": 1,
            "row": config.accumulator.row_bits,
            "n_span": range(config.cols),
            "accumulate": 1,
            # The last of its command.
            "last": 1,
            # An address was out of range: write nothing, and fault.
            "strayed": 1,
        }
    )


def hazard_cycles(config: Config) -> int:
    """For how many cycles after an update another one would read the row too early to see it."""
    return read_latency(config.accumulator, config.ram_latency) + config.adder_latency - 1


class Updater(Block):
    """Reads, adds to and writes one accumulator row a cycle.

    Each `update` comes `lead` cycles before its `sums`. The array cannot stall, so this must be
    the accumulator's first client. `finishing` and `strayed` come with the write. Once an update
    has strayed nothing more is written, as later row numbers may have wrapped around.
    """

    def __init__(self, config: Config, sum_shape: Shape, *, lead: int) -> None:
        self._config, self._lead = config, lead
        super().__init__(
            update=In(update_layout(config)),
            sums=In(sum_shape).array(config.cols),
            read=Out(row_read_port(config.accumulator)),
            write=source(row_write_layout(config.accumulator)),
            finishing=Out(1),
            strayed=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, numbers = self._config, arithmetic(self._config)
        reading = read_latency(config.accumulator, config.ram_latency)
        # The memory's own input register is the adder's last stage.
        adding = config.adder_latency - 1

        valid, update = self._travelled(m, self._lead - reading)
        m.d.comb += [
            self.read.request.valid.eq(valid & update.accumulate),
            self.read.request.p.row.eq(update.row),
        ]

        valid, update = delayed_tag(m, valid, update, reading, name="reading")
        olds = split(self.read.data, numbers.total.width)
        totals = Cat(
            numbers.add(
                m, Mux(update.accumulate, old, numbers.nothing).as_signed(), new, name=f"total{col}"
            )
            for col, (old, new) in enumerate(zip(olds, self.sums, strict=True))
        )

        valid, update = delayed_tag(m, valid, update, adding, name="adding")
        columns = wire(m, through(update.n_span, config.cols), "columns")
        lost = Signal()
        m.d.sync += lost.eq(lost | self.strayed)
        m.d.comb += [
            self.write.valid.eq(valid & ~update.strayed & ~lost),
            self.write.p.row.eq(update.row),
            self.write.p.data.eq(totals),
            self.write.p.strobe.eq(
                Cat(live.replicate(config.format.sum_bytes) for live in columns)
            ),
            self.finishing.eq(valid & update.last),
            self.strayed.eq(valid & update.strayed),
        ]
        return m

    def _travelled(self, m: Module, cycles: int) -> tuple[Any, Any]:
        """`update`, so much later. A design without a vector engine may have no RAM to spare."""
        in_ram = self._config.vector_group and cycles >= _LEAST_RAM_CYCLES
        delay = stored_tag if in_ram else delayed_tag
        return delay(m, self.update.valid, self.update, cycles, name="travelling")
