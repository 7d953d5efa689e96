"""A device's memories, stream and counters: all that operators are built on."""

from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMAND_BYTES, TABLES, Space
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import Counter
from systolica_sim.memory_model import MemoryModel

from .allocator import Allocator
from .arrays import as_array, as_dtype, as_integer, as_shape
from .counters import Run
from .driver import Driver
from .layout import Layout
from .regions import Region
from .stream import Stream
from .views import Buffer, Channels, Storage, Tile

__all__ = ["Runtime", "buffer_bytes"]

_BUFFER_ALIGNMENT = 64
"""The widest bus's beat, and the ring's alignment."""

_SUM = np.dtype("<i4")

Shape = int | Sequence[int]
Banks = int | range | None


def buffer_bytes(config: Config, shape: Shape, dtype: DTypeLike) -> int:
    """The main memory that a buffer takes."""
    _, size = Layout.dense(as_shape(shape), as_dtype(dtype).itemsize, config.alignment)
    return size + -size % _BUFFER_ALIGNMENT


class Runtime:
    """The stream API on one link. It is not thread-safe.

    `memory` says how slow main memory may be, and `timed` that the link counts cycles.
    """

    def __init__(
        self, link: Link, config: Config, memory: MemoryModel, *, serial: bool, timed: bool
    ) -> None:
        self._link = link
        self._config = config
        self._memory = memory
        self._timed = timed
        self._main = Allocator("main memory", link.memory, _BUFFER_ALIGNMENT)
        self._chip = dict.fromkeys(TABLES, self._allocator("the channel tables", Space.BIAS)) | {
            Space.SCRATCHPAD: self._allocator("the scratchpad", Space.SCRATCHPAD),
            Space.ACCUMULATOR: self._allocator("the accumulator", Space.ACCUMULATOR),
        }
        self._ring = self._main.allocate(config.ring_commands * COMMAND_BYTES)
        addresses = self._ring.addresses
        self._driver = Driver(link, config, addresses.start, memory)
        ring = Region.box(None, addresses.start, [1], [len(addresses)], writes=False)
        self._stream = Stream(self._driver, config, ring, serial=serial)
        self._counted: Tally[Counter] = Tally()
        self._last_run: Run | None = None

    @property
    def config(self) -> Config:
        """The accelerator's configuration."""
        return self._config

    @property
    def memory(self) -> MemoryModel:
        """The main memory that the device was given."""
        return self._memory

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

    def empty(self, shape: Shape, dtype: DTypeLike) -> Buffer:
        """A row-major buffer with unspecified contents. Rows start at multiples of `alignment`."""
        return Buffer(*self._allocate(None, shape, as_dtype(dtype), self.config.alignment, None))

    def buffer(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Buffer:
        """A buffer with a copy of `array`, in its own type or in a `dtype` that holds it."""
        values = as_array("array", array)
        buffer = self.empty(values.shape, values.dtype if dtype is None else dtype)
        buffer.write(values)
        return buffer

    def scratchpad(self, shape: Shape, dtype: DTypeLike = np.int8, bank: Banks = None) -> Tile:
        """A row-major tile for operands: anywhere, or within one bank or a range of banks."""
        pitch = self.config.alignment
        return Tile(*self._allocate(Space.SCRATCHPAD, shape, as_dtype(dtype), pitch, bank))

    def accumulator(self, shape: Shape, bank: Banks = None) -> Tile:
        """An int32 tile for sums. Each run of its last axis takes whole rows of `cols`."""
        pitch = self.config.accumulator.row_bytes
        return Tile(*self._allocate(Space.ACCUMULATOR, shape, _SUM, pitch, bank))

    def channels(self, count: int) -> Channels:
        """Bias, multiplier and shift entries for `count` columns of a result."""
        self._driver.check_ready()
        if not self.config.rescale_group:
            raise InputError("bias and rescale are not built, with rescale_lanes = 0")
        layout, size = Layout.dense(as_shape([count]), SUM_BYTES, 1)
        block = self._chip[Space.BIAS].allocate(size)
        storages = (Storage(self._link, self._driver, space, block) for space in TABLES)
        return Channels(*(Tile(storage, layout, _SUM) for storage in storages))

    def available(self, space: Space | None = None, bank: Banks = None) -> int:
        """The bytes in the largest free block of an on-chip memory, or else of main memory."""
        self._driver.check_ready()
        allocator = self._main if space is None else self._chip[space]
        return allocator.available(self._bank_bytes(space, bank))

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

    def _allocator(self, name: str, space: Space) -> Allocator:
        memory = geometry(self.config, space)
        return Allocator(name, range(memory.size), memory.row_bytes)

    def _allocate(
        self, space: Space | None, shape: Shape, dtype: np.dtype[Any], pitch: int, bank: Banks
    ) -> tuple[Storage, Layout, np.dtype[Any]]:
        self._driver.check_ready()
        layout, size = Layout.dense(as_shape(shape), dtype.itemsize, pitch)
        allocator = self._main if space is None else self._chip[space]
        block = allocator.allocate(size, self._bank_bytes(space, bank))
        return Storage(self._link, self._driver, space, block), layout, dtype

    def _bank_bytes(self, space: Space | None, bank: Banks) -> range | None:
        if bank is None:
            return None
        if space is None:
            raise InputError("main memory has no banks")
        memory = geometry(self.config, space)
        banks = memory.banks
        if isinstance(bank, range) and (not bank or bank.step != 1):
            raise InputError(f"bank = {bank} is not allowed: it must be consecutive banks")
        ends = (bank[0], bank[-1]) if isinstance(bank, range) else (bank, bank)
        first, last = (banks[as_integer("bank", end, 0, len(banks) - 1)] for end in ends)
        return range(first.start * memory.row_bytes, last.stop * memory.row_bytes)
