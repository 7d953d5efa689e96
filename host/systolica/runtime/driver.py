"""The driver: it feeds the command ring, follows what finishes, and recovers from faults."""

import copy
import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import Error
from systolica_hw.spec.isa import COMMAND_BYTES, ENGINES, Command, Engine
from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import Control, Interrupt, Register, Status, finished_register
from systolica_sim.memory_model import MemoryModel

from ..errors import DeviceError, DeviceTimeoutError
from .counters import Counters
from .diagnosis import check_identity, fault_error, timeout_error
from .patience import Patience
from .regions import Region

__all__ = ["Driver", "Mark"]

SLICE_CYCLES = 4096
"""The longest that the driver leaves the device alone."""

_RESET_POLL_CYCLES = 64


@dataclass
class _Timeline:
    """Each engine's commands since a reset, and what cut them short."""

    issued: dict[Engine, int] = field(default_factory=lambda: dict.fromkeys(ENGINES, 0))
    finished: dict[Engine, int] = field(default_factory=lambda: dict.fromkeys(ENGINES, 0))
    error: DeviceError | None = None


@dataclass(frozen=True)
class Mark:
    """A point in a program: a number of commands of each engine."""

    timeline: _Timeline
    counts: Mapping[Engine, int]

    def reached(self) -> bool:
        """Whether those commands are known to have finished. Raises if they never will."""
        timeline = self.timeline
        if all(timeline.finished[engine] >= count for engine, count in self.counts.items()):
            return True
        if timeline.error:
            raise copy.copy(timeline.error)
        return False


@dataclass
class _Slot:
    """A command that holds a slot of the ring."""

    command: Command
    count: int
    """Its engine's finished count, once it has finished."""
    accesses: Sequence[Region]


