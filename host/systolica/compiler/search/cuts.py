"""The ways to cut an axis into blocks of unequal sizes, and to change such a cut a little."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from systolica_hw.spec.geometry import ceil_div

__all__ = ["Axis", "Cut"]

Cut = tuple[int, ...]
"""The size of each block."""

_COUNTS = 1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 64
_FALLS = 1.0, 0.6, 0.3
"""A last block's size, as a share of the first."""


class Axis(NamedTuple):
    """An axis, whose blocks must start at multiples of `unit`."""

    name: str
    size: int
    unit: int

    @property
    def units(self) -> int:
        """The most blocks."""
        return ceil_div(self.size, self.unit)

    def even(self, size: int) -> Cut:
        """Blocks of about one size, but not too many of them."""
        return self.ramp(min(max(round(self.size / size), 1), _COUNTS[-1]))

    def ramp(self, count: int, fall: float = 1.0) -> Cut:
        """At most so many blocks, which shrink evenly until the last is `fall` of the first."""
        return _ramp(self, min(count, self.units), fall)

    def ramps(self) -> Iterator[Cut]:
        """Even and falling cuts, from a single block to many."""
        counts = (count for count in _COUNTS if count < 2 * self.units)
        return (self.ramp(count, fall) for count in counts for fall in _FALLS[::2])

    def changes(self, cut: Cut) -> Iterator[Cut]:
        """Cuts near another. The first and last blocks matter most, as nothing overlaps them."""
        count, ends = len(cut), list(itertools.accumulate(cut))[:-1]
        for blocks in (count - 1, count + 1, count, count * 2 // 3, count * 3 // 2):
            yield from (self.ramp(max(blocks, 1), fall) for fall in _FALLS)
        for share in (1 / 2, 1 / 4):
            yield self._ending([*ends, cut[0] * share])
            yield self._ending([*ends, self.size - cut[-1] * share])
        step = max(self.unit, self.size // count // 6)
        for at in dict.fromkeys(
            x for x in (0, count - 2, 1, count - 3, count // 2) if 0 <= x < count - 1
        ):
            yield self._ending(ends[:at] + ends[at + 1 :])
            for shift in (step, -step):
                # One end moves alone, or with all on one side of it, which spreads the change.
                yield self._ending([*ends[:at], ends[at] + shift, *ends[at + 1 :]])
                yield self._ending([*ends[:at], *(end + shift for end in ends[at:])])

    def _ending(self, ends: Iterable[float]) -> Cut:
        """The blocks that end as near as they can to some places."""
        unit, size = self.unit, self.size
        places = {int(end / unit + 0.5) * unit for end in ends}
        ordered = [0, *sorted(place for place in places if 0 < place < size), size]
        return tuple([stop - start for start, stop in itertools.pairwise(ordered)])


@functools.lru_cache(maxsize=1024)
def _ramp(axis: Axis, count: int, fall: float) -> Cut:
    shares = [1 - (1 - fall) * number / max(count - 1, 1) for number in range(count)]
    scale = axis.size / sum(shares)
    return axis._ending(scale * end for end in itertools.accumulate(shares[:-1]))
