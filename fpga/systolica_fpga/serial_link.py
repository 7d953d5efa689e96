"""The link to a board over its serial port."""

import errno
import itertools
import math
import operator
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import Any, Self

import serial

from systolica_hw.spec.batch import Access, ReadMemory, ReadRegister, WriteMemory, WriteRegister
from systolica_hw.spec.errors import Error, InputError
from systolica_hw.spec.link import Link, check_addresses, check_offset, check_value

from .bridge.description import DESCRIPTION_BYTES, PREFIX, Description
from .bridge.pacing import Pacing, Step, Windows
from .bridge.protocol import (
    BAUD_RATES,
    BYTE_BITS,
    FILLER,
    TAG_BITS,
    Operation,
    Reply,
    Request,
    bit_cycles,
)

__all__ = ["ROUND_TRIP_SECONDS", "SerialError", "SerialLink", "Traffic"]

ROUND_TRIP_SECONDS = 1e-3
"""What USB is taken to add, with the shortest latency timer."""

_TIMEOUT_SECONDS = 5.0
_MAX_TIMEOUT_SECONDS = 86_400
_FIRST_WAIT = 0.01
"""The share of the timeout for which a late reply is first waited for.

By default it outlasts the 16 ms for which an FTDI chip holds a short reply.
"""
_BACKOFF = 1.5
_READ_SECONDS = 0.01

_PING = Request.read(Operation.DESCRIBE, 0, 1)


class SerialError(Error):
    """The board does not answer, or its port has gone."""


@dataclass
class Traffic:
    """What has crossed the port."""

    sent_bytes: int = 0
    received_bytes: int = 0
    requests: int = 0
    retries: int = 0
    round_trips: int = 0
    """The times that the host sent something and waited for the board."""
    line_bytes: int = 0
    """The time for which either direction or the bridge was in use, in bytes."""

    def __sub__(self, earlier: Self) -> Self:
        return type(self)(*map(operator.sub, astuple(self), astuple(earlier)))

    def seconds(self, baud: int, round_trip_seconds: float = ROUND_TRIP_SECONDS) -> float:
        """What it takes, computed for a line and the latency of USB."""
        return self.line_bytes * BYTE_BITS / baud + self.round_trips * round_trip_seconds


