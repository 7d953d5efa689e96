"""What crosses the serial port, written once for the bridge and the host. It needs no Amaranth.

    request:  SYNC | head | address (4) | last (2) | data of a memory write | CRC (4)
    reply:           head with IRQ                 | data of a read         | CRC (4)

Numbers are little-endian, and a CRC covers all from the head on. The bridge serves one request at a
time; a damaged request gets no reply.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from systolica_hw.spec.errors import InputError

__all__ = [
    "BAUD_RATES",
    "BYTE_BITS",
    "CRC_BYTES",
    "FILLER",
    "HEADER",
    "IRQ",
    "OPERATION_BITS",
    "PAGE_BYTES",
    "SYNC",
    "TAG_BITS",
    "Operation",
    "Reply",
    "Request",
    "bit_cycles",
    "choose_baud",
    "frame_starts",
]

SYNC = 0xA7
HEADER = struct.Struct("<BIH")
CRC_BYTES = 4

OPERATION_BITS = 3
TAG_BITS = 4
IRQ = 1 << OPERATION_BITS + TAG_BITS
"""A head holds the operation, then the tag, then in a reply the level of `irq`."""

PAGE_BYTES = 1024
"""No request crosses a multiple of this."""

FILLER = bytes(HEADER.size + PAGE_BYTES + CRC_BYTES)
"""Outlasts any frame that the bridge may think it is in, and is ignored between frames."""

BYTE_BITS = 10
"""On the wire: a start bit, eight data bits and a stop bit."""

BAUD_RATES = (3_000_000, 2_000_000, 1_500_000, 1_000_000, 500_000, 115_200)
"""What boards are built for and the host tries. The FT231X and the FT2232H both make them all."""

_SAMPLING_ERROR_BITS = 0.3
"""How far from the middle of a bit the receiver may sample it."""


class Operation(IntEnum):
    """What a request asks for. Bit 2 marks a write."""

    DESCRIBE = 0
    READ_MEMORY = 1
    READ_REGISTER = 2
    WRITE_MEMORY = 5
    WRITE_REGISTER = 6


@dataclass(frozen=True)
class Reply:
    """The bytes that were read, and the level of `irq` before they were."""

    data: bytes
    irq: bool


@dataclass(frozen=True)
class Request:
    """An operation on the bytes from `address` to the one at offset `last` of the same page.

    A register write has its value in `address`, and the register's number in `last`.
    """

    operation: Operation
    address: int
    last: int
    data: bytes = b""

    @classmethod
    def read(cls, operation: Operation, address: int, size: int) -> "Request":
        """Read within one page of the description, the memory or the registers."""
        return cls(operation, address, (address + size - 1) % PAGE_BYTES)

    @classmethod
    def write_memory(cls, address: int, data: bytes) -> "Request":
        """Write within one page."""
        return cls(Operation.WRITE_MEMORY, address, (address + len(data) - 1) % PAGE_BYTES, data)

    @classmethod
    def write_register(cls, offset: int, value: int) -> "Request":
        """Write the register at a byte offset."""
        return cls(Operation.WRITE_REGISTER, value, offset // 4)

    @property
    def frame_bytes(self) -> int:
        """The length of the whole request."""
        return 1 + HEADER.size + len(self.data) + CRC_BYTES

    @property
    def reply_bytes(self) -> int:
        """The length of the whole reply."""
        writes = self.operation in (Operation.WRITE_MEMORY, Operation.WRITE_REGISTER)
        return 1 + (0 if writes else (self.last - self.address) % PAGE_BYTES + 1) + CRC_BYTES

    def encode(self, tag: int) -> bytes:
        """The frame. A write with the tag of the request before it is answered, but not done."""
        body = HEADER.pack(self._head(tag), self.address, self.last) + self.data
        return bytes([SYNC]) + body + _crc(body)

    def find_reply(self, tag: int, received: bytes) -> Reply | None:
        """The intact reply to this request, wherever it lies among noise and older replies."""
        return self.take_reply(tag, bytearray(received))

    def take_reply(self, tag: int, received: bytearray) -> Reply | None:
        """The same, removed from what was received along with all that came before it."""
        size, head = self.reply_bytes, self._head(tag)
        for start in range(len(received) - size + 1):
            if received[start] & ~IRQ == head:
                frame = bytes(received[start : start + size])
                if _crc(frame[:-CRC_BYTES]) == frame[-CRC_BYTES:]:
                    del received[: start + size]
                    return Reply(frame[1:-CRC_BYTES], bool(frame[0] & IRQ))
        del received[:-size]
        return None

    def _head(self, tag: int) -> int:
        return self.operation | tag << OPERATION_BITS


def frame_starts(data: bytes) -> Iterator[int]:
    """Where data holds an intact request, which a bridge that had lost its place would obey."""
    for start in range(len(data) - HEADER.size - CRC_BYTES):
        if data[start] == SYNC:
            _, address, last = HEADER.unpack_from(data, start + 1)
            bare = start + 1 + HEADER.size
            ends = bare, bare + (last - address) % PAGE_BYTES + 1
            if any(data[end : end + CRC_BYTES] == _crc(data[start + 1 : end]) for end in ends):
                yield start


def bit_cycles(clock_hz: float, baud: int) -> int:
    """The cycles in one bit, if the clock divides to the baud rate closely enough."""
    if not _suits(clock_hz, baud):
        raise InputError(
            f"a clock of {clock_hz / 1e6:g} MHz cannot make {baud:,} baud: a bit must last "
            "at least 4 cycles, and within about 2% of a whole number of them"
        )
    return round(clock_hz / baud)


def choose_baud(clock_hz: float) -> int:
    """The fastest of `BAUD_RATES` that a clock can make."""
    for baud in BAUD_RATES:
        if _suits(clock_hz, baud):
            return baud
    raise InputError(f"a clock of {clock_hz / 1e6:g} MHz is too slow for the serial port")


def _suits(clock_hz: float, baud: int) -> bool:
    """A start bit is seen up to a cycle late, and a wrong rate adds up until the stop bit."""
    if not 0 < baud <= clock_hz:
        return False
    cycles = round(clock_hz / baud)
    drift = (BYTE_BITS - 0.5) * abs(cycles * baud / clock_hz - 1)
    return 1 / cycles + drift <= _SAMPLING_ERROR_BITS


def _crc(data: bytes) -> bytes:
    """CRC-32 without its last inversion (JAMCRC): hardware sends it by shifting it out."""
    return (zlib.crc32(data) ^ 0xFFFF_FFFF).to_bytes(CRC_BYTES, "little")
