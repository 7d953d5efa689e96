"""The stream: asynchronous loads, products and stores that act as if run in program order."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode, encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Command, Load, Matmul, Store

from ..errors import DeviceError
from .calls import Calls
from .dependencies import SERIAL, Dependencies
from .driver import Driver
from .event import Event
from .legality import checked_regions
from .lower_matmul import useful_macs
from .regions import Region

__all__ = ["Stream"]


class Stream(Calls):
    """A device's commands, in program order. Engines overlap wherever no byte is shared.

    A call enqueues all of its commands or, if it raises `InputError`, none. They start at the
    next `submit`, or sooner if the host needs their results or the ring fills. Only a full ring
    makes a call block.
    """

    def __init__(self, driver: Driver, config: Config, ring: Region, *, serial: bool) -> None:
        super().__init__(config, driver)
        self._driver = driver
        self._ring = ring
        self._serial = serial
        self._dependencies = Dependencies(config)
        self._commands = self._macs = 0
        self._recordings: list[list[Command]] = []

    def enqueue(self, command: Command, *, keep_waits: bool = False) -> None:
        """Append a command of the instruction set, replacing its waits with derived ones.

        `keep_waits` leaves them as they are, and is the only way to write a race.
        """
        if not isinstance(command, Load | Matmul | Store):
            raise InputError(f"{command!r} is not a Load, a Matmul or a Store")
        if not keep_waits:
            command = dataclasses.replace(command, waits=Command().waits)
        # The round trip gives every field its proper type, such as a `Space` for a number.
        self._append([decode(encode(command))], keep_waits=keep_waits)

    def submit(self) -> Event:
        """Start the enqueued commands, without waiting for any."""
        return Event(self._driver, self._driver.submit())

    def cancel(self) -> None:
        """Drop every unfinished command. What they were to write is then unspecified."""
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
        for command, accesses in checked:
            if self._serial:
                command = dataclasses.replace(command, waits=SERIAL)
            elif not keep_waits:
                waits = self._dependencies.waits(command.engine, accesses)
                command = dataclasses.replace(command, waits=waits)
            self._driver.append(command, accesses)
            self._dependencies.record(command.engine, accesses)
            for recording in self._recordings:
                recording.append(command)
            self._commands += 1
            if isinstance(command, Matmul):
                self._macs += useful_macs(command, self._config)