class SerialLink(Link):
    """A `Link` to the board on a port, with its `description`. Leaving a `with` closes it.

    A request is sent again until it is answered or `timeout` seconds have passed. `write_register`
    takes effect once however often it is sent. Without `baud`, each of `BAUD_RATES` is tried.
    """

    def __init__(
        self, port: str, *, baud: int | None = None, timeout: float = _TIMEOUT_SECONDS
    ) -> None:
        if not 0 < timeout <= _MAX_TIMEOUT_SECONDS:
            raise InputError(
                f"timeout = {timeout} is not allowed: it must be seconds, above 0 and up to a day"
            )
        if baud is not None and not 0 < baud < 1 << 31:
            raise InputError(f"baud = {baud} is not allowed: it must be a rate, such as 3000000")
        self.traffic = Traffic()
        self._name, self._timeout = port, timeout
        self._rates: Sequence[int] = BAUD_RATES if baud is None else [baud]
        # A bridge fresh from reset remembers the tag 0.
        self._tags = itertools.cycle(range(1, 1 << TAG_BITS))
        self._in_step = False
        self._port = _open_port(port, self._rates[0], timeout)
        try:
            self.description = board = self._describe()
            self._windows = Windows(Pacing(board.clock_hz, board.baud))
        except BaseException:
            self.close()
            raise

    @classmethod
    def parse(cls, text: str) -> Self:
        """Open `PORT`, or with options `PORT?baud=RATE&timeout=SECONDS`."""
        port, _, query = text.partition("?")
        if not port:
            raise InputError("name the board's serial port, as in serial:/dev/ttyUSB0")
        options: dict[str, Any] = {}
        for option in filter(None, query.split("&")):
            key, _, value = option.partition("=")
            try:
                options[key] = {"baud": int, "timeout": float}[key](value)
            except (KeyError, ValueError):
                raise InputError(
                    f"{option!r} is no option of a serial port: write baud=RATE or timeout=SECONDS"
                ) from None
        return cls(port, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def memory(self) -> range:
        return range(self.description.memory_bytes)

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self.batch([ReadMemory(int(address), int(size))])[0])

    def write_memory(self, address: int, data: bytes) -> None:
        self.batch([WriteMemory(int(address), bytes(data))])

    def batch(self, accesses: Sequence[Access]) -> list[Any]:
        """What `spec.batch.perform` does, with a round trip for each window of requests."""
        pending = deque((n, each) for n, each in enumerate(accesses) if self._is_needed(each))
        found = [bytearray() for _ in accesses]
        deadline, grace = time.monotonic() + self._timeout, _FIRST_WAIT * self._timeout
        while steps := self._windows.take(pending):
            replies = self._send_window(steps, grace)
            for step, reply in zip(steps, replies, strict=False):
                found[step.number] += reply.data
            lost = steps[len(replies) :]
            pending.extendleft((step.number, step.access) for step in reversed(lost))
            self._windows.note(whole=not lost)
            self.traffic.retries += bool(lost)
            if replies:
                deadline, grace = time.monotonic() + self._timeout, _FIRST_WAIT * self._timeout
            elif time.monotonic() < deadline:
                grace *= _BACKOFF
            else:
                raise SerialError(
                    f"{self._name} answers short requests, but no longer one within "
                    f"{self._timeout:g} s: try another cable, or build with a lower --baud"
                )
        return [
            bytes(data) if isinstance(access, ReadMemory) else int.from_bytes(data, "little")
            for access, data in zip(accesses, found, strict=True)
            if isinstance(access, ReadMemory | ReadRegister)
        ]

    def read_register(self, offset: int) -> int:
        check_offset(offset)
        reply = self._exchange(Request.read(Operation.READ_REGISTER, int(offset), 4))
        return int.from_bytes(reply.data, "little")

    def write_register(self, offset: int, value: int) -> None:
        check_offset(offset)
        check_value(value)
        self._exchange(Request.write_register(int(offset), int(value)))

    def wait(self, cycles: int) -> bool:
        """Poll `irq`. At least `cycles` pass without it, as the polls' own bits take that long."""
        board = self.description
        poll_cycles = len(_PING.encode(0)) * BYTE_BITS * bit_cycles(board.clock_hz, board.baud)
        polls = max(1, math.ceil(cycles / poll_cycles))
        return any(self._exchange(_PING).irq for _ in range(polls))

    def close(self) -> None:
        self._port.close()

    def _describe(self) -> Description:
        rom = self._exchange(Request.read(Operation.DESCRIBE, 0, PREFIX.size)).data
        _, size = PREFIX.unpack(rom)
        size = min(PREFIX.size + size, DESCRIPTION_BYTES)
        return Description.decode(self._exchange(Request.read(Operation.DESCRIBE, 0, size)).data)

    def _is_needed(self, access: Access) -> bool:
        """Raise for an impossible access, and tell one of no bytes."""
        if isinstance(access, ReadMemory | WriteMemory):
            size = access.size if isinstance(access, ReadMemory) else len(access.data)
            check_addresses(self.memory, access.address, size)
            return size > 0
        if isinstance(access, ReadRegister | WriteRegister):
            check_offset(access.offset)
        if isinstance(access, WriteRegister):
            check_value(access.value)
        return True

    @contextmanager
    def _stepping(self) -> Iterator[None]:
        """Bring the bridge in step. It counts as out of step again until the block says not."""
        if not self._port.is_open:
            raise SerialError(f"the link to {self._name} is closed")
        # At first, and after a failure, the bridge may be within a frame and remember any tag.
        # A read mends both, whereas a write could be mistaken for a repeat.
        in_step, self._in_step = self._in_step, False
        try:
            if not in_step:
                self._insist(_PING, preamble=FILLER)
                self._rates = [self._port.baudrate]
            yield
        except OSError as error:
            raise SerialError(f"the serial port {self._name} failed: {error}") from None

    def _exchange(self, request: Request) -> Reply:
        with self._stepping():
            reply = self._insist(request, preamble=b"")
            self._in_step = True
        return reply

    def _send_window(self, steps: Sequence[Step], grace: float) -> list[Reply]:
        """Send requests once, and return the replies up to the first that is missing."""
        pacing, replies, received = self._windows.pacing, list[Reply](), bytearray()
        with self._stepping():
            tags, rate = [next(self._tags) for _ in steps], self._rates[0]
            gaps = [*map(pacing.gap, steps[:-1]), 0]
            frames = zip(steps, tags, gaps, strict=True)
            self._send(b"".join(s.request.encode(tag) + bytes(gap) for s, tag, gap in frames), rate)
            self.traffic.requests += len(steps)
            self.traffic.line_bytes += (line_bytes := pacing.window_bytes(steps))
            seconds = line_bytes * BYTE_BITS / rate + grace
            for step, tag in zip(steps, tags, strict=True):
                if not (reply := self._listen(step.request, tag, received, seconds)):
                    return replies
                replies.append(reply)
            self._in_step = True
        return replies

    def _insist(self, request: Request, preamble: bytes) -> Reply:
        # With a tag for each rate, a late reply cannot vouch for the wrong one.
        tags, received = {rate: next(self._tags) for rate in self._rates}, bytearray()
        deadline, grace = time.monotonic() + self._timeout, _FIRST_WAIT * self._timeout
        self.traffic.requests += 1
        while time.monotonic() < deadline:
            for rate, tag in tags.items():
                self._send(sent := preamble + request.encode(tag), rate)
                self.traffic.line_bytes += (line_bytes := len(sent) + request.reply_bytes)
                on_wire = line_bytes * BYTE_BITS / rate
                if reply := self._listen(request, tag, received, on_wire + grace):
                    return reply
                self.traffic.retries += 1
                preamble = FILLER
            left = (deadline - time.monotonic()) / len(tags)
            grace = min(grace * _BACKOFF, left)
        raise SerialError(self._explain_silence(heard=bool(received)))

    def _send(self, data: bytes, rate: int) -> None:
        if self._port.baudrate != rate:
            self._port.baudrate = rate
        self._port.write(data)
        self.traffic.sent_bytes += len(data)
        self.traffic.round_trips += 1

    def _listen(
        self, request: Request, tag: int, received: bytearray, seconds: float
    ) -> Reply | None:
        """Add to what was received, until it holds the reply or the time is up."""
        size, deadline = request.reply_bytes, time.monotonic() + seconds
        late = False
        while not (reply := request.take_reply(tag, received)) and not late:
            # A host that was held up past the deadline still looks at what has come meanwhile.
            late = time.monotonic() >= deadline
            arrived = self._port.read(max(size - len(received), self._port.in_waiting, 1))
            self.traffic.received_bytes += len(arrived)
            received += arrived
        return reply

    def _explain_silence(self, *, heard: bool) -> str:
        within = f"within {self._timeout:g} s"
        if heard:
            return (
                f"{self._name} sent no intact reply {within}: the line is too noisy, or what is "
                "on it is no Systolica board"
            )
        return (
            f"nothing answered on {self._name} {within}: check that it is the board's port, and "
            "that the board holds a bitstream from `systolica build`"
        )


def _open_port(name: str, baud: int, timeout: float) -> serial.Serial:
    try:
        port = serial.Serial(
            name, baud, timeout=_READ_SECONDS, write_timeout=timeout, exclusive=True
        )
    except (OSError, ValueError) as error:
        code = getattr(error, "errno", None)
        reason = os.strerror(code) if code else str(error)
        reason = "another program is using it" if "exclusively lock" in str(error) else reason
        if code == errno.EACCES:
            reason += " (on Linux, join the group that owns it, usually dialout)"
        raise InputError(f"cannot open the serial port {name}: {reason}") from None
    # Where the driver has it, this cuts the 16 ms for which a short reply is held to 1 ms.
    with suppress(AttributeError, NotImplementedError, ValueError):
        port.set_low_latency_mode(True)
    return port
