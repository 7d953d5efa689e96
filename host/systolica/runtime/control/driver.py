"""The driver: it feeds the command rings, follows what finishes, and recovers from faults."""

import copy
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

from systolica_hw.spec.batch import perform
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import Error, InputError
from systolica_hw.spec.isa import COMMAND_BYTES, Engine
from systolica_hw.spec.link import Link
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.spec.registers import Control, Interrupt, Register, Status

from ...errors import DeviceError, DeviceTimeoutError
from ..ordering.intervals import IntervalIndex
from ..ordering.regions import Region
from .counters import Counters
from .diagnosis import barrier_mismatch, check_identity, fault_error, timeout_error
from .ring import Entry, Ring, ring_base
from .timeout import Timeout

__all__ = ["Driver", "Lap", "Mark"]

SLICE_CYCLES = 4096
"""The longest that the driver leaves the device alone."""

BACKLOG_COMMANDS = 1 << 15
"""How far one core's program may be enqueued ahead of another's before it starts alone."""

_RESET_POLL_CYCLES = 64


@dataclass
class _Timeline:
    """Each core's commands since a reset, and what cut them short."""

    rings: Sequence[Ring]
    error: DeviceError | None = None


@dataclass(frozen=True)
class Mark:
    """A point in a program: a number of commands of each core and engine."""

    timeline: _Timeline
    counts: Mapping[tuple[int, Engine], int]

    @property
    def settled(self) -> bool:
        """Whether those commands have finished or have been dropped."""
        return bool(self.timeline.error) or self.reached()

    def reached(self) -> bool:
        """Whether those commands are known to have finished. Raises if they never will."""
        rings = self.timeline.rings
        if all(rings[core].finished[engine] >= n for (core, engine), n in self.counts.items()):
            return True
        if self.timeline.error:
            raise copy.copy(self.timeline.error)
        return False


@dataclass
class Lap:
    """A point within a submission, and when the host saw the device pass it."""

    mark: Mark
    done: bool = False
    cycles: int = 0
    """Once it is done: those since the first doorbell after a `measure` block began or ended."""


