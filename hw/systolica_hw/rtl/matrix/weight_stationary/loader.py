"""Reading a buffered tile of B in the order in which it shifts into the array."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from ....spec.config import Config
from ...memory.scratchpad import scratchpad_latency
from ...parts.block import Block, sink, source
from ...parts.counting import reaches
from ...parts.pipeline import delayed, delayed_tag, wire
from ...parts.streams import copy_fields, fired
from ..operands import b_elements, vector_port
from ..readers import TileReader
from ..tiles import tile_layout

__all__ = ["RowLoader"]

_TAGGED = (*TileReader.TAGGED, "sliding", "b_constant", "b_zero")


class RowLoader(Block):
    """Reads a tile's rows from a `TileBuffer`, the last first and one a cycle. `read` never waits.

    `arriving` and `tag` come with each one's data, which is for the array's row `tag.index`.
    A `sliding` tile takes a cycle for every row of the array. Each gets its tap or is `blank`, and
    the tile goes on with its number of taps as its K, or marked `strayed` if they do not fit.

    With `retiming`, taking a tile and passing it on each cost a cycle of their own.
    """

    def __init__(self, config: Config) -> None:
        self._config, tile = config, tile_layout(config)
        tag = {"index": range(config.rows), "first": 1, "blank": 1}
        super().__init__(
            i=sink(tile),
            o=source(tile),
            read=Out(vector_port(config, b_elements(config))),
            arriving=Out(1),
            tag=Out(data.StructLayout(tag | {name: tile.members[name] for name in _TAGGED})),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, taking = self._config, fired(self.i)
        tile: Any = Signal.like(self.i.payload, reset_less=True)
        row = Signal(range(config.rows), reset_less=True)
        reading = Signal()
        loaded = Signal()

        index: Any = row
        strayed, k_span, blank = tile.strayed, tile.k_span, 0
        if config.has("depthwise"):
            is_tap, tap, misfit, taps_span = self._taps(m, tile, row, reading)
            index, k_span = Mux(tile.sliding, tap, row), Mux(tile.sliding, taps_span, k_span)
            strayed = wire(m, strayed | tile.sliding & misfit, "strayed")
            blank = tile.sliding & ~is_tap

        ending = wire(m, reading & (row == 0), "ending")
        idle, done = ~(reading | loaded), loaded | ending
        m.d.sync += [
            reading.eq(reading & ~ending | taking),
            loaded.eq(done & ~fired(self.o)),
            row.eq(
                Mux(taking, Mux(self.i.p.sliding.any(), config.rows - 1, self.i.p.k_span), row - 1)
            ),
            tile.strayed.eq(strayed),
        ]
        with m.If(taking):
            m.d.sync += tile.eq(self.i.payload)
        m.d.comb += [
            self.read.request.valid.eq(reading),
            self.read.request.payload.eq(tile.b_address | index),
            self.i.ready.eq(idle if config.retiming else idle | fired(self.o)),
            self.o.valid.eq(loaded if config.retiming else done),
            self.o.payload.eq(tile),
            self.o.p.strayed.eq(strayed),
            self.o.p.k_span.eq(k_span),
        ]
        self._announce(m, tile, row, reading & ~strayed, blank)
        return m

    def _announce(self, m: Module, tile: Any, row: Signal, asked: Any, blank: Any) -> None:
        """Have `arriving` and `tag` come with a row's data."""
        tag: Any = Signal(self.tag.shape())
        m.d.comb += [
            tag.index.eq(row),
            tag.first.eq(delayed(m, fired(self.i), 1, name="taken")),
            tag.blank.eq(blank),
            *copy_fields(tag, tile, _TAGGED),
        ]
        valid, tag = delayed_tag(m, asked, tag, scratchpad_latency(self._config), name="tag")
        m.d.comb += [self.arriving.eq(valid), self.tag.eq(tag)]

    def _taps(self, m: Module, tile: Any, row: Signal, reading: Signal) -> tuple[Any, ...]:
        """Whether `row` holds a tap, its row of B, whether it misfits, and the taps before it.

        The window's first tap meets the oldest input, so it lies lowest. From there up, each line
        of the stream has a row for each of its vectors, and the first of those hold its taps.
        """
        new, bits = self.i.p, len(row)
        lowest, line_span, place, count = (
            Signal(bits, name=name, reset_less=True)
            for name in ("lowest", "line_span", "place", "count")
        )
        # With a spare top bit, so that the first to leave the tile is seen.
        tap, line_tap = (Signal(bits + 1, name=x, reset_less=True) for x in ("tap", "line_tap"))
        too_long = Signal(reset_less=True)

        within = wire(m, reading & (row <= lowest), "within_filter")
        is_tap = wire(m, within & (place <= tile.window[0]), "is_tap")
        with m.If(within & (place == line_span)):
            m.d.sync += place.eq(0)
            m.d.sync += [each.eq(line_tap + tile.tap_strides[1]) for each in (tap, line_tap)]
        with m.Elif(within):
            m.d.sync += [place.eq(place + 1), tap.eq(tap + tile.tap_strides[0])]
        with m.If(is_tap & (row != 0)):
            m.d.sync += count.eq(count + 1)

        outputs, lines = new.m[0], new.window[1]
        line = wire(m, outputs[:bits] * new.steps[0] + outputs[:bits] + new.window[0], "line")
        last_row = wire(m, lines * line + lines + new.window[0], "last_row")
        with m.If(fired(self.i)):
            m.d.sync += [
                lowest.eq(last_row),
                line_span.eq(Mux(lines.any(), line, -1)),
                too_long.eq(
                    reaches(last_row, self._config.rows) | lines.any() & outputs[bits:].any()
                ),
                *(each.eq(0) for each in (place, count, tap, line_tap)),
            ]
        return is_tap, tap[:bits], too_long | is_tap & (tap > tile.k_span), count
