"""The results that a device must match, computed with none of the device's code.

NumPy multiplies integers without BLAS, a hundred times slower than floats. In float64 the sum of
a block's products of 16-bit integers is exact, in whatever order it is added.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from systolica_hw.support import progress

__all__ = ["reference_conv2d", "reference_matmul"]

Pair = tuple[int, int]

_BLOCK = 1024
"""The side of the blocks that are multiplied, which bounds the copies in float64."""

_BLOCK_ELEMENTS = 1 << 22
"""Likewise, of the windows that are gathered at once."""


def reference_matmul(
    a: NDArray[Any], b: NDArray[Any], dtype: DTypeLike = np.int32
) -> tuple[NDArray[Any], int]:
    """`a @ b` in int32, int64 or float64, and the number of its elements that wrapped."""
    vectors = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    a, b = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    batch, m, n = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
    c, wrapped = np.zeros((*batch, m, n), dtype), 0
    if a.size and b.size:
        a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
        with progress.task("Checking against NumPy", c.size) as task:
            for index, rows, columns in product(np.ndindex(batch), _blocks(m), _blocks(n)):
                sums = _sums(a[index][rows], b[index][:, columns], dtype)
                wrapped += _narrow(c[index][rows, columns], sums)
                task.advance(sums.size)
    return c.squeeze(vectors), wrapped


def reference_conv2d(
    x: NDArray[Any],
    w: NDArray[Any],
    stride: Pair,
    padding: tuple[Pair, Pair],
    dilation: Pair,
    dtype: DTypeLike = np.int32,
) -> tuple[NDArray[Any], int]:
    """NHWC images by OHWI filters in `dtype`, and the number of elements that wrapped.

    The filters' depth decides the groups.
    """
    filters, *kernel, depth = w.shape
    groups = x.shape[-1] // depth
    weights = w.reshape(groups, filters // groups, -1).mT
    axes = zip(x.shape[1:3], kernel, stride, padding, dilation, strict=True)
    rows, columns = (_taps(*axis) for axis in axes)
    pixels = len(x), len(rows), len(columns)
    # One row and one column of zeros stand for all the padding, however wide that is.
    x = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)]).reshape(
        len(x), x.shape[1] + 1, -1, groups, depth
    )
    y, wrapped = np.empty((math.prod(pixels), filters), dtype), 0
    count = max(_BLOCK_ELEMENTS // max(groups * w[0].size, filters), 1)
    with progress.task("Checking against NumPy", len(y)) as task:
        for block in _blocks(len(y), count):
            image, row, column = np.unravel_index(np.arange(*block.indices(len(y))), pixels)
            windows = x[image[:, None, None], rows[row, :, None], columns[column, None]]
            terms = np.moveaxis(windows, 3, 0).reshape(groups, len(image), -1)
            sums = _sums(terms, weights, dtype).swapaxes(0, 1).reshape(-1, filters)
            wrapped += _narrow(y[block], sums)
            task.advance(len(sums))
    return y.reshape(*pixels, filters), wrapped


def _taps(size: int, kernel: int, stride: int, padding: Pair, dilation: int) -> NDArray[Any]:
    """Along one axis, the pixel that each tap of each window sees, or `size` for padding."""
    starts = np.arange(-padding[0], size + padding[1] - (kernel - 1) * dilation, stride)
    seen = starts[:, None] + np.arange(kernel) * dilation
    return np.where((seen >= 0) & (seen < size), seen, size)


def _sums(a: NDArray[Any], b: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """`a @ b` in the 64-bit type of the same kind as `dtype`."""
    sums = np.zeros((*a.shape[:-1], b.shape[-1]), f"{np.dtype(dtype).kind}8")
    for part in _blocks(a.shape[-1]):
        block = a[..., part].astype(np.float64) @ b[..., part, :].astype(np.float64)
        sums += block.astype(sums.dtype, copy=False)
    return sums


def _narrow(destination: NDArray[Any], sums: NDArray[Any]) -> int:
    """Copy sums, and count those that wrap."""
    destination[...] = sums
    return 0 if destination.dtype == sums.dtype else int(np.count_nonzero(destination != sums))


def _blocks(size: int, block: int = _BLOCK) -> list[slice]:
    return [slice(start, start + block) for start in range(0, size, block)]
