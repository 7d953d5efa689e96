"""The stream: asynchronous loads, products and stores that act as if run in program order."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode, encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMANDS, Barrier, Command, Matmul, Space

from ..disassembler import disassemble
from ..errors import DeviceError
from .calls import Calls
from .control.driver import Driver, Lap
from .control.event import Event
from .lowering.matmul import useful_macs
from .memory.views import Tile
from .ordering.dependencies import Dependencies, Waits, serial_waits
from .ordering.legality import checked_regions
from .ordering.regions import Region

__all__ = ["Stream"]


class Stream(Calls):
    """A core's commands, in program order. Engines overlap wherever no byte is shared.

    A call enqueues all of its commands or, if it raises `InputError`, none. They start at the
    next `submit`, or sooner if the host needs their results or the ring fills. Only a full ring
    makes a call block.
    """

    def __init__(
        self, driver: Driver, config: Config, ring: Region, *, serial: bool, core: int = 0
    ) -> None:
        super().__init__(config, driver)
        self._driver = driver
        self._core = core
        self._ring = ring
        self._serial = serial
        self._dependencies = Dependencies(config)
        self._commands = self._macs = 0
        self._recordings: list[list[Command]] = []

    def enqueue(self, command: Command, *, keep_waits: bool = False) -> None:
        """Append a command of the instruction set, replacing its waits with derived ones.

        `keep_waits` leaves them as they are, and is the only way to write a race.
        """
        if not isinstance(command, tuple(COMMANDS.values())):
            raise InputError(f"{command!r} is not a Load, a Matmul or a Store, nor any command")
        if not keep_waits:
            command = dataclasses.replace(command, waits=Command().waits)
        # The round trip gives every field its proper type, such as a `Space` for a number.
        self._append([decode(encode(command))], keep_waits=keep_waits)

    def barrier(self) -> None:
        """Start no later command until every core has finished those before its own barrier.

        A single core's commands are in order already, so there it enqueues nothing.
        """
        self._driver.check_ready()
        if self._config.cores > 1:
            self._append([Barrier()])

    def submit(self) -> Event:
        """Start the enqueued commands of every core, without waiting for any.

        If the cores' barriers do not match, this drops those commands and raises `InputError`.
        """
        return Event(self._driver, self._driver.submit())

    def lap(self) -> Lap:
        """Mark the end of the enqueued commands, to learn when they finish. This starts none.

        Their last ones interrupt the host, which then reads the cycle counter.
        """
        return self._driver.lap()

    def cancel(self) -> None:
        """Drop every core's unfinished commands. What they were to write is then unspecified."""
        self._driver.cancel(DeviceError("the commands were cancelled"))

    @contextmanager
    def recording(self) -> Iterator[list[Command]]:
        """A list that gains each command enqueued within, with its waits. Blocks may nest."""
        self._recordings.append([])
        try:
            yield self._recordings[-1]
        finally:
            self._recordings.pop()

    def _append(self, commands: Iterable[Command], *, keep_waits: bool = False) -> None:
        checked = [(each, checked_regions(each, self._config, self._ring)) for each in commands]
        if self._config.cores > 1 and not keep_waits:
            for command, accesses in checked:
                self._check_unshared(command, accesses)
        for command, accesses in checked:
            if not isinstance(command, Barrier) and (self._serial or not keep_waits):
                command = dataclasses.replace(command, waits=self._waits(command, accesses))
            self._driver.append(command, accesses, self._core)
            self._dependencies.record(command.engine, accesses)
            for recording in self._recordings:
                recording.append(command)
            self._commands += 1
            if isinstance(command, Matmul):
                self._macs += useful_macs(command, self._config)

    def _waits(self, command: Command, accesses: Sequence[Region]) -> Waits:
        if self._serial:
            return serial_waits(self._config)
        return self._dependencies.waits(command.engine, accesses)

    def _check(
        self, name: str, view: object, spaces: Iterable[Space | None], *, writes: bool = False
    ) -> None:
        super()._check(name, view, spaces, writes=writes)
        if isinstance(view, Tile) and (owner := view._storage.owner) and owner.core != self._core:
            raise InputError(
                f"{name} lies in core {owner.core}, and this is the stream of core {self._core}: "
                "cores share only buffers"
            )

    def _check_unshared(self, command: Command, accesses: Sequence[Region]) -> None:
        """Raise if the command would race with another core's."""
        for access in accesses:
            if found := self._driver.rival(access, self._core):
                rival, region = found
                first, stop = max(access.start, region.start), min(access.stop, region.stop)
                raise InputError(
                    f"core {self._core} would {'write' if access.writes else 'read'} bytes that "
                    f"core {rival.core} {'writes' if region.writes else 'reads'}, among "
                    f"{first:#x} to {stop - 1:#x} of main memory, with no barrier between:\n"
                    f"    core {rival.core}: {disassemble(rival.command)}\n"
                    f"    core {self._core}: {disassemble(command)}"
                )
