"""The on-chip memory that an operator may use, and the ways to share it out by banks."""

import itertools
from typing import NamedTuple, Self

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.geometry import Geometry, ceil_div, round_up
from systolica_hw.spec.isa import Space

from ...runtime.memory.memories import Memories
from ...runtime.memory.views import Tile
from ..schedule import Staging
from ..schedule.plan import Plan

__all__ = ["Banks", "FreeMemory"]


class Banks(NamedTuple):
    """How a graph shares the scratchpad, so that the array reads both its operands at once.

    The banks for tensors and those for weights are the same only if there is just one.
    """

    tensors: range
    weights: range
    tensor_bytes: int
    weight_bytes: int

    @classmethod
    def of(cls, config: Config) -> Self:
        """The last quarter of the banks for weights, or at least one, or half of the only one."""
        count, size = len(config.scratchpad.banks), config.scratchpad.size
        if count == 1:
            return cls(range(1), range(1), size // 2, size // 2)
        first = count * 3 // 4
        tensor_bytes = config.scratchpad.banks[first].start * config.scratchpad.row_bytes
        return cls(range(first), range(first, count), tensor_bytes, size - tensor_bytes)


class FreeBanks(NamedTuple):
    """A range of banks, and the bytes in its largest free block."""

    banks: range
    size: int


_Ways = tuple[tuple[FreeBanks, ...], ...]

_ANY_SIZE = 1 << 40
_STAGING_SHARE = 16
"""Beside weights that stay, the blocks of A take at most such a part of the scratchpad."""


class FreeMemory(NamedTuple):
    """What is free: in all, and where a memory is parted so that two engines never share a bank."""

    scratchpad: int
    operands: _Ways
    """Ways to give A some banks and B the others."""
    accumulator: int
    sums: _Ways
    """The accumulator's halves and its quarters, as far as it has the banks."""
    channels: int
    """Entries of each table."""
    least_sum_bytes: int = 0
    """Of the accumulator, that a block of the result must take."""
    weights_stay: bool = False
    """The room for B is decided later, and is none of this."""

    @classmethod
    def of(cls, *cores: Memories) -> Self:
        """What is free now, in every one of some cores."""
        config = cores[0].config

        def available(space: Space, banks: range | None = None) -> int:
            return min(core.available(space, banks) for core in cores)

        def parted(space: Space, *cuts: int) -> tuple[FreeBanks, ...]:
            parts = itertools.starmap(range, itertools.pairwise((0, *cuts)))
            return tuple(FreeBanks(banks, available(space, banks)) for banks in parts)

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

    def beside_tensors(self, core: Memories) -> Self:
        """For a product whose A is on chip already: B takes the banks that no tensor is in."""
        weights = Banks.of(core.config).weights
        way = (
            FreeBanks(range(0), _ANY_SIZE),
            FreeBanks(weights, core.available(Space.SCRATCHPAD, weights)),
        )
        return self._replace(operands=(way,))

    def beside_result(self, core: Memories, result: Tile) -> Self:
        """For a product that stores to the scratchpad, where each bank takes one write a cycle.

        A is best loaded into other banks than those of the result, so those ways come first.
        """
        memory, region = core.config.scratchpad, result._region(writes=True)
        first, last = memory.bank_at(region.start), memory.bank_at(region.stop - 1)
        apart = (
            (FreeBanks(banks, core.available(Space.SCRATCHPAD, banks)), b)
            for a, b in self.operands
            for banks in (a.banks[:first], a.banks[last + 1 :])
            if banks
        )
        return self._replace(operands=tuple(dict.fromkeys([*apart, *self.operands])))

    def keeping_weights(self, config: Config, *, a_on_chip: bool) -> Self:
        """For a product whose B will stay whole, wherever there is room. A must leave it that."""
        banks, most = Banks.of(config), config.scratchpad.size // _STAGING_SHARE
        a = FreeBanks(range(0), _ANY_SIZE if a_on_chip else min(most, self.scratchpad))
        ways = ((a, FreeBanks(banks.weights, _ANY_SIZE)),)
        return self._replace(scratchpad=0, operands=ways, weights_stay=True)

    def halved(self, config: Config) -> Self:
        """No more than half of any banks, so that the next node has as much while this one runs."""

        def half(memory: Geometry, ways: _Ways) -> _Ways:
            def most(banks: range) -> int:
                rows = sum(len(memory.banks[bank]) for bank in banks) if banks else _ANY_SIZE
                return ceil_div(rows, 2) * memory.row_bytes

            return tuple(
                tuple(part._replace(size=min(part.size, most(part.banks))) for part in way)
                for way in ways
            )

        sums = ceil_div(config.accumulator.rows, 2) * config.accumulator.row_bytes
        return self._replace(
            scratchpad=min(self.scratchpad, config.scratchpad.size // 2),
            operands=half(config.scratchpad, self.operands),
            accumulator=min(self.accumulator, sums),
            sums=half(config.accumulator, self.sums),
        )

    def holds(self, plan: Plan, *, a_on_chip: bool = False) -> bool:
        """Whether there is room for a schedule that is placed in one of these ways, or nowhere."""
        schedule, row_bytes = plan.schedule, plan.config.scratchpad.row_bytes
        slots = {name: pool.blocks * pool.depth for name, pool in plan.pools.items()}
        numbers = plan.config.format
        a, b = (round_up(numbers.bytes(slots[n] * plan.pools[n].elements), row_bytes) for n in "ab")
        a = 0 if a_on_chip else a
        c = ceil_div(slots["c"], max(len(schedule.c.banks), 1)) * plan.pools["c"].elements
        c *= numbers.sum_bytes

        def fits(size: int, staging: Staging, ways: _Ways) -> bool:
            free = {(part.banks.start, part.banks.stop): part.size for way in ways for part in way}
            return all(size * staging.banks.count(each) <= free[each] for each in staging.banks)

        return (
            (bool(schedule.b.banks) or a + b <= self.scratchpad)
            and fits(a, schedule.a, self.operands)
            and fits(b, schedule.b, self.operands)
            and fits(c, schedule.c, self.sums)
            and c <= self.accumulator
            and plan.pools["c"].elements * numbers.sum_bytes >= self.least_sum_bytes
            and (not plan.tables or plan.elements("tables", plan.store_level) <= self.channels)
        )
