"""Operators that rearrange a value. Axes are the file's, whatever order they lie in."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ... import ops
from ...compiler.staging import as_axis
from ...ir import Shape
from .builder import Clamp, GraphBuilder
from .values import Numbers, Pending, Real, Stored, Value, constant

__all__ = [
    "broadcast",
    "concatenated",
    "depth_to_space",
    "expanded",
    "gathered",
    "indexed",
    "mirrored",
    "moved",
    "padded",
    "reshaped",
    "space_to_depth",
    "split",
    "squeezed",
    "tiled",
    "transposed",
    "without",
]

Move = Callable[[Stored], Stored]


def moved(b: GraphBuilder, x: Value, move: Move) -> Value:
    """Any value after a move that does not depend on what the elements stand for."""
    if isinstance(x, Stored):
        return move(x)
    if isinstance(x, Real):
        return replace(x, stored=move(x.stored))
    if isinstance(x, Pending):
        owner = b.owner

        def compute(*target: Any) -> Stored:
            result = x.compute(*target)
            with b.owned_by(owner):
                return move(result)

        return Pending(move(x.like), compute, x.bounds)
    result = b.arranged(move(constant(b.owner.output, x, Numbers(dtype=x.dtype))))
    return np.asarray(result.tensor.values + np.array(result.numbers.offset, x.dtype))


def transposed(x: Stored, axes: Sequence[int]) -> Stored:
    """`x.transpose(axes)`, which adds no node."""
    wanted = [as_axis(axis, x.shape) for axis in axes]
    if sorted(wanted) != sorted(x.order):
        raise InputError(f"{tuple(axes)} is not an order of {len(x.order)} axes")
    return replace(x, order=tuple(map(wanted.index, x.order)))


def reshaped(b: GraphBuilder, x: Stored, shape: Iterable[int]) -> Stored:
    """`x.reshape(shape)`. Only axes that it joins are brought together."""
    shape = tuple(shape)
    known, size = math.prod(n for n in shape if n != -1), x.tensor.size
    sizes = tuple(size // known if n == -1 and known else n for n in shape)
    if shape.count(-1) > 1 or min(sizes, default=1) < 1 or math.prod(sizes) != size:
        raise InputError(f"a tensor of shape {x.shape} cannot take the shape {shape}")
    if sizes == x.shape:
        return x
    # Each group of axes stays where its longest one lies.
    groups = sorted(
        _groups(x.shape, sizes), key=lambda group: x.place(max(group[0], key=x.shape.__getitem__))
    )
    old, new = ([axis for group in groups for axis in group[side]] for side in (0, 1))
    if old != [axis for axis in x.order if x.shape[axis] > 1]:
        x = b.arranged(x, _with_ones(old, x.shape))
    order = _with_ones(new, sizes)
    return b.apply(ops.Reshape, x, shape=[sizes[axis] for axis in order], order=order)


def expanded(b: GraphBuilder, x: Stored, axes: Sequence[int]) -> Stored:
    """`numpy.expand_dims`."""
    count, sizes = len(x.shape) + len(axes), iter(x.shape)
    new = {as_axis(axis, range(count)) for axis in axes}
    return reshaped(b, x, [1 if axis in new else next(sizes, 0) for axis in range(count)])


def squeezed(b: GraphBuilder, x: Stored, axes: Sequence[int]) -> Stored:
    """Without some axes of one index, or if none is given without all of those."""
    gone = {as_axis(axis, x.shape) for axis in axes}
    kept = [n for axis, n in enumerate(x.shape) if (axis not in gone if gone else n > 1)]
    return reshaped(b, x, kept)


def indexed(b: GraphBuilder, x: Stored, index: Sequence[Any]) -> Stored:
    """`x[index]`, for integers, slices, `...` and `None`."""
    try:
        shape = np.broadcast_to(np.int8(0), x.shape)[tuple(index)].shape
    except (IndexError, ValueError) as error:
        raise InputError(f"it cannot index shape {x.shape}: {error}") from None
    if 0 in shape:
        raise InputError(f"it gives the empty shape {shape}")
    items = [item for item in index if item is not None]
    dots = items.index(...) if ... in items else len(items)
    items[dots : dots + 1] = [slice(None)] * (len(x.shape) - len(items) + items.count(...))
    picks = [range(size)[item] for size, item in zip(x.shape, items, strict=True)]
    picks = [range(each, each + 1) if isinstance(each, int) else each for each in picks]
    forwards = [slice(p.start, p.stop, p.step) if p.step > 0 else slice(None) for p in picks]
    if any(p.step > 0 and len(p) < size for p, size in zip(picks, x.shape, strict=True)):
        x = b.apply(ops.Slice, x, [forwards[axis] for axis in x.order])
    for axis, each in enumerate(picks):
        if each.step < 0:
            x = b.apply(ops.Gather, x, list(each), x.place(axis))
    return reshaped(b, x, shape)


def gathered(b: GraphBuilder, x: Stored, indices: NDArray[Any], axis: int) -> Stored:
    """`numpy.take`, with constant indices."""
    axis = as_axis(axis, x.shape)
    if not indices.ndim:
        return indexed(b, x, [*[slice(None)] * axis, indices.item()])
    picked = b.apply(ops.Gather, x, indices.ravel(), x.place(axis))
    return reshaped(b, picked, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def split(b: GraphBuilder, x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    """Consecutive parts along an axis."""
    axis, made = as_axis(axis, x.shape), dict[Stored, list[Stored]]()

    def parts(whole: Stored) -> list[Stored]:
        if whole not in made:
            outputs = [whole.tensor.like(f"{b.owner.output}.{n}") for n in range(len(sizes))]
            tensors = b.add(ops.Split, whole.tensor, outputs, whole.place(axis), sizes)
            made[whole] = [replace(whole, tensor=tensor) for tensor in tensors]
        return made[whole]

    return [moved(b, x, lambda whole, n=n: parts(whole)[n]) for n in range(len(sizes))]  # type: ignore[misc]


def concatenated(b: GraphBuilder, parts: Sequence[Value], axis: int) -> Value:
    """Integers of one quantisation, or real numbers, one after another along an axis."""
    parts = [part for part in parts if 0 not in part.shape]
    stored = [
        part.stored if isinstance(part, Real) and not part.function else part for part in parts
    ]

    def joined(each: Sequence[Stored]) -> Stored:
        first = max(each, key=lambda part: (not part.tensor.constant, part.tensor.size))
        if any(len(part.shape) != len(first.shape) for part in each):
            raise InputError("its inputs have different numbers of axes")
        tensors = [b.arranged(part, first.order).tensor for part in each]
        place = first.place(as_axis(axis, first.shape))
        (output,) = b.add(ops.Concat, tensors, first.tensor.like(b.owner.output), place)
        return replace(first, tensor=output)

    def compute(numbers: Numbers, clamp: Clamp) -> Stored:
        return b.clamped(joined([b.quantised(part, numbers) for part in parts]), clamp)

    integers = [part for part in stored if isinstance(part, Stored)]
    if any(isinstance(part, Stored) for part in parts):
        numbers = integers[0].numbers
        given = (
            constant(b.owner.output, x, numbers) if isinstance(x, np.ndarray) else x for x in parts
        )
        return joined([b.relabelled(x, numbers) for x in given if isinstance(x, Stored)])
    single = len(integers) == len(parts) and all(each.tensor.axis is None for each in integers)
    if single and len({each.numbers for each in integers}) == 1:
        return Real(joined(integers))
    return b.pending(compute)


def padded(b: GraphBuilder, x: Stored, widths: NDArray[Any], value: int) -> Stored:
    """Within a pair of widths for each axis, which hold one of the graph's values."""
    x, widths = _cropped(b, x, widths)
    # Images that lie as NHWC leave their padding to the convolution that usually follows.
    sides = np.flatnonzero(widths.any(1)).tolist()
    if len(x.shape) == 4 and sides in ([1, 2], [2, 3]):
        channels = 3 if sides == [1, 2] else 1
        x = b.arranged(x, [0, *sides, channels])
    return b.apply(ops.Pad, x, widths[list(x.order)], value) if widths.any() else x


