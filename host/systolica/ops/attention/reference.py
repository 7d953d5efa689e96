"""What attention must give, bit for bit, in NumPy and on whole arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.vector_arithmetic import inverse
from ..fixed_point import rounded, rounded_once
from .scales import FADE_BITS, TOTAL_BITS, Scales

__all__ = ["reference_head"]

Array = NDArray[Any]


def reference_head(
    q: Array, k: Array, v: Array, scales: Scales, key_block: int, *, causal: bool
) -> Array:
    """One head, before it saturates. Of all blocking, only `key_block` changes the result."""
    tables, fades = scales.tables.astype(np.int64), scales.fades.astype(np.int64)
    last_seen = np.arange(len(q))[:, None] + len(k) - (len(q) if causal else 1)
    # A column of ones gives the total.
    v = np.pad(v, [(0, 0), (0, 1)], constant_values=1 << TOTAL_BITS)
    sums = np.zeros((len(tables), len(q), v.shape[1]), np.int64)
    best = reference = rounded_once(_product(q, k[:1].T), **scales.to_grid)
    for start in range(0, len(k), key_block):
        block = slice(start, start + key_block)
        scores, seen = _product(q, k[block].T), np.arange(len(k))[block] <= last_seen
        top = np.where(seen, scores, scores[:, :1]).max(-1, keepdims=True)
        top, sees = rounded_once(top, **scales.to_grid), seen[:, :1]
        earlier = reference
        reference = np.where(sees, np.maximum(top, best - scales.depth), earlier)
        best = np.maximum(best, top)
        below = reference * scales.grid - scores
        steps = rounded_once(below, scales.score_multiplier, scales.score_shift) + scales.lead
        weights = np.where(seen, tables[:, np.clip(steps, 0, 255)], 0)
        fade = fades[np.clip(reference - earlier + scales.depth, 0, 255)]
        sums = rounded(sums * fade, FADE_BITS) + _product(weights, v[block])
    mixed, total = np.split(sums[0] + rounded(sums[1:], 8).sum(0), [-1], axis=-1)
    total = rounded_once(total, scales.total_multiplier, scales.total_shift)
    share = inverse(total, scales.reciprocal_shift, root=False)
    return rounded(mixed * share, scales.result_shift)


def _product(a: Array, b: Array) -> Array:
    """Exact, as no sum comes near 2**53."""
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64), np.int64)
