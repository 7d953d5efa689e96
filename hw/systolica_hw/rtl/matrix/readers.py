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
        reading = Signal()
        loaded = Signal()

        address = self._walk(m, tile)
        vectors, span = self._extents(tile)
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
        with m.If(fired(self.i)):
            m.d.sync += tile.eq(self.i.payload)
        self._announce(m, tile, fired(request) & ~strayed)
        return m

    def _walk(self, m: Module, tile: Any) -> Any:
        """The address of the present vector. A tile follows on from the last unless it seeks."""
        pointer = Signal.like(tile.b_address, reset_less=True)
        address = aligned(pointer, self._config.alignment)
        with m.If(fired(self.read.request)):
            m.d.sync += pointer.eq(address + tile.b_stride)
        with m.If(fired(self.i) & self.i.p.seek):
            m.d.sync += pointer.eq(self.i.p.b_address)
        return address

    def _extents(self, tile: Any) -> tuple[Any, Any]:
        """The spans of a tile's vectors, and of the elements in each."""
        k, n = tile.k_span, tile.n_span
        if not self._config.transposer:
            return k, n
        return Mux(tile.transpose_b, n, k), Mux(tile.transpose_b, k, n)

    def _announce(self, m: Module, tile: Any, asked: Any) -> None:
        """Have `arriving` and `tag` come with a vector's data."""
        tag: Any = Signal(self.tag.shape())
        m.d.comb += [tag.index.eq(self.index), *copy_fields(tag, tile, self.TAGGED)]
        valid, tag = delayed_tag(m, asked, tag, scratchpad_latency(self._config), name="tag")
        m.d.comb += [self.arriving.eq(valid), self.tag.eq(tag)]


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
