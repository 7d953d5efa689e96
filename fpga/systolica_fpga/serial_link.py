"""The link to a board over its serial port."""

import errno
import itertools
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import serial

from systolica_hw.spec.errors import Error, InputError
from systolica_hw.spec.link import Link, check_addresses, check_offset, check_value

from .bridge.description import DESCRIPTION_BYTES, PREFIX, Description
from .bridge.protocol import (
    BAUD_RATES,
    BYTE_BITS,
    FILLER,
    PAGE_BYTES,
    TAG_BITS,
    Operation,
    Reply,
    Request,
    bit_cycles,
    frame_starts,
)

__all__ = ["SerialError", "SerialLink", "Traffic"]

_TIMEOUT_SECONDS = 5.0
_MAX_TIMEOUT_SECONDS = 86_400
_FIRST_WAIT = 0.01
"""Of the timeout. By default it outlasts the 16 ms for which an FTDI chip holds a short reply."""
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


class SerialLink(Link):
    """A `Link` to the board on a port, with its `description`. Leaving a `with` closes it.

    A request is sent again until it is answered or `timeout` seconds have passed, and takes effect
    once however often it is sent. Without `baud`, each of `BAUD_RATES` is tried.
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
            self.description = self._describe()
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
        check_addresses(self.memory, address, size)
        return b"".join(
            self._exchange(Request.read(Operation.READ_MEMORY, start, stop - start)).data
            for start, stop in _pages(int(address), int(size))
        )

    def write_memory(self, address: int, data: bytes) -> None:
        data = bytes(data)
        check_addresses(self.memory, address, len(data))
        for start, stop in _pages(int(address), len(data)):
            page = data[start - address : stop - address]
            # Data that looks like a request is parted from its sync byte.
            cuts = [0, *(sync + 1 for sync in frame_starts(page)), len(page)]
            for first, end in itertools.pairwise(cuts):
                self._exchange(Request.write_memory(start + first, page[first:end]))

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

    def _exchange(self, request: Request) -> Reply:
        if not self._port.is_open:
            raise SerialError(f"the link to {self._name} is closed")
        # At first, and after a failure, the bridge may be within a frame and remember any tag.
        # A read mends both, whereas a write could be mistaken for a repeat.
        in_step, self._in_step = self._in_step, False
        try:
            if not in_step:
                self._insist(_PING, preamble=FILLER)
                self._rates = [self._port.baudrate]
            reply = self._insist(request, preamble=b"")
        except OSError as error:
            raise SerialError(f"the serial port {self._name} failed: {error}") from None
        self._in_step = True
        return reply

    def _insist(self, request: Request, preamble: bytes) -> Reply:
        # With a tag for each rate, a late reply cannot vouch for the wrong one.
        tags, received = {rate: next(self._tags) for rate in self._rates}, bytearray()
        deadline, patience = time.monotonic() + self._timeout, _FIRST_WAIT * self._timeout
        self.traffic.requests += 1
        while time.monotonic() < deadline:
            for rate, tag in tags.items():
                self._send(sent := preamble + request.encode(tag), rate)
                on_wire = (len(sent) + request.reply_bytes) * BYTE_BITS / rate
                if reply := self._listen(request, tag, received, on_wire + patience):
                    return reply
                self.traffic.retries += 1
                preamble = FILLER
            left = (deadline - time.monotonic()) / len(tags)
            patience = min(patience * _BACKOFF, left)
        raise SerialError(self._explain_silence(heard=bool(received)))

    def _send(self, data: bytes, rate: int) -> None:
        if self._port.baudrate != rate:
            self._port.baudrate = rate
        self._port.write(data)
        self.traffic.sent_bytes += len(data)

    def _listen(
        self, request: Request, tag: int, received: bytearray, seconds: float
    ) -> Reply | None:
        """Add to what was received, until it holds the reply or the time is up."""
        size, deadline = request.reply_bytes, time.monotonic() + seconds
        while True:
            # A host that was held up past the deadline still looks at what has come meanwhile.
            late = time.monotonic() >= deadline
            arrived = self._port.read(max(size - len(received), self._port.in_waiting, 1))
            self.traffic.received_bytes += len(arrived)
            del received[:-size]
            received += arrived
            if (reply := request.find_reply(tag, bytes(received))) or late:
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


def _pages(address: int, size: int) -> Iterator[tuple[int, int]]:
    """The start and stop of the part of some bytes in each page that they touch."""
    stop = address + size
    while address < stop:
        start, address = address, min(stop, address - address % PAGE_BYTES + PAGE_BYTES)
        yield start, address
