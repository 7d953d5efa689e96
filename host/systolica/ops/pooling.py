"""Max and average pooling of int8 NHWC views, on the vector engine, bit for bit as LiteRT's."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Space

from ..compiler.builder import ProgramBuilder
from ..compiler.op import Op, register
from ..compiler.schedule.shapes import Pair
from ..compiler.staging import Stage, blocks, fitted, length_of, sum_bytes
from ..ir import Node, Shape, Tensor, check_same_numbers
from ..runtime.memory.views import Buffer, Tile
from .joining import Pad
from .windows import Windowed, check_images, describe_window

__all__ = ["AveragePool", "MaxPool", "Pool"]


_BLOCK_ELEMENTS = 16_384
"""Of the input. Few enough for loads, and the next operator, to overlap the blocks."""

_MAX_SUM = 1 << 28
"""The largest sum whose mean a 31-bit multiplier gives exactly."""


@dataclass(frozen=True, eq=False)
class Pool(Windowed):
    """One value for each window of each channel. Padding is no part of any window."""

    window: Pair

    @property
    def shape(self) -> str:
        return describe_window(self.x.shape, self.window, self.stride)

    def check(self) -> Shape:
        self.expect(np.int8, self.x, self.output)
        self._check_clamp()
        check_images(self.x)
        check_same_numbers(self.x, self.output)
        channels = self.x.shape[-1]
        conv = self._slide(channels, self.window, (1, 1), channels)
        vars(self).update(window=conv.kernel)
        if any(max(pad) >= size for pad, size in zip(conv.padding, conv.kernel, strict=True)):
            raise InputError(f"padding = {conv.padding} leaves a window of {conv.kernel} empty")
        return conv.batch, *conv.output, channels

    @property
    def parallel_axes(self) -> Sequence[int]:
        return 0, 3

    def cycles(self, config: Config) -> int:
        return self.output.size * math.prod(self.window) // max(config.vector_group, 1)

    def _pooled(self, x: NDArray[Any], reduce: Callable[..., Any]) -> NDArray[Any]:
        for axis, window, stride, (before, _) in zip(
            (1, 2), self.window, self.stride, self.padding, strict=True
        ):
            lines = np.moveaxis(x, axis, 0)
            starts = np.arange(self.output.shape[axis]) * stride - before
            x = np.stack([reduce(lines[max(at, 0) : at + window], axis=0) for at in starts], axis)
        return x


@register
class MaxPool(Pool):
    """The largest element of each window."""

    def simplified(self, producers: Mapping[Tensor, Node]) -> Op | None:
        """Padding that holds the lowest value changes no maximum, so it need not exist."""
        pad = producers.get(self.x)
        if isinstance(pad, Pad) and (around := pad.around_images(-128)):
            padding = np.add(self.padding, around)
            if (padding.max(1) < self.window).all():
                return replace(self, x=pad.x, padding=padding.tolist())
        return None

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(np.clip(self._pooled(inputs[0], np.max), *self.clamp))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        _pool(core, y, x, self, "max")


@register
@dataclass(frozen=True, eq=False)
class AveragePool(Pool):
    """The mean of each window's stored elements. Ties go away from 0, or else up."""

    ties_up: bool = field(default=False, kw_only=True)

    @property
    def _origin(self) -> int:
        """The stored value that ties go away from."""
        return -128 if self.ties_up else 0

    def reference(self, *inputs: Any) -> NDArray[Any]:
        x = inputs[0] - self._origin
        sums, counts = (self._pooled(each, np.sum) for each in (x, np.ones_like(x[:1, ..., :1])))
        means = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
        return np.asarray(np.clip(means + self._origin, *self.clamp))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        _pool(core, y, x, self, "average", self._origin)


class _Run(NamedTuple):
    """Outputs along one axis of the image, whose windows hold equally many of its pixels."""

    first: int
    outputs: int
    start: int
    """The first pixel of the first window."""
    taps: int
    stride: int

    def pixels(self, outputs: slice, taps: slice) -> slice:
        """Those that some taps of some of the outputs read."""
        start = self.start + outputs.start * self.stride + taps.start
        return slice(start, self.start + (outputs.stop - 1) * self.stride + taps.stop)

    def results(self, outputs: slice) -> slice:
        """Where some of the outputs go."""
        return slice(self.first + outputs.start, self.first + outputs.stop)


