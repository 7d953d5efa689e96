"""Buffers in main memory and tiles on chip, as NumPy-style views."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Space
from systolica_hw.spec.link import Link, is_real_time, whole_lines

from ..arrays import as_integers, as_shape, as_values
from ..control.driver import Driver
from ..elements import pack, per_byte, unpack
from ..ordering.regions import Region
from .allocator import Block
from .layout import Axis, Layout

__all__ = ["Buffer", "Channels", "Owner", "Storage", "Tile", "View"]


class Owner(NamedTuple):
    """The device that an allocation belongs to, and the core that made it."""

    link: Link
    driver: Driver
    core: int = 0
    chip: int = 0


@dataclass(frozen=True)
class Storage:
    """The allocation that views share. One that the compiler plans has no owner and no data."""

    owner: Owner | None
    space: Space | None
    block: Block
    whole: Layout
    segment: int | None = None
    """In a compiled program, the part of main memory from whose start its addresses count."""


class View:
    """A strided view of device memory. Indexing gives another view, and copies nothing.

    The memory is returned by `free`, on leaving a `with` block, or with the last view of it.
    """

    def __init__(self, storage: Storage, layout: Layout, dtype: np.dtype[Any]) -> None:
        self._storage = storage
        self._layout = layout
        self._dtype = dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of an element."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._layout.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.axes)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes between neighbours along each axis. For int4, the nibbles."""
        return tuple([axis.stride for axis in self._layout.axes])

    @property
    def address(self) -> int:
        """The byte at which index 0 lies in its memory."""
        return self._storage.block.addresses.start + self._layout.offset // per_byte(self.dtype)

    def __getitem__(self, key: object) -> Self:
        """Index by integers, slices with positive steps, `...` and `None`."""
        return self._with(self._layout.index(key))

    def transpose(self, *axes: int | Sequence[int]) -> Self:
        """Put the axes in the given order, or by default in reverse."""
        order = as_integers("axes", list(axes), int).ravel().tolist() or range(self.ndim)[::-1]
        return self._with(self._layout.transpose(order))

    @property
    def T(self) -> Self:
        """The view with its axes in reverse."""
        return self.transpose()

    def reshape(self, shape: int | Sequence[int]) -> Self:
        """The same elements in another shape, if NumPy could give that without a copy."""
        return self._with(self._layout.reshape(as_shape(shape)))

    def windows(self, shape: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Self:
        """Sliding windows, as `numpy.lib.stride_tricks.sliding_window_view` gives them.

        Slice the result for a convolution's stride and dilation. It cannot be written.
        """
        along = range(self.ndim) if axis is None else np.ravel(axis).tolist()
        return self._with(self._layout.windows(as_shape(shape), along))

    def packed(self) -> Self:
        """The bytes that hold the rows of an int4 view, as uint8. Any other view as it is."""
        if per_byte(self.dtype) == 1:
            return self
        return type(self)(self._storage, self._layout.paired(), np.dtype(np.uint8))

    def free(self) -> None:
        """Return the whole allocation, which ends every view of it.

        Commands that were already enqueued are unaffected.
        """
        self._storage.block.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __repr__(self) -> str:
        space = self._storage.space
        memory = "main memory" if space is None else space.name.lower()
        place = f"at {self.address:#x}" if self._storage.block.held else "(freed)"
        return f"<{type(self).__name__} {self.dtype}{list(self.shape)} in {memory} {place}>"

    def _with(self, layout: Layout) -> Self:
        return type(self)(self._storage, layout, self._dtype)

    def _unpadded(self) -> Self:
        """The part that lies in memory."""
        if self._layout.blank:
            return self[None][:0]
        return self[tuple(slice(x.before, x.size - x.after) for x in self._layout.axes)]

    def _is(self, other: "View") -> bool:
        """Whether the two have the same elements of one allocation, in the same order."""
        steps = [[axis[:2] for axis in x._layout.axes if axis.size > 1] for x in (self, other)]
        same_block = self._storage.block is other._storage.block
        return same_block and self.address == other.address and steps[0] == steps[1]

    def _region(self, *, writes: bool) -> Region:
        if per_byte(self.dtype) > 1:
            last = self._layout.offset % 2 + sum((a.size - 1) * a.stride for a in self._layout.axes)
            size = last // 2 + 1
            return Region.box(self._storage.space, self.address, [1], [size], writes=writes)
        strides, sizes = (1, *self.strides), (self.dtype.itemsize, *self.shape)
        return Region.box(self._storage.space, self.address, strides, sizes, writes=writes)

    def _check(self, name: str, driver: Driver | None, *, writes: bool) -> None:
        """Raise unless this view, called `name`, may be used on `driver`'s device."""
        if driver:
            driver.check_ready()
        owner = self._storage.owner
        if (owner and owner.driver) is not driver:
            raise InputError(f"{name} belongs to another device")
        if not self._storage.block.held:
            raise InputError(f"{name} has been freed")
        if writes and self._layout.repeats:
            raise InputError(f"{name} is a view of sliding windows, which cannot be written")


class Buffer(View):
    """An array in main memory, which both the host and the device reach."""

    def pad(self, widths: ArrayLike) -> Self:
        """Add a border, given as for `numpy.pad`. A load fills it, and a store skips it."""
        sizes = as_integers("widths", widths, np.int64, (0, 2**32))
        try:
            pairs = np.broadcast_to(sizes, (self.ndim, 2))
        except ValueError:
            raise InputError(
                f"widths of shape {sizes.shape} cannot pad {self.ndim} axes: give a number, a "
                "(before, after) pair, or a pair for each axis"
            ) from None
        return self._with(self._layout.pad(pairs.tolist()))

    def numpy(self) -> NDArray[Any]:
        """A copy of the contents, once the enqueued stores to this view have finished."""
        with self._host_access(writes=False) as (link, driver, _, chip):
            if not self.size:
                return np.empty(self.shape, self.dtype)
            region = self._region(writes=False)
            driver.wait_for([region], chip)
            data = link.read_memory(region.start, region.stop - region.start)
        return self._decoded(data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("a buffer lies in the device's memory, so its array is a copy")
        return np.asarray(self.numpy(), dtype)

    def write(self, values: ArrayLike) -> None:
        """Replace the contents, once the enqueued commands that use this view have finished.

        `values` broadcasts. Floats are rounded, and what does not fit the buffer's type is refused.
        """
        with self._host_access(writes=True) as (link, driver, _, chip):
            array = self._convert(values)
            if not self.size:
                return
            region = self._region(writes=True)
            size = region.stop - region.start
            # Bytes between the elements are read and written back, so no store may change them.
            # A real host's cache does the same with the rest of each line.
            touched = range(region.start, region.stop)
            if is_real_time(link):
                touched = whole_lines(region.start, region.stop)
            around = Region.box(None, touched.start, [1], [len(touched)], writes=False)
            driver.wait_for([region, around], chip)
            gapless = size * per_byte(self.dtype) == array.nbytes
            old = bytes(size) if gapless else link.read_memory(region.start, size)
            link.write_memory(region.start, self._overwritten(old, array))

    def _decoded(self, data: bytes) -> NDArray[Any]:
        """The elements among the bytes of the view's region."""
        return self._elements(unpack(data) if per_byte(self.dtype) > 1 else data).copy()

    def _overwritten(self, old: bytes, array: NDArray[Any]) -> bytes:
        """The bytes of the view's region, with an array in place of its elements."""
        packed = per_byte(self.dtype) > 1
        data = unpack(old) if packed else np.frombuffer(old, np.uint8).copy()
        self._elements(data)[...] = array
        return pack(data) if packed else data.tobytes()

    def _convert(self, values: ArrayLike) -> NDArray[Any]:
        array = as_values("values", values, self.dtype)
        try:
            return np.broadcast_to(array, self.shape)
        except ValueError:
            raise InputError(f"shape {array.shape} does not broadcast to {self.shape}") from None

    @contextmanager
    def _host_access(self, *, writes: bool) -> Iterator[Owner]:
        owner = self._storage.owner
        if owner is None:
            raise InputError("the buffer belongs to no device, and holds no data")
        with owner.driver.lock:
            self._check("the buffer", owner.driver, writes=writes)
            if self._layout.padded:
                raise InputError(
                    "a padded view is for loads and stores: its border is in no memory"
                )
            yield owner

    def _elements(self, data: bytes | NDArray[np.uint8]) -> NDArray[Any]:
        """The elements within the bytes of the view's region, or for int4 within its nibbles."""
        first = self._layout.offset % per_byte(self.dtype)
        return np.ndarray(self.shape, self.dtype, data, first, self.strides)


class Tile(View):
    """An array in an on-chip memory, which only commands reach."""

    @property
    def space(self) -> Space:
        """The memory that holds it."""
        assert self._storage.space is not None
        return self._storage.space

    def _part(self, start: int, shape: Sequence[int], dtype: np.dtype[Any], pitch: int) -> Self:
        """A row-major view of any type, from one of a tile of bytes on."""
        layout, _ = Layout.dense(shape, dtype.itemsize, pitch)
        return type(self)(self._storage, replace(layout, offset=self._layout.offset + start), dtype)

    def _words(self) -> Self:
        """Elements of 32 or 64 bits as int32, along a new last axis, with the low word first."""
        axes = *self._layout.axes, Axis(self.dtype.itemsize // 4, 4)
        return type(self)(self._storage, replace(self._layout, axes=axes), np.dtype(np.int32))


@dataclass(frozen=True)
class Channels:
    """Matching int32 tiles of the per-channel tables. They are one allocation."""

    bias: Tile
    multiplier: Tile
    shift: Tile
    b_zero: Tile

    def __getitem__(self, key: slice) -> Self:
        """The same channels of each table."""
        return type(self)(self.bias[key], self.multiplier[key], self.shift[key], self.b_zero[key])

    def free(self) -> None:
        """Return all the tiles."""
        self.bias.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()
