"""A schedule on one configuration: whether it can run there, and the slots that it needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.errors import InputError

from .loops import Loop, block_sizes
from .nest import Block, Nest
from .operators import Conv2d, Gemm, Operator
from .schedule import Schedule, ScheduleError

__all__ = ["Plan", "Pool", "check_parts", "lanes", "round_up", "table_names"]


def round_up(value: int, multiple: int) -> int:
    """The least multiple that is at least `value`."""
    return value + -value % multiple


def lanes(config: Config) -> int:
    """The channels of a depthwise convolution that one product takes."""
    return min(config.rows, config.cols) if config.windows else 1


def table_names(operator: Operator) -> tuple[str, ...]:
    """The fields of `Channels` that an operator uses."""
    names = ("bias",) * operator.bias + ("multiplier", "shift") * operator.rescale
    return names + ("b_zero",) * operator.column_zeros


def check_parts(operator: Operator, config: Config) -> None:
    """Raise unless a configuration has the parts that every schedule of an operator needs."""
    conv = isinstance(operator, Conv2d)
    if (operator.bias or operator.rescale) and not config.rescale_group:
        raise InputError("bias and rescale are not built, with rescale_lanes = 0")
    if operator.column_zeros and not config.zero_points:
        raise InputError("zero points are not built, with zero_points = false")
    if config.alignment > 1 and (conv or (isinstance(operator, Gemm) and operator.transpose_b)):
        raise InputError(
            f"{'OHWI weights' if conv else 'b'} cannot be transposed on the device, with "
            "unaligned = false"
        )
    if isinstance(operator, Conv2d) and any(map(any, operator.padding)) and not config.dma_padding:
        raise InputError("an image cannot be padded on the device, with dma_padding = false")


class Pool(NamedTuple):
    """Equal slots for a tensor's blocks: `depth` sets, each of all that is kept at one time."""

    level: int
    """The loops around a set. Each time that the innermost of them advances, a new set begins."""
    blocks: int
    """In a set."""
    depth: int
    elements: int
    """In a slot."""


class Plan:
    """Raises unless the configuration can run the schedule, given room for the `pools`."""

    def __init__(self, schedule: Schedule, config: Config) -> None:
        check_parts(schedule.operator, config)
        self.schedule, self.config = schedule, config
        self.nest: Nest = schedule._nest
        self.tables = table_names(schedule.operator)
        self.store_level = schedule._level(schedule.c.at)
        """The loops around one block of the result."""
        loops = schedule.loops
        self._check_blocks()

        # Sums stay on chip from the first pass of the outermost loop along the depth to its last.
        summing = (at for at, loop in enumerate(loops) if loop.axis in self.nest.depth)
        self.pools = {
            "a": self._pool("a", schedule._level(schedule.a.at), len(loops)),
            "b": self._pool("b", schedule._level(schedule.b.at), len(loops)),
            "c": self._pool("c", min([self.store_level, *summing]), self.store_level),
        }

    @property
    def steps(self) -> int:
        """The number of products."""
        return self.count(tuple(self.nest.sizes), 0, len(self.schedule.loops))

    def count(self, axes: Sequence[str], outer: int, inner: int) -> int:
        """The most blocks along `axes` within `inner` loops that lie in one within `outer`."""
        loops, count = self.schedule.loops, 1
        for axis in axes:
            extents = block_sizes(loops[:outer], axis, self.nest.sizes[axis])
            count *= max(block_sizes(loops[outer:inner], axis, e).total() for e in extents)
        return count

    def tile_shape(self, tensor: str, block: Block) -> tuple[int, ...]:
        """A block's shape on chip, before its rows are aligned."""
        nest = self.nest
        if tensor != "b":
            return tuple(len(dim.touched(block)) for dim in nest.tensors[tensor])
        shape = [len(block[axis]) for axis in self.weight_axes]
        # Depthwise weights are the diagonals of square matrices.
        return (*shape, shape[-1]) if nest.depthwise else tuple(shape)

    @property
    def weight_axes(self) -> tuple[str, ...]:
        """The order of B's axes on chip: as in memory, if the matrix engine can read that."""
        nest = self.nest
        if self.config.transposer and not nest.depthwise:
            return nest.axes["b"]
        return (*nest.separate, *nest.depth, nest.column)

    def pitch(self, tensor: str) -> int:
        """The elements to a multiple of which the last axis of a tile is padded."""
        return self.config.alignment if tensor in "ab" else self.config.cols

    def elements(self, tensor: str, level: int) -> int:
        """The room that the largest block within that many loops takes."""
        largest = {axis: range(size) for axis, size in self.schedule._largest(level).items()}
        *outer, last = self.tile_shape(tensor, largest)
        return math.prod(outer) * round_up(last, self.pitch(tensor))

    def _pool(self, tensor: str, level: int, block_level: int) -> Pool:
        sets = self.count(tuple(self.nest.sizes), 0, level)
        return Pool(
            level=level,
            blocks=self.count(self.nest.axes[tensor], level, block_level),
            depth=min(getattr(self.schedule, tensor).depth, sets),
            elements=self.elements(tensor, block_level),
        )

    def _check_blocks(self) -> None:
        nest, config, loops = self.nest, self.config, self.schedule.loops
        largest = self.schedule._largest(len(loops))
        stored = self.schedule._largest(self.store_level)
        for axis in nest.separate:
            if stored[axis] > 1:
                raise ScheduleError(
                    f"each index of {axis} has its own weights: split it by 1, in or outside the "
                    "epilogue's loop"
                )
        if nest.depthwise and largest[nest.column] > lanes(config):
            raise ScheduleError(
                f"a depthwise product takes at most {lanes(config)} channels on this "
                f"configuration: split {nest.column} by no more"
            )
        for position, loop in enumerate(loops):
            if loop.axis == nest.column and position >= self.store_level:
                self._check_cuts(position, loop, config.cols, "a row of the accumulator")
            for tensor in nest.tensors:
                if loop.axis == nest.tensors[tensor][-1].axis and tensor != "tables":
                    size = SUM_BYTES if tensor == "c" and not self.schedule.operator.rescale else 1
                    step = config.alignment // math.gcd(config.alignment, size)
                    self._check_cuts(position, loop, step, "a transfer, and unaligned = false")

    def _check_cuts(self, position: int, loop: Loop, multiple: int, reason: str) -> None:
        extent = self.schedule._largest(position)[loop.axis] if multiple > 1 else 0
        for size in loop.sizes:
            if size < extent and size % multiple:
                raise ScheduleError(
                    f"blocks of {loop.name} must be multiples of {multiple}, not {size}: each "
                    f"starts {reason}"
                )
            extent -= size
