"""The load engine."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib.wiring import Out, connect, flipped
from amaranth.utils import exact_log2

from ...spec.config import SUM_BYTES, Config
from ...spec.geometry import ceil_div
from ...spec.isa import TABLES, Load, Space
from ...spec.registers import Activity, Fault
from ..axi import bus_fault, read_channels
from ..engine import STATUS, command_layout, first_activity, report
from ..memory.banked import row_write_layout
from ..memory.posting import PostedWrites
from ..memory.scratchpad import scratchpad_write_layout
from ..memory.tables import table_write_layout
from ..parts.block import Block, probe, sink, source
from ..parts.lanes import aligned, repeated, rotate_bytes, window
from ..parts.pipeline import delayed, wire
from ..parts.streams import fired
from .front import FrontEnd
from .runs import byte_on_chip, is_space

__all__ = ["LoadEngine"]


class LoadEngine(Block):
    """Runs `Load` commands. Each beat is written where it belongs as it comes, in one cycle.

    Only a beat that straddles two groups of an accumulator or table row takes longer. Padding is
    written at the same rate, while the bus waits.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            commands=sink(command_layout(config, Load)),
            status=Out(STATUS),
            bus=Out(read_channels(config)),
            scratchpad=source(scratchpad_write_layout(config)),
            accumulator=source(row_write_layout(config.accumulator)),
            tables=source(table_write_layout(config)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, beats = self._config, self.bus.r
        m.submodules.front = front = FrontEnd(config, Load, lead=config.max_bursts)
        connect(m, flipped(self.commands), front.commands)
        connect(m, front.bursts, flipped(self.bus.ar))
        m.d.comb += [
            front.halt.eq(self.status.halt),
            front.completed.eq(fired(beats) & beats.p.last),
        ]

        chunks, chunk = front.chunks, front.chunks.p
        posted = PostedWrites(m, config)
        ports = [posted.port(getattr(self, x), x, late=True) for x in ("scratchpad", "accumulator")]
        offered = posted.unless_draining(chunks.valid)
        have_data = wire(m, offered & (chunk.padding | beats.valid), "have_data")
        whole: Any = C(0, 1)
        if config.has("whole_beats"):
            kept = (
                chunk.options.whole_beats & ~chunk.padding & self._targets(chunk, Space.SCRATCHPAD)
            )
            whole = wire(m, kept, "whole")
        self._place(m, chunk, beats.p.data, whole, *ports)
        accepted = self._offer(m, chunk, have_data, *ports)
        ends_beat = chunk.final | (chunk.span == ~aligned(chunk.address, config.alignment))
        m.d.comb += [
            chunks.ready.eq(have_data & accepted),
            beats.ready.eq(fired(chunks) & ~chunk.padding & ends_beat),
        ]
        self._report(m, front, have_data, posted.drain(fired(chunks) & chunk.last))
        size = Mux(whole, config.bus_bytes, chunk.span + 1)
        probe(m, platform, load_bytes=Mux(fired(chunks) & ~chunk.stop, size, 0))
        return m

    def _targets(self, chunk: Any, *spaces: Space) -> Any:
        chosen = Cat(is_space(self._config, Load, chunk.options, space) for space in spaces)
        return chosen.any() & ~chunk.stop

    def _place(
        self, m: Module, chunk: Any, beat: Any, whole: Any, scratchpad: Any, accumulator: Any
    ) -> None:
        """Give every memory a chunk's place and bytes, or those of its `whole` beat."""
        config, cursor = self._config, chunk.cursor
        lanes = config.bus_bytes
        lane_bits = exact_log2(lanes)

        # Move each byte to the lane of its on-chip address, modulo the bus's width.
        lane = Signal(lane_bits)
        by_bytes = is_space(config, Load, chunk.options, Space.SCRATCHPAD)
        m.d.comb += lane.eq(byte_on_chip(cursor, by_bytes))
        rotation = chunk.rotation if config.settle_cycles else chunk.address - lane
        value = rotate_bytes(m, beat, rotation, alignment=config.alignment, name="beat")
        if config.dma_padding:
            value = wire(
                m, Mux(chunk.padding, chunk.options.fill.replicate(lanes), value), "filled"
            )
        this_beat, next_beat = window(m, aligned(lane, config.alignment), chunk.span, lanes)

        address, written = cursor.address, this_beat | next_beat
        if config.has("whole_beats"):
            address, written = address - Mux(whole, chunk.address, 0), Mux(whole, -1, written)
        m.d.comb += [
            scratchpad.p.address.eq(address),
            scratchpad.p.data.eq(value),
            scratchpad.p.strobe.eq(written),
            self.tables.p.column.eq(cursor.column[exact_log2(SUM_BYTES) :]),
            self.tables.p.space.eq(chunk.options.space),
        ]
        row_bytes = config.accumulator.row_bytes
        strobe = Cat(
            Mux(cursor.column[lane_bits:] == group, this_beat, 0)
            for group in range(ceil_div(row_bytes, lanes))
        )
        for port in (accumulator, self.tables):
            m.d.comb += [
                port.p.row.eq(cursor.address),
                port.p.data.eq(repeated(value, 8 * row_bytes)),
                port.p.strobe.eq(strobe),
            ]

    def _offer(self, m: Module, chunk: Any, valid: Any, scratchpad: Any, accumulator: Any) -> Any:
        """Offer a chunk to its memory, and return whether no memory refuses it."""
        ports = [
            (scratchpad, self._targets(chunk, Space.SCRATCHPAD)),
            (accumulator, self._targets(chunk, Space.ACCUMULATOR)),
            (self.tables, self._targets(chunk, *TABLES)),
        ]
        m.d.comb += [port.valid.eq(valid & wanted) for port, wanted in ports]
        return ~Cat(wanted & ~port.ready for port, wanted in ports).any()

    def _report(self, m: Module, front: FrontEnd, have_data: Any, finishing: Any) -> None:
        """Tell the sequencer what has finished, what has failed and what the engine waits for."""
        config, status, beats = self._config, self.status, self.bus.r
        chunks, chunk = front.chunks, front.chunks.p
        stopping = fired(chunks) & chunk.stop
        fault = Mux(
            stopping & front.strayed,
            Fault.BAD_ADDRESS,
            Mux(fired(beats), bus_fault(beats.p.resp), Fault.NONE),
        )
        report(m, status, finishing=finishing, fault=fault)
        m.d.sync += status.quiet.eq(status.quiet | stopping)
        activity = first_activity(
            (fired(chunks), Activity.WORKING),
            (have_data, Activity.BANK),
            (chunks.valid, Activity.BUS),
        )
        m.d.comb += status.activity.eq(
            delayed(m, activity, config.settle_cycles, name="activity", reset=True)
        )
