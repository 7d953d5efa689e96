"""Reading tiles of B, straight from the scratchpad or by way of the transposer."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config
from ..memory.scratchpad import scratchpad_latency
from ..parts.block import Block, sink, source
from ..parts.counting import Loop, reaches
from ..parts.lanes import aligned
from ..parts.pipeline import delayed_tag, wire
from ..parts.streams import chain, copy_fields, fired
from .operands import b_elements, byte_span, vector_port
from .transposer import Transposer

__all__ = ["TileBuffer", "TileReader"]


class TileReader(Block):
    """Reads a tile's vectors of B, one a cycle. `arriving` and `tag` come with each one's data.

    While it asks for a tile's vector `index`, which may be the `final` one, `o.payload` is that
    tile. A tile for which a read left the scratchpad goes on marked `strayed`. With
    `retiming`, taking a tile and passing it on each cost a cycle of their own.
    """

    TAGGED = ("n_span", "transpose_b", "b_unsigned", "diagonal", "a_zero", "a_unsigned")

    def __init__(self, config: Config, tile: data.StructLayout) -> None:
        self._config = config
        index = range(max(config.rows, config.cols))
        tag = {name: tile.members[name] for name in self.TAGGED}
        super().__init__(
            i=sink(tile),
            o=source(tile),
            read=Out(vector_port(config, b_elements(config))),
            index=Out(index),
            final=Out(1),
            arriving=Out(1),
            tag=Out(data.StructLayout({"index": index, **tag})),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, request = self._config, self.read.request
        tile: Any = Signal.like(self.i.payload, reset_less=True)
        pointer = Signal.like(tile.b_address, reset_less=True)
        reading = Signal()
        loaded = Signal()

        address = aligned(pointer, config.alignment)
        vectors, span = tile.k_span, tile.n_span
        if config.transposer:
            vectors, span = (
                Mux(tile.transpose_b, span, vectors),
                Mux(tile.transpose_b, vectors, span),
            )
        vector = Loop(m, fired(request), vectors, name="vector")
        beyond = reaches(address + byte_span(config, span), config.scratchpad.size)
        strayed = wire(m, tile.strayed | reading & beyond, "strayed")
        idle, done = ~(reading | loaded), loaded | vector.wraps
        m.d.comb += [
            request.valid.eq(reading),
            request.payload.eq(address),
            self.index.eq(vector.index),
            self.final.eq(vector.last),
            self.o.valid.eq(loaded if config.retiming else done),
            self.o.payload.eq(tile),
            self.o.p.strayed.eq(strayed),
            self.i.ready.eq(idle if config.retiming else idle | fired(self.o)),
        ]
        m.d.sync += [
            reading.eq(reading & ~vector.wraps | fired(self.i)),
            loaded.eq(done & ~fired(self.o)),
            tile.strayed.eq(strayed),
        ]
        with m.If(fired(request)):
            m.d.sync += pointer.eq(address + tile.b_stride)
        with m.If(fired(self.i)):
            m.d.sync += tile.eq(self.i.payload)
            with m.If(self.i.p.seek):
                m.d.sync += pointer.eq(self.i.p.b_address)

        tag: Any = Signal(self.tag.shape())
        m.d.comb += [tag.index.eq(vector.index), *copy_fields(tag, tile, self.TAGGED)]
        latency = scratchpad_latency(config)
        valid, tag = delayed_tag(m, fired(request) & ~strayed, tag, latency, name="tag")
        m.d.comb += [self.arriving.eq(valid), self.tag.eq(tag)]
        return m


class TileBuffer(Block):
    """Copies tiles of B from the scratchpad, through `fetch`, a vector a cycle.

    They leave on `o` as plain tiles of the memory that `read` serves. Every tile goes this way, so
    that plain and transposed ones mix without a gap. `busy` is set while one is on its way to `o`.
    """

    def __init__(self, config: Config, tile: data.StructLayout) -> None:
        self._config, self._tile = config, tile
        port = vector_port(config, b_elements(config))
        super().__init__(i=sink(tile), o=source(tile), fetch=Out(port), read=In(port), busy=Out(1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, tile = self._config, self.o.p
        m.submodules.reader = reader = TileReader(config, self._tile)
        m.submodules.transposer = transposer = Transposer(config, self._tile, b_elements(config))
        connect(m, flipped(self.i), reader.i)
        connect(m, reader.read, flipped(self.fetch))
        chain(m, reader, transposer)
        connect(m, flipped(self.read), transposer.read)
        m.d.comb += [
            transposer.write.valid.eq(reader.arriving),
            transposer.write.data.eq(self.fetch.data),
            transposer.write.index.eq(reader.tag.index),
            transposer.write.by_columns.eq(reader.tag.transpose_b),
            self.o.valid.eq(transposer.o.valid),
            transposer.o.ready.eq(self.o.ready),
            tile.eq(transposer.o.payload),
            tile.b_address.eq(transposer.address),
            tile.b_stride.eq(1),
            tile.seek.eq(1),
            tile.transpose_b.eq(0),
            self.busy.eq(self.fetch.request.valid | transposer.busy),
        ]
        return m
