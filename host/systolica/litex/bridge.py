"""The accelerator's AXI4 manager on a native LiteDRAM port of any width.

LiteX's own converters will not do. Its widening one takes every burst to fill whole words, and its
narrowing one overflows a long burst's length. LiteDRAM's lets a stray address wrap around.
"""

from typing import Any

from litex.gen import LiteXModule
from litex.soc.interconnect import stream
from litex.soc.interconnect.axi import RESP_DECERR, RESP_OKAY
from migen import Array, Cat, If, Mux, Replicate, Signal, log2_int

__all__ = ["Bridge"]


class Bridge(LiteXModule):  # type: ignore[misc]
    """Serves incrementing bursts of full beats, in order, with one command of the port a cycle.

    Data moves in pieces, each as wide as the narrower of a beat and the port's word. Up to `depth`
    pieces are in flight each way. The port's word 0 is at the start of `window`, and a burst that
    lies outside that range writes nothing and is answered with DECERR.
    """

    def __init__(self, axi: Any, port: Any, window: range, depth: int) -> None:
        # A port with ECC has spare bits, which the CPU does not use either.
        word_bits = 1 << (port.data_width.bit_length() - 1)
        self.reader = reader = _Reader(axi, port, _Pieces(axi.ar, axi, word_bits, window), depth)
        self.writer = writer = _Writer(axi, port, _Pieces(axi.aw, axi, word_bits, window), depth)

        # Turning the DRAM's bus around is slow, so a direction keeps the port for a whole burst.
        writing = Signal()
        self.comb += If(writing, writer.command.connect(port.cmd)).Else(
            reader.command.connect(port.cmd)
        )
        other_waits = Mux(writing, reader.command.valid, writer.command.valid)
        free = ~port.cmd.valid | (port.cmd.ready & port.cmd.last)
        self.sync += If(other_waits & free, writing.eq(~writing))


