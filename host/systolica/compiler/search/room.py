"""The on-chip memory that an operator may use, and the ways to share it out by banks."""

import itertools
from typing import NamedTuple, Self

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import Space

from ...runtime.memory.memories import Memories
from ..plan import Plan
from ..schedule import Staging

__all__ = ["Room", "Span"]


class Span(NamedTuple):
    """A range of banks, and the bytes in its largest free block."""

    banks: range
    size: int


class Room(NamedTuple):
    """What is free: in all, and where a memory is parted so that two engines never share a bank."""

    scratchpad: int
    operands: tuple[tuple[Span, ...], ...]
    """Ways to give A some banks and B the others."""
    accumulator: int
    sums: tuple[tuple[Span, ...], ...]
    """The accumulator's halves and its quarters, as far as it has the banks."""
    channels: int
    """Entries of each table."""

    @classmethod
    def of(cls, *cores: Memories) -> Self:
        """What is free now, in every one of some cores."""
        config = cores[0].config

        def available(space: Space, banks: range | None = None) -> int:
            return min(core.available(space, banks) for core in cores)

        def parted(space: Space, *cuts: int) -> tuple[Span, ...]:
            parts = itertools.starmap(range, itertools.pairwise((0, *cuts)))
            return tuple(Span(banks, available(space, banks)) for banks in parts)

        operands, sums = len(config.scratchpad.banks), len(config.accumulator.banks)
        cuts = dict.fromkeys(operands * quarters // 4 for quarters in (2, 1, 3))
        return cls(
            scratchpad=available(Space.SCRATCHPAD),
            operands=tuple(parted(Space.SCRATCHPAD, cut, operands) for cut in cuts if cut),
            accumulator=available(Space.ACCUMULATOR),
            sums=tuple(
                parted(Space.ACCUMULATOR, *(sums * (part + 1) // parts for part in range(parts)))
                for parts in (2, 4)
                if parts <= sums
            ),
            channels=available(Space.BIAS) // SUM_BYTES,
        )

    def holds(self, plan: Plan) -> bool:
        """Whether there is room for a schedule that is placed in one of these ways, or nowhere."""
        schedule, row_bytes = plan.schedule, plan.config.scratchpad.row_bytes
        slots = {name: pool.blocks * pool.depth for name, pool in plan.pools.items()}
        numbers = plan.config.format
        a, b = (round_up(numbers.bytes(slots[n] * plan.pools[n].elements), row_bytes) for n in "ab")
        c = ceil_div(slots["c"], max(len(schedule.c.banks), 1)) * plan.pools["c"].elements
        c *= numbers.sum_bytes

        def fits(size: int, staging: Staging, ways: tuple[tuple[Span, ...], ...]) -> bool:
            free = {(span.banks.start, span.banks.stop): span.size for way in ways for span in way}
            return all(size * staging.banks.count(each) <= free[each] for each in staging.banks)

        return (
            (bool(schedule.a.banks) or a + b <= self.scratchpad)
            and fits(a, schedule.a, self.operands)
            and fits(b, schedule.b, self.operands)
            and fits(c, schedule.c, self.sums)
            and c <= self.accumulator
            and (not plan.tables or plan.elements("tables", plan.store_level) <= self.channels)
        )
