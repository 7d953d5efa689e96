"""Bringing a tile's weights from the scratchpad to the array."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import Out, connect, flipped

from ....spec.config import Config
from ...parts.block import Block, sink, source, starts_unknown
from ...parts.lanes import through
from ...parts.streams import chain
from ..operands import b_elements, lane_layout, operand_lanes, vector_port
from ..readers import TileBuffer, TileReader
from ..tiles import tile_layout

__all__ = ["WeightFeeder"]


class WeightFeeder(Block):
    """Gives the array a tile's rows of B, one a cycle, and holds the tile until `o` takes it.

    `o` offers a tile from the cycle of its last row on, and the next tile's first row follows a
    cycle after `o` takes it. `vector` and `load` come the scratchpad's latency later than that.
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
            busy=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.reader = reader = TileReader(config, tile_layout(config))
        busy = reader.read.request.valid
        if config.transposer:
            m.submodules.buffer = buffer = TileBuffer(config, tile_layout(config))
            connect(m, flipped(self.i), buffer.i)
            connect(m, buffer.fetch, flipped(self.read))
            chain(m, buffer, reader)
            connect(m, reader.read, buffer.read)
            busy |= buffer.busy
        else:
            connect(m, flipped(self.i), reader.i)
            connect(m, reader.read, flipped(self.read))
        connect(m, reader.o, flipped(self.o))

        tag = reader.tag
        m.d.comb += [self.load.eq(reader.arriving << tag.index), self.busy.eq(busy)]
        if starts_unknown(platform):
            # Every row loads zeros during the reset, so that the PEs need no reset of their own.
            waking = Signal(init=1)
            m.d.sync += waking.eq(0)
            with m.If(~reader.arriving):
                m.d.comb += self.load.eq(waking.replicate(config.rows))
        live = Mux(reader.arriving, through(tag.n_span, config.cols), 0)
        if config.windows:
            live &= Mux(tag.diagonal, self.load, -1)
        m.d.comb += operand_lanes(m, self.vector, reader.read.data, live, tag.b_unsigned)
        return m
