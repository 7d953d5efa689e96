"""What the ports and the probes show of a run, cycle by cycle."""

from collections import Counter as Tally
from dataclasses import dataclass, field
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.memory_model import PAGE_BYTES
from systolica_hw.spec.probes import PREFIX, core_prefix
from systolica_hw.spec.registers import Activity, Control, Counter, Register, core_offset
from systolica_sim.cocotb.monitors import DATA_ID, DeviceMonitor, ProtocolError

__all__ = ["Observer", "Period", "Seen"]


@dataclass
class Seen:
    """Everything of a whole case that coverage asks about."""

    activities: set[tuple[int, ...]] = field(default_factory=set)
    """What a core's engines did in one cycle, by their numbers. One that is not built is idle."""
    stalled: set[str] = field(default_factory=set)
    """Channels that were valid and not ready, by the start of their signals' names."""
    write_stalls: set[int] = field(default_factory=set)
    """Positions in a burst at which a write beat was kept waiting."""
    read_gaps: set[int] = field(default_factory=set)
    """Positions in a data burst at which the next read beat did not follow at once."""
    read_lengths: set[int] = field(default_factory=set)
    write_lengths: set[int] = field(default_factory=set)
    most_reads: int = 0
    most_writes: int = 0
    early_data: bool = False
    """Write data was taken before its address."""
    interleaved: bool = False
    """A beat of a command came within a burst of data."""
    fetched_page: bool = False
    """A command was fetched from the start of a page."""
    doorbell_while_busy: bool = False
    doorbell_wrapped: bool = False
    reset_in_flight: bool = False
    """A soft reset was asked for with bursts in flight."""
    reset_while_sending: bool = False
    """One was asked for with a beat on offer to another chip."""
    faults: set[int] = field(default_factory=set)
    """Values of `FAULT` that a soft reset cleared."""


@dataclass
class Period:
    """What has happened since the counters were cleared. Times are in cycles."""

    activities: Tally[tuple[int, tuple[int, ...]]] = field(default_factory=Tally)
    """The cycles for which a core's engines did some things, by its number and those."""
    read_beats: int = 0
    write_beats: int = 0
    macs: int | None = None
    """Set to 0 to count the PEs' probes, which takes a read for each row in each cycle."""
    first_doorbell: int | None = None
    last_response: int = 0
    first_busy: int | None = None
    last_busy: int = 0

    def counters(self) -> Tally[int]:
        """What the hardware should have counted, but for `MACS`, by each counter's offset."""
        counts = Tally[int]()
        counts[Counter.READ_BEATS], counts[Counter.WRITE_BEATS] = self.read_beats, self.write_beats
        if self.first_busy is not None:
            counts[Counter.CYCLES] = self.last_busy - self.first_busy + 1
        for (core, activities), cycles in self.activities.items():
            for engine, activity in zip(Engine, activities, strict=True):
                if activity != Activity.IDLE:
                    kind = "BUSY" if activity == Activity.WORKING else "STALL"
                    counts[core_offset(core) + Counter[f"{engine.name}_{kind}"]] += cycles
        return counts