def mirrored(b: GraphBuilder, x: Stored, widths: NDArray[Any], mode: Any) -> Stored:
    """Padded with its own elements, in one of the modes of `numpy.pad`."""
    x, widths = _cropped(b, x, widths)
    for axis, (size, pair) in enumerate(zip(x.shape, widths, strict=True)):
        if pair.any():
            x = gathered(b, x, np.pad(np.arange(size), pair, mode), axis)
    return x


def tiled(b: GraphBuilder, x: Stored, times: Sequence[int]) -> Stored:
    """`numpy.tile`."""
    if len(times) != len(x.shape):
        raise InputError(f"it has {len(times)} counts for {len(x.shape)} axes")
    return b.apply(ops.Repeat, x, [times[axis] for axis in x.order]) if set(times) - {1} else x


def broadcast(b: GraphBuilder, x: Stored, shape: Sequence[int]) -> Stored:
    """Stretched to what it and a shape broadcast to."""
    try:
        whole = np.broadcast_shapes(x.shape, tuple(shape))
    except ValueError:
        raise InputError(f"shapes {x.shape} and {tuple(shape)} do not broadcast") from None
    x = expanded(b, x, range(len(whole) - len(x.shape)))
    return tiled(b, x, [wanted // size for wanted, size in zip(whole, x.shape, strict=True)])


def depth_to_space(b: GraphBuilder, x: Stored, block: int, *, pixels_last: bool = False) -> Stored:
    """NHWC images in which the channels hold a block of pixels: each whole, or each's own last."""
    batch, height, width, channels = _images(x, block, "channels")
    depth = channels // block**2
    sizes = (depth, block, block) if pixels_last else (block, block, depth)
    order = (0, 1, 4, 2, 5, 3) if pixels_last else (0, 1, 3, 2, 4, 5)
    blocks = transposed(reshaped(b, x, (batch, height, width, *sizes)), order)
    return reshaped(b, b.arranged(blocks), (batch, height * block, width * block, depth))


def space_to_depth(b: GraphBuilder, x: Stored, block: int) -> Stored:
    """NHWC images, with each block of pixels as the channels of one."""
    batch, height, width, channels = _images(x, block, "sides")
    sizes = batch, height // block, block, width // block, block, channels
    blocks = transposed(reshaped(b, x, sizes), (0, 1, 3, 2, 4, 5))
    return reshaped(b, b.arranged(blocks), (batch, sizes[1], sizes[3], -1))


def without(order: Sequence[int], axes: Iterable[int]) -> list[int]:
    """An order that has lost some axes, with the others renumbered."""
    kept = sorted(set(order) - set(axes))
    return [kept.index(axis) for axis in order if axis in kept]


def _images(x: Stored, block: int, divided: str) -> Shape:
    if len(x.shape) != 4:
        raise InputError(f"its input has shape {x.shape}, and must be images")
    _, height, width, channels = x.shape
    sizes, divisor = ([channels], block**2) if divided == "channels" else ([height, width], block)
    if block < 1 or any(size % divisor for size in sizes):
        raise InputError(f"blocks of {block}×{block} do not divide the {divided} of its input")
    return x.shape


def _cropped(b: GraphBuilder, x: Stored, widths: NDArray[Any]) -> tuple[Stored, NDArray[Any]]:
    """What negative widths leave, and the other widths."""
    if widths.shape != (len(x.shape), 2):
        raise InputError(f"its padding must have a pair for each of the {len(x.shape)} axes")
    cuts = np.minimum(widths, 0).tolist()
    kept = indexed(b, x, [slice(-before, after or None) for before, after in cuts])
    return kept, np.maximum(widths, 0)


def _groups(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The axes of two shapes that hold the same elements, without those of one index."""
    sides = [list(enumerate(accumulate(shape, mul))) for shape in (old, new)]
    start = 1
    for end in sorted({total for _, total in sides[0]} & {total for _, total in sides[1]} - {1}):
        first, second = (
            [axis for axis, total in side if start < total <= end and shape[axis] > 1]
            for side, shape in zip(sides, (old, new), strict=True)
        )
        yield first, second
        start = end


def _with_ones(order: Sequence[int], shape: Shape) -> list[int]:
    """An order of a shape's longer axes, with each of the others in its own place."""
    longer = iter(order)
    return [axis if size == 1 else next(longer) for axis, size in enumerate(shape)]
