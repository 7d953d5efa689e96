"""The stream: asynchronous loads, products and stores that act as if run in program order."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode, encode, kind_of, with_waits
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMANDS, Barrier, Command, Matmul, Space
from systolica_hw.spec.work import useful_macs

from ..disassembler import disassemble
from ..errors import CapacityError, DeviceError
from .calls import Calls
from .control.driver import Driver, Lap, Mark
from .control.event import Event
from .lowering.transfer import repeated_columns
from .memory.views import Buffer, Tile
from .ordering.dependencies import Dependencies, serial_waits
from .ordering.legality import checked
from .ordering.regions import Region

__all__ = ["Stream"]


class Stream(Calls):
    """A core's commands, in program order. Engines overlap wherever no byte is shared.

    A call enqueues all of its commands or, if it raises `InputError`, none. They start at the
    next `submit`, or sooner if the host needs their results or the ring fills. Only a full ring
    makes a call block. `allocate` gives the stream buffers of its own.
    """

    def __init__(
        self,
        driver: Driver,
        config: Config,
        ring: Region,
        *,
        serial: bool,
        core: int = 0,
        allocate: Callable[[int, np.dtype[Any]], Buffer] | None = None,
    ) -> None:
        super().__init__(config, driver)
        self._driver = driver
        self._core = core
        self._ring = ring
        self._serial = serial
        self._dependencies = Dependencies(config)
        self._commands = self._macs = 0
        self._recordings: list[list[Command]] = []
        self._allocate = allocate
        self._rows: deque[tuple[Mark, Buffer]] = deque()
        """Those that `_repeated` made, each until the load that reads it has finished."""

    def load(self, tile: Tile, source: Buffer, fill: float = 0) -> None:
        """Copy `source`, which broadcasts, to a tile of its type. Padding becomes `fill`."""
        with self._driver.lock:
            self._check("the tile", tile, list(Space), writes=True)
            self._check("the source", source, [None])
            row = self._repeated(tile, source)
            super().load(tile, row or source, fill)
            if row:
                self._rows.append((self._driver.end(), row))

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
        with self._driver.lock:
            self._driver.check_ready()
            if self._config.cores > 1:
                self._append([Barrier()])

    def submit(self) -> Event:
        """Start the enqueued commands of every core, without waiting for any.

        If the cores' barriers do not match, this drops those commands and raises `InputError`.
        """
        with self._driver.lock:
            return Event(self._driver, self._driver.submit())

    def lap(self) -> Lap:
        """Mark the end of the enqueued commands, to learn when they finish. This starts none.

        Their last ones interrupt the host, which then reads the cycle counter.
        """
        with self._driver.lock:
            return self._driver.lap()

    def cancel(self) -> None:
        """Drop every core's unfinished commands. What they were to write is then unspecified."""
        with self._driver.lock:
            self._driver.cancel(DeviceError("the commands were cancelled"))

    @contextmanager
    def recording(self) -> Iterator[list[Command]]:
        """A list that gains each command enqueued within, with its waits. Blocks may nest."""
        recording: list[Command] = []
        self._recordings = [*self._recordings, recording]
        try:
            yield recording
        finally:
            self._recordings = [each for each in self._recordings if each is not recording]

    def _append(
        self, commands: Iterable[Command], buffer: Buffer | None = None, *, keep_waits: bool = False
    ) -> None:
        legal = [(each, *checked(each, self._config, self._ring)) for each in commands]
        with self._driver.lock:
            if self._config.cores > 1 and not keep_waits:
                for command, _, accesses in legal:
                    self._check_unshared(command, accesses)
            for command, data, accesses in legal:
                if not keep_waits and not isinstance(command, Barrier):
                    data = with_waits(data, self._dependencies.waits(command.engine, accesses))
                self._push(data, accesses)
                self._dependencies.record(command.engine, accesses)
                if isinstance(command, Matmul):
                    self._macs += useful_macs(command, self._config)

    def _push(self, data: bytes, accesses: Sequence[Region] = ()) -> None:
        """Append an encoded command that has its waits. The caller holds the lock."""
        if self._serial and kind_of(data) is not Barrier:
            data = with_waits(data, serial_waits(self._config))
        self._driver.append(data, accesses, self._core)
        for recording in self._recordings:
            recording.append(decode(data))
        self._commands += 1

    def _repeated(self, tile: Tile, source: Buffer) -> Buffer | None:
        """A row of copies of a single number that is to fill a table or the accumulator.

        There is none if a store has yet to write the number, or if memory is full.
        """
        while self._rows and self._rows[0][0].settled:
            self._rows.popleft()
        if not (self._allocate and (columns := repeated_columns(tile, source))):
            return None
        if any(self._driver.users(source._region(writes=False))):
            return None
        try:
            row = self._allocate(columns, source.dtype)
        except CapacityError:
            return None
        row.write(source.numpy().reshape(()))
        return row

    def _check(
        self, name: str, view: object, spaces: Iterable[Space | None], *, writes: bool = False
    ) -> None:
        with self._driver.lock:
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