class Driver:
    """Runs commands on a link, through one ring for each core, the first at `ring_address`.

    With one core it holds no more commands than the ring does, however long the program.
    Whoever calls it, or uses its link, holds `lock`.
    """

    def __init__(self, link: Link, config: Config, ring_address: int, memory: MemoryModel) -> None:
        check_identity(link, config)
        self.lock = threading.RLock()
        self._link = link
        self._config = config
        pitch = config.ring_commands * COMMAND_BYTES
        self._ring_addresses = [ring_address + core * pitch for core in range(config.cores)]
        self._timeout = Timeout(config, memory)
        self.counters = Counters(link, config)
        self._closed, self._rings_moved, self.lent = False, True, False
        self._start_afresh()
        self.check_ready()
        link.write_register(Register.IRQ_ENABLE, sum(Interrupt))

    def check_ready(self) -> None:
        """Raise unless the device can be used, first completing a reset that is due."""
        if self._closed:
            raise DeviceError("the device is closed")
        if self._needs_reset:
            self._reset()

    def append(self, data: bytes, accesses: Sequence[Region], core: int = 0) -> None:
        """Add an encoded command to a core's program. A host that is far ahead waits first."""
        self.check_ready()
        ring = self._rings[core]
        while ring.full and self._is_far_ahead(ring):
            self._release()
            self.advance()
        self._accesses.add(ring.append(data, accesses), accesses)

    def submit(self) -> Mark:
        """Start the appended commands, and return the point at which all have finished."""
        self.check_ready()
        self._report_dropped()
        self._require_barriers(max(ring.barriers for ring in self._rings))
        self._release()
        self._submitted = self.end()
        self._submitted_barriers = self._shared_barriers
        return self._submitted

    def lap(self) -> Lap:
        """Have `advance` note when the commands so far have finished. This starts none."""
        self.check_ready()
        for ring in self._rings:
            ring.notify()
        self._laps.append(lap := Lap(self.end()))
        self._time_laps()
        return lap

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
        self._time_laps()
        self.counters.allow_for(SLICE_CYCLES)
        if faulted:
            self._fail(fault_error(link, [ring.oldest() for ring in self._rings]))
        if progressed:
            self._quiet_cycles = 0
            for ring in self._rings:
                ring.announce()
            return
        self._quiet_cycles += 1 if interrupted else SLICE_CYCLES
        oldest = [ring.oldest() for ring in self._rings]
        work = sum(self._timeout.cycles(each) for core in oldest for each in core.values())
        if self._quiet_cycles > self._timeout.overhead + work:
            self._fail(timeout_error(link, self._config, oldest, self._quiet_cycles))

    def wait(self, mark: Mark) -> None:
        """Run until a point that has been submitted."""
        while not mark.reached():
            self.advance()

    def wait_for(self, accesses: Iterable[Region]) -> None:
        """Run until no unfinished command conflicts with the host's accesses to main memory."""
        self.check_ready()
        self._report_dropped()
        users = [user for access in accesses for user in self.users(access)]
        if users:
            self._require_barriers(max(user.barriers for user in users))
            self._release()
            users.sort(key=lambda user: user.count)
            counts = {(user.core, user.engine): user.count for user in users}
            self.wait(Mark(self._timeline, counts))

    def users(self, access: Region) -> Iterator[Entry]:
        """The unfinished commands, of any core, that conflict with an access to main memory."""
        for user, region in self._accesses.near(access):
            if not self._rings[user.core].has_finished(user) and region.overlaps(access):
                yield user

    def rival(self, access: Region, core: int) -> tuple[Entry, Region] | None:
        """Another core's command that would race with this access, were it `core`'s next."""
        barriers = self._rings[core].barriers
        for user, region in self._accesses.near(access):
            if (
                user.core != core
                and user.barriers == barriers
                and not self._rings[user.core].has_finished(user)
                and region.overlaps(access)
            ):
                return user, region
        return None

    @property
    def frontier(self) -> int:
        """An address above all the main memory that unfinished commands use."""
        return self._accesses.stop

    def cancel(self, error: DeviceError) -> None:
        """Drop every unfinished command, so that waiting for one raises `error`.

        This does not touch the link: the device is reset when it is next used.
        """
        self._timeline.error = error
        for ring in self._rings:
            ring.drop()
        self._start_afresh()

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Let a block use an idle device's rings and counters itself. They are set up again later.

        If the block ends well, the device is idle and `lent` until the driver next needs it.
        """
        if not self.lent:
            self.check_ready()
        self._start_afresh()
        self._rings_moved = True
        yield
        self.lent = True

    def close(self) -> None:
        """Tell the device to stop, without waiting for it."""
        if self._closed:
            return
        self._closed = True
        running = self._needs_reset or any(self._rings)
        self.cancel(DeviceError("the device was closed before the commands finished"))
        if running:
            with suppress(Error):
                self._link.write_register(Register.CONTROL, Control.RESET)

    def _start_afresh(self) -> None:
        self._rings = [
            Ring(self._link, self._config, core, address)
            for core, address in enumerate(self._ring_addresses)
        ]
        self._timeline = _Timeline(self._rings)
        self._submitted = Mark(self._timeline, {})
        self._laps: deque[Lap] = deque()
        self._accesses: IntervalIndex[Entry] = IntervalIndex()
        self._quiet_cycles = self._submitted_barriers = 0
        self._needs_reset, self.lent = True, False
        self._unreported: DeviceError | None = None

    def end(self) -> Mark:
        """The point after every command so far."""
        counts = {
            (core, engine): count
            for core, ring in enumerate(self._rings)
            for engine, count in ring.issued.items()
        }
        return Mark(self._timeline, counts)

    def _time_laps(self) -> None:
        cycles = None
        while self._laps and self._laps[0].mark.reached():
            cycles = self.counters.cycles() if cycles is None else cycles
            lap = self._laps.popleft()
            lap.done, lap.cycles = True, cycles

    def _is_far_ahead(self, ring: Ring) -> bool:
        """Whether to run the device before a full ring is given another command.

        While some core has room, running would leave it short of work, or wait for a barrier that
        it has yet to be given. Once none has, the core with the fewest barriers can always go on.
        """
        if all(each.full for each in self._rings):
            return True
        return len(ring) >= BACKLOG_COMMANDS and next(iter(ring)).barriers <= self._shared_barriers

    @property
    def _shared_barriers(self) -> int:
        return min(ring.barriers for ring in self._rings)

    def _require_barriers(self, count: int) -> None:
        """Unless every core has `count` barriers, drop what has not been submitted, and raise."""
        if count <= self._shared_barriers:
            return
        counts = [ring.barriers - self._submitted_barriers for ring in self._rings]
        reason = barrier_mismatch(counts)
        self.wait(self._submitted)
        self.cancel(DeviceError(reason))
        raise InputError(f"{reason}. The commands since the last submit have been dropped")

    def _release(self) -> None:
        """Start all that has been appended, on every core."""
        self._report_dropped()
        for ring in self._rings:
            ring.release()
            ring.announce()

    def _retire(self) -> bool:
        """Free the slots of finished commands, and return whether any has newly finished."""
        progressed = False
        for ring in self._rings:
            progressed |= ring.follow()
            for entry in ring.retire():
                self._accesses.remove(entry.accesses)
        return progressed

    def _report_dropped(self) -> None:
        """Commands that were dropped before their `submit` have no event to tell of it."""
        if cause := self._unreported:
            error = DeviceError(f"commands were dropped before they were submitted, after: {cause}")
            self.cancel(copy.copy(error))
            raise error

    def _fail(self, error: DeviceError) -> NoReturn:
        unsubmitted = any(ring.unreleased for ring in self._rings)
        self.cancel(copy.copy(error))
        self._unreported = error if unsubmitted else None
        # A reset that cannot complete now is tried again, and reported, at the next use.
        with suppress(DeviceTimeoutError):
            self._reset()
        raise error

    def _reset(self) -> None:
        link = self._link
        # What the borrower's commands have counted has been accounted for.
        actions = Control.RESET | Control.CLEAR_COUNTERS if self.lent else Control.RESET
        self.lent = False
        link.write_register(Register.CONTROL, actions)
        for _ in range(0, self._timeout.overhead, _RESET_POLL_CYCLES):
            if not link.read_register(Register.STATUS) & sum(Status):
                for core, address in enumerate(self._ring_addresses if self._rings_moved else ()):
                    perform(link, ring_base(core, address))
                self._needs_reset = self._rings_moved = False
                return
            link.wait(_RESET_POLL_CYCLES)
        raise DeviceTimeoutError(
            f"the device did not reset within {self._timeout.overhead:,} cycles: "
            "main memory has not completed its bursts"
        )
