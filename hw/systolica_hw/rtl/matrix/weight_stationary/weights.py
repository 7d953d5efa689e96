"""Bringing a tile's weights from the scratchpad to the array."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import Out, connect, flipped

from ....spec.config import Config
from ...parts.block import Block, sink, source, starts_unknown
from ...parts.lanes import repeated, through
from ...parts.pipeline import wire
from ...parts.streams import chain
from ..operands import as_signed, b_elements, lane_layout, operand_lanes, vector_port
from ..readers import TileBuffer, TileReader
from ..tiles import tile_layout
from .loader import RowLoader

__all__ = ["WeightFeeder"]


class WeightFeeder(Block):
    """Gives the array a tile's rows of B, one a cycle, and holds the tile until `o` takes it.

    `o` offers a tile from the cycle of its last row on, and the next tile's first row follows a
    cycle after `o` takes it. `vector` and `load` come the scratchpad's latency later than that.
    With them come `first`, for the row that a tile starts with, and the tile's signed `a_zero`.
    `busy` is set while any tile is on its way.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(tile_layout(config)),
            o=source(tile_layout(config)),
            read=Out(vector_port(config, b_elements(config))),
            vector=Out(lane_layout(config)).array(config.cols),
            load=Out(config.rows),
            first=Out(1),
            a_zero=Out(signed(8)),
            busy=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reader = self._buffered(m) if self._config.transposer else self._direct(m)
        connect(m, reader.o, flipped(self.o))
        if starts_unknown(platform):
            # Every row loads zeros during the reset, so that the PEs need no reset of their own.
            waking = Signal(init=1)
            m.d.sync += waking.eq(0)
            with m.If(~reader.arriving):
                m.d.comb += self.load.eq(waking.replicate(self._config.rows))
        self._lanes(m, reader)
        if self._config.zero_points:
            a_zero = as_signed(reader.tag.a_zero, reader.tag.a_unsigned)
            m.d.comb += self.a_zero.eq(Mux(reader.arriving, a_zero, 0))
        return m

    def _direct(self, m: Module) -> TileReader:
        """Straight from the scratchpad, each row into its own row of the array."""
        m.submodules.reader = reader = TileReader(self._config, tile_layout(self._config))
        connect(m, flipped(self.i), reader.i)
        connect(m, reader.read, flipped(self.read))
        m.d.comb += [
            self.load.eq(reader.arriving << reader.tag.index),
            self.first.eq(self.load[0]),
            self.busy.eq(reader.read.request.valid),
        ]
        return reader

    def _buffered(self, m: Module) -> RowLoader:
        """By way of the transposer, each row shifting through those above its own."""
        config = self._config
        m.submodules.buffer = buffer = TileBuffer(config, tile_layout(config))
        m.submodules.loader = loader = RowLoader(config)
        connect(m, flipped(self.i), buffer.i)
        connect(m, buffer.fetch, flipped(self.read))
        chain(m, buffer, loader)
        connect(m, loader.read, buffer.read)
        m.d.comb += [
            self.load.eq(Mux(loader.arriving, through(loader.tag.index, config.rows), 0)),
            self.first.eq(loader.tag.first),
            self.busy.eq(loader.read.request.valid | buffer.busy),
        ]
        return loader

    def _lanes(self, m: Module, reader: Any) -> None:
        """Give the columns that a row reaches their weights, and the others zero."""
        config, tag = self._config, reader.tag
        vector, unsigned = reader.read.data, tag.b_unsigned
        live = Mux(reader.arriving, through(tag.n_span, config.cols), 0)
        if config.windows:
            live &= Mux(tag.diagonal, 1 << tag.index, -1)
        if config.has("depthwise"):
            live &= Mux(tag.sliding, Mux(tag.blank, 0, (1 << config.rows) - 1), -1)
            constant = repeated(tag.b_zero, len(vector)) if config.zero_points else 0
            vector = wire(m, Mux(tag.b_constant, constant, vector), "taps")
            unsigned = unsigned.any() & ~tag.b_constant
        m.d.comb += operand_lanes(m, self.vector, vector, live, unsigned)
