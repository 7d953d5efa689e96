"""Streaming a tile's vectors of A through the array."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ...memory.scratchpad import scratchpad_latency
from ...parts.block import Block, sink
from ...parts.counting import Loop, reaches, smaller
from ...parts.lanes import aligned, through
from ...parts.pipeline import delayed, delayed_tag, held, taps, wire
from ...parts.streams import copy_fields, fired
from ..operands import byte_span, lane_layout, operand_lanes, vector_port
from ..tiles import tile_layout, zeros_layout
from ..update import hazard_cycles, update_layout

__all__ = ["InputFeeder"]


class InputFeeder(Block):
    """Reads a tile's M vectors of A, one a cycle, and says where each one's sums belong.

    It takes a tile whose weights are in the array, in the cycle of the last tile's last vector at
    the earliest. In the next cycle the weights swap, and the following tile's may start to load.
    So a tile takes `max(M, k)` cycles, with nothing lost between tiles or between commands.
    With `retiming` it takes a tile a cycle later, which makes that `max(M + 1, k + 2)`.

    A vector waits while an earlier update of its accumulator row is too near for it to see. That
    is rarely felt, since weights take longer to load, and it spares a wide forwarding network.

    `update` and `zeros` come with each read; `vector` and `swap` follow by the scratchpad's
    latency.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(tile_layout(config)),
            halt=In(1),
            read=Out(vector_port(config, config.rows)),
            vector=Out(lane_layout(config)).array(config.rows),
            swap=Out(1),
            update=Out(update_layout(config)),
            zeros=Out(zeros_layout(config)),
            hazard=Out(1),
            macs=Out(range(config.rows * config.cols + 1)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, request, update = self._config, self.read.request, self.update
        tile: Any = Signal(tile_layout(config), reset_less=True)
        line = Signal.like(tile.a_address, reset_less=True)
        pointer = Signal.like(tile.a_address, reset_less=True)
        reading = Signal()
        asking = Signal()
        taken = Signal()

        # A vector that must wait is read anyway, to keep the interlock out of arbitration.
        issued = wire(m, fired(request) & ~self.hazard, "issued")
        address = aligned(pointer, config.alignment)
        m0 = Loop(m, issued, tile.m[0], name="m0")
        m1 = Loop(m, m0.wraps, tile.m[1], name="m1")
        # The interlock is decided a cycle ahead, for each row that may come next.
        following = Signal.like(tile.c_row, reset_less=True)
        new, moved, same = self._clashes(m, [self.i.p.c_row, following, tile.c_row])
        clash = delayed(m, Mux(fired(self.i), new, Mux(issued, moved, same)), 1, name="clash")
        with m.If(issued):
            m.d.sync += [tile.c_row.eq(following), following.eq(following + tile.c_stride)]
            m.d.sync += pointer.eq(address + tile.m_strides[0])
            if config.windows:
                with m.If(m0.last):
                    m.d.sync += [each.eq(line + tile.m_strides[1]) for each in (line, pointer)]
        with m.If(fired(self.i)):
            m.d.sync += tile.eq(self.i.payload)
            m.d.sync += following.eq(self.i.p.c_row + self.i.p.c_stride)
            m.d.sync += [each.eq(self.i.p.a_address) for each in (line, pointer)]
        more = wire(m, reading & ~m1.wraps | fired(self.i), "more")
        m.d.sync += [reading.eq(more), asking.eq(more & ~self.halt), taken.eq(fired(self.i))]

        m.d.comb += [
            self.hazard.eq(reading & tile.accumulate & clash),
            request.valid.eq(asking),
            request.payload.eq(address),
            self.i.ready.eq(~reading if config.retiming else ~reading | m1.wraps),
            update.valid.eq(issued),
            update.row.eq(tile.c_row),
            update.last.eq(tile.last & m0.last & m1.last),
            update.strayed.eq(
                tile.strayed
                | reaches(address + byte_span(config, tile.k_span), config.scratchpad.size)
                | reaches(tile.c_row, config.accumulator.rows)
            ),
            *copy_fields(update, tile, ["n_span", "accumulate"]),
            *copy_fields(self.zeros, tile, self.zeros.shape().members),
        ]
        if config.counters:
            k, n = (held(m, self.i.p[f"{x}_span"] + 1, fired(self.i), name=x) for x in "kn")
            macs = Mux(tile.diagonal.any(), smaller(k, n), k * n)
            counted, macs = delayed_tag(m, issued, macs, 1, name="macs")
            m.d.comb += self.macs.eq(Mux(counted, macs, 0))

        latency = scratchpad_latency(config)
        valid, k_span = delayed_tag(m, issued, tile.k_span, latency, name="k_span")
        unsigned = delayed(m, tile.a_unsigned, latency, name="unsigned")
        live = Mux(valid, through(k_span, config.rows), 0)
        m.d.comb += operand_lanes(m, self.vector, self.read.data, live, unsigned)
        m.d.comb += self.swap.eq(delayed(m, taken, latency, name="swap"))
        return m

    def _clashes(self, m: Module, rows: list[Any]) -> list[Any]:
        """For each of some rows, whether an update of it is still on its way in the next cycle."""
        cycles, update = hazard_cycles(self._config) - 1, self.update
        valids = taps(m, update.valid, cycles, name="recent_valid", reset=True)
        recent = list(zip(valids, taps(m, update.row, cycles, name="recent_row"), strict=True))
        return [
            Cat(valid & (old == row[: len(old)]) for valid, old in recent).any() for row in rows
        ]
