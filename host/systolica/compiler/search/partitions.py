"""The ways to share an operator's result among cores: a grid over some of its axes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div

from ..cost.dataflows import dataflow
from ..cost.limit import array_cycles
from ..schedule import Schedule
from ..schedule.plan import column_blocks, result_bits

__all__ = ["partitions"]

_KEPT = 3
_NEAR = 1.15
"""The formula leaves out the memories' sizes, so the grids this close to its best are kept."""
_EXPOSED = 0.05
"""The share of the bus's time that tends to show, in the first loads and the last stores."""


class _Needs(NamedTuple):
    """The cycles that the largest share takes of its array, and that all take of the bus."""

    array: float
    reads: float
    """If a core reads each byte once."""
    writes: float

    @property
    def cycles(self) -> float:
        return max(self) + _EXPOSED * (self.reads + self.writes)

    def rivals(self, better: Self) -> bool:
        """Whether it is nearly as fast as another, and needs less of something."""
        less = any(own < other for own, other in zip(self, better, strict=True))
        return less and self.cycles <= better.cycles * _NEAR


def partitions(base: Schedule, config: Config) -> list[Schedule]:
    """The best few bindings of a schedule that has no loops yet, for balance and then locality."""
    if config.cores == 1:
        return [base]
    nest = base._nest
    units = dict.fromkeys([*nest.separate, *nest.rows], 1)
    units[nest.rows[-1]] = dataflow(config).row_unit
    units[nest.column] = column_blocks(base.operator, nest, config)[0]
    most = [ceil_div(nest.sizes[axis], unit) for axis, unit in units.items()]
    needs = {}
    for counts in _grids(most, config.cores):
        schedule = base
        for (axis, unit), count in zip(units.items(), counts, strict=True):
            schedule = schedule.bind(axis, count, unit) if count > 1 else schedule
        needs[schedule] = _needs(schedule, config, math.prod(counts))
    kept: dict[Schedule, _Needs] = {}
    for schedule, own in sorted(needs.items(), key=lambda entry: entry[1].cycles):
        if all(own.rivals(better) for better in kept.values()):
            kept[schedule] = own
    return list(kept)[:_KEPT]


def _grids(most: Sequence[int], cores: int) -> Iterator[tuple[int, ...]]:
    """Every count of shares for each axis, up to `most`, that so many cores suffice for."""
    if not most:
        yield ()
        return
    for count in range(min(most[0], cores), 0, -1):
        yield from ((count, *others) for others in _grids(most[1:], cores // count))


def _needs(schedule: Schedule, config: Config, cores: int) -> _Needs:
    nest, sizes = schedule._nest, schedule._largest(len(schedule.loops))
    share = {axis: range(size) for axis, size in sizes.items()}
    array = array_cycles(schedule._share, config)

    def beats(tensor: str, bits: int) -> float:
        """A share's, where each contiguous run takes whole beats."""
        runs, run, merging = 1, bits, True
        for dim in reversed(nest.tensors[tensor]):
            extent = len(dim.touched(share))
            runs, run = (runs, run * extent) if merging else (runs * extent, run)
            merging = merging and extent >= dim.size
        return runs * ceil_div(run, config.bus_bits)

    reads = cores * (beats("a", config.format.bits) + beats("b", config.format.bits))
    writes = cores * beats("c", result_bits(schedule.operator, config))
    return _Needs(array, reads, writes)
