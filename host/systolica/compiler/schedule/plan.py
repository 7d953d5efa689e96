"""A schedule on one configuration: whether it can run there, and the slots that it needs."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div, round_up

from ...runtime.elements import operand_type, sum_type
from ...runtime.lowering.filters import most_columns
from .assembly import Assembly
from .loops import Loop, block_sizes
from .nest import Block, Nest, nest_of
from .shapes import Conv2d, Gemm, Operator
from .steps import Schedule
from .structure import ScheduleError

__all__ = [
    "Array",
    "Plan",
    "Pool",
    "aligned",
    "arrays",
    "assembly_of",
    "can_slide",
    "check_parts",
    "column_blocks",
    "lanes",
    "preloads",
    "result_bits",
    "table_names",
]


def aligned(config: Config, bits: int | None = None) -> int:
    """The fewest operands, or elements of so many bits, after which a row may start."""
    return 8 * config.alignment // math.gcd(8 * config.alignment, bits or config.format.bits)


def lanes(config: Config) -> int:
    """The channels of a depthwise convolution that one product takes."""
    # A load puts weights on the diagonal byte by byte.
    return min(config.rows, config.cols) if config.windows and config.format.bits >= 8 else 1


def can_slide(operator: Operator, config: Config) -> bool:
    """Whether the array's columns can be the filters of an operator, once its nest is depthwise."""
    return (
        isinstance(operator, Conv2d)
        and 1 < operator.groups == operator.channels
        and not operator.column_zeros
        and config.has("depthwise")
        and most_columns(config, operator.filters // operator.groups) != 0
    )


def column_blocks(operator: Operator, nest: Nest, config: Config) -> tuple[int, int | None]:
    """The columns of which a block is best a multiple, and the most that a product takes."""
    if not nest.depthwise:
        return config.cols, None
    if not can_slide(operator, config):
        return lanes(config), lanes(config)
    most = most_columns(config, nest.repeat)
    if nest.packed > 1:
        return nest.sizes[nest.column], most
    return most or max(config.cols, nest.repeat), most


def preloads(operator: Operator, config: Config) -> bool:
    """Whether sums start from a bias that is loaded into the accumulator, for want of a table."""
    return operator.bias and not config.rescale_group


def result_bits(operator: Operator, config: Config) -> int:
    """Those of an element of the result."""
    return 8 if operator.rescale else 8 * config.format.sum_bytes


def table_names(operator: Operator, config: Config) -> tuple[str, ...]:
    """The fields of `Channels` that an operator uses."""
    used = {
        "bias": operator.bias and not preloads(operator, config),
        "multiplier": operator.rescale,
        "shift": operator.rescale,
        "b_zero": operator.column_zeros,
    }
    return tuple(name for name in used if used[name])


class Array(NamedTuple):
    """A buffer's shape and type."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def arrays(operator: Operator, config: Config) -> dict[str, Array]:
    """What an operator has in main memory: `a`, `b`, `c`, and its per-column parameters."""
    nest, sums = nest_of(operator), sum_type(config)
    # As in any grouped convolution, each group's channels are a row, which starts at a byte.
    row = (1,) if nest.depthwise and config.format.bits < 8 else ()
    found = {name: Array(nest.shape(name) + row, operand_type(config)) for name in "ab"}
    found["c"] = Array(nest.shape("c"), np.dtype(np.int8) if operator.rescale else sums)
    names = table_names(operator, config) + (("bias",) if preloads(operator, config) else ())
    return found | dict.fromkeys(names, Array(nest.shape("tables"), sums))


def check_parts(operator: Operator, config: Config) -> None:
    """Raise unless a configuration has the parts that every schedule of an operator needs."""
    conv = isinstance(operator, Conv2d)
    if config.dtype != "int8" and (operator.rescale or operator.column_zeros):
        raise InputError(f'rescale and zero points need dtype = "int8", not "{config.dtype}"')
    if operator.rescale and not config.rescale_group:
        raise InputError("bias and rescale are not built, with rescale_lanes = 0")
    if preloads(operator, config) and not config.accumulator_loads:
        raise InputError(
            "bias and rescale are not built, with rescale_lanes = 0, and sums cannot start from a "
            "bias, with accumulator_loads = false"
        )
    if operator.column_zeros and not config.zero_points:
        raise InputError("zero points are not built, with zero_points = false")
    by_columns = conv or (isinstance(operator, Gemm) and operator.transpose_b)
    if by_columns and not config.transposer and aligned(config) > 1:
        setting = "transposer = false and int4" if config.unaligned else "unaligned = false"
        raise InputError(
            f"{'OHWI weights' if conv else 'b'} cannot be transposed on the device, with {setting}"
        )
    if isinstance(operator, Conv2d) and any(map(any, operator.padding)) and not config.dma_padding:
        raise InputError("an image cannot be padded on the device, with dma_padding = false")


def assembly_of(nest: Nest, operand: str, config: Config) -> Assembly:
    """How an operand lies on chip if it is assembled."""
    margin = config.bus_bytes if config.has("whole_beats") else 0
    pitch = round_up(nest.shape(operand)[-1] + margin, aligned(config))
    return Assembly(nest.axes[operand][-1], nest.shape(operand), pitch, margin)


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
        self.slides = self.nest.depthwise and can_slide(schedule.operator, config)
        """Its products are `Stream.depthwise`. Other depthwise ones use the array's diagonal."""
        self.diagonal = self.nest.depthwise and not self.slides
        self.tables = table_names(schedule.operator, config)
        self.preloads = preloads(schedule.operator, config)
        self.grid = schedule._grid if config.cores > 1 else ()
        """The outermost loops, which cut the result into the cores' shares."""
        self.store_level = self._level(schedule.c.at)
        """The loops around one block of the result."""
        loops = schedule.loops
        self._check_blocks()
        self.assemblies = {
            name: assembly_of(self.nest, name, config) for name in schedule.assembled
        }

        # Sums stay on chip from the first pass of the outermost loop along the depth to its last.
        summing = (at for at, loop in enumerate(loops) if loop.axis in self.nest.depth)
        self.pools = {
            "a": self._pool("a", self._level(schedule.a.at), len(loops)),
            "b": self._pool("b", self._level(schedule.b.at), len(loops)),
            "c": self._pool("c", min([self.store_level, *summing]), self.store_level),
        }

    @property
    def steps(self) -> int:
        """The number of products, if no share is smaller than the first."""
        return self.count(tuple(self.nest.sizes), 0, len(self.schedule.loops))

    @cached_property
    def shares(self) -> list[list[Block]]:
        """For each core that has any, the regions of the result that it computes in turn."""
        whole = self.nest.whole
        cuts = [
            [
                (loop.axis, loop.block(whole[loop.axis], number))
                for number in range(loop.count(len(whole[loop.axis])))
            ]
            for loop in self.grid
        ]
        regions = [whole | dict(region) for region in itertools.product(*cuts)]
        cores = min(self.config.cores, len(regions))
        return [regions[core::cores] for core in range(cores)]

    def count(self, axes: Sequence[str], outer: int, inner: int) -> int:
        """The most blocks along `axes` within `inner` loops that lie in one within `outer`."""
        loops, count = self.schedule.loops, 1
        for axis in axes:
            if within := [loop for loop in loops[outer:inner] if loop.axis == axis]:
                extents = block_sizes(loops[:outer], axis, self.nest.sizes[axis])
                count *= max(sum(block_sizes(within, axis, e).values()) for e in extents)
        return count

    def tile_shape(self, tensor: str, block: Block) -> tuple[int, ...]:
        """A block's shape on chip, before its rows are aligned."""
        nest = self.nest
        if tensor != "b":
            return tuple(len(dim.touched(block)) for dim in nest.on_chip(tensor))
        shape = [len(block[axis]) for axis in self.weight_axes]
        return (*shape, shape[-1]) if self.diagonal else tuple(shape)

    @cached_property
    def weight_axes(self) -> tuple[str, ...]:
        """The order of B's axes on chip: as in memory, if the matrix engine can read that."""
        nest = self.nest
        if self.config.transposer and not self.diagonal:
            return nest.axes["b"]
        return (*nest.separate, *nest.depth, nest.column)

    def pitch(self, tensor: str) -> int:
        """The elements to a multiple of which the last axis of a tile is padded."""
        return aligned(self.config) if tensor in "ab" else self.config.cols

    def elements(self, tensor: str, level: int) -> int:
        """The room that the largest block within that many loops takes."""
        largest = {axis: range(size) for axis, size in self.schedule._largest(level).items()}
        *outer, last = self.tile_shape(tensor, largest)
        return math.prod(outer) * round_up(last, self.pitch(tensor))

    def _level(self, at: str) -> int:
        """The loops around a level. Nothing on chip outlasts a core's share."""
        return max(self.schedule._level(at), len(self.grid))

    def _pool(self, tensor: str, level: int, block_level: int) -> Pool:
        sets = len(self.shares[0]) * self.count(tuple(self.nest.sizes), len(self.grid), level)
        blocks = self.count(self.nest.axes[tensor], level, block_level)
        if tensor in self.assemblies:
            whole = self.assemblies[tensor].elements
            return Pool(level, blocks, 1, round_up(ceil_div(whole, blocks), self.pitch(tensor)))
        return Pool(
            level=level,
            blocks=blocks,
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
        if "b" in self.schedule.assembled and self.weight_axes != nest.axes["b"]:
            raise ScheduleError(
                "b cannot be assembled: with transposer = false, loads transpose it"
            )
        if nest.depthwise:
            self._check_channels(largest[nest.column])
        reason = "a byte" if config.unaligned else "a transfer, and unaligned = false"
        starts = dict.fromkeys("" if nest.depthwise else "ab", (aligned(config), reason))
        starts["c"] = aligned(config, result_bits(self.schedule.operator, config)), reason
        for position, loop in enumerate(loops):
            if loop.axis == nest.column and position >= self.store_level:
                self._check_cuts(position, loop, config.cols, "a row of the accumulator")
            for tensor, (step, reason) in starts.items():
                if loop.axis == nest.tensors[tensor][-1].axis:
                    self._check_cuts(position, loop, step, reason)

    def _check_channels(self, columns: int) -> None:
        """Those of a depthwise product, which has so many columns."""
        nest, config = self.nest, self.config
        if self.diagonal and max(nest.packed, nest.repeat) > 1:
            raise ScheduleError(
                "packing pixels, and fusing g with n, need the key depthwise, a column for each "
                "filter of a channel, and one zero point for all the weights"
            )
        _, most = column_blocks(self.schedule.operator, nest, config)
        if most and columns > most:
            raise ScheduleError(
                f"a depthwise product takes at most {most} channels on this "
                f"configuration: split {nest.column} by no more"
            )
        whole = nest.sizes[nest.column] if nest.packed > 1 else nest.repeat
        for position, loop in enumerate(self.schedule.loops):
            if loop.axis == nest.column:
                self._check_cuts(
                    position, loop, whole, "a set of pixels" if nest.packed > 1 else "a channel"
                )

    def _check_cuts(self, position: int, loop: Loop, multiple: int, reason: str) -> None:
        extent = self.schedule._largest(position)[loop.axis] if multiple > 1 else 0
        for size in loop.sizes:
            if size < extent and size % multiple:
                raise ScheduleError(
                    f"blocks of {loop.name} must be multiples of {multiple}, not {size}: each "
                    f"starts {reason}"
                )
            extent -= size
