"""Cutting consecutive bytes into legal AXI bursts."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.isa import Transfer
from ..axi import DATA_ID, burst_fields, burst_layout
from ..parts.block import Block, sink, source
from ..parts.counting import tally
from ..parts.lanes import aligned
from ..parts.pipeline import delayed, settled
from ..parts.streams import fired
from .runs import span_shape

__all__ = ["Legaliser", "extent_layout"]


def extent_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """Consecutive bytes of main memory."""
    return data.StructLayout({"address": config.addr_bits, "span": span_shape(config, kind)})


class Legaliser(Block):
    """Covers each beat that an extent touches with exactly one burst, in order.

    A burst ends at every multiple of `burst_bytes`, which divides 4 KiB. So the data path can
    find a burst's last beat from its address alone.

    One burst a cycle, with no gap between extents, from a cycle after the extent. Each takes
    `settle_cycles` more. It pauses while `max_bursts` await their `completed` pulse.
    """

    def __init__(self, config: Config, kind: type[Transfer]) -> None:
        self._config = config
        super().__init__(
            i=sink(extent_layout(config, kind)), o=source(burst_layout(config)), completed=In(1)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, extent = self._config, self.i.p
        lane_bits = exact_log2(config.bus_bytes)
        burst_bits = exact_log2(config.burst_bytes) - lane_bits
        beats = (aligned(extent.address[:lane_bits], config.alignment) + extent.span)[lane_bits:]

        active = Signal()
        beat = Signal(config.addr_bits - lane_bits, reset_less=True)
        left = Signal(len(beats), reset_less=True)
        room = ~beat[:burst_bits]
        final = ~left[burst_bits:].any() & (left[:burst_bits] <= room)
        final = delayed(m, final, config.settle_cycles, name="final")

        in_flight = tally(
            m, up=fired(self.o), down=self.completed, limit=config.max_bursts, name="in_flight"
        )
        span = Mux(final, left[:burst_bits], room)
        allowed = active & (in_flight != config.max_bursts)
        m.d.comb += [
            self.o.valid.eq(settled(m, allowed, fired(self.o), config.settle_cycles, name="due")),
            *burst_fields(config, self.o.p, id=DATA_ID, beat=beat, span=span),
            self.i.ready.eq(~active | fired(self.o) & final),
        ]
        with m.If(self.i.ready):
            m.d.sync += active.eq(self.i.valid)
        with m.If(fired(self.i)):
            m.d.sync += [beat.eq(extent.address[lane_bits:]), left.eq(beats)]
        with m.Elif(fired(self.o)):
            m.d.sync += [
                beat.eq((beat[burst_bits:] + 1).shift_left(burst_bits)),
                # Adding the complement subtracts `room + 1`.
                left.eq(left + Cat(~room, 1).as_signed()),
            ]
        return m
