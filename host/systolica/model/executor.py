"""What each command does to memory, one whole command at a time."""

import math
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.chips import Route
from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import TABLES, Command, Load, Matmul, Space, Store, Transfer, Vector
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.registers import Counter, Fault

from . import arithmetic
from .addressing import EngineFault, every_run, offsets, reach, require, spread
from .matmul import run_matmul
from .memory import MainMemory
from .vector import run_vector

__all__ = ["EngineFault", "Executor"]

_BATCH_BYTES = 1 << 18
"""How much of a box is handled at once, so that a box of any size needs little host memory."""


@dataclass(frozen=True)
class _Runs:
    """Some runs of a box's dimension 0, in index order."""

    chip: NDArray[np.int64]
    """For each run, the on-chip byte at which it starts."""
    valid: NDArray[np.bool_]
    """For each run and each of its bytes, that it is not padding."""
    far: NDArray[np.uint64]
    """The address of each valid byte at the other end of the transfer."""


class Executor:
    """Runs commands that the decoder accepts. On-chip memories start as garbage from `seed`."""

    def __init__(self, config: Config, memory: MainMemory, seed: int = 0) -> None:
        self.config = config
        self.memory = memory
        random = np.random.default_rng(seed)
        self.chip: dict[Space, NDArray[np.uint8]] = {
            space: random.integers(256, size=geometry(config, space).size, dtype=np.uint8)
            for space in Space
        }
        """The bytes of each on-chip memory."""
        self.counts: Tally[Counter] = Tally()
        """The counters that do not depend on timing."""
        self.linked: Callable[[Route], Executor] = lambda route: self
        """Gives the core at the end of a route."""

    def execute(self, command: Command) -> None:
        """Carry out a command, whatever its waits, or raise `EngineFault`."""
        match command:
            case Load():
                self._load(command)
            case Matmul():
                self.counts[Counter.MACS] += run_matmul(self.config, self.chip, command)
            case Store():
                self._store(command)
            case Vector():
                run_vector(self.config, self.chip, command)

    def _load(self, command: Load) -> None:
        length = command.shape[0]
        if not command.whole_beats and self._load_plain(command):
            return
        for runs in self._walk(command, length):
            self._use_bus(runs, Counter.READ_BEATS)
            data = np.full(runs.valid.shape, command.fill, np.uint8)
            data[runs.valid] = self.memory.gather(runs.far)
            if command.whole_beats and command.space is Space.SCRATCHPAD:
                self._load_beats(command, runs, data)
            else:
                self.chip[command.space][spread(runs.chip, length).ravel()] = data.ravel()

    def _load_beats(self, command: Load, runs: _Runs, data: NDArray[np.uint8]) -> None:
        """Write runs with the rest of their first and last beats."""
        scratchpad, beat, length = self.chip[Space.SCRATCHPAD], self.config.bus_bytes, data.shape[1]
        require(beat <= runs.chip.min() and runs.chip.max() + length <= scratchpad.size - beat)
        values, written = np.pad(data, ((0, 0), (beat, beat))), np.zeros(2 * beat + length, bool)
        written[beat:-beat] = True
        written, read = np.tile(written, (len(data), 1)), runs.valid.any(axis=1)
        if read.any():
            far = runs.far.reshape(int(read.sum()), -1)
            # Each byte's distance from the first of the run's data, and from that byte's beat.
            index = np.arange(-beat, length + beat) - command.before[0]
            lanes = (far[:, :1] % beat).astype(np.int64)
            count, after = far.shape[1], command.after[0]
            extra = (index + lanes >= 0) & ((index + lanes) // beat <= (lanes + count - 1) // beat)
            extra &= (index < 0) | (index >= count + after)
            addresses = self._wrapped(far[:, :1] + index.astype(np.uint64))
            where = np.zeros_like(written)
            where[read] = extra
            values[where] = self.memory.gather(addresses[extra])
            written |= where
        scratchpad[spread(runs.chip - beat, length + 2 * beat)[written]] = values[written]

    def _load_plain(self, command: Load) -> bool:
        """Copy whole runs, if no padding, fault or overlap calls for going byte by byte."""
        config, (length, *sizes) = self.config, command.shape
        extent = reach(sizes, command.strides) + length
        chip, stop = self.chip[command.space], command.address + extent
        if (
            command.space is not Space.SCRATCHPAD
            or config.alignment > 1
            or any((*command.before, *command.after))
            or max(extent, math.prod(command.shape)) > _BATCH_BYTES
            or not self.memory.holds(command.address, stop - 1)
        ):
            return False
        far, near = offsets(sizes, command.strides), offsets(sizes, command.chip_strides)
        if (np.diff(near) < length).any() or command.chip_address + near[-1] + length > chip.size:
            return False
        data = np.frombuffer(self.memory.read(command.address, extent), np.uint8)
        every_run(chip, length)[command.chip_address + near] = every_run(data, length)[far]
        ends = (far + command.address % config.bus_bytes) % config.bus_bytes + length
        self.counts[Counter.READ_BEATS] += int(((ends - 1) // config.bus_bytes + 1).sum())
        return True

    def _store(self, command: Store) -> None:
        target = self.linked(Route.of(command)) if command.remote else self
        scratchpad = target.chip[Space.SCRATCHPAD]
        chip_length = command.shape[0] * (SUM_BYTES if command.rescale else 1)
        for runs in self._walk(command, chip_length):
            data = self._produce(command, runs.chip)[runs.valid]
            if command.to_scratchpad:
                require(bool((runs.far < scratchpad.size).all()))
                scratchpad[runs.far] = data
            else:
                self._use_bus(runs, Counter.WRITE_BEATS)
                self.memory.scatter(runs.far, data)

    def _produce(self, command: Store, starts: NDArray[np.int64]) -> NDArray[np.uint8]:
        """The bytes that a store writes for each run, padding included."""
        length = command.shape[0]
        if not (command.bias or command.rescale):
            return self.chip[command.space][spread(starts, length)]

        column, skipped = divmod(command.chip_offset, SUM_BYTES)
        count = length if command.rescale else ceil_div(skipped + length, SUM_BYTES)
        first = command.table_row * self.config.cols + column
        require(first + count <= self._words(Space.BIAS).size)

        def entries(table: Space) -> NDArray[np.int64]:
            words = self._words(table)[first : first + count]
            return words.astype(np.int64) & (1 << TABLES[table]) - 1

        sums = self._words(Space.ACCUMULATOR)[spread(starts // SUM_BYTES, count)]
        if command.bias:
            sums = (sums + entries(Space.BIAS)).astype("<i4")
        if not command.rescale:
            return sums.view(np.uint8)[:, skipped : skipped + length]
        return arithmetic.rescale(
            sums,
            entries(Space.MULTIPLIER),
            entries(Space.SHIFT),
            zero_point=command.zero_point,
            clamp=(command.clamp[0], command.clamp[1]),
            double_round=command.double_round,
        ).view(np.uint8)

    def _walk(self, command: Transfer, chip_length: int) -> Iterator[_Runs]:
        """Check that a box with runs of `chip_length` bytes lies on chip, and yield its runs."""
        memory = geometry(self.config, command.space)
        if command.space is Space.SCRATCHPAD:
            unit, offset, alignment = 1, 0, self.config.alignment
        else:
            unit, offset, alignment = memory.row_bytes, command.chip_offset, 1
        if isinstance(command, Store) and command.rescale:
            offset -= offset % SUM_BYTES
            require(not offset // SUM_BYTES % self.config.alignment)
        length, *sizes = command.shape
        last = command.chip_address + reach(sizes, command.chip_strides)
        require(offset < memory.row_bytes and last * unit + offset + chip_length <= memory.size)

        def inside(dimension: int, index: NDArray[np.intp]) -> NDArray[np.bool_]:
            stop = command.shape[dimension] - command.after[dimension]
            return (index >= command.before[dimension]) & (index < stop)

        total, batch = math.prod(sizes), _BATCH_BYTES // length
        for start in range(0, total, batch):
            numbers = np.arange(start, min(start + batch, total))
            chip = np.full(numbers.size, command.chip_address, np.int64)
            far = np.full(numbers.size, command.address, np.uint64)
            valid = np.ones(numbers.size, bool)
            for outer, index in enumerate(np.unravel_index(numbers, sizes, order="F")):
                chip += index * command.chip_strides[outer]
                far += index.astype(np.uint64) * command.strides[outer]
                valid &= inside(outer + 1, index)
            require(not (chip % alignment).any())
            valid_bytes = np.logical_and.outer(valid, inside(0, np.arange(length)))
            far_bytes = np.add.outer(far, np.arange(length, dtype=np.uint64))[valid_bytes]
            yield _Runs(chip * unit + offset, valid_bytes, self._wrapped(far_bytes))

    def _use_bus(self, runs: _Runs, counter: Counter) -> None:
        """Count the beats that each run touches, or fault if one lies outside main memory."""
        if not runs.far.size:
            return
        if not self.memory.holds(int(runs.far.min()), int(runs.far.max())):
            raise EngineFault(Fault.DECERR)
        rows = runs.far.reshape(int(runs.valid.any(axis=1).sum()), -1)
        beat = self.config.bus_bytes
        ends = rows[:, 0] % beat + rows.shape[1]
        self.counts[counter] += int(((ends + beat - 1) // beat).sum())

    def _wrapped(self, addresses: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return addresses & np.uint64((1 << self.config.addr_bits) - 1)

    def _words(self, space: Space) -> NDArray[np.int32]:
        return self.chip[space].view("<i4")
