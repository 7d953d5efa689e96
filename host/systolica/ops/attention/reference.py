"""What attention must give, bit for bit, in NumPy and on whole arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.vector_arithmetic import inverse
from ..fixed_point import rounded
from .problem import FADE_BITS, Scales

__all__ = ["reference_attention"]

Array = NDArray[Any]


def reference_attention(
    q: Array, k: Array, v: Array, scales: Scales, key_block: int, *, causal: bool
) -> NDArray[np.int8]:
    """Attention that takes `key_block` keys at a time. No other blocking changes the result."""
    heads = zip(q, k, v, strict=True)
    return np.stack([_head(*head, scales, key_block, causal) for head in heads])


def _head(q: Array, k: Array, v: Array, scales: Scales, key_block: int, causal: bool) -> Array:
    def steps(scores: Array) -> Array:
        return rounded(scores * scales.score_multiplier, scales.score_shift)

    exps, fades = scales.weights.astype(np.int64), scales.fades.astype(np.int64)
    last_seen = np.arange(len(q))[:, None] + len(k) - (len(q) if causal else 1)
    top = _product(q, k[:1].T)
    total, mixed = np.zeros_like(top), np.zeros_like(top)
    for start in range(0, len(k), key_block):
        block = slice(start, start + key_block)
        scores, seen = _product(q, k[block].T), np.arange(len(k))[block] <= last_seen
        earlier, top = top, np.where(seen, np.maximum(scores, top), top).max(-1, keepdims=True)
        fade = fades[np.minimum(steps(top) - steps(earlier), 255)]
        weights = np.where(seen, exps[np.clip(steps(top - scores), 0, 255)], 0)
        added = rounded(weights * scales.total_multiplier, scales.total_shift).sum(
            -1, keepdims=True
        )
        total = rounded(total * fade, FADE_BITS) + added
        mixed = rounded(mixed * fade, FADE_BITS) + _product(weights, v[block])
    share = inverse(total, scales.reciprocal_shift, root=False)
    return np.asarray(np.clip(rounded(mixed * share, scales.result_shift), -128, 127), np.int8)


def _product(a: Array, b: Array) -> Array:
    """Exact, as no sum comes near 2**53."""
    return np.asarray(a.astype(np.float64) @ b.astype(np.float64), np.int64)
