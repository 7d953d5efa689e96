"""The rules that tie the channels of an AXI4 or AXI4-Lite port together, for both of its ends."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass

from systolica_hw.spec.memory_model import PAGE_BYTES

from .channel import Channel, ProtocolError

__all__ = ["Axi4Monitor", "AxiLiteMonitor"]

_BURST = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot")
_INCR = 1
_EXOKAY = 1
_MODIFIABLE = 0b0010
_ALLOCATE = 0b1100


@dataclass
class _Burst:
    id: int
    beats: int
    done: int = 0


class Axi4Monitor:
    """Checks a port whose bursts are incrementing, aligned, of full beats and not exclusive.

    `max_reads` and `max_writes`, if given, list the IDs in use and the bursts that each may have
    in flight. Write data may come before its address, and reads of different IDs in any order.
    """

    def __init__(
        self,
        dut: object,
        prefix: str,
        *,
        max_burst_beats: int = 256,
        max_reads: Mapping[int, int] | None = None,
        max_writes: Mapping[int, int] | None = None,
    ) -> None:
        self.ar = Channel(dut, f"{prefix}_ar", _BURST)
        self.r = Channel(dut, f"{prefix}_r", ("id", "data", "resp", "last"))
        self.aw = Channel(dut, f"{prefix}_aw", _BURST)
        self.w = Channel(dut, f"{prefix}_w", ("data", "strb", "last"))
        self.b = Channel(dut, f"{prefix}_b", ("id", "resp"))
        self.channels = {"ar": self.ar, "r": self.r, "aw": self.aw, "w": self.w, "b": self.b}
        self._beat_bytes = len(getattr(dut, f"{prefix}_rdata")) // 8
        self._max_burst_beats = max_burst_beats
        self._max_reads, self._max_writes = max_reads, max_writes
        self._forget()

    @property
    def quiet(self) -> bool:
        """Whether nothing is offered, and every burst is complete."""
        pending = (*self._reads.values(), *self._writes.values(), self._lasts)
        return not any(pending) and not any(each.valid for each in self.channels.values())

    def reads(self, id: int) -> int:
        """The read bursts with an ID that are between their address and their last beat."""
        return len(self._reads[id])

    def writes(self, id: int) -> int:
        """The write bursts with an ID that are between their address and their response."""
        return len(self._writes[id])

    @property
    def early_beats(self) -> int:
        """The write beats that were taken before their address, and still lack one."""
        return len(self._lasts)

    def sample(self, was_reset: bool) -> None:
        """Check this edge."""
        if was_reset:
            self._forget()
        for channel in self.channels.values():
            channel.sample(was_reset)
        # Answers go first, because none may come in the cycle of its request.
        if self.r.valid:
            self._read_beat()
        if self.b.valid:
            self._write_response()
        if self.ar.fired:
            self._start(self.ar, self._reads, self._max_reads)
        if self.aw.fired:
            self._unfilled.append(self._start(self.aw, self._writes, self._max_writes))
        if self.w.fired:
            self._lasts.append(bool(self.w["last"]))
        while self._unfilled and self._lasts:
            _count_beat(self.w, self._unfilled, self._lasts.popleft())

    def _forget(self) -> None:
        self._reads: defaultdict[int, deque[_Burst]] = defaultdict(deque)
        self._writes: defaultdict[int, deque[_Burst]] = defaultdict(deque)
        # Write addresses that await data, and the WLAST of each beat that awaits an address.
        self._unfilled: deque[_Burst] = deque()
        self._lasts: deque[bool] = deque()

    def _start(
        self,
        channel: Channel,
        in_flight: Mapping[int, deque[_Burst]],
        limits: Mapping[int, int] | None,
    ) -> _Burst:
        burst = _Burst(channel["id"], channel["len"] + 1)
        in_flight[burst.id].append(burst)
        address, cache, size = channel["addr"], channel["cache"], self._beat_bytes
        limit = None if limits is None else limits.get(burst.id, 0)
        rules = {
            "is not incrementing": channel["burst"] != _INCR,
            "has beats of another size than the bus": 1 << channel["size"] != size,
            "is not aligned to a beat": address % size,
            f"is longer than {self._max_burst_beats}": burst.beats > self._max_burst_beats,
            "crosses 4 KiB": address % PAGE_BYTES + burst.beats * size > PAGE_BYTES,
            "is exclusive": channel["lock"],
            "has a reserved cache type": cache & _ALLOCATE and not cache & _MODIFIABLE,
            f"exceeds the {limit} in flight that ID {burst.id} may have": limit is not None
            and len(in_flight[burst.id]) > limit,
        }
        for problem, broken in rules.items():
            if broken:
                raise ProtocolError(
                    f"{channel.name}: a burst of {burst.beats} beats at {address:#x} {problem}"
                )
        return burst

    def _read_beat(self) -> None:
        bursts = self._reads[self.r["id"]]
        _check_answer(self.r, asked=bool(bursts))
        if self.r.fired:
            _count_beat(self.r, bursts, bool(self.r["last"]))

    def _write_response(self) -> None:
        bursts = self._writes[self.b["id"]]
        _check_answer(self.b, asked=bool(bursts) and bursts[0].done == bursts[0].beats)
        if self.b.fired:
            bursts.popleft()


class AxiLiteMonitor:
    """Checks an AXI4-Lite port."""

    def __init__(self, dut: object, prefix: str) -> None:
        self.ar = Channel(dut, f"{prefix}_ar", ("addr", "prot"))
        self.r = Channel(dut, f"{prefix}_r", ("data", "resp"))
        self.aw = Channel(dut, f"{prefix}_aw", ("addr", "prot"))
        self.w = Channel(dut, f"{prefix}_w", ("data", "strb"))
        self.b = Channel(dut, f"{prefix}_b", ("resp",))
        self.channels = {"ar": self.ar, "r": self.r, "aw": self.aw, "w": self.w, "b": self.b}
        self._reads = self._addresses = self._words = 0

    def sample(self, was_reset: bool) -> None:
        """Check this edge."""
        if was_reset:
            self._reads = self._addresses = self._words = 0
        for channel in self.channels.values():
            channel.sample(was_reset)
        if self.r.valid:
            _check_answer(self.r, asked=self._reads > 0)
        if self.b.valid:
            _check_answer(self.b, asked=self._addresses > 0 and self._words > 0)
        self._reads += self.ar.fired - self.r.fired
        self._addresses += self.aw.fired - self.b.fired
        self._words += self.w.fired - self.b.fired


def _check_answer(channel: Channel, *, asked: bool) -> None:
    if not asked:
        raise ProtocolError(f"{channel.name}valid is high without a complete request to answer")
    if channel["resp"] == _EXOKAY:
        raise ProtocolError(f"{channel.name}resp is EXOKAY, and no access was exclusive")


def _count_beat(channel: Channel, bursts: deque[_Burst], last: bool) -> None:
    """Count a beat of the oldest burst, and drop that burst if it is complete."""
    burst = bursts[0]
    burst.done += 1
    if last != (burst.done == burst.beats):
        raise ProtocolError(f"{channel.name}last is {last:d} on beat {burst.done} of {burst.beats}")
    if last:
        bursts.popleft()
