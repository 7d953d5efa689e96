"""The stream: asynchronous loads, products and stores that act as if run in program order."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from systolica_hw.spec.chips import Route
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode, encode, kind_of, with_waits
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMANDS, Barrier, Command, Matmul, Signal, Space
from systolica_hw.spec.work import useful_macs

from ..disassembler import disassemble
from ..errors import CapacityError, DeviceError
from .control.driver import Driver
from .control.event import Event
from .control.marks import Lap, Mark
from .exchanges import Exchanges, LinkedCore
from .lowering.transfer import repeated_columns
from .memory.memories import Memories
from .memory.views import Buffer, Tile, View
from .ordering.dependencies import Dependencies, serial_waits
from .ordering.legality import checked, command_error
from .ordering.regions import Region

if TYPE_CHECKING:
    from .linking import Linking

__all__ = ["Stream"]

_Legal = tuple[Command, bytes, Sequence[Region]]
"""A command that can run, with its bytes and its accesses."""


class Stream(Exchanges):
    """A core's commands, in program order. Engines overlap wherever no byte is shared.

    A call enqueues all of its commands or, if it raises `InputError`, none. They start at the
    next `submit`, or sooner if the host needs their results or the ring fills. Only a full ring
    makes a call block. `allocate` gives the stream buffers of its own. With `links`, all
    cores share a `linking`, and their commands act as if in the order of the host's calls.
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
        linking: "Linking | None" = None,
    ) -> None:
        super().__init__(config, driver)
        self._driver = driver
        self._core, self._chip = core, core // config.cores
        self._linking: Linking | None = linking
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

        `keep_waits` leaves them as they are, and is the only way to write a race. A `Signal` always
        keeps its waits. The runtime's own signals take counters from the highest down, and a
        `Signal` or an `Await` on one that they have taken is refused.
        """
        if not isinstance(command, tuple(COMMANDS.values())):
            raise InputError(f"{command!r} is not a command, such as a Load, a Matmul or a Store")
        keep_waits = keep_waits or isinstance(command, Signal)
        if not keep_waits:
            command = dataclasses.replace(command, waits=Command().waits)
        # The round trip gives every field its proper type, such as a `Space` for a number.
        self._append([decode(encode(command))], keep_waits=keep_waits)

    def barrier(self) -> None:
        """Start no later command until every core of the chip has finished those before its own.

        A single core's commands are in order already, so there it enqueues nothing.
        """
        with self._driver.lock:
            self._driver.check_ready()
            if self._config.cores > 1:
                self._append([Barrier()])

    def submit(self) -> Event:
        """Start the enqueued commands of every core, without waiting for any.

        If some core would wait for ever, this drops those commands and raises `InputError`.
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
        legal = self._checked(commands := list(commands))
        with self._driver.lock:
            if self._linking:
                self._driver.check_ready()
                self._linking.before(self._core, commands)
            self._enqueue(legal, keep_waits=keep_waits)
            if self._linking:
                self._linking.after(self._core, commands)

    def _linked(self, memories: Memories) -> LinkedCore:
        return LinkedCore(
            memories,
            enqueue=lambda commands: self._enqueue(self._checked(commands)),
            issue=lambda command: self._issue(command, encode(command), ()),
        )

    def _checked(self, commands: Iterable[Command]) -> Sequence[_Legal]:
        legal = [(each, *checked(each, self._config, self._ring)) for each in commands]
        for command, *_ in legal if self._linking else ():
            if reason := self._driver.chips.obstacle(self._config, self._core, command):
                raise command_error(command, reason)
        return legal

    def _enqueue(self, legal: Sequence[_Legal], *, keep_waits: bool = False) -> None:
        """Append checked commands, behind any signals that they need. The caller holds the lock."""
        signals = self._linking and self._linking.signals
        if signals and self._driver.idle:
            signals.note_idle()
        if self._config.cores > 1 and not keep_waits:
            for command, _, accesses in legal:
                self._order_sharers(command, accesses)
        for command, data, accesses in legal:
            waits = command.waits
            if not keep_waits and not isinstance(command, Barrier):
                if signals:
                    signals.admit(self._core, command, accesses)
                waits = self._dependencies.waits(command.engine, accesses)
            self._issue(command, with_waits(data, waits), accesses)
            if signals:
                signals.record(self._core, command.engine, waits, accesses)
        if signals:
            signals.announce_stores(self._core)

    def _issue(self, command: Command, data: bytes, accesses: Sequence[Region]) -> None:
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
        if any(self._driver.users(source._region(writes=False), self._chip)):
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
        assert isinstance(view, View)
        owner = view._storage.owner
        assert owner
        if isinstance(view, Tile) and owner.core != self._core:
            remedy = "cores share only buffers"
            if self._linking:
                remedy = "only a store may write another core's tile"
            raise InputError(
                f"{name} lies in {self._name(owner.core)}, and this is the stream of "
                f"{self._name(self._core)}: {remedy}"
            )
        if owner.chip != self._chip:
            raise InputError(
                f"{name} lies in the main memory of chip {owner.chip}, and this stream is on chip "
                f"{self._chip}: use send and receive"
            )

    def _route_to(self, destination: Buffer | Tile) -> Route | None:
        owner = destination._storage.owner if isinstance(destination, Tile) else None
        if not (self._linking and owner and owner.core != self._core):
            return super()._route_to(destination)
        with self._driver.lock:
            super()._check("the destination", destination, [Space.SCRATCHPAD], writes=True)
        return self._driver.chips.route(self._config, self._core, owner.core)

    def _name(self, core: int) -> str:
        return self._driver.chips.name(self._config, core)

    def _order_sharers(self, command: Command, accesses: Sequence[Region]) -> None:
        """Have the command follow other cores' that share its bytes of main memory, or raise."""
        for access in accesses:
            for rival, region in list(self._driver.rivals(access, self._core)):
                # A signal from beyond the other's next barrier could never come.
                if self._linking and (later := self._driver.issued_since(rival)) is not None:
                    self._linking.signals.follow(self._core, rival.core, rival.engine, later)
                    continue
                first, stop = max(access.start, region.start), min(access.stop, region.stop)
                own, other = self._name(self._core), self._name(rival.core)
                raise InputError(
                    f"{own} would {'write' if access.writes else 'read'} bytes that "
                    f"{other} {'writes' if region.writes else 'reads'}, among "
                    f"{first:#x} to {stop - 1:#x} of main memory, with no barrier between:\n"
                    f"    {other}: {disassemble(rival.command)}\n"
                    f"    {own}: {disassemble(command)}"
                )
