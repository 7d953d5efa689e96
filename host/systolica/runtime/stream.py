"""The stream: asynchronous loads, products and stores that act as if run in program order."""

import dataclasses
import math
from collections.abc import Iterable

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode, encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Command, Load, Matmul, Space, Store

from ..errors import DeviceError
from .dependencies import SERIAL, Dependencies
from .driver import Driver
from .event import Event
from .legality import checked_regions
from .lower_matmul import lower_matmul
from .lower_transfer import lower_load, lower_store
from .regions import Region
from .rescale import Rescale
from .views import Buffer, Tile, View

__all__ = ["Stream"]

_KINDS = {
    None: "a buffer",
    Space.SCRATCHPAD: "a scratchpad tile",
    Space.ACCUMULATOR: "an accumulator tile",
    Space.BIAS: "a bias tile",
    Space.MULTIPLIER: "a multiplier tile",
    Space.SHIFT: "a shift tile",
    Space.B_ZERO: "a zero-point tile",
}


class Stream:
    """A device's commands, in program order. Engines overlap wherever no byte is shared.

    A call enqueues all of its commands or, if it raises `InputError`, none. They start at the
    next `submit`, or sooner if the host needs their results or the ring fills. Only a full ring
    makes a call block.
    """

    def __init__(self, driver: Driver, config: Config, ring: Region, *, serial: bool) -> None:
        self._driver = driver
        self._config = config
        self._ring = ring
        self._serial = serial
        self._dependencies = Dependencies(config)
        self._commands = self._macs = 0

    def load(self, tile: Tile, source: Buffer, fill: float = 0) -> None:
        """Copy `source`, which broadcasts, to a tile of its type. Padding becomes `fill`."""
        self._check("the tile", tile, list(Space), writes=True)
        self._check("the source", source, [None])
        self._append(lower_load(self._config, tile, source, fill))

    def matmul(self, c: Tile, a: Tile, b: Tile, accumulate: bool = False) -> None:
        """Set an accumulator tile `c` to `a @ b`, or add that to it. Sums wrap as int32.

        `a` is `(*M, *K)`, `c` is `(*M, N)`, and `b` is `(*K, N)` or has its K axes flattened.
        With `config.windows`, one command walks two axes of M and three of K.
        """
        self._check("c", c, [Space.ACCUMULATOR], writes=True)
        self._check("a", a, [Space.SCRATCHPAD])
        self._check("b", b, [Space.SCRATCHPAD])
        self._append(lower_matmul(self._config, c, a, b, bool(accumulate)))

    def store(
        self,
        destination: Buffer | Tile,
        tile: Tile,
        bias: Tile | None = None,
        rescale: Rescale | None = None,
    ) -> None:
        """Copy a tile to a buffer or to the scratchpad, skipping the destination's padding.

        Sums can have `bias` added, and then be rescaled to int8, on the way. Both take one
        entry of `Device.channels` for each index of the tile's last axis.
        """
        self._check("the destination", destination, [None, Space.SCRATCHPAD], writes=True)
        self._check("the tile", tile, [Space.SCRATCHPAD, Space.ACCUMULATOR])
        if bias is not None:
            self._check("bias", bias, [Space.BIAS])
        if rescale is not None:
            if not isinstance(rescale, Rescale):
                raise InputError(f"rescale must be a Rescale, not {type(rescale).__name__}")
            self._check("rescale.multiplier", rescale.multiplier, [Space.MULTIPLIER])
            self._check("rescale.shift", rescale.shift, [Space.SHIFT])
        self._append(lower_store(self._config, destination, tile, bias, rescale))

    def enqueue(self, command: Command, *, keep_waits: bool = False) -> None:
        """Append a command of the instruction set, replacing its waits with derived ones.

        `keep_waits` leaves them as they are, and is the only way to write a race.
        """
        if not isinstance(command, Load | Matmul | Store):
            raise InputError(f"{command!r} is not a Load, a Matmul or a Store")
        # The round trip gives every field its proper type, such as a `Space` for a number.
        self._append([decode(encode(command))], keep_waits=keep_waits)

    def submit(self) -> Event:
        """Start the enqueued commands, without waiting for any."""
        return Event(self._driver, self._driver.submit())

    def cancel(self) -> None:
        """Drop every unfinished command. What they were to write is then unspecified."""
        self._driver.cancel(DeviceError("the commands were cancelled"))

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
            self._commands += 1
            if isinstance(command, Matmul):
                self._macs += math.prod((*command.m, *command.k, command.n))

    def _check(
        self, name: str, view: object, spaces: Iterable[Space | None], *, writes: bool = False
    ) -> None:
        """Raise unless `view` is a usable view of one of `spaces`, where `None` is main memory."""
        if not isinstance(view, View) or view._storage.space not in spaces:
            wanted = " or ".join(_KINDS[space] for space in spaces)
            given = repr(view) if isinstance(view, View) else type(view).__name__
            raise InputError(f"{name} must be {wanted}, not {given}")
        view._check(name, self._driver, writes=writes)
