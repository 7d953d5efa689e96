"""Sending several requests without waiting for their replies. It needs no Amaranth.

The bridge is deaf from a request's end until its reply has left, and ignores zeros between frames.
So the host fills that time with zeros, and the line itself keeps the requests apart.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from systolica_hw.spec.batch import (
    Access,
    Pause,
    ReadMemory,
    ReadRegister,
    WriteMemory,
    WriteRegister,
)

from .protocol import (
    BYTE_BITS,
    PAGE_BYTES,
    TAG_BITS,
    Operation,
    Request,
    bit_cycles,
    frame_starts,
)

__all__ = ["Pacing", "Step", "Windows"]

_ACCESS_CYCLES = 32
"""The bridge's time to read or write a byte. An idle SDRAM takes about 20, and SPRAM under 10."""
_RATE_ERROR = 1.02
"""The most by which a board's bits outlast the host's."""
_SPARE_BYTES = 1

_MOST_REQUESTS = (1 << TAG_BITS) - 2
"""Each has a tag of its own, which also differs from that of the request before the window."""
_MOST_REPLY_BYTES = 3500
"""The host reads none until it has sent all, and a serial driver holds about 4 KiB."""
_LONGEST_SECONDS = 0.05
_LEAST_PIECE_BYTES = 32
_GROWTH_WINDOWS = 16


class Step(NamedTuple):
    """A request, with the access that it makes and that access's number in its batch."""

    number: int
    access: Access
    request: Request
    pause_cycles: int = 0
    """The cycles to let pass after its reply."""


@dataclass(frozen=True)
class Pacing:
    """Times on a board's line, counted in the bytes that the host could send meanwhile."""

    clock_hz: float
    baud: int

    @property
    def longest_bytes(self) -> int:
        """The longest pause, and half the longest window, so that a lost one costs little."""
        return math.ceil(_LONGEST_SECONDS * self.baud / BYTE_BITS)

    def answer_bytes(self, request: Request) -> int:
        """The most time from a request's end to that of its reply."""
        access_bits = _ACCESS_CYCLES / bit_cycles(self.clock_hz, self.baud)
        bits = request.reply_bytes * BYTE_BITS + (len(request.data) + 1) * access_bits
        if request.operation is Operation.READ_MEMORY:
            # Each byte is fetched during the stop bit of the one before, or whole bits more.
            bits += request.reply_bytes * (math.ceil(access_bits) - 1)
        return math.ceil(bits * _RATE_ERROR / BYTE_BITS) + _SPARE_BYTES

    def gap(self, step: Step) -> int:
        """The zeros between a step's request and the next."""
        pause = math.ceil(step.pause_cycles / self.clock_hz * self.baud / BYTE_BITS)
        return self.answer_bytes(step.request) + min(pause, self.longest_bytes)

    def window_bytes(self, steps: Sequence[Step]) -> int:
        """The most time from a window's first byte to the end of its last reply."""
        return sum(step.request.frame_bytes + self.gap(step) for step in steps)


class Windows:
    """Cuts accesses into windows of requests. Both shrink after a loss, and slowly grow back."""

    def __init__(self, pacing: Pacing) -> None:
        self.pacing = pacing
        self.piece_bytes = PAGE_BYTES
        self._unbroken = 0

    def take(self, pending: deque[tuple[int, Access]]) -> list[Step]:
        """Remove the next window from numbered accesses. Pauses alone make an empty one."""
        steps: list[Step] = []
        replies, most = 0, max(_MOST_REQUESTS * self.piece_bytes // PAGE_BYTES, 1)
        while pending:
            number, access = pending[0]
            if isinstance(access, Pause):
                pending.popleft()
                if steps:
                    steps[-1] = steps[-1]._replace(pause_cycles=steps[-1].pause_cycles + access[0])
                continue
            piece, rest, request = self._cut(access)
            replies += request.reply_bytes
            full = len(steps) == most or replies > _MOST_REPLY_BYTES
            if steps and (full or self.pacing.window_bytes(steps) > 2 * self.pacing.longest_bytes):
                break
            pending.popleft()
            pending.extendleft([(number, rest)] if rest else [])
            steps.append(Step(number, piece, request))
        return steps

    def note(self, *, whole: bool) -> None:
        """Learn whether a window was answered whole."""
        self._unbroken = self._unbroken + 1 if whole else 0
        if not whole:
            self.piece_bytes = max(self.piece_bytes // 2, _LEAST_PIECE_BYTES)
        elif self._unbroken % _GROWTH_WINDOWS == 0:
            self.piece_bytes = min(self.piece_bytes * 2, PAGE_BYTES)

    def _cut(self, access: Access) -> tuple[Access, Access | None, Request]:
        """As much of an access as one request makes, what is left of it, and that request."""
        if isinstance(access, ReadRegister):
            return access, None, Request.read(Operation.READ_REGISTER, access.offset, 4)
        if isinstance(access, WriteRegister):
            return access, None, Request.write_register(*access)
        assert not isinstance(access, Pause)
        start = access.address
        room = min(self.piece_bytes, PAGE_BYTES - start % PAGE_BYTES)
        if isinstance(access, ReadMemory):
            size = min(room, access.size)
            unread = ReadMemory(start + size, access.size - size) if size < access.size else None
            return ReadMemory(start, size), unread, Request.read(Operation.READ_MEMORY, start, size)
        # Data that looks like a request is parted from its sync byte.
        data = bytes(access.data[:room])
        for sync in itertools.islice(frame_starts(data), 1):
            data = data[: sync + 1]
        left = memoryview(access.data)[len(data) :]
        unwritten = WriteMemory(start + len(data), cast(bytes, left)) if left else None
        return WriteMemory(start, data), unwritten, Request.write_memory(start, data)
