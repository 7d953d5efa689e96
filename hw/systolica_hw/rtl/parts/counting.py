"""Loops and tallies.

Throughout the RTL a `span` is a length minus one, as in the ISA and in AXI: it needs no extra
bit, and its end is found by comparing rather than adding.
"""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal, Value

from .pipeline import delayed

__all__ = ["Loop", "past", "reaches", "smaller", "tally"]


class Loop:
    """Counts `range(0, span + 1, by)`, one value for each `step`, and then starts again.

    It has no set-up cycle: the next loop may begin in the cycle after `wraps`. Nest loops by
    stepping the outer with the inner's `wraps`. With `settle`, `last` is that many cycles late, so
    the caller steps only once it has `settled`.
    """

    def __init__(
        self, m: Module, step: Any, span: Any, *, by: int = 1, settle: int = 0, name: str
    ) -> None:
        self._m, self._step, self._name = m, step, name
        self.last = Signal(name=f"{name}_last")
        self.wraps = step & self.last
        self.taken = Signal(range(by), name=f"{name}_taken")
        """The span of this step: `by - 1`, or less at a ragged end."""

        span = Value.cast(span)
        if by.bit_count() == 1:
            low = by.bit_length() - 1
            steps = self.offset(1, len(span[low:]), name="index")
            self.index: Any = Cat(C(0, low), steps)
            left: Any = span[:low]
            last = steps == span[low:]
        else:
            self.index = self.offset(by, len(span), name="index")
            left = (span - self.index)[: len(span)]
            last = left < by
        m.d.comb += self.last.eq(delayed(m, last, settle, name=f"{name}_last"))
        m.d.comb += self.taken.eq(Mux(self.last, left, by - 1))

    def offset(self, stride: Any, width: int, *, name: str) -> Any:
        """The steps taken so far × `stride`, modulo `2**width`."""
        if not width or not len(Value.cast(stride)):
            return C(0, 0)
        offset = Signal(width, name=f"{self._name}_{name}")
        with self._m.If(self._step):
            self._m.d.sync += offset.eq(Mux(self.last, 0, offset + stride))
        return offset


def tally(m: Module, *, up: Any, down: Any, limit: int, name: str) -> Signal:
    """How many more cycles had `up` than `down`. The caller keeps that within `limit`."""
    count = Signal(range(limit + 1), name=name)
    with m.If(up != down):
        m.d.sync += count.eq(count + Mux(up, 1, (1 << len(count)) - 1))
    return count


def past(value: Any, span: Any) -> Any:
    """`value + span + 1`, modulo its width. A late `span` only chooses between two sums."""
    low, high = value[: len(span)] + span + 1, value[len(span) :]
    return Cat(low[: len(span)], Mux(low[len(span)], high + 1, high))[: len(value)]


def reaches(value: Any, limit: int) -> Any:
    """Whether `value >= limit`. For a power of two, that takes no carry chain."""
    return value[limit.bit_length() - 1 :].any() if limit.bit_count() == 1 else value >= limit


def smaller(a: Any, b: Any) -> Any:
    """The lesser of two values."""
    return Mux(a < b, a, b)
