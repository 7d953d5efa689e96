"""The bridge itself: it serves the requests of `protocol`."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out, connect

from systolica_hw.rtl.axi import axi4_lite
from systolica_hw.rtl.parts.block import Block
from systolica_hw.rtl.parts.pipeline import delayed, wire

from ..memory.base import host_port
from .description import DESCRIPTION_BYTES, Description
from .framing import PAGE_BITS, Listener, Speaker
from .line import Line
from .protocol import PAGE_BYTES, TAG_BITS, bit_cycles

__all__ = ["Bridge"]


class Bridge(Block):
    """Hears a request, checks it, does it and answers. Until it has answered, it hears nothing.

    The data of a write waits in a buffer, so a damaged request changes nothing. A write that has
    the tag of the request before it is a repeat, and is only answered.
    """

    def __init__(self, description: Description) -> None:
        self._rom = description.encode()
        self._bit_cycles = bit_cycles(description.clock_hz, description.baud)
        super().__init__(
            rx=In(1, init=1),
            tx=Out(1, init=1),
            memory=Out(host_port(description.memory_bytes)),
            registers=Out(axi4_lite()),
            irq=In(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.line = line = Line(self._bit_cycles)
        m.submodules.listener = listener = Listener()
        m.submodules.speaker = speaker = Speaker()
        m.submodules.cursor = cursor = _Cursor()
        request, head = listener.request, listener.request.head
        connect(m, line.received, listener.i)
        connect(m, speaker.o, line.send)
        m.d.comb += [
            line.rx.eq(self.rx),
            self.tx.eq(line.tx),
            line.restart.eq(listener.hunting | listener.accepted),
            line.talking.eq(listener.deaf),
            line.checking.eq(listener.checking),
            listener.intact.eq(line.intact),
            listener.final.eq(cursor.final),
            listener.resume.eq(speaker.finished),
            cursor.first.eq(request.address),
            cursor.last.eq(request.last),
            cursor.rewind.eq(listener.before_data),
            speaker.head.eq(Cat(head.as_value()[:-1], self.irq)),
            speaker.has_data.eq(~head.write),
            speaker.final.eq(cursor.final),
            speaker.checksum.eq(line.checksum),
        ]

        previous_tag = Signal(TAG_BITS)
        repeat = Signal(reset_less=True)
        m.d.sync += repeat.eq(head.tag == previous_tag)
        with m.If(listener.accepted):
            m.d.sync += previous_tag.eq(head.tag)

        # A write is done before its reply begins, and a read a byte at a time within its reply.
        writes = wire(m, listener.accepted & head.write & ~repeat, "writes")
        wrote = self.memory.done & head.write
        complete = self.registers.b.valid | wrote & cursor.final
        m.d.sync += speaker.begin.eq(listener.accepted & ~writes | complete)
        m.d.comb += cursor.step.eq(listener.keep | speaker.wants_next | wrote & ~cursor.final)
        access = Signal()
        m.d.sync += access.eq(writes | speaker.wants_first | cursor.moved & listener.deaf)

        self._reach_memory(m, listener, cursor.offset, access & head.memory)
        self._reach_registers(m, request, writes & head.register, speaker)
        self._fetch(m, head, cursor.offset, access & ~head.write, speaker)
        return m

    def _reach_memory(self, m: Module, listener: Listener, offset: Any, begin: Any) -> None:
        memory, request = self.memory, listener.request
        buffer: Any = Memory(shape=8, depth=PAGE_BYTES, init=[], attrs={"no_rw_check": "1"})
        m.submodules.buffer = buffer
        write = buffer.write_port()
        read = buffer.read_port()
        m.d.comb += [
            write.en.eq(listener.keep),
            write.addr.eq(offset),
            write.data.eq(listener.i.payload),
            read.addr.eq(offset),
            memory.write.eq(request.head.write),
            memory.address.eq(Cat(offset, request.address[PAGE_BITS:])),
            memory.write_data.eq(read.data),
        ]
        m.d.sync += memory.valid.eq(begin | memory.valid & ~memory.done)

    def _reach_registers(self, m: Module, request: Any, write: Any, speaker: Speaker) -> None:
        bus, head = self.registers, request.head
        read = speaker.begin & head.register & ~head.write
        for channel, begin in (bus.aw, write), (bus.w, write), (bus.ar, read):
            m.d.sync += channel.valid.eq(begin | channel.valid & ~channel.ready)
        m.d.comb += [
            bus.aw.p.addr[2:].eq(request.last),
            bus.w.p.data.eq(request.address),
            bus.w.p.strb.eq(-1),
            bus.b.ready.eq(1),
            bus.ar.p.addr[2:].eq(request.address[2:]),
            # All four bytes of a register come from one response, which is held until then.
            bus.r.ready.eq(speaker.signing),
        ]

    def _fetch(self, m: Module, head: Any, offset: Any, begin: Any, speaker: Speaker) -> None:
        """Hand the speaker the byte that a read finds at an offset."""
        rom: Any = Memory(shape=8, depth=DESCRIPTION_BYTES, init=self._rom)
        m.submodules.rom = rom
        described = rom.read_port()
        response = self.registers.r
        # A block RAM's output is slow, so it meets one gate and then a register.
        local = Signal(8, reset_less=True)
        due = Signal()
        there = Signal()
        register = response.p.data.word_select(offset[:2], 8)
        m.d.sync += [
            local.eq(Mux(head.register, register, described.data)),
            there.eq(~head.register | response.valid),
            due.eq(begin & ~head.memory | due & ~there),
        ]
        m.d.comb += [
            described.addr.eq(offset),
            speaker.data.eq(Mux(head.memory, self.memory.read_data, local)),
            speaker.fetched.eq(due & there | self.memory.done & ~head.write),
        ]


class _Cursor(Block):
    """The offset of a request's byte within its page, and whether that is the `final` one.

    `moved` follows a `step` by two cycles, with the new offset. `final` takes one more.
    """

    def __init__(self) -> None:
        super().__init__(
            first=In(PAGE_BITS),
            last=In(PAGE_BITS),
            rewind=In(1),
            step=In(1),
            offset=Out(PAGE_BITS),
            moved=Out(1),
            final=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        offset = Signal(PAGE_BITS, reset_less=True)
        stepping = delayed(m, self.step, 1, name="step")
        with m.If(self.rewind):
            m.d.sync += offset.eq(self.first)
        with m.Elif(stepping):
            # `rewind` is 0 here. As an input of the adder, it lets both choices share iCE40 cells.
            m.d.sync += offset.eq(offset + Cat(1, self.rewind.replicate(PAGE_BITS - 1)))
        m.d.sync += [self.moved.eq(stepping), self.final.eq(offset == self.last)]
        m.d.comb += self.offset.eq(offset)
        return m
