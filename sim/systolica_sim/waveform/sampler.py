"""From changes in time to values in cycles."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .file import Instance, TraceError
from .steps import Flags, Steps

__all__ = ["Sampler"]

_CHUNK = 1 << 12
"""Changes are converted this many at a time, since each is first three Python objects."""


class Sampler:
    """Reads signals as a flip-flop would: just before each rising edge of `clk`.

    So neither the timescale nor the clock's period matters. X and Z read as zero. If the clock
    turns X or Z, as `$dumpoff` makes it, only what came before is read, and `interrupted` is set.
    """

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        times, levels, known = _changes(self._narrow("clk").signal)
        rising = np.flatnonzero((levels[1:] == 1) & (levels[:-1] == 0) & known[:-1]) + 1
        if not rising.size:
            raise TraceError.unusable(instance.path, "holds no rising edge of clk")
        unknown_so_far = np.cumsum(~known, dtype=np.uint32)[rising]
        self._edges = times[rising[unknown_so_far == unknown_so_far[0]]]
        self.cycles = len(self._edges)
        self.interrupted = not known[rising[0] :].all()
        self.unknown: dict[str, Steps] = {}
        """For each signal read so far that was ever X or Z, whether it is in each cycle."""

    @property
    def period_seconds(self) -> float | None:
        """The median time between edges, if the file tells."""
        tick = self._instance.tick_seconds
        return tick * float(np.median(np.diff(self._edges))) if tick and self.cycles > 1 else None

    def shares_clock(self, other: "Sampler") -> bool:
        """Whether the two have their edges at the same times, but for one more at the end."""
        common = min(self.cycles, other.cycles)
        is_alike = np.array_equal(self._edges[:common], other._edges[:common])
        return is_alike and abs(self.cycles - other.cycles) <= 1

    def shorten(self, cycles: int) -> None:
        """Read only the first so many cycles from now on."""
        self._edges, self.cycles = self._edges[:cycles], cycles

    def steps(self, name: str) -> Steps:
        """A signal of up to 64 bits, in the narrowest unsigned type that holds it."""
        variable = self._narrow(name)
        times, values, known = _changes(variable.signal)
        # A change shows from the next edge on, unless another comes first. Before any, it is X.
        starts = np.concatenate([[0], np.searchsorted(self._edges, times, "right")])
        shown = starts < np.append(starts[1:], self.cycles)
        starts = starts[shown].astype(np.min_scalar_type(self.cycles))
        if (unknown := np.insert(~known, 0, True)[shown]).any():
            self.unknown[name] = Steps(starts, unknown, self.cycles)
        dtype = np.min_scalar_type((1 << variable.bitwidth) - 1)
        return Steps(starts, np.insert(values, 0, 0)[shown].astype(dtype), self.cycles)

    def numbers(self, name: str) -> NDArray[Any]:
        """A signal's value in each cycle."""
        return self.steps(name).dense()

    def flags(self, *names: str) -> Flags:
        """Whether all of some signals are set, in each cycle."""
        flags: Flags = np.all([self.numbers(name) for name in names], axis=0)
        return flags

    def words(self, name: str, cycles: Iterable[int]) -> list[int | None]:
        """A signal of any width, in some cycles. A value with X or Z is `None`."""
        signal = self._variable(name).signal
        values = (signal.value_at(max(int(self._edges[cycle]) - 1, 0)) for cycle in cycles)
        return [value if isinstance(value, int) else None for value in values]

    def _narrow(self, name: str) -> Any:
        variable = self._variable(name)
        if not 1 <= (variable.bitwidth or 0) <= 64:
            raise TraceError.unusable(self._instance.path, f"has a {name} of the wrong width")
        return variable

    def _variable(self, name: str) -> Any:
        instance = self._instance
        if name not in instance.variables:
            raise TraceError.unusable(instance.path, f"lacks the signal {instance.scope}.{name}")
        return instance.variables[name]


def _changes(signal: Any) -> tuple[NDArray[np.uint64], NDArray[np.uint64], Flags]:
    """When a signal changes, to what, and whether that is free of X and Z."""
    pairs = np.empty((len(signal), 2), np.uint64)
    known = np.ones(len(pairs), np.bool_)
    for start in range(0, len(pairs), _CHUNK):
        part = slice(start, min(start + _CHUNK, len(pairs)))
        changes = signal[part]
        try:
            numbers = np.fromiter(chain.from_iterable(changes), np.uint64, 2 * len(changes))
        except ValueError:
            # A value with X or Z comes as text. That is rare, so only then is each one looked at.
            known[part] = [isinstance(value, int) for _, value in changes]
            cleaned = [(time, value if isinstance(value, int) else 0) for time, value in changes]
            numbers = np.array(cleaned, np.uint64)
        pairs[part] = numbers.reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1], known
