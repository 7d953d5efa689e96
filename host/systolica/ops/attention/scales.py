"""Attention's scales as integers and tables.

A block of keys is weighed against a *reference* score of its own, which lies on a coarse grid. It
is the block's best score, but at most `depth` points of the grid below the best score so far. The
sums and the total of the earlier blocks *fade* to each new reference, which may also enlarge them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ...runtime.arrays import as_real
from ..fixed_point import fixed_point
from .problem import MAX_KEYS

__all__ = ["FADE_BITS", "TOTAL_BITS", "Scales"]

FADE_BITS = 25
"""The fraction bits of a fade, which leave room for `_MOST_GAIN`."""
TOTAL_BITS = 7
"""Those of a total, which so has the range of a sum of weighted values."""

_PEAK = 255
"""The first byte of the largest weight."""
_STEPS = {8: 1 / 40, 16: 1 / 24}
"""By a weight's bits, the finest step of a score with which it falls to 0 within a table."""
_GRID = 1 / 12
_WIDEST_GRID = 1 << 24
_MOST_GAIN, _MOST_DEPTH = 32, 64

_RECIPROCAL_SHIFT = 44
"""A total is nearly `_PEAK << TOTAL_BITS` or more, and at most halved, so its reciprocal fits."""

_OUT_SCALES = 2.0**-10, 2.0**32
"""Below the first every result is 0, and above the second every other result saturates."""


@dataclass(frozen=True, eq=False)
class Scales:
    """The constants of the integer algorithm. Each multiplier is divided by 2 to its shift."""

    score_multiplier: int
    """From the sums of `q @ k.T` to the steps that index `weights`."""
    score_shift: int
    weights: NDArray[np.uint8]
    """That of a key whose score is so many steps, less `lead`, below the reference."""
    fades: NDArray[np.int32]
    """That for a reference which rises by so many points of the grid, less `depth`."""
    total_multiplier: int
    """The total is multiplied by this, which divides by the mantissa of `out_scale`."""
    total_shift: int
    reciprocal_shift: int
    result_shift: int
    low_weights: NDArray[np.uint8] | None = None
    """The second byte of each of `weights`, if those have 16 bits."""
    grid: int = 1
    """The distance of its points, in sums of `q @ k.T`."""
    lead: int = 0
    """The steps by which a score may exceed the nearest point of the grid."""
    depth: int = 0

    @classmethod
    def of(cls, score_scale: float, out_scale: float, keys: int, weight_bits: int = 8) -> Self:
        """Those for `out_scale * softmax(score_scale * q @ k.T) @ v` over so many keys."""
        score_scale = min(as_real("score_scale", score_scale), LOOKUP_ENTRIES)
        out_scale = float(np.clip(as_real("out_scale", out_scale), *_OUT_SCALES))
        entries = np.arange(LOOKUP_ENTRIES)
        # Scores that are coarser than the finest step index the table as they are.
        step = max(score_scale, _STEPS[weight_bits])
        grid = math.ceil(min(_GRID / score_scale, _WIDEST_GRID))
        lead = math.ceil(grid // 2 * score_scale / step)
        # A score at the reference has a whole first byte, so equal scores give an exact mean.
        powers = math.floor(_PEAK * math.exp(-step * lead)) * np.exp(-step * (entries - lead))
        weights = np.rint(powers * 2 ** (weight_bits - 8)).astype(np.uint16)
        # Enlarged by this much, the sums of as many keys as there are still fit int32.
        gain = 1 if weight_bits == 16 else min(MAX_KEYS / keys, _MOST_GAIN)
        depth = math.floor(min(math.log(gain) / (grid * score_scale), _MOST_DEPTH))
        fades = np.rint(np.exp(-grid * score_scale * (entries - depth)) * 2**FADE_BITS)
        weights[-1] = fades[-1] = 0
        exponent = math.floor(math.log2(out_scale))
        factors = [score_scale / step, 2.0**exponent / out_scale]
        multipliers, shifts = (each.tolist() for each in fixed_point(factors))
        return cls(
            score_multiplier=multipliers[0],
            score_shift=shifts[0],
            weights=(weights >> weight_bits - 8).astype(np.uint8),
            fades=fades.astype(np.int32),
            total_multiplier=multipliers[1],
            total_shift=shifts[1],
            reciprocal_shift=_RECIPROCAL_SHIFT,
            result_shift=_RECIPROCAL_SHIFT - TOTAL_BITS - exponent,
            low_weights=weights.astype(np.uint8) if weight_bits == 16 else None,
            grid=grid,
            lead=lead,
            depth=depth,
        )

    @property
    def tables(self) -> NDArray[np.uint8]:
        """That of each byte of a weight, from the highest."""
        return np.stack([each for each in (self.weights, self.low_weights) if each is not None])

    @cached_property
    def to_grid(self) -> dict[str, Any]:
        """The `multiplier` and the `shift` from a score to the nearest point of the grid."""
        multiplier, shift = fixed_point(1 / self.grid)
        return {"multiplier": int(multiplier), "shift": int(shift)}
