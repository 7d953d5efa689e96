"""Taking requests apart, and putting replies together.

Each place in a frame has a bit of its own, since on an iCE40 a state machine's decoding takes far
more cells than that.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from systolica_hw.rtl.parts.block import Block, source

from .protocol import CRC_BYTES, HEADER, OPERATION_BITS, PAGE_BYTES, SYNC, TAG_BITS

__all__ = ["PAGE_BITS", "Listener", "Speaker"]

PAGE_BITS = exact_log2(PAGE_BYTES)

_HEAD = data.StructLayout({"memory": 1, "register": 1, "write": 1, "tag": TAG_BITS, "irq": 1})
_REQUEST = data.StructLayout({"head": _HEAD, "address": 32, "last": PAGE_BITS})
assert _HEAD["tag"].offset == OPERATION_BITS


class Listener(Block):
    """Is `hunting` until a frame starts, and pulses `accepted` if that ends `intact`.

    It is then `deaf`, and holds the `request`, until `resume`. `keep` marks each byte of data,
    up to the one that comes with `final`. `before_data` is set before the data arrive, and again
    before they are used. `checking` is set while the CRC arrives.
    """

    def __init__(self) -> None:
        super().__init__(
            i=In(stream.Signature(8, always_ready=True)),
            intact=In(1),
            final=In(1),
            resume=In(1),
            hunting=Out(1, init=1),
            before_data=Out(1),
            keep=Out(1),
            checking=Out(1),
            accepted=Out(1),
            deaf=Out(1),
            request=Out(_REQUEST),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        heard, byte, head = self.i.valid, self.i.payload, self.request.head
        in_header = Signal(HEADER.size)
        in_data = Signal()
        in_crc = Signal(CRC_BYTES)

        request = Signal(_REQUEST.size, reset_less=True)
        for number, here in enumerate(in_header):
            with m.If(here):
                m.d.sync += request[8 * number :][:8].eq(byte)

        starts, has_data = self.hunting & (byte == SYNC), head.write & head.memory
        with m.If(heard):
            m.d.sync += [
                in_header.eq(Cat(starts, in_header)),
                in_data.eq(in_header[-1] & has_data | in_data & ~self.final),
                in_crc.eq(Cat(in_header[-1] & ~has_data | in_data & self.final, in_crc)),
            ]
        ends = heard & in_crc[-1]
        m.d.sync += [
            self.hunting.eq(self.hunting & ~(heard & starts) | ends & ~self.intact | self.resume),
            self.before_data.eq(in_header[-1] | in_crc[-1]),
            self.accepted.eq(ends & self.intact),
            self.deaf.eq(self.accepted | self.deaf & ~self.resume),
        ]
        m.d.comb += [self.keep.eq(heard & in_data), self.checking.eq(in_crc.any())]
        m.d.comb += self.request.eq(request)
        return m


class Speaker(Block):
    """From `begin`, sends the `head`, then data if it `has_data`, then the `checksum` four times.

    It asks for each byte of data, up to the `final` one, and waits until that has been `fetched`.
    `signing` is set while the first byte of the CRC leaves, and `finished` pulses with the last.
    """

    def __init__(self) -> None:
        super().__init__(
            o=source(8),
            begin=In(1),
            head=In(8),
            has_data=In(1),
            wants_first=Out(1),
            wants_next=Out(1),
            fetched=In(1),
            data=In(8),
            final=In(1),
            checksum=In(8),
            signing=Out(1),
            finished=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        said = self.o.valid & self.o.ready
        in_head = Signal()
        in_data = Signal()
        in_crc = Signal(CRC_BYTES)
        sign = Signal()
        first, another = in_head & self.has_data, in_data & ~self.final
        signs = Cat(in_head & ~self.has_data | in_data & self.final, in_crc[:-1])
        with m.If(said):
            m.d.sync += [in_data.eq(first | another), in_crc.eq(signs)]
        m.d.sync += [in_head.eq(self.begin | in_head & ~said), sign.eq(said & signs.any())]

        byte = Signal(8, reset_less=True)
        with m.If(~self.o.valid):
            m.d.sync += byte.eq(Mux(in_data, self.data, Mux(sign, self.checksum, self.head)))
        m.d.sync += self.o.valid.eq(self.begin | self.fetched | sign | self.o.valid & ~said)
        m.d.comb += [
            self.o.payload.eq(byte),
            self.wants_first.eq(said & first),
            self.wants_next.eq(said & another),
            self.signing.eq(in_crc[0]),
            self.finished.eq(said & in_crc[-1]),
        ]
        return m
