"""A bandwidth that engines compete for over time: main memory's, or the rescaler's."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator

__all__ = ["Bandwidth", "Slowdown"]

Slowdown = tuple[float, float, float]
"""From when, until when, and to what share of its rate a transfer is slowed by a busy bank."""

_ROUNDING = 1e-9


class Bandwidth:
    """The share of the bandwidth that is still free at each time.

    Commands get it in the order in which they are timed. Main memory serves reads first, so a store
    must be timed after the loads that run beside it.
    """

    def __init__(self) -> None:
        self._times, self._free = [-math.inf, math.inf], [1.0, 1.0]
        """`_free[n]` holds from `_times[n]` to `_times[n + 1]`."""

    def take(
        self, start: float, cycles: float, full_cycles: float, slowed: Iterable[Slowdown] = ()
    ) -> float:
        """Book a command, and return how long it takes from `start`.

        It needs all the bandwidth of `full_cycles`. With nothing in its way, it takes `cycles`.
        """
        if not full_cycles:
            return cycles
        times, free = self._times, self._free
        needed = full_cycles
        first = at = self._cut(start)
        for stop, rate in _rates(slowed):
            while times[at] < stop and needed > _ROUNDING * full_cycles:
                share = min(rate * full_cycles / cycles, free[at])
                end = times[at] + needed / share if share > _ROUNDING else math.inf
                if end <= times[at]:
                    needed = 0
                    break
                self._cut(min(end, stop, times[at + 1]))
                needed -= share * (times[at + 1] - times[at])
                free[at] -= share
                at += 1
            if needed <= _ROUNDING * full_cycles:
                break
        taken = times[at] - start
        for place in range(at, first - 1, -1):
            if abs(free[place] - free[place - 1]) < _ROUNDING:
                del times[place], free[place]
        return taken

    def _cut(self, time: float) -> int:
        """The position of the interval that starts at a time, which is made if there is none."""
        at = bisect_right(self._times, time) - 1
        if self._times[at] < time:
            at += 1
            self._times.insert(at, time)
            self._free.insert(at, self._free[at - 1])
        return at


def _rates(slowed: Iterable[Slowdown]) -> Iterator[tuple[float, float]]:
    """Until when a transfer can move at what share of its full rate."""
    for start, stop, rate in slowed:
        yield from ((start, 1.0), (stop, rate))
    yield math.inf, 1.0
