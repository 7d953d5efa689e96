"""A device's memories, stream and counters: all that operators are built on."""

from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import contextmanager

from numpy.typing import ArrayLike, DTypeLike

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMAND_BYTES
from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import Counter
from systolica_sim.memory_model import MemoryModel

from .arrays import as_array
from .counters import Run
from .driver import Driver
from .memories import Memories
from .regions import Region
from .stream import Stream
from .views import Buffer, Owner

__all__ = ["Runtime"]


class Runtime(Memories):
    """The stream API on one link. It is not thread-safe.

    `memory` says how slow main memory may be, and `timed` that the link counts cycles.
    """

    def __init__(
        self, link: Link, config: Config, memory: MemoryModel, *, serial: bool, timed: bool
    ) -> None:
        super().__init__(config, link.memory)
        self._link = link
        self._serial = serial
        self._memory = memory
        self._timed = timed
        ring_bytes = config.ring_commands * COMMAND_BYTES
        if ring_bytes >= self._main.available():
            raise InputError(
                f"main memory is too small: the command ring alone takes {ring_bytes:,} bytes, "
                f"with ring_commands = {config.ring_commands}"
            )
        self._ring = self._main.allocate(ring_bytes)
        addresses = self._ring.addresses
        self._driver = Driver(link, config, addresses.start, memory)
        self._owner = Owner(link, self._driver)
        ring = Region.box(None, addresses.start, [1], [len(addresses)], writes=False)
        self._stream = Stream(self._driver, config, ring, serial=serial)
        self._counted: Tally[Counter] = Tally()
        self._last_run: Run | None = None

    @property
    def memory(self) -> MemoryModel:
        """The main memory that the device was given."""
        return self._memory

    @property
    def serial(self) -> bool:
        """Whether each command waits for all earlier ones."""
        return self._serial

    @property
    def timed(self) -> bool:
        """Whether the backend counts cycles."""
        return self._timed

    @property
    def stream(self) -> Stream:
        """The device's commands."""
        return self._stream

    @property
    def last_run(self) -> Run:
        """What the latest operator or `measure` block cost."""
        if self._last_run is None:
            raise InputError("there is no last run: no operator or `measure` block has finished")
        return self._last_run

    def buffer(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Buffer:
        """A buffer with a copy of `array`, in its own type or in a `dtype` that holds it."""
        values = as_array("array", array)
        buffer = self.empty(values.shape, values.dtype if dtype is None else dtype)
        buffer.write(values)
        return buffer

    @contextmanager
    def measure(self, macs: int | None = None) -> Iterator[None]:
        """Set `last_run` to the cost of the commands enqueued within. Blocks may nest.

        The device is run until idle at both ends. `macs` replaces the count of the commands' own
        multiply-accumulates, for a kernel in which some are not useful.
        """
        stream = self._stream
        before, commands, earlier_macs = self._count(), stream._commands, stream._macs
        yield
        counts = {counter: total - before[counter] for counter, total in self._count().items()}
        macs = stream._macs - earlier_macs if macs is None else macs
        cycles = counts[Counter.CYCLES] if self._timed else None
        peak = self.config.rows * self.config.cols * self.config.cores
        self._last_run = Run(
            cycles=cycles,
            macs=macs,
            utilization=None if cycles is None else macs / (peak * max(cycles, 1)),
            bytes_read=counts[Counter.READ_BEATS] * self.config.bus_bytes,
            bytes_written=counts[Counter.WRITE_BEATS] * self.config.bus_bytes,
            commands=stream._commands - commands,
            counters={counter.name.lower(): count for counter, count in counts.items()},
        )

    def close(self) -> None:
        """Drop unfinished commands and end every view, without waiting. Twice is harmless."""
        self._driver.close()

    def _count(self) -> Tally[Counter]:
        """Run until idle, and return the counters' sums over the device's life."""
        self._stream.submit().wait()
        self._counted.update(self._driver.counters.take())
        return self._counted.copy()
