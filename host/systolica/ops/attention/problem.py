"""What attention is asked to compute: its sizes, and its scales as integers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ...runtime.arrays import as_real
from ..fixed_point import fixed_point

__all__ = ["FADE_BITS", "Problem", "Scales"]

FADE_BITS = 30
"""The fraction bits of the factor by which earlier keys fade when the maximum rises."""

_PEAK = 255
"""The weight of a query's best key."""
_STEP = 1 / 40
"""The finest step of a score with which a weight has fallen to 0 by the end of its table."""

# Beyond these, a sum of weighted values or the difference of two scores may not fit int32.
_MAX_KEYS, _MAX_DIM = 65_536, 65_536

_OUT_SCALES = 2.0**-10, 2.0**32
"""Below the first every result is 0, and above the second every other result saturates."""


@dataclass(frozen=True)
class Problem:
    """The sizes. With `causal`, the last query sees every key, and each earlier one a key less."""

    heads: int
    queries: int
    keys: int
    dim: int
    value_dim: int
    causal: bool = False

    @classmethod
    def of(cls, q: Sequence[int], k: Sequence[int], v: Sequence[int], causal: bool) -> Self:
        """That of operands of these shapes, if it can be computed."""
        for name, shape in {"q": q, "k": k, "v": v}.items():
            if len(shape) != 3 or 0 in shape:
                raise InputError(
                    f"{name} has shape {shape}: it must be [heads, seq, dim], with no empty axis"
                )
        (heads, queries, dim), keys = q, k[1]
        if (k[0], k[2]) != (heads, dim):
            raise InputError(f"q has shape {q} and k {k}: their heads and dim must be equal")
        if k[:2] != v[:2]:
            raise InputError(f"k has shape {k} and v {v}: their heads and seq must be equal")
        if not isinstance(causal, bool | np.bool_):
            raise InputError(f"causal = {causal!r} is not allowed: it must be True or False")
        if causal and queries > keys:
            raise InputError(
                f"causal attention of {queries:,} queries needs at least as many keys, not "
                f"{keys:,}: the first queries would see none"
            )
        if keys > _MAX_KEYS or dim > _MAX_DIM:
            raise InputError(
                f"sums over {keys:,} keys of dim {dim:,} may not fit int32: the most are "
                f"{_MAX_KEYS:,} keys and a dim of {_MAX_DIM:,}"
            )
        return cls(heads, queries, keys, dim, v[2], bool(causal))

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """Those of q, k, v and the result."""
        rows = self.queries, self.keys, self.keys, self.queries
        dims = self.dim, self.dim, self.value_dim, self.value_dim
        return [(self.heads, *matrix) for matrix in zip(rows, dims, strict=True)]

    @property
    def macs(self) -> int:
        """Those of both products, for each query and each key that it sees."""
        hidden = self.queries * (self.queries - 1) // 2 if self.causal else 0
        return self.heads * (self.queries * self.keys - hidden) * (self.dim + self.value_dim)

    def seen(self, query: int) -> int:
        """How many keys a query sees, from the first."""
        return self.keys - (self.queries - 1 - query) if self.causal else self.keys


@dataclass(frozen=True, eq=False)
class Scales:
    """The constants of the integer algorithm. Each multiplier is divided by 2 to its shift."""

    score_multiplier: int
    """From the sums of `q @ k.T` to the steps that index both tables."""
    score_shift: int
    weights: NDArray[np.uint8]
    """That of a key whose score is so many steps below the best."""
    fades: NDArray[np.int32]
    """The same exponential, with `FADE_BITS`."""
    total_multiplier: int
    """Weights are summed times this, which divides by `out_scale` at no cost."""
    total_shift: int
    reciprocal_shift: int
    result_shift: int

    @classmethod
    def of(cls, score_scale: float, out_scale: float, keys: int) -> Self:
        """Those for `out_scale * softmax(score_scale * q @ k.T) @ v` over so many keys."""
        score_scale = min(as_real("score_scale", score_scale), LOOKUP_ENTRIES)
        out_scale = float(np.clip(as_real("out_scale", out_scale), *_OUT_SCALES))
        # Scores that are coarser than the finest step index the tables as they are.
        step = max(score_scale, _STEP)
        powers = np.exp(-step * np.arange(LOOKUP_ENTRIES))
        powers[-1] = 0
        # A weight counts `2**exponent / out_scale` in a total, as much as int32 has room for.
        exponent = math.floor(math.log2(out_scale * 2**31 / ((_PEAK + 1) * keys)))
        unit = 2.0**exponent / out_scale
        reciprocal_shift = 30 + math.floor(math.log2(_PEAK * unit))
        multipliers, shifts = (x.tolist() for x in fixed_point([score_scale / step, unit]))
        return cls(
            score_multiplier=multipliers[0],
            score_shift=shifts[0],
            weights=np.rint(powers * _PEAK).astype(np.uint8),
            fades=np.rint(powers * 2**FADE_BITS).astype(np.int32),
            total_multiplier=multipliers[1],
            total_shift=shifts[1],
            reciprocal_shift=reciprocal_shift,
            result_shift=reciprocal_shift - exponent,
        )
