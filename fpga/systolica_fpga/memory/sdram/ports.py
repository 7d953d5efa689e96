"""The three clients of the SDRAM, each as a stream of accesses.

None offers an access that it could not finish, so nothing that the accelerator holds back can
block the way that they share.
"""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, connect, flipped
from amaranth.utils import exact_log2

from systolica_hw.rtl.axi import burst_layout, read_beat_layout, read_channels, write_channels
from systolica_hw.rtl.parts.block import Block, sink, source
from systolica_hw.rtl.parts.pipeline import delayed
from systolica_hw.rtl.parts.streams import Queue, copy_fields, fired, queued
from systolica_hw.spec.config import Config

from ..base import burst_bits, host_port, response
from .access import HalfQueue, access_layout, results
from .chip import SdramChip

__all__ = ["HostPort", "ReadPort", "WritePort"]

_READS_IN_FLIGHT = 16
"""Twice what the round trip through the chip takes."""


class ReadPort(Block):
    """AR and R. It asks only for words that its queue has room for."""

    def __init__(self, config: Config, chip: SdramChip) -> None:
        self._config, self._chip = config, chip
        super().__init__(
            bus=In(read_channels(config)),
            o=source(access_layout(config, chip)),
            results=In(results(config)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.walker = walker = _BurstWalker(self._config, self._chip)
        m.submodules.beats = beats = Queue(read_beat_layout(self._config), depth=_READS_IN_FLIGHT)
        connect(m, flipped(self.bus.ar), walker.i)
        connect(m, queued(m, beats.o, depth=2, name="skid"), flipped(self.bus.r))

        # The count is a cycle late, and accesses are two apart.
        owed = Signal(range(_READS_IN_FLIGHT + 1))
        asked = delayed(m, fired(self.o), 1, name="asked", reset=True)
        answered = delayed(m, fired(beats.o), 1, name="answered", reset=True)
        m.d.sync += owed.eq(owed + asked - answered)
        room, result = ~owed[-1], self.results.p
        m.d.comb += [
            self.o.valid.eq(walker.o.valid & room),
            self.o.payload.eq(walker.o.payload),
            walker.o.ready.eq(self.o.ready & room),
            beats.i.valid.eq(self.results.valid & ~result.write & ~result.tag.host),
            beats.i.p.data.eq(result.data),
            beats.i.p.resp.eq(response(result.tag.outside)),
            *copy_fields(beats.i.p, result.tag, ["id", "last"]),
        ]
        return m


class WritePort(Block):
    """AW, W and B. A burst is answered once its last word is ahead of every later access."""

    def __init__(self, config: Config, chip: SdramChip) -> None:
        self._config, self._chip = config, chip
        super().__init__(bus=In(write_channels(config)), o=source(access_layout(config, chip)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.walker = walker = _BurstWalker(self._config, self._chip)
        m.submodules.beats = beats = HalfQueue(self.bus.w.payload.shape())
        connect(m, flipped(self.bus.aw), walker.i)
        connect(m, flipped(self.bus.w), beats.i)

        access, b, tag = self.o.p, self.bus.b, walker.o.p.tag
        m.d.comb += [
            self.o.valid.eq(walker.o.valid & beats.o.valid & ~b.valid),
            *copy_fields(access, walker.o.p, ["place", "tag"]),
            access.write.eq(1),
            access.data.eq(beats.o.p.data),
            access.strobe.eq(Mux(tag.outside, 0, beats.o.p.strb)),
            walker.o.ready.eq(fired(self.o)),
            beats.o.ready.eq(fired(self.o)),
        ]
        m.d.sync += b.valid.eq(fired(self.o) & tag.last | b.valid & ~b.ready)
        with m.If(~b.valid):
            m.d.sync += [b.p.id.eq(tag.id), b.p.resp.eq(response(tag.outside))]
        return m


class HostPort(Block):
    """The bridge's bytes, one at a time."""

    def __init__(self, config: Config, chip: SdramChip, size: int) -> None:
        super().__init__(
            host=In(host_port(size)),
            o=source(access_layout(config, chip)),
            results=In(results(config)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        host, access, result = self.host, self.o.p, self.results.p
        lane = host.address[:2]
        begun = Signal()
        m.d.comb += [
            access.place.eq(host.address[2:]),
            access.tag.host.eq(1),
            access.write.eq(host.write),
            # It comes straight from a block RAM, whose output is slow.
            access.data.eq(delayed(m, host.write_data, 1, name="byte").replicate(4)),
            access.strobe.eq(1 << lane),
        ]
        m.d.sync += [
            begun.eq(host.valid & ~host.done),
            self.o.valid.eq(host.valid & ~begun | self.o.valid & ~self.o.ready),
            host.done.eq(self.results.valid & result.tag.host),
            host.read_data.eq(result.data.word_select(lane, 8)),
        ]
        return m


class _BurstWalker(Block):
    """Yields a read of each word of a burst, with a cycle between bursts."""

    def __init__(self, config: Config, chip: SdramChip) -> None:
        self._config, self._chip = config, chip
        super().__init__(i=sink(burst_layout(config)), o=source(access_layout(config, chip)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        burst, tag, word = self.i.p, self.o.p.tag, self.o.p.place.as_value()
        low = burst_bits(self._config)
        left = Signal(low, reset_less=True)
        m.d.comb += self.i.ready.eq(~self.o.valid)
        with m.If(~self.o.valid):
            m.d.sync += [
                self.o.valid.eq(self.i.valid),
                word.eq(burst.addr[2:]),
                left.eq(burst.len),
                tag.id.eq(burst.id),
                tag.last.eq(burst.len == 0),
                tag.outside.eq(burst.addr[exact_log2(self._chip.capacity) :].any()),
            ]
        with m.Elif(self.o.ready):
            m.d.sync += [self.o.valid.eq(~tag.last), word[:low].eq(word[:low] + 1)]
            m.d.sync += [left.eq(left - 1), tag.last.eq(left == 1)]
        return m
