"""Where each element of a view lies: NumPy's strided indexing, with padding at the edges."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div

__all__ = ["Axis", "IndexingError", "Layout"]

_WHOLE = slice(None)


class IndexingError(InputError, IndexError):
    """A view cannot be indexed that way."""


class Axis(NamedTuple):
    """One axis. Its first `before` and its last `after` indices are padding."""

    size: int
    stride: int
    """In bytes or, where two elements share one, in nibbles. So is a layout's offset."""
    before: int = 0
    after: int = 0

    @property
    def padded(self) -> bool:
        """Whether any index is padding."""
        return bool(self.before or self.after)

    def pick(self, indices: range) -> "Axis":
        """The axis that holds only `indices`, which rise."""
        size, start, step = len(indices), indices.start, indices.step
        if not (self.before or self.after):
            return Axis(size, self.stride * step)
        first = min(len(range(start, self.before, step)), size)
        stop = min(len(range(start, self.size - self.after, step)), size)
        return Axis(size, self.stride * step, first, size - max(first, stop))


@dataclass(frozen=True)
class Layout:
    """Index `i` lies at `offset + i[0]*axes[0].stride + ...`, even where it is padding."""

    offset: int
    axes: tuple[Axis, ...]
    blank: bool = False
    """Every element is padding, because an integer index has picked some."""
    repeats: bool = False
    """Several indices may share one element."""

    @classmethod
    def dense(cls, shape: Sequence[int], itemsize: int, alignment: int) -> tuple[Self, int]:
        """A row-major layout whose rows start at multiples of `alignment`, and its bytes."""
        axes: list[Axis] = []
        stride = itemsize
        for size in reversed(shape):
            axes.insert(0, Axis(size, stride))
            stride *= size
            stride += -stride % alignment
        return cls(0, tuple(axes)), stride

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple([axis.size for axis in self.axes])

    @property
    def padded(self) -> bool:
        """Whether any element is padding."""
        return self.blank or any(axis.padded for axis in self.axes)

    def index(self, key: object) -> Self:
        """Apply integers, slices, `...` and `None` as NumPy does."""
        offset, blank, axes = self.offset, self.blank, []
        remaining = iter(self.axes)
        for item in self._spell_out(key):
            if item is None:
                axes.append(Axis(1, 0))
                continue
            axis = next(remaining)
            if item is _WHOLE:
                axes.append(axis)
                continue
            indices = _indices(item, axis.size)
            offset += indices.start * axis.stride
            if isinstance(item, slice):
                axes.append(axis.pick(indices))
            else:
                blank |= axis.pick(indices).padded
        return type(self)(offset, tuple(axes), blank, self.repeats)

    def transpose(self, order: Sequence[int]) -> Self:
        """Put the axes in `order`."""
        positions = self._positions(order)
        if len(positions) != len(self.axes):
            raise InputError(f"{tuple(order)} is not an order of {len(self.axes)} axes")
        return replace(self, axes=tuple(self.axes[position] for position in positions))

    def reshape(self, shape: Sequence[int]) -> Self:
        """The same elements in row-major order, where strides can express that."""
        if self.padded:
            raise InputError("a padded view cannot be reshaped: reshape it first")
        model = as_strided(np.empty(1, np.int8), self.shape, [axis.stride for axis in self.axes])
        try:
            strides = model.reshape(shape, copy=False).strides
        except ValueError:
            raise InputError(
                f"a view of shape {self.shape} and strides {model.strides} cannot take the shape "
                f"{tuple(shape)} without a copy"
            ) from None
        return replace(self, axes=tuple(map(Axis, shape, strides)))

    def pad(self, widths: Sequence[Sequence[int]]) -> Self:
        """Add padding before and after each axis."""
        offset, axes = self.offset, []
        for axis, (before, after) in zip(self.axes, widths, strict=True):
            offset -= before * axis.stride
            size = before + axis.size + after
            axes.append(Axis(size, axis.stride, axis.before + before, axis.after + after))
        return replace(self, offset=offset, axes=tuple(axes))

    def windows(self, sizes: Sequence[int], along: Sequence[int]) -> Self:
        """Slide a window along some axes. Its own axes come last."""
        if len(sizes) != len(along):
            raise InputError(f"a window of shape {tuple(sizes)} cannot slide along {tuple(along)}")
        axes, added = list(self.axes), []
        for size, position in zip(sizes, self._positions(along), strict=True):
            axis = axes[position]
            if axis.padded:
                raise InputError(
                    "a window cannot slide along a padded axis: load the padded view into a "
                    "tile, and take the tile's windows"
                )
            if not 1 <= size <= axis.size:
                raise InputError(f"a window of {size} does not fit an axis of {axis.size}")
            axes[position] = Axis(axis.size - size + 1, axis.stride)
            added.append(Axis(size, axis.stride))
        return replace(self, axes=(*axes, *added), repeats=True)

    def broadcast(self, shape: Sequence[int]) -> Self:
        """Stretch to `shape` by NumPy's rules."""
        given = [Axis(1, 0)] * (len(shape) - len(self.axes)) + list(self.axes)
        pairs = list(zip(given, shape, strict=False))
        if len(given) > len(shape) or any(axis.size not in (1, size) for axis, size in pairs):
            raise InputError(f"shape {self.shape} does not broadcast to {tuple(shape)}")
        axes = (
            axis if axis.size == size else Axis(size, 0, before=size if axis.padded else 0)
            for axis, size in pairs
        )
        return replace(self, axes=tuple(axes), repeats=True)

    def paired(self) -> Self:
        """The bytes that hold a layout of nibbles, whose last axis must run along them."""
        *outer, (size, stride, before, after) = self.axes or [Axis(1, 1)]
        edges = [self.offset, before, *(axis.stride for axis in outer if axis.size > 1)]
        if after:
            edges.append(size - after)
        if (size > 1 and stride != 1) or any(edge % 2 for edge in edges):
            raise InputError(
                "int4 has two elements to a byte: each row must be contiguous and start at a "
                "byte, as must any padding in it"
            )
        axes = [axis._replace(stride=axis.stride // 2) for axis in outer]
        axes.append(Axis(ceil_div(size, 2), 1, before // 2, ceil_div(after, 2)))
        return replace(self, offset=self.offset // 2, axes=tuple(axes))

    def _spell_out(self, key: object) -> list[Any]:
        """An index with one item for each axis, besides its `None`s."""
        items = list(key) if isinstance(key, tuple) else [key]
        dots = [position for position, item in enumerate(items) if item is ...]
        missing = len(self.axes) - sum(item is not None for item in items) + len(dots)
        if missing < 0 or len(dots) > 1:
            raise IndexingError(f"{key!r} is too many indices for shape {self.shape}")
        position = dots[0] if dots else len(items)
        items[position : position + 1] = [_WHOLE] * missing
        return items

    def _positions(self, axes: Sequence[int]) -> list[int]:
        positions = [_indices(axis, len(self.axes)).start for axis in axes]
        if len(set(positions)) != len(positions):
            raise InputError(f"{tuple(axes)} names an axis twice")
        return positions


def _indices(item: Any, size: int) -> range:
    """The rising indices that an integer or a slice picks from `range(size)`."""
    try:
        if isinstance(item, slice):
            picked = range(size)[item]
        elif not isinstance(item, bool):
            start = range(size)[operator.index(item)]
            picked = range(start, start + 1)
        else:
            raise TypeError
    except IndexError:
        raise IndexingError(f"index {item} is out of range for size {size}") from None
    except (TypeError, ValueError):
        raise IndexingError(
            f"{item!r} is not an index of a view: use integers, slices, ... and None"
        ) from None
    if picked.step < 0:
        raise IndexingError(f"{item!r} steps backwards, which the device cannot")
    return picked
