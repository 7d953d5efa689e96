"""Allocation in a device's memories."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import TABLES, Space
from systolica_hw.spec.limits import geometry

from ..arrays import as_dtype, as_integer, as_shape
from ..elements import operand_type, per_byte, sum_type
from .allocator import Allocator, Block
from .layout import Layout
from .views import Buffer, Channels, Owner, Storage, Tile

__all__ = ["BUFFER_ALIGNMENT", "Banks", "Memories", "Shape", "buffer_bytes", "dense_layout"]

BUFFER_ALIGNMENT = 64
"""The widest bus's beat, and the ring's alignment."""

_ENTRY = np.dtype("<i4")

Shape = int | Sequence[int]
Banks = int | range | None


def buffer_bytes(config: Config, shape: Shape, dtype: DTypeLike) -> int:
    """The main memory that a buffer takes."""
    _, size = dense_layout(shape, as_dtype(dtype), config.alignment)
    return round_up(size, BUFFER_ALIGNMENT)


def dense_layout(shape: Shape, dtype: np.dtype[Any], pitch: int) -> tuple[Layout, int]:
    """A row-major layout whose rows start at multiples of `pitch` bytes, and its bytes."""
    layout, size = Layout.dense(as_shape(shape), dtype.itemsize, pitch * per_byte(dtype))
    return layout, ceil_div(size, per_byte(dtype))


class Memories:
    """Hands out buffers at the addresses `main`, and tiles on chip."""

    def __init__(self, config: Config, main: range) -> None:
        self._config = config
        self._owner: Owner | None = None
        self._main = Allocator("main memory", main, BUFFER_ALIGNMENT)
        self._chip = dict.fromkeys(TABLES, self._allocator("the channel tables", Space.BIAS)) | {
            Space.SCRATCHPAD: self._allocator("the scratchpad", Space.SCRATCHPAD),
            Space.ACCUMULATOR: self._allocator("the accumulator", Space.ACCUMULATOR),
        }

    @property
    def config(self) -> Config:
        """The accelerator's configuration."""
        return self._config

    def empty(self, shape: Shape, dtype: DTypeLike) -> Buffer:
        """A row-major buffer with unspecified contents. Rows start at multiples of `alignment`."""
        return Buffer(*self._allocate(None, shape, as_dtype(dtype), self.config.alignment, None))

    def scratchpad(self, shape: Shape, dtype: DTypeLike | None = None, bank: Banks = None) -> Tile:
        """A row-major tile, by default of operands: anywhere, or within one or more banks."""
        dtype = operand_type(self.config) if dtype is None else as_dtype(dtype)
        return Tile(*self._allocate(Space.SCRATCHPAD, shape, dtype, self.config.alignment, bank))

    def accumulator(self, shape: Shape, bank: Banks = None) -> Tile:
        """A tile of sums. Each run of its last axis takes whole rows of `cols`."""
        pitch = self.config.accumulator.row_bytes
        return Tile(*self._allocate(Space.ACCUMULATOR, shape, sum_type(self.config), pitch, bank))

    def channels(self, count: int) -> Channels:
        """Entries of each per-channel table, for `count` columns of a result."""
        if not self.config.rescale_group and not self.config.zero_points:
            raise InputError("no table is built, with rescale_lanes = 0 and zero_points = false")
        layout, size = Layout.dense(as_shape([count]), SUM_BYTES, 1)
        block = self._take(Space.BIAS, size, None)
        storages = (Storage(self._owner, space, block, layout) for space in TABLES)
        return Channels(*(Tile(storage, layout, _ENTRY) for storage in storages))

    def available(self, space: Space | None = None, bank: Banks = None) -> int:
        """The bytes in the largest free block of an on-chip memory, or else of main memory."""
        if space not in (None, *Space):
            raise InputError(f"space = {space!r} is not allowed: give a Space, or None")
        with self._allocating(space) as allocator:
            return allocator.available(self._bank_bytes(space, bank))

    def _taken(self) -> Mapping[Space, Sequence[range]]:
        """The bytes that tiles hold in each memory on chip. The bias table stands for all four."""
        spaces = Space.SCRATCHPAD, Space.ACCUMULATOR, Space.BIAS
        return {space: self._chip[space].taken() for space in spaces}

    @contextmanager
    def _allocating(self, space: Space | None) -> Iterator[Allocator]:
        allocator = self._main if space is None else self._chip[space]
        if self._owner is None:
            yield allocator
            return
        with self._owner.driver.lock:
            self._owner.driver.check_ready()
            yield allocator

    def _take(self, space: Space | None, size: int, bank: Banks) -> Block:
        with self._allocating(space) as allocator:
            return allocator.allocate(size, self._bank_bytes(space, bank))

    def _allocator(self, name: str, space: Space) -> Allocator:
        memory = geometry(self.config, space)
        return Allocator(name, range(memory.size), memory.row_bytes)

    def _allocate(
        self, space: Space | None, shape: Shape, dtype: np.dtype[Any], pitch: int, bank: Banks
    ) -> tuple[Storage, Layout, np.dtype[Any]]:
        layout, size = dense_layout(shape, dtype, pitch)
        block = self._take(space, size, bank)
        return Storage(self._owner, space, block, layout), layout, dtype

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
