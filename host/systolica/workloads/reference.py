"""The product that a device must match, computed with none of the device's code."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_sim import progress

__all__ = ["reference_matmul"]

_BLOCK = 1024
"""The side of the blocks that are multiplied, which bounds the copies in float64."""


def reference_matmul(a: NDArray[np.int8], b: NDArray[np.int8]) -> tuple[NDArray[np.int32], int]:
    """`a @ b` wrapped to int32, and the number of its elements that wrapped.

    NumPy multiplies integers without BLAS, a hundred times slower than floats. In float64 every
    sum of up to 2**39 products of int8 is exact, in whatever order it is added.
    """
    vectors = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    a, b = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    batch, m, n = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
    c, wrapped = np.zeros((*batch, m, n), np.int32), 0
    if a.size and b.size:
        a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
        with progress.task("Checking against NumPy", c.size) as task:
            for index, rows, columns in product(np.ndindex(batch), _blocks(m), _blocks(n)):
                sums = _exact(a[index][rows], b[index][:, columns])
                c[index][rows, columns] = narrow = sums.astype(np.int32)
                wrapped += int(np.count_nonzero(narrow != sums))
                task.advance(sums.size)
    return c.squeeze(vectors), wrapped


def _exact(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.int64]:
    sums = np.zeros((len(a), b.shape[1]))
    for part in _blocks(len(b)):
        sums += a[:, part].astype(np.float64) @ b[part].astype(np.float64)
    return sums.astype(np.int64)


def _blocks(size: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)]