class Observer:
    """A monitor that checks every rule of the ports, and takes notes."""

    def __init__(self, dut: Any, config: Config, *, four_state: bool) -> None:
        self._rules = DeviceMonitor(dut, config, four_state=four_state)
        self.bus = self._rules.memory
        self.period = Period()
        self._seen = Seen()
        self._activities = [
            [
                getattr(dut, f"{PREFIX}{core_prefix(core)}{engine.name.lower()}_activity")
                if engine in config.engines
                else None
                for engine in Engine
            ]
            for core in range(config.cores)
        ]
        self._macs = [getattr(dut, f"{PREFIX}mac_{row}") for row in range(config.rows)]
        self._busy, self._soft_reset, self._fault = (
            getattr(dut, PREFIX + name) for name in ("busy", "soft_reset", "fault")
        )
        self._cycle = self._doorbell = self._read_position = self._write_position = 0

    @property
    def seen(self) -> Seen:
        """Up to now."""
        channels = [*self.bus.channels.values(), *self._rules.registers.channels.values()]
        channels += (each for link in self._rules.links for each in (link.sent, link.received))
        self._seen.stalled = {channel.name for channel in channels if channel.stalls}
        self._seen.activities.update(doing for _, doing in self.period.activities)
        return self._seen

    def start_period(self) -> None:
        """Forget the counts, as the hardware does when it is told to clear its own."""
        self._seen.activities.update(doing for _, doing in self.period.activities)
        self.period = Period()

    def sample(self, was_reset: bool) -> None:
        """Check and note this edge."""
        self._rules.sample(was_reset)
        self._cycle += 1
        if was_reset:
            self._doorbell = self._read_position = self._write_position = 0
        busy = self._sample_probes()
        self._sample_reads()
        self._sample_writes()
        if self._rules.registers.w.fired:
            self._sample_register_write(busy)

    def _sample_probes(self) -> bool:
        period = self.period
        for core, probes in enumerate(self._activities):
            doing = [Activity.IDLE if probe is None else _value(probe) for probe in probes]
            period.activities[core, tuple(doing)] += 1
        if period.macs is not None:
            period.macs += sum(_value(probe).bit_count() for probe in self._macs)
        if busy := bool(_value(self._busy)):
            period.last_busy = self._cycle
            period.first_busy = period.first_busy or self._cycle
        if _value(self._soft_reset):
            if not self.bus.quiet:
                raise ProtocolError("a soft reset took effect with bursts in flight")
            self._seen.faults.add(_value(self._fault))
            self._doorbell = 0
        return busy

    def _sample_reads(self) -> None:
        seen, address, beat = self._seen, self.bus.ar, self.bus.r
        if address.fired:
            if address["id"] == DATA_ID:
                seen.read_lengths.add(address["len"] + 1)
                seen.most_reads = max(seen.most_reads, self.bus.reads(DATA_ID))
            elif address["addr"] % PAGE_BYTES == 0:
                seen.fetched_page = True
        if beat.fired:
            self.period.read_beats += 1
            if beat["id"] == DATA_ID:
                self._read_position = 0 if beat["last"] else self._read_position + 1
            elif self._read_position:
                seen.interleaved = True
        elif not beat.valid and self.bus.reads(DATA_ID):
            seen.read_gaps.add(self._read_position)

    def _sample_writes(self) -> None:
        seen, address, beat = self._seen, self.bus.aw, self.bus.w
        if address.fired:
            seen.write_lengths.add(address["len"] + 1)
            seen.most_writes = max(seen.most_writes, self.bus.writes(DATA_ID))
        if beat.fired:
            self.period.write_beats += 1
            self._write_position = 0 if beat["last"] else self._write_position + 1
            seen.early_data |= bool(self.bus.early_beats)
        elif beat.valid:
            seen.write_stalls.add(self._write_position)
        if self.bus.b.fired:
            self.period.last_response = self._cycle

    def _sample_register_write(self, busy: bool) -> None:
        # The device takes a register's address and its data in the same cycle.
        seen, port = self._seen, self._rules.registers
        offset, value = port.aw["addr"], port.w["data"]
        if offset == Register.DOORBELL:
            self.period.first_doorbell = self.period.first_doorbell or self._cycle
            seen.doorbell_while_busy |= busy
            seen.doorbell_wrapped |= value < self._doorbell
            self._doorbell = value
        elif offset == Register.CONTROL and value & Control.RESET:
            seen.reset_in_flight |= not self.bus.quiet
            seen.reset_while_sending |= any(link.sent.valid for link in self._rules.links)


def _value(probe: Any) -> int:
    bits = str(probe.value)
    if not bits.isdecimal():
        raise ProtocolError(f"{probe._name} is {bits}")
    return int(bits, 2)