class _Pieces(LiteXModule):  # type: ignore[misc]
    """The pieces of each burst of an address channel, one a cycle. `last` ends a burst."""

    def __init__(self, channel: Any, axi: Any, word_bits: int, window: range) -> None:
        self.bits = min(axi.data_width, word_bits)
        self.per_beat, self.per_word = axi.data_width // self.bits, word_bits // self.bits
        self.number = number = Signal(axi.address_width)
        """Of the current piece, from the window's start."""
        self.layout = [
            ("id", axi.id_width),
            ("resp", 2),
            ("lane", self.per_word.bit_length()),
            ("ends_beat", 1),
        ]
        self.source = source = stream.Endpoint(self.layout)

        left = Signal(max=256 * self.per_beat)
        inside = (channel.addr >= window.start) & (channel.addr <= window[-1])
        self.comb += [
            channel.ready.eq(~source.valid | (source.ready & source.last)),
            source.last.eq(left == 0),
            source.lane.eq(number & (self.per_word - 1)),
            source.ends_beat.eq((left & (self.per_beat - 1)) == 0),
        ]
        self.sync += If(
            channel.ready,
            source.valid.eq(channel.valid),
            source.id.eq(channel.id),
            source.resp.eq(Mux(inside, RESP_OKAY, RESP_DECERR)),
            number.eq((channel.addr - window.start) >> log2_int(self.bits // 8)),
            left.eq((channel.len + 1) * self.per_beat - 1),
        ).Elif(source.ready, number.eq(number + 1), left.eq(left - 1))

    def request(self, command: Any, able: Any) -> list[Any]:
        """Assignments that offer each piece as a command of the port, whenever `able` is high."""
        return [
            command.valid.eq(self.source.valid & able),
            command.addr.eq(self.number >> log2_int(self.per_word)),
            command.last.eq(self.source.last),
            self.source.ready.eq(command.valid & command.ready),
        ]


class _Reader(LiteXModule):  # type: ignore[misc]
    """The port cannot hold data back, so a piece is asked for only when there is room for it."""

    def __init__(self, axi: Any, port: Any, pieces: _Pieces, depth: int) -> None:
        self.pieces = pieces
        self.command = stream.Endpoint(port.cmd.description)
        self.asked = asked = stream.SyncFIFO(pieces.layout, depth)
        self.words = words = stream.SyncFIFO([("data", pieces.bits * pieces.per_word)], depth)
        self.comb += [
            *pieces.request(self.command, asked.sink.ready),
            pieces.source.connect(asked.sink, omit={"valid", "ready"}),
            asked.sink.valid.eq(pieces.source.ready),
            port.rdata.connect(words.sink),
        ]

        piece, head = Signal(pieces.bits), asked.source
        earlier = Signal(axi.data_width)
        taken = words.source.valid & (~head.ends_beat | axi.r.ready)
        self.sync += If(taken, earlier.eq(axi.r.data >> pieces.bits))
        self.comb += [
            piece.eq(_part(words.source.data, pieces.per_word, head.lane)),
            axi.r.data.eq(earlier),
            axi.r.data[-pieces.bits :].eq(piece),
            axi.r.valid.eq(words.source.valid & head.ends_beat),
            *_copy(axi.r, head, "id", "resp", "last"),
            head.ready.eq(taken),
            words.source.ready.eq(taken),
        ]


class _Writer(LiteXModule):  # type: ignore[misc]
    """The port takes data when it pleases, so a piece is asked for only once its data is here.

    A burst is answered when the port has taken all of it, and so any later read will see it.
    """

    def __init__(self, axi: Any, port: Any, pieces: _Pieces, depth: int) -> None:
        self.pieces, current = pieces, pieces.source
        self.command = stream.Endpoint(port.cmd.description)
        piece_bytes = pieces.bits // 8
        layout = [("data", pieces.bits), ("strb", piece_bytes), ("lane", len(current.lane))]
        self.data = data = stream.SyncFIFO(layout, depth)
        self.responses = responses = stream.SyncFIFO([("id", axi.id_width), ("resp", 2)], depth)
        index = pieces.number & (pieces.per_beat - 1)
        self.comb += [
            *pieces.request(self.command, axi.w.valid & data.sink.ready & responses.sink.ready),
            self.command.we.eq(1),
            axi.w.ready.eq(current.ready & current.ends_beat),
            data.sink.valid.eq(current.ready),
            data.sink.data.eq(_part(axi.w.data, pieces.per_beat, index)),
            If(
                current.resp == RESP_OKAY,
                data.sink.strb.eq(_part(axi.w.strb, pieces.per_beat, index)),
            ),
            *_copy(data.sink, current, "lane", "last"),
            responses.sink.valid.eq(current.ready & current.last),
            *_copy(responses.sink, current, "id", "resp"),
        ]

        head, lanes = data.source, range(pieces.per_word)
        written = Signal(max=depth + 1)
        finishes = head.valid & head.ready & head.last
        self.sync += written.eq(written + finishes - responses.source.ready)
        self.comb += [
            head.connect(port.wdata, keep={"valid", "ready"}),
            port.wdata.data.eq(Replicate(head.data, pieces.per_word)),
            port.wdata.we.eq(
                Cat(head.strb & Replicate(head.lane == n, piece_bytes) for n in lanes)
            ),
            axi.b.valid.eq(written != 0),
            *_copy(axi.b, responses.source, "id", "resp"),
            responses.source.ready.eq(axi.b.valid & axi.b.ready),
        ]


def _copy(sink: Any, source: Any, *fields: str) -> list[Any]:
    """Assignments of some fields, between endpoints whose layouts differ."""
    return [getattr(sink, field).eq(getattr(source, field)) for field in fields]


def _part(value: Any, count: int, index: Any) -> Any:
    """One of the `count` equal parts of a value."""
    width = len(value) // count
    return Array(value[n * width : (n + 1) * width] for n in range(count))[index]
