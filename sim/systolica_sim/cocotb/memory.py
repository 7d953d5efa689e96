"""cocotbext-axi's AXI4 slave, given the timing and the errors of a `MemoryModel`.

That model decodes and checks every burst. This module only holds back its answers.
"""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cocotb.handle import LogicObject
from cocotb.triggers import Event
from cocotbext.axi import AxiSlave

from systolica_hw.spec.memory_model import (
    MAX_BURSTS,
    PAGE_BYTES,
    SAVED_BEATS,
    MemoryModel,
    Response,
)

__all__ = ["AxiMemory", "SparseBytes"]


class SparseBytes:
    """Bytes that exist from their first use, and hold garbage until they are written."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._pages: dict[int, bytearray] = {}

    def read(self, address: int, size: int) -> bytes:
        """Return `size` bytes."""
        return b"".join(self._pieces(address, size))

    def write(self, address: int, data: bytes) -> None:
        """Replace bytes."""
        done = 0
        for piece in self._pieces(address, len(data)):
            piece[:] = data[done : done + len(piece)]
            done += len(piece)

    def _pieces(self, address: int, size: int) -> Iterator[memoryview]:
        end = address + size
        while address < end:
            number, offset = divmod(address, PAGE_BYTES)
            if number not in self._pages:
                garbage = random.Random(f"{self._seed} {number}").randbytes(PAGE_BYTES)
                self._pages[number] = bytearray(garbage)
            piece = memoryview(self._pages[number])[offset : offset + end - address]
            address += len(piece)
            yield piece


@dataclass(frozen=True)
class _Answer:
    """A read beat or a write response, with the accesses that it stands for."""

    transaction: Any
    accesses: list[tuple[int, bytes]]
    due_cycle: int


class _DelayLine:
    """Stands in for one of the slave's sources, and keeps its answers until they are released."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.due_cycle = 0
        """For answers that are sent now."""
        self.accesses: list[tuple[int, bytes]] = []
        """Since the last answer was sent."""
        self.answers: deque[_Answer] = deque()
        self._bursts = 0
        self._room = Event()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    async def send(self, transaction: Any) -> None:
        self.answers.append(_Answer(transaction, self.accesses, self.due_cycle))
        self.accesses = []
        self._bursts += getattr(transaction, "rlast", True)
        if self._bursts >= MAX_BURSTS:
            self._room.clear()
            await self._room.wait()

    def clear(self) -> None:
        self.answers.clear()
        self.accesses, self._bursts = [], 0
        self.source.clear()

    def overtake(self, cycle: int) -> None:
        """Put first the oldest read beat of another ID than the first's, if its time has come."""
        for index, answer in enumerate(self.answers):
            if answer.due_cycle > cycle:
                return
            if answer.transaction.rid != self.answers[0].transaction.rid:
                del self.answers[index]
                self.answers.appendleft(answer)
                return

    def due(self, cycle: int) -> _Answer | None:
        """The oldest answer, if its time has come and the source has no other waiting."""
        if self.answers and self.answers[0].due_cycle <= cycle and self.source.empty():
            return self.answers[0]
        return None

    def release(self) -> None:
        """Pass the oldest answer to the source."""
        transaction = self.answers.popleft().transaction
        self.source.send_nowait(transaction)
        if getattr(transaction, "rlast", True):
            self._bursts -= 1
            self._room.set()


class _Credit:
    """The bytes that the bandwidth allows now. Every cycle earns some, and every beat spends."""

    def __init__(self, bytes_a_cycle: float, beat_bytes: int) -> None:
        self._bytes_a_cycle, self._beat_bytes = bytes_a_cycle, beat_bytes
        self._bytes = bytes_a_cycle
        self.earned = Event()

    def earn(self) -> None:
        self._bytes = min(self._bytes, SAVED_BEATS * self._beat_bytes) + self._bytes_a_cycle
        self.earned.set()
        self.earned.clear()

    def spend(self) -> bool:
        """Pay for a beat, if there is enough."""
        if enough := self._bytes >= self._beat_bytes:
            self._bytes -= self._beat_bytes
        return enough


class _Throttle:
    """Stands in for the slave's sink of write data, and passes a beat on once it is paid for."""

    def __init__(self, sink: Any, credit: _Credit) -> None:
        self._sink, self._credit = sink, credit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sink, name)

    async def recv(self) -> Any:
        beat = await self._sink.recv()
        while not self._credit.spend():
            await self._credit.earned.wait()
        return beat


