"""Turning the rows of a band of A into the columns that the array takes."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config
from ...memory.scratchpad import scratchpad_latency
from ...parts.block import Block, sink, source
from ...parts.counting import Loop
from ...parts.lanes import aligned
from ...parts.pipeline import delayed_tag, wire
from ...parts.streams import fired
from ..operands import byte_span, vector_port
from ..transposer import Transposer
from .bands import chunk_layout

__all__ = ["BandBuffer"]


class BandBuffer(Block):
    """Copies each chunk's rows of A from the scratchpad, through `fetch`, one a cycle.

    A chunk leaves on `o` two cycles after its last row, marked `strayed` if a read left the
    scratchpad. Its columns are then at `a_address` and on, in the memory that `read` serves. `busy`
    is set while a chunk is on its way to `o`.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        chunk, port = chunk_layout(config), vector_port(config, config.tile_depth)
        super().__init__(
            i=sink(chunk), o=source(chunk), fetch=Out(port), read=In(port), busy=Out(1)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, request = self._config, self.fetch.request
        m.submodules.transposer = transposer = Transposer(
            config, chunk_layout(config), config.tile_depth
        )
        chunk: Any = Signal(chunk_layout(config), reset_less=True)
        reading = Signal()
        loaded = Signal()

        row = Loop(m, fired(request), chunk.tag.m_span, name="row")
        offset = self._row_offset(m, chunk, row)
        address = wire(m, (chunk.a_address + offset)[: len(offset)], "address")
        beyond = address + byte_span(config, chunk.k_span) >= config.scratchpad.size
        strayed = wire(m, chunk.strayed | reading & beyond, "strayed")
        m.d.sync += [
            reading.eq(reading & ~row.wraps | fired(self.i)),
            loaded.eq(transposer.i.valid & ~transposer.i.ready),
            chunk.strayed.eq(strayed),
        ]
        with m.If(fired(self.i)):
            m.d.sync += chunk.eq(self.i.payload)

        m.d.comb += [
            self.i.ready.eq(~(reading | loaded) | fired(transposer.i)),
            request.valid.eq(reading),
            request.payload.eq(aligned(address, config.alignment)),
            transposer.i.valid.eq(loaded | row.wraps),
            transposer.i.payload.eq(chunk),
            transposer.i.p.strayed.eq(strayed),
            self.busy.eq(reading | transposer.busy),
        ]
        self._turn(m, transposer, row.index)
        return m

    def _turn(self, m: Module, transposer: Transposer, row: Any) -> None:
        """Write each row that arrives as a column, and offer the chunks that are complete."""
        latency = scratchpad_latency(self._config)
        arriving, index = delayed_tag(m, fired(self.fetch.request), row, latency, name="index")
        connect(m, flipped(self.read), transposer.read)
        m.d.comb += [
            transposer.write.valid.eq(arriving),
            transposer.write.data.eq(self.fetch.data),
            transposer.write.index.eq(index),
            transposer.write.by_columns.eq(1),
            self.o.valid.eq(transposer.o.valid),
            transposer.o.ready.eq(self.o.ready),
            self.o.payload.eq(transposer.o.payload),
            self.o.p.a_address.eq(transposer.address),
        ]

    def _row_offset(self, m: Module, chunk: Any, row: Loop) -> Any:
        """Where the present row of A lies, from the command's first.

        A cursor walks both factors of M. It goes back to the start of the band for each chunk,
        until the band's last one moves that start on.
        """
        width = len(chunk.a_address)
        layout = data.StructLayout({"offset": width, "line": width, "inner": len(chunk.m[0])})
        cursor: Any = Signal(layout)
        start: Any = Signal(layout)
        following: Any = Signal(layout)

        ends_line = wire(m, (cursor.inner == chunk.m[0]) & self._config.windows, "ends_line")
        next_line = wire(m, cursor.line + chunk.m_strides[1], "next_line")
        m.d.comb += [
            following.offset.eq(Mux(ends_line, next_line, cursor.offset + chunk.m_strides[0])),
            following.line.eq(Mux(ends_line, next_line, cursor.line)),
            following.inner.eq(Mux(ends_line, 0, cursor.inner + 1)),
        ]
        with m.If(row.wraps & chunk.last):
            m.d.sync += [each.eq(Mux(chunk.tag.last, 0, following)) for each in (cursor, start)]
        with m.Elif(fired(self.fetch.request)):
            m.d.sync += cursor.eq(Mux(row.last, start, following))
        return cursor.offset
