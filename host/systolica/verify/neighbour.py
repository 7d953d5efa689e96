"""A neighbouring chip, in Python: it speaks `spec.packets` on one side's pins."""

import random
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from cocotb.triggers import FallingEdge

from systolica_hw.spec.packets import HEADER_BITS, Packet, header_fields

__all__ = ["STOP", "Message", "Neighbour"]


class _Beat(NamedTuple):
    data: int
    keep: int
    last: int


class Message(NamedTuple):
    """A packet: its header's fields, and the bytes from `address` on."""

    kind: Packet
    onward: int = 0
    core: int = 0
    address: int = 0
    data: bytes = b""

    @classmethod
    def parse(cls, beats: Sequence[_Beat], lanes: int) -> Self:
        """From its beats."""
        kind, onward, core, address = header_fields(beats[0].data).values()
        kept = (beat.data.to_bytes(lanes, "little")[: beat.keep.bit_length()] for beat in beats[1:])
        return cls(Packet(kind), onward, core, address, b"".join(kept)[address % lanes :])

    def beats(self, lanes: int, rng: random.Random) -> Iterator[_Beat]:
        """Every bit that means nothing is noise."""
        header = rng.getrandbits(8 * lanes)
        for name, bits in reversed(HEADER_BITS.items()):
            header = header << bits | getattr(self, name)
        yield _Beat(header % (1 << 8 * lanes), (1 << lanes) - 1, not self.data)
        data = self.data and rng.randbytes(self.address % lanes) + self.data
        for start in range(0, len(data), lanes):
            kept = data[start : start + lanes]
            value = int.from_bytes(kept + rng.randbytes(lanes - len(kept)), "little")
            yield _Beat(value, (1 << len(kept)) - 1, start + lanes >= len(data))


STOP = Message(Packet.STOP)


class Neighbour:
    """The far end of a link. A case sets its attributes, which act from the next cycle."""

    def __init__(self, dut: Any, side: str, rng: random.Random) -> None:
        self.up = True
        """A link that goes down loses all that is on its way, as it does at `rst`."""
        self.stall = 0.0
        """The probability that either direction pauses in a cycle."""
        self.listens = True
        self.answers = True
        """It sends a `STOP` for each that it gets, unless its own came first."""
        self.received: list[Message] = []
        self._dut, self._side, self._rng = dut, side, rng
        self._lanes = len(self._pin("m", "keep"))
        self._outbox: deque[_Beat] = deque()
        self._arrived: list[_Beat] = []
        self._offering, self._stops_owed = False, 0

    @property
    def unsent(self) -> int:
        """The beats that the device has yet to take."""
        return len(self._outbox)

    def send(self, *messages: Message) -> None:
        """After all earlier ones."""
        for message in messages:
            self._outbox += message.beats(self._lanes, self._rng)
            self._stops_owed -= message == STOP

    def withdraw(self) -> None:
        """Drop the packets that have not begun."""
        ends = (count for count, beat in enumerate(self._outbox, start=1) if beat.last)
        self._outbox = deque(islice(self._outbox, next(ends, 0)))

    async def run(self) -> None:
        """Drive the pins for ever."""
        # The device's outputs are registers, so the next handshakes are known at the falling edge.
        edge, up = FallingEdge(self._dut.clk), getattr(self._dut, f"{self._side}_up")
        while True:
            await edge
            up.value = self.up
            if self.up and not self._dut.rst.value:
                self._take()
                self._offer()
            else:
                self._outbox.clear()
                self._arrived, self._offering, self._stops_owed = [], False, 0
                self._pin("m", "ready").value = self._pin("s", "valid").value = 0

    def _pin(self, direction: str, name: str) -> Any:
        return getattr(self._dut, f"{direction}_axis_{self._side}_t{name}")

    def _take(self) -> None:
        self._pin("m", "ready").value = ready = self.listens and self._rng.random() >= self.stall
        if ready and self._pin("m", "valid").value:
            self._arrived.append(_Beat(*(int(self._pin("m", x).value) for x in _Beat._fields)))
            if self._arrived[-1].last:
                self.received.append(Message.parse(self._arrived, self._lanes))
                self._arrived = []
                self._stops_owed += self.received[-1].kind is Packet.STOP
        if self.answers and self._stops_owed > 0:
            self.send(STOP)

    def _offer(self) -> None:
        self._offering |= bool(self._outbox) and self._rng.random() >= self.stall
        self._pin("s", "valid").value = self._offering
        if self._offering:
            for name, value in self._outbox[0]._asdict().items():
                self._pin("s", name).value = int(value)
            if self._pin("s", "ready").value:
                self._outbox.popleft()
                self._offering = False