class AxiMemory:
    """Main memory on an AXI4 bus. Its owner calls `tick` between every two rising clock edges.

    As in the C++ harness, a read takes its data with its address and a write lands with its
    response. Unlike there, the least latency is 2, and a few more than `MAX_BURSTS` addresses are
    accepted, into the slave's own queues. So are three write beats ahead of the bandwidth.
    """

    def __init__(
        self, bus: Any, clock: LogicObject, reset: LogicObject, model: MemoryModel, addresses: range
    ) -> None:
        self.bytes = SparseBytes(model.seed)
        self.reordering = 0.0
        """The probability, in each cycle, that a read beat overtakes those of another ID."""
        self._model, self._addresses = model, addresses
        self._random = random.Random(model.seed)
        self._overrides: list[tuple[int, int, Response]] = []
        self._beat_bytes = len(bus.read.r.rdata) // 8
        self._credit = _Credit(model.bytes_a_cycle, self._beat_bytes)

        slave = AxiSlave(bus, clock, reset, target=self)
        reader, writer = slave.read_if, slave.write_if
        self._channels = {
            "ar": reader.ar_channel,
            "r": reader.r_channel,
            "aw": writer.aw_channel,
            "w": writer.w_channel,
            "b": writer.b_channel,
        }
        self._patterns: dict[str, Iterator[bool]] = {}
        self._reads = reader.r_channel = _DelayLine(reader.r_channel)
        self._writes = writer.b_channel = _DelayLine(writer.b_channel)
        writer.w_channel = _Throttle(writer.w_channel, self._credit)

    def set_response(self, first: int, last: int, response: Response) -> None:
        """Give a response to beats that overlap the addresses from `first` to `last`."""
        self._overrides.insert(0, (first, last, response))

    def pause(self, channel: str, pattern: Iterable[bool]) -> None:
        """Pause `"ar"`, `"r"`, `"aw"`, `"w"` or `"b"` by a pattern, which has a value a cycle.

        A ready follows it two cycles later. Random stalls resume when the pattern ends.
        """
        self._patterns[channel] = iter(pattern)

    def queue_write_addresses(self, depth: int) -> None:
        """Take this many write addresses ahead of their data, rather than the slave's two."""
        self._channels["aw"].queue_occupancy_limit = depth

    def tick(self, cycle: int) -> None:
        """Decide what the memory does at the next rising edge."""
        # A source drives an answer at the edge after its release, a cycle before the handshake.
        self._reads.due_cycle = self._writes.due_cycle = cycle + self._model.latency - 1
        if self._model.stall:
            for channel in self._channels.values():
                channel.pause = self._random.random() < self._model.stall
        for name, pattern in list(self._patterns.items()):
            paused = next(pattern, None)
            self._channels[name].pause = bool(paused)
            if paused is None:
                del self._patterns[name]
        if self.reordering and self._random.random() < self.reordering:
            self._reads.overtake(cycle)
        # A write that waits for credit wakes only after this call, so reads go first.
        self._credit.earn()
        if answer := self._reads.due(cycle):
            self._answer_read(answer)
        if answer := self._writes.due(cycle):
            self._answer_write(answer)

    async def read(self, address: int, size: int) -> bytes:
        """Called by the slave for each beat."""
        data = self.bytes.read(address, size)
        self._reads.accesses.append((address, data))
        return data

    async def write(self, address: int, data: bytes) -> None:
        """Called by the slave for each run of strobed bytes."""
        self._writes.accesses.append((address, data))

    def _answer_read(self, answer: _Answer) -> None:
        ((address, _),) = answer.accesses
        response = self._response_at(address)
        if response is Response.SILENCE or not self._credit.spend():
            return
        if response is not Response.OKAY:
            answer.transaction.rdata = 0
        answer.transaction.rresp = int(response)
        self._reads.release()

    def _answer_write(self, answer: _Answer) -> None:
        responses = [self._response_at(address) for address, _ in answer.accesses]
        if Response.SILENCE in responses:
            return
        for (address, data), response in zip(answer.accesses, responses, strict=True):
            if response is Response.OKAY:
                self.bytes.write(address, data)
        answer.transaction.bresp = int(max(responses, default=Response.OKAY))
        self._writes.release()

    def _response_at(self, address: int) -> Response:
        beat = address - address % self._beat_bytes
        for first, last, response in self._overrides:
            if beat <= last and first < beat + self._beat_bytes:
                return response
        return Response.OKAY if beat in self._addresses else Response.DECERR
