"""Cutting a run into what the on-chip memory takes or gives in a cycle."""

from functools import reduce
from typing import Any

from amaranth import C, Cat, Const, Module, Mux, Signal
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.geometry import ceil_pow2
from ...spec.isa import Load, Space, Store, Transfer
from ..parts.block import Block, sink, source
from ..parts.counting import past, smaller
from ..parts.lanes import aligned
from ..parts.pipeline import held, wire
from ..parts.streams import copy_fields, fired
from .runs import byte_on_chip, chunk_layout, is_space, run_layout

__all__ = ["Chunker", "group_bytes"]


def group_bytes(config: Config) -> int:
    """The aligned part of an accumulator or table row that moves in one cycle, as int32."""
    return min(config.bus_bytes, ceil_pow2(config.accumulator.row_bytes))


class Chunker(Block):
    """Yields a run's chunks: one a cycle, with no gap between runs, from a cycle after the run.

    A chunk is at most a beat long. In a memory of rows it stays within one row and one aligned
    group of it. For a load it also stays within one beat of the bus.
    """

    def __init__(self, config: Config, kind: type[Transfer]) -> None:
        self._config, self._kind = config, kind
        super().__init__(i=sink(run_layout(config, kind)), o=source(chunk_layout(config, kind)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        run: Any = Signal(self.i.payload.shape(), reset_less=True)
        in_scratchpad = is_space(self._config, self._kind, self.i.p.options, Space.SCRATCHPAD)
        if not isinstance(in_scratchpad, Const):
            in_scratchpad = held(m, in_scratchpad, fired(self.i), name="in_scratchpad")

        row_room, rooms = self._rooms(m, run, in_scratchpad)
        room = wire(m, reduce(smaller, rooms), "room")
        self._cut(m, run, room, rooms)
        if "rotation" in self.o.payload.shape().members:
            m.d.comb += self.o.p.rotation.eq(run.address - byte_on_chip(run.cursor, in_scratchpad))
        with m.If(fired(self.o)):
            self._advance(m, run, room, row_room, in_scratchpad)
        self._take(m, run)
        return m

    def _rooms(self, m: Module, run: Any, in_scratchpad: Any) -> tuple[Any, list[Any]]:
        """The span that is left in a row on chip, and the spans that each limit a chunk."""
        config, lane_bits = self._config, exact_log2(self._config.bus_bytes)
        column = aligned(run.cursor.column, config.alignment)
        rescale = run.options.rescale.any() if self._kind is Store else C(0, 1)
        row_span = Mux(rescale, config.cols - 1, config.accumulator.row_bytes - 1)
        group_span = Mux(rescale, max(config.rescale_group - 1, 0), group_bytes(config) - 1)

        ragged = config.cols.bit_count() > 1
        row_room = row_span - column if ragged else row_span & ~column
        row_room = wire(m, row_room[: len(column)], "row_room")
        room = ~Cat(column, C(0, lane_bits))[:lane_bits] & group_span
        if ragged:
            room = smaller(room, row_room)[:lane_bits]
        rooms = [wire(m, Mux(in_scratchpad, config.bus_bytes - 1, room), "chip_room")]
        if self._kind is Load:
            rooms.append(~aligned(run.address, config.alignment)[:lane_bits])
        return row_room, rooms

    def _cut(self, m: Module, run: Any, room: Any, rooms: list[Any]) -> None:
        """Offer as much of the run as there is room for."""
        chunk, lane_bits = self.o.p, exact_log2(self._config.bus_bytes)
        fits = Cat(run.span[:lane_bits] <= each for each in rooms).all()
        m.d.comb += [
            chunk.final.eq(~run.span[lane_bits:].any() & fits),
            chunk.span.eq(Mux(chunk.final, run.span, room)),
            chunk.last.eq(run.last & chunk.final),
            *copy_fields(chunk, run, ["address", "cursor", "padding", "stop", "options"]),
            self.i.ready.eq(~self.o.valid | self.o.ready & chunk.final),
        ]

    def _advance(self, m: Module, run: Any, room: Any, row_room: Any, in_scratchpad: Any) -> None:
        """Move the run past its chunk."""
        config, cursor = self._config, run.cursor
        address, column = (aligned(each, config.alignment) for each in (run.address, cursor.column))

        def move_cursor(span: Any) -> None:
            with m.If(in_scratchpad):
                m.d.sync += cursor.address.eq(past(cursor.address, span))
            with m.Elif(span == row_room):
                m.d.sync += [
                    cursor.address.eq(cursor.address + 1),
                    cursor.table_row.eq(cursor.table_row + 1),
                    cursor.column.eq(0),
                ]
            with m.Else():
                m.d.sync += cursor.column.eq(past(column, span))

        # Going past its complement counts a span down.
        m.d.sync += [run.address.eq(past(address, room)), run.span.eq(~past(~run.span, room))]
        # Only a run that follows padding needs the cursor to stop exactly where a run ends.
        # `final` comes late, so both moves are worked out.
        with m.If(self.o.p.final & config.dma_padding):
            move_cursor(run.span[: exact_log2(config.bus_bytes)])
        with m.Else():
            move_cursor(room)

    def _take(self, m: Module, run: Any) -> None:
        """Replace a run that has ended by the next."""
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid)
        with m.If(fired(self.i)):
            m.d.sync += copy_fields(
                run, self.i.p, ["address", "span", "padding", "last", "stop", "options"]
            )
            with m.If(self.i.p.first):
                m.d.sync += run.cursor.eq(self.i.p.cursor)