def _pool(
    core: ProgramBuilder,
    y: Buffer | Tile,
    x: Buffer | Tile,
    node: Pool,
    kind: Literal["max", "average"],
    origin: int = 0,
) -> None:
    """Enqueue the pooling of `x` into `y`.

    Padding is no part of any window, so a mean at the edge has fewer terms. Its ties go away from
    `origin`.
    """
    stride, clamp = node.stride, node.clamp
    axes = zip(x.shape[1:3], y.shape[1:3], node.window, stride, node.padding, strict=True)
    runs = [list(_runs(*axis)) for axis in axes]
    high, wide = (max(run.taps for run in each) for each in runs)
    if kind == "average" and high * wide > (most := _MAX_SUM // (128 - origin)):
        raise InputError(f"a mean may have {most:,} terms, not {high}×{wide}")
    scratch, sums = core.available(Space.SCRATCHPAD), core.available(Space.ACCUMULATOR)

    def read(block: list[int]) -> int:
        """The elements of `x` that a block reads. Its axes are those of `y`, and then its taps."""
        images, *outputs, channels = block[:4]
        sides = zip(outputs, stride, block[4:], strict=True)
        return images * math.prod((n - 1) * step + taps for n, step, taps in sides) * channels

    def fits(block: list[int]) -> bool:
        shape = block[:4]
        staged = Stage.room(core, x, read(block)) + Stage.room(core, y, math.prod(shape))
        small = read(block) <= _BLOCK_ELEMENTS
        return small and staged <= scratch and sum_bytes(core, [2, *shape]) <= sums

    # A window is cut only once a block is a single pixel, with one row of sums.
    cuts = (0, 1), (1, 1), (2, 1), (3, core.config.cols), (4, 1), (5, 1), (3, 1)
    block = fitted((*y.shape, high, wide), fits, cuts)
    shape, taps = block[:4], block[4:]
    source = Stage(core, x, read(block))
    result = Stage(core, y, math.prod(shape), apart=True)
    partials = core.accumulator([2, *shape])

    for down, across in itertools.product(*runs):
        for b, rows, columns, c in blocks(
            (y.shape[0], down.outputs, across.outputs, y.shape[3]), shape
        ):
            pieces = (
                _windows(
                    source.read((b, down.pixels(rows, r), across.pixels(columns, s), c)),
                    (r, s),
                    stride,
                )
                for r, s in blocks((down.taps, across.taps), taps)
            )
            with result.writing((b, down.results(rows), across.results(columns), c)) as tile:
                if kind == "max" and down.taps <= taps[0] and across.taps <= taps[1]:
                    core.stream.vector(tile, next(pieces), clamp=clamp, reduce="max", axis=(4, 5))
                    continue
                total = _reduce(
                    core, partials[(..., *map(slice, tile.shape))], pieces, kind, origin
                )
                count = down.taps * across.taps if kind == "average" else 1
                core.stream.vector(tile, total, clamp=clamp, **_division(count, origin))


def _runs(size: int, outputs: int, window: int, stride: int, padding: Pair) -> Iterator[_Run]:
    """One for all the windows that lie within the image, and one for each of the others."""
    first = 0
    while first < outputs:
        start = first * stride - padding[0]
        inside = 0 <= start <= size - window
        count = min((size - window - start) // stride + 1, outputs - first) if inside else 1
        yield _Run(first, count, max(start, 0), min(start + window, size) - max(start, 0), stride)
        first += count


def _windows(tile: Tile, taps: Sequence[slice], stride: Pair) -> Tile:
    windows = tile.windows(list(map(length_of, taps)), axis=(1, 2))
    return windows[:, :: stride[0], :: stride[1]]


def _reduce(
    core: ProgramBuilder, partials: Tile, pieces: Iterator[Tile], kind: str, origin: int
) -> Tile:
    """The sum or the maximum over all pieces of the windows, in the first of two `partials`."""
    total, part = partials[0], partials[1]
    reduce, combine = ("max", "max") if kind == "max" else ("sum", "add")
    for number, piece in enumerate(pieces):
        core.stream.vector(
            part if number else total, piece, a_zero=origin, reduce=reduce, axis=(4, 5)
        )
        if number:
            core.stream.vector(total, total, part, combine)
    return total


def _division(count: int, origin: int) -> dict[str, Any]:
    """The rescale that divides a sum of `count` distances from `origin` exactly, with ties away."""
    shift = (2 * (128 - origin) * count**2).bit_length()
    return {"multiplier": 2**shift // count + 1, "shift": shift, "zero_point": origin}