class Driver:
    """Runs commands on a link, through the ring at `ring_address`.

    It holds no more commands than the ring does, however long the program.
    """

    def __init__(self, link: Link, config: Config, ring_address: int, memory: MemoryModel) -> None:
        check_identity(link, config)
        self._link = link
        self._slots = config.ring_commands
        self._ring_address = ring_address
        self._patience = Patience(config, memory)
        self.counters = Counters(link, config)
        self._timeline = _Timeline()
        self._ring: deque[_Slot] = deque()
        self._announced = self._quiet_cycles = 0
        self._needs_reset = True
        self._unreported: DeviceError | None = None
        self._closed = False
        self.check_ready()
        link.write_register(Register.RING_BASE, ring_address % (1 << 32))
        link.write_register(Register.RING_BASE_HIGH, ring_address >> 32)
        link.write_register(Register.IRQ_ENABLE, sum(Interrupt))

    def check_ready(self) -> None:
        """Raise unless the device can be used, first completing a reset that is due."""
        if self._closed:
            raise DeviceError("the device is closed")
        if self._needs_reset:
            self._reset()

    def append(self, command: Command, accesses: Sequence[Region]) -> None:
        """Give a command the next slot. If there is none, submit and wait for one."""
        self.check_ready()
        while len(self._ring) == self._slots:
            self.submit()
            self.advance()
        issued = self._timeline.issued
        issued[command.engine] += 1
        self._ring.append(_Slot(command, issued[command.engine], accesses))

    def submit(self) -> Mark:
        """Announce the appended commands, and return the point at which all have finished."""
        self.check_ready()
        self._report_dropped()
        issued = self._timeline.issued
        total = sum(issued.values())
        if total > self._announced:
            for position in range(self._announced, total):
                slot = self._ring[position - total]
                # Wake the host at the end of the submission, and in time to refill the ring.
                last = slot.count == issued[slot.command.engine]
                if last or (position + 1) % (self._slots // 4) == 0:
                    slot.command = dataclasses.replace(slot.command, notify=True)
                address = self._ring_address + position % self._slots * COMMAND_BYTES
                self._link.write_memory(address, encode(slot.command))
            self._link.write_register(Register.DOORBELL, total % (2 * self._slots))
            self._announced = total
        return Mark(self._timeline, dict(issued))

    def advance(self) -> None:
        """Let the device run until it interrupts or a slice has passed, and see what finished."""
        self.check_ready()
        link, faulted = self._link, False
        interrupted = link.wait(SLICE_CYCLES)
        if interrupted:
            # Clearing before reading the counts means that no later finish goes unnoticed.
            causes = link.read_register(Register.IRQ_STATUS)
            link.write_register(Register.IRQ_STATUS, causes)
            faulted = bool(causes & Interrupt.FAULT)
        progressed = self._retire()
        self.counters.allow_for(SLICE_CYCLES)
        if faulted:
            self._fail(fault_error(link, self._oldest()))
        if progressed:
            self._quiet_cycles = 0
            return
        self._quiet_cycles += 1 if interrupted else SLICE_CYCLES
        oldest = self._oldest()
        work = sum(map(self._patience.cycles, oldest.values()))
        if self._quiet_cycles > self._patience.overhead + work:
            self._fail(timeout_error(link, oldest, self._quiet_cycles))

    def wait(self, mark: Mark) -> None:
        """Run until a point that has been submitted."""
        while not mark.reached():
            self.advance()

    def wait_for(self, accesses: Iterable[Region]) -> None:
        """Run until no unfinished command conflicts with the host's accesses."""
        self.check_ready()
        self._report_dropped()
        counts = {
            slot.command.engine: slot.count
            for access in accesses
            for slot in self._ring
            if any(map(access.conflicts, slot.accesses))
        }
        mark = Mark(self._timeline, counts)
        if not mark.reached():
            self.submit()
            self.wait(mark)

    def cancel(self, error: DeviceError) -> None:
        """Drop every unfinished command, so that waiting for one raises `error`.

        This does not touch the link: the device is reset when it is next used.
        """
        self._needs_reset = True
        self._unreported = None
        self._timeline.error = error
        self._timeline = _Timeline()
        self._ring.clear()
        self._announced = self._quiet_cycles = 0

    def close(self) -> None:
        """Tell the device to stop, without waiting for it."""
        if self._closed:
            return
        self._closed = True
        running = self._needs_reset or bool(self._ring)
        self.cancel(DeviceError("the device was closed before the commands finished"))
        if running:
            with suppress(Error):
                self._link.write_register(Register.CONTROL, Control.RESET)

    def _retire(self) -> bool:
        """Free the slots of finished commands, and return whether any has newly finished."""
        issued, finished = self._timeline.issued, self._timeline.finished
        before = sum(finished.values())
        for engine in ENGINES:
            if finished[engine] < issued[engine]:
                count = self._link.read_register(finished_register(engine))
                finished[engine] += (count - finished[engine]) % (2 * self._slots)
        while self._ring and self._ring[0].count <= finished[self._ring[0].command.engine]:
            self._ring.popleft()
        return sum(finished.values()) > before

    def _oldest(self) -> dict[Engine, Command]:
        """Each engine's oldest unfinished command, in program order."""
        finished = self._timeline.finished
        return {
            slot.command.engine: slot.command
            for slot in self._ring
            if slot.count == finished[slot.command.engine] + 1
        }

    def _report_dropped(self) -> None:
        """Commands that were dropped before their `submit` have no event to tell of it."""
        if cause := self._unreported:
            error = DeviceError(f"commands were dropped before they were submitted, after: {cause}")
            self.cancel(copy.copy(error))
            raise error

    def _fail(self, error: DeviceError) -> NoReturn:
        unsubmitted = sum(self._timeline.issued.values()) > self._announced
        self.cancel(copy.copy(error))
        self._unreported = error if unsubmitted else None
        # A reset that cannot complete now is tried again, and reported, at the next use.
        with suppress(DeviceTimeoutError):
            self._reset()
        raise error

    def _reset(self) -> None:
        link = self._link
        link.write_register(Register.CONTROL, Control.RESET)
        for _ in range(0, self._patience.overhead, _RESET_POLL_CYCLES):
            if not link.read_register(Register.STATUS) & sum(Status):
                self._needs_reset = False
                return
            link.wait(_RESET_POLL_CYCLES)
        raise DeviceTimeoutError(
            f"the device did not reset within {self._patience.overhead:,} cycles: "
            "main memory has not completed its bursts"
        )
