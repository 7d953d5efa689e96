"""The two stages that a tile passes through: its weights enter the array, and then its inputs.

A tile moves from the first to the second in the cycle of its last weight at the earliest, and in
the next cycle the weights swap and the following tile starts to load. So a tile takes
`max(M, k)` cycles, with nothing lost between tiles or between commands.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ..memory.scratchpad import scratchpad_latency, scratchpad_read_port
from ..parts.block import Block, sink, source
from ..parts.counting import Loop
from ..parts.lanes import aligned, split, through
from ..parts.pipeline import delayed, delayed_tag, taps, wire
from ..parts.streams import copy_fields, fired
from .pe import WEIGHT
from .tiles import tile_layout
from .update import hazard_cycles, update_layout

__all__ = ["InputFeeder", "WeightFeeder"]


class WeightFeeder(Block):
    """Reads a tile's rows of B, one a cycle, and holds the tile until `o` takes it.

    `vector` and `load` are for the array, and follow each read by the scratchpad's latency.
    `strayed` rises for good a cycle after a read outside the scratchpad.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(tile_layout(config)),
            o=source(tile_layout(config)),
            read=Out(scratchpad_read_port(config, config.cols)),
            vector=Out(WEIGHT).array(config.cols),
            load=Out(config.rows),
            strayed=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, request = self._config, self.read.request
        tile: Any = Signal(tile_layout(config), reset_less=True)
        pointer = Signal.like(tile.b_address, reset_less=True)
        reading, loaded = Signal(), Signal()

        address = aligned(pointer, config.alignment)
        row = Loop(m, fired(request), tile.k_span, name="row")
        m.d.comb += [
            request.valid.eq(reading),
            request.payload.eq(address),
            self.o.valid.eq(loaded | row.wraps),
            self.o.payload.eq(tile),
            self.i.ready.eq(~(reading | loaded) | fired(self.o)),
        ]
        m.d.sync += [
            reading.eq(reading & ~row.wraps | fired(self.i)),
            loaded.eq(self.o.valid & ~self.o.ready),
        ]
        outside = wire(m, address + tile.n_span >= config.scratchpad.size, "outside")
        with m.If(fired(request)):
            m.d.sync += [
                pointer.eq(address + tile.b_stride),
                self.strayed.eq(self.strayed | outside),
            ]
        with m.If(fired(self.i)):
            m.d.sync += tile.eq(self.i.payload)
            with m.If(self.i.p.first):
                m.d.sync += pointer.eq(self.i.p.b_address)

        latency = scratchpad_latency(config)
        valid, index = delayed_tag(m, fired(request) & ~outside, row.index, latency, name="row")
        n_span = delayed(m, tile.n_span, latency, name="n_span")
        m.d.comb += self.load.eq(valid << index)
        m.d.comb += _masked(m, self.vector, self.read.data, valid, n_span)
        return m


class InputFeeder(Block):
    """Reads a tile's M vectors of A, one a cycle, and says where each one's sums belong.

    A vector waits while an earlier update of its accumulator row is too near for it to see. That
    is rarely felt, since weights take longer to load, and it spares a wide forwarding network.

    `vector` and `swap` are for the array, and follow each read by the scratchpad's latency;
    `update` comes with the read.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(tile_layout(config)),
            weights_strayed=In(1),
            halt=In(1),
            read=Out(scratchpad_read_port(config, config.rows)),
            vector=Out(WEIGHT).array(config.rows),
            swap=Out(1),
            update=Out(update_layout(config)),
            hazard=Out(1),
            macs=Out(range(config.rows * config.cols + 1)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, request, update = self._config, self.read.request, self.update
        tile: Any = Signal(tile_layout(config), reset_less=True)
        line, pointer = (Signal.like(tile.a_address, name=name) for name in ("line", "pointer"))
        c_row = Signal.like(tile.c_row)
        reading, swap, tainted = Signal(), Signal(), Signal()

        issued = fired(request)
        address = aligned(pointer, config.alignment)
        m0 = Loop(m, issued, tile.m[0], name="m0")
        m1 = Loop(m, m0.wraps, tile.m[1], name="m1")
        with m.If(issued):
            m.d.sync += [c_row.eq(c_row + tile.c_stride), pointer.eq(address + tile.m_strides[0])]
            if config.windows:
                with m.If(m0.last):
                    m.d.sync += [each.eq(line + tile.m_strides[1]) for each in (line, pointer)]
        with m.If(fired(self.i)):
            m.d.sync += [tile.eq(self.i.payload), c_row.eq(self.i.p.c_row)]
            m.d.sync += [each.eq(self.i.p.a_address) for each in (line, pointer)]
        m.d.sync += [reading.eq(reading & ~m1.wraps | fired(self.i)), swap.eq(fired(self.i))]

        cycles = hazard_cycles(config)
        recent = zip(
            taps(m, issued, cycles, name="recent_valid", reset=True)[1:],
            taps(m, update.row, cycles, name="recent_row")[1:],
            strict=True,
        )
        too_near = Cat(valid & (row == update.row) for valid, row in recent).any()
        m.d.comb += [
            self.hazard.eq(reading & tile.accumulate & too_near),
            request.valid.eq(reading & ~self.hazard & ~self.halt),
            request.payload.eq(address),
            self.i.ready.eq(~reading | m1.wraps),
        ]

        # Weights read ahead belong to a later tile, perhaps of a later command, until they swap.
        bad_weights = Mux(swap, self.weights_strayed, tainted)
        outside = (address + tile.k_span >= config.scratchpad.size) | (
            c_row >= config.accumulator.rows
        )
        m.d.sync += tainted.eq(bad_weights)
        m.d.comb += [
            update.valid.eq(issued),
            update.row.eq(c_row),
            update.last.eq(tile.last & m0.last & m1.last),
            update.strayed.eq(outside | bad_weights),
            *copy_fields(update, tile, ["n_span", "accumulate"]),
        ]
        if config.counters:
            m.d.sync += self.macs.eq(Mux(issued, (tile.k_span + 1) * (tile.n_span + 1), 0))

        latency = scratchpad_latency(config)
        valid, k_span = delayed_tag(m, issued, tile.k_span, latency, name="k_span")
        m.d.comb += self.swap.eq(delayed(m, swap, latency, name="swap"))
        m.d.comb += _masked(m, self.vector, self.read.data, valid, k_span)
        return m


def _masked(m: Module, lanes: list[Any], vector: Any, valid: Any, span: Any) -> list[Any]:
    """Assignments that give `lanes` a vector's bytes through `span`, and make the rest invalid."""
    mask = wire(m, Mux(valid, through(span, len(lanes)), 0), "valid_lanes")
    return [
        lane.eq(Mux(live, Cat(value, 1), 0))
        for lane, value, live in zip(lanes, split(vector, 8), mask, strict=True)
    ]
