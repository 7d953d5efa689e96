"""Streaming a tile's vectors of A through the array."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ...memory.scratchpad import scratchpad_latency
from ...parts.block import Block, sink
from ...parts.counting import Loop, reaches, smaller
from ...parts.lanes import aligned, split, through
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

    A `sliding` tile reads every vector that its windows span, and only one that completes a window
    has sums and is `valid`. The filters need a stream without gaps, so a tile that accumulates
    waits at its start until no update at all is too near.

    `issued`, `update` and `zeros` come with each read; `vector`, `swap` and `sliding` follow by the
    scratchpad's latency.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._slides = config, config.has("depthwise")
        super().__init__(
            i=sink(tile_layout(config)),
            halt=In(1),
            read=Out(vector_port(config, config.rows)),
            issued=Out(1),
            vector=Out(lane_layout(config)).array(config.rows),
            swap=Out(1),
            sliding=Out(int(self._slides)),
            update=Out(update_layout(config)),
            zeros=Out(zeros_layout(config)),
            hazard=Out(1),
            macs=Out(range(config.rows * config.cols + 1)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, request, update = self._config, self.read.request, self.update
        tile: Any = Signal(tile_layout(config), reset_less=True)
        reading = Signal()

        # A vector that must wait is read anyway, to keep the interlock out of arbitration.
        m.d.comb += self.issued.eq(fired(request) & ~self.hazard)
        m0, at_m0 = self._factor(m, tile, 0, self.issued)
        m1, at_m1 = self._factor(m, tile, 1, m0.wraps)
        address = self._walk_a(m, tile, ends_line=at_m0 & m0.last)
        following = self._walk_c(m, tile, ends_line=m0.last)
        m.d.comb += self.hazard.eq(reading & tile.accumulate & self._clash(m, tile, following))

        strayed = tile.strayed | self._beyond(m, tile, address)
        if self._slides:
            # A vector without sums has no update to bring the news.
            with m.If(self.issued):
                m.d.sync += tile.strayed.eq(strayed)
        with m.If(fired(self.i)):
            m.d.sync += tile.eq(self.i.payload)
        more = wire(m, reading & ~m1.wraps | fired(self.i), "more")
        m.d.sync += [reading.eq(more), request.valid.eq(more & ~self.halt)]
        m.d.comb += [
            request.payload.eq(address),
            self.i.ready.eq(~reading if config.retiming else ~reading | m1.wraps),
            update.valid.eq(self.issued & at_m0 & at_m1),
            update.row.eq(tile.c_row),
            update.last.eq(tile.last & m0.last & m1.last),
            update.strayed.eq(strayed | reaches(tile.c_row, config.accumulator.rows)),
            *copy_fields(update, tile, ["n_span", "accumulate"]),
            *copy_fields(self.zeros, tile, self.zeros.shape().members),
        ]

        self._lanes(m, tile)
        if config.counters:
            self._count(m, tile)
        return m

    def _factor(self, m: Module, tile: Any, axis: int, step: Any) -> tuple[Loop, Any]:
        """The loop over a factor of M, and whether this `step` along it completes a window."""
        if not self._slides:
            return Loop(m, step, tile.m[axis], name=f"m{axis}"), C(1, 1)
        short = Signal(len(tile.window[axis]), name=f"m{axis}_short", reset_less=True)
        completes = wire(m, short == 0, f"m{axis}_completes")
        loop = Loop(m, step & completes, tile.m[axis], name=f"m{axis}")
        with m.If(fired(self.i)):
            m.d.sync += short.eq(self.i.p.window[axis])
        with m.Elif(step):
            to_next = Mux(loop.last, tile.window[axis], tile.steps[axis])
            m.d.sync += short.eq(Mux(completes, to_next, short - 1))
        return loop, completes

    def _walk_a(self, m: Module, tile: Any, *, ends_line: Any) -> Any:
        """The address of the present vector."""
        line = Signal.like(tile.a_address, reset_less=True)
        pointer = Signal.like(tile.a_address, reset_less=True)
        address = aligned(pointer, self._config.alignment)
        with m.If(self.issued):
            m.d.sync += pointer.eq(address + tile.m_strides[0])
            if self._config.windows:
                with m.If(ends_line):
                    m.d.sync += [each.eq(line + tile.m_strides[1]) for each in (line, pointer)]
        with m.If(fired(self.i)):
            m.d.sync += [each.eq(self.i.p.a_address) for each in (line, pointer)]
        return address

    def _walk_c(self, m: Module, tile: Any, *, ends_line: Any) -> Any:
        """Move `tile.c_row` on with each update, and give the row that is one stride further."""
        new = self.i.p
        following = Signal.like(tile.c_row, reset_less=True)
        target = following
        if self._slides:
            next_line = Signal.like(tile.c_row, reset_less=True)
            target = wire(m, Mux(tile.sliding & ends_line, next_line, following), "target")
            with m.If(fired(self.i)):
                m.d.sync += next_line.eq(new.c_row + new.c_line_stride)
            with m.Elif(self.update.valid & ends_line):
                m.d.sync += next_line.eq(next_line + tile.c_line_stride)
        with m.If(self.update.valid):
            m.d.sync += [tile.c_row.eq(target), following.eq(target + tile.c_stride)]
        with m.If(fired(self.i)):
            m.d.sync += following.eq(new.c_row + new.c_stride)
        return following

    def _clash(self, m: Module, tile: Any, following: Any) -> Any:
        """Whether an update is too near. That is decided a cycle ahead, for each possible row."""
        cycles, update = hazard_cycles(self._config) - 1, self.update
        valids = taps(m, update.valid, cycles, name="recent_valid", reset=True)
        recent = list(zip(valids, taps(m, update.row, cycles, name="recent_row"), strict=True))
        new, moved, same = (
            Cat(valid & (old == row[: len(old)]) for valid, old in recent).any()
            for row in (self.i.p.c_row, following, tile.c_row)
        )
        if self._slides:
            busy = Cat(valids).any()
            new, same = new | self.i.p.sliding & busy, same | tile.sliding & busy
            moved &= ~tile.sliding
        return delayed(m, Mux(fired(self.i), new, Mux(self.issued, moved, same)), 1, name="clash")

    def _beyond(self, m: Module, tile: Any, address: Any) -> Any:
        """Whether the present vector ends outside the scratchpad."""
        config, span = self._config, tile.k_span
        if self._slides:
            new = self.i.p
            span = Mux(new.sliding, self._lanes_span(new) // (new.repeat + 1), new.k_span)
            span = held(m, span, fired(self.i), name="run_span")
        return reaches(address + byte_span(config, span), config.scratchpad.size)

    def _lanes_span(self, tile: Any) -> Any:
        """That of the columns which filter, in a `sliding` tile."""
        rows, cols = self._config.rows, self._config.cols
        return smaller(tile.n_span, rows - 1) if cols > rows else tile.n_span

    def _lanes(self, m: Module, tile: Any) -> None:
        """Give the rows that a vector reaches their elements, and the others zero."""
        config, latency = self._config, scratchpad_latency(self._config)
        span, vector = tile.k_span, self.read.data
        if self._slides:
            span = Mux(tile.sliding, self._lanes_span(tile), span)
            vector = _repeated_lanes(m, vector, delayed(m, tile.repeat, latency, name="repeat"))
        valid, span = delayed_tag(m, self.issued, span, latency, name="k_span")
        unsigned = delayed(m, tile.a_unsigned, latency, name="unsigned")
        live = Mux(valid, through(span, config.rows), 0)
        m.d.comb += operand_lanes(m, self.vector, vector, live, unsigned)
        taken = delayed(m, fired(self.i), 1, name="taken", reset=True)
        m.d.comb += self.swap.eq(delayed(m, taken, latency, name="swap"))
        if self._slides:
            completes = delayed(m, self.update.valid, latency, name="completes")
            m.d.comb += self.sliding.eq(valid & delayed(m, tile.sliding, latency, name="sliding"))
            with m.If(self.sliding):
                m.d.comb += [lane.valid.eq(completes) for lane in self.vector]

    def _count(self, m: Module, tile: Any) -> None:
        new, n_span = self.i.p, self.i.p.n_span
        if self._slides:
            n_span = Mux(new.sliding, self._lanes_span(new), n_span)
        k = held(m, new.k_span + 1, fired(self.i), name="k")
        n = held(m, n_span + 1, fired(self.i), name="n")
        macs = Mux(tile.diagonal.any(), smaller(k, n), k * n)
        counted, macs = delayed_tag(m, self.update.valid, macs, 1, name="macs")
        m.d.comb += self.macs.eq(Mux(counted, macs, 0))


def _repeated_lanes(m: Module, vector: Any, repeat_span: Any) -> Any:
    """A vector of bytes in which each is given to `repeat_span + 1` neighbouring lanes."""
    elements, lanes = split(vector, 8), []
    for lane in range(len(elements)):
        # Few repeats give a lane different elements, so this is far smaller than a crossbar.
        chosen = elements[0]
        for origin in sorted({lane // repeat for repeat in range(1, lane + 1)}):
            chosen = Mux(repeat_span < lane // origin, elements[origin], chosen)
        lanes.append(wire(m, chosen, f"repeated{lane}"))
    return Cat(lanes)
