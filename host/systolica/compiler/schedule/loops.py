"""A schedule's loops, each of which cuts an axis into blocks."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

__all__ = ["CORE", "Loop", "block_sizes"]

CORE = "core"
"""The first loop that `bind` makes. The others are `core.1`, `core.2`, ..."""


@dataclass(frozen=True)
class Loop:
    """Cuts what the loops around it leave of `axis` into blocks of `sizes`, whose last repeats."""

    name: str
    axis: str
    sizes: tuple[int, ...]

    @property
    def bound(self) -> bool:
        """Whether its blocks go to different cores."""
        return self.name.partition(".")[0] == CORE

    def count(self, extent: int) -> int:
        """The blocks in `extent` indices."""
        return sum(_tally((self.sizes,), extent).values())

    def block(self, indices: range, number: int) -> range:
        """One of the blocks of `indices`."""
        sizes = self.sizes
        listed = min(number, len(sizes) - 1)
        start = sum(sizes[:listed]) + (number - listed) * sizes[-1]
        return indices[start : start + sizes[listed]]


def block_sizes(loops: Iterable[Loop], axis: str, extent: int) -> Mapping[int, int]:
    """How many blocks of each size a nest of loops cuts `extent` indices of `axis` into."""
    return _tally(tuple([loop.sizes for loop in loops if loop.axis == axis]), extent)


@functools.lru_cache(maxsize=4096)
def _tally(cuts: tuple[tuple[int, ...], ...], extent: int) -> Mapping[int, int]:
    """`block_sizes`, given the `sizes` of each loop along the axis."""
    if not cuts:
        return {extent: 1}
    *listed, repeated = cuts[0]
    blocks = []
    for size in listed:
        blocks.append((min(size, extent), 1))
        extent -= min(size, extent)
    blocks += (repeated, extent // repeated), (extent % repeated, 1)
    found: Counter[int] = Counter()
    for size, count in blocks:
        if size and count:
            found.update({part: count * times for part, times in _tally(cuts[1:], size).items()})
    return found
