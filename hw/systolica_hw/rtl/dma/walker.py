"""Walking a box, row by row."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.utils import exact_log2

from ...spec.config import SUM_BYTES, Config
from ...spec.isa import Store, Transfer
from ..engine import command_layout
from ..parts.block import Block, sink, source
from ..parts.counting import Loop
from ..parts.pipeline import delayed, settled, wire
from ..parts.streams import copy_fields, fired
from .runs import options_layout

__all__ = ["BoxWalker", "row_layout"]


def row_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """One pass over a box's innermost dimension: padding, data, and padding again."""
    command: Any = Signal(command_layout(config, kind))
    return data.StructLayout(
        {
            # Of its first byte of data.
            "address": config.addr_bits,
            # With a spare top bit, so that the first to leave the memory is seen before it wraps.
            "chip_address": len(command.chip_address) + 1,
            "chip_offset": len(command.chip_offset),
            # As in a cursor, of its first byte and of its last.
            "column": len(command.chip_offset),
            "last_column": len(command.chip_offset + command.spans[0]),
            "table_row": command.shape().members.get("table_row", 0),
            "span": len(command.spans[0]),
            "before": len(command.before[0]),
            "data_span": len(command.spans[0]),
            "after": len(command.after[0]),
            # All of it is padding, whatever the three above say.
            "blank": 1,
            "last": 1,
            "options": options_layout(config, kind),
        }
    )


class BoxWalker(Block):
    """Yields a command's rows, each in `1 + settle_cycles`, with no gap between commands."""

    def __init__(self, config: Config, kind: type[Transfer]) -> None:
        self._config, self._kind = config, kind
        super().__init__(i=sink(command_layout(config, kind)), o=source(row_layout(config, kind)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, command, row = self._config, self.i.p, self.o.p
        spans, settle = command.spans, config.settle_cycles

        def late(value: Any, name: str) -> Any:
            return delayed(m, value, settle, name=name)

        step = fired(self.o)
        address = late(command.address + command.before[0], "first_address")
        offsets, chip_offsets, lasts, outside = [], [], [], []
        for dim in range(1, config.dma_dims):
            loop = Loop(m, step, spans[dim], settle=settle, name=f"dim{dim}")
            stride, chip_stride = command.strides[dim - 1], command.chip_strides[dim - 1]
            offsets.append(loop.offset(stride, len(row.address), name="address"))
            chip_offsets.append(
                loop.offset(chip_stride, len(row.chip_address), name="chip_address")
            )
            outside += [
                late(loop.index < command.before[dim], f"dim{dim}_before"),
                (late(spans[dim] - command.after[dim], f"dim{dim}_end") - loop.index)[-1],
            ]
            lasts.append(loop.last)
            step = loop.wraps

        data_span = wire(
            m, late(spans[0] - command.before[0], "rest") - command.after[0], "data_span"
        )
        blank = (
            wire(m, Cat(data_span[-1], *outside).any(), "blank") if config.dma_padding else C(0, 1)
        )
        column = command.chip_offset
        if self._kind is Store:
            column = Mux(command.rescale.any(), column[exact_log2(SUM_BYTES) :], column)
        m.d.comb += [
            self.o.valid.eq(settled(m, self.i.valid, fired(self.o), settle, name="valid")),
            self.i.ready.eq(step),
            row.address.eq(address + late(sum(offsets, C(0, 0)), "offset")),
            row.chip_address.eq(
                command.chip_address + late(sum(chip_offsets, C(0, 0)), "chip_offset")
            ),
            row.chip_offset.eq(command.chip_offset),
            row.column.eq(column),
            row.last_column.eq(row.column + spans[0]),
            row.span.eq(spans[0]),
            row.before.eq(command.before[0]),
            row.data_span.eq(data_span),
            row.after.eq(command.after[0]),
            row.blank.eq(blank),
            row.last.eq(Cat(*lasts).all()),
            *copy_fields(row.options, command, row.options.shape().members),
        ]
        if len(row.table_row):
            m.d.comb += row.table_row.eq(command.table_row)
        return m
