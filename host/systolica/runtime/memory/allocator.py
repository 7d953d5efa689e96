"""First-fit allocation in one memory.

A block is reused as soon as it is freed. That is safe because waits follow addresses: whatever
touches the block next, command or host, waits for the commands that still use it. Between cores
they do not, which `SharedHeap` allows for.
"""

import bisect
import weakref
from collections.abc import Iterator

from systolica_hw.spec.geometry import round_up

from ...errors import CapacityError

__all__ = ["Allocator", "Block"]


class _Claim:
    """A block's bytes are returned with the last reference to this."""


class Block:
    """Bytes of one memory, held until `free` or until the last reference has gone."""

    def __init__(self, addresses: range, returned: list[range]) -> None:
        self.addresses = addresses
        self.claim: _Claim | None = _Claim()
        """Whoever keeps it keeps the bytes from being reused, even once the block is freed."""
        weakref.finalize(self.claim, returned.append, addresses)

    @property
    def held(self) -> bool:
        """Whether the block has not been freed."""
        return self.claim is not None

    def free(self) -> None:
        """Give the bytes back. Freeing twice is harmless."""
        self.claim = None


class Allocator:
    """Hands out `addresses` in blocks that start and end at multiples of `granule`."""

    def __init__(self, name: str, addresses: range, granule: int) -> None:
        self._name = name
        self._granule = granule
        start, stop = addresses.start, addresses.stop
        self._addresses = range(round_up(start, granule), stop - stop % granule)
        self._gaps = [self._addresses]
        # The garbage collector may free a block at any moment, so it only adds to this list.
        self._returned: list[range] = []

    def allocate(self, size: int, within: range | None = None) -> Block:
        """Take the first `size` free bytes that lie `within` a range of whole granules."""
        rounded = round_up(size, self._granule)
        if not rounded:
            return Block(range(self._addresses.start, self._addresses.start), [])
        for index, start, length in self._free_runs(within):
            if length >= rounded:
                gap, taken = self._gaps[index], range(start, start + rounded)
                rest = range(gap.start, taken.start), range(taken.stop, gap.stop)
                self._gaps[index : index + 1] = filter(None, rest)
                return Block(taken, self._returned)
        place = f"that part of {self._name}" if within else self._name
        raise CapacityError(
            f"{size:,} bytes do not fit in {place}: its largest free block has "
            f"{self.available(within):,}"
        )

    def available(self, within: range | None = None) -> int:
        """The most bytes that one allocation could get."""
        return max((length for _, _, length in self._free_runs(within)), default=0)

    def taken(self) -> list[range]:
        """The bytes that are not free."""
        edges = [
            edge for _, start, length in self._free_runs(None) for edge in (start, start + length)
        ]
        edges = [self._addresses.start, *edges, self._addresses.stop]
        return list(filter(None, map(range, edges[::2], edges[1::2])))

    def reserve(self, taken: range) -> None:
        """Never hand out some bytes, which start and end at multiples of the granule."""
        self._gaps = [
            part
            for gap in self._gaps
            for part in (
                range(gap.start, min(gap.stop, taken.start)),
                range(max(gap.start, taken.stop), gap.stop),
            )
            if part
        ]

    def _free_runs(self, within: range | None) -> Iterator[tuple[int, int, int]]:
        """The index of each gap that reaches into `within`, and its start and size there."""
        while self._returned:
            self._reclaim(self._returned.pop())
        within = within or self._addresses
        for index, gap in enumerate(self._gaps):
            start, stop = max(gap.start, within.start), min(gap.stop, within.stop)
            if start < stop:
                yield index, start, stop - start

    def _reclaim(self, freed: range) -> None:
        gaps, start, stop = self._gaps, freed.start, freed.stop
        first = last = bisect.bisect(gaps, start, key=lambda gap: gap.start)
        if first and gaps[first - 1].stop == start:
            first -= 1
            start = gaps[first].start
        if last < len(gaps) and gaps[last].start == stop:
            stop = gaps[last].stop
            last += 1
        gaps[first:last] = [range(start, stop)]
