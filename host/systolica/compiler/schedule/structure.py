"""What a schedule is made of, and what follows from that."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from systolica_hw.spec.errors import InputError

from ...runtime.arrays import as_integer
from .loops import Loop, block_sizes
from .nest import Dim, Nest, nest_of
from .shapes import Conv2d, Gemm, Operator

__all__ = ["MAX_COUNT", "MAX_DEPTH", "RUN", "STEP", "ScheduleError", "Staging", "Structure"]

RUN = "run"
"""The level outside every loop."""
STEP = "step"
"""The level inside every loop, where one product is computed."""

MAX_DEPTH = 64
MAX_COUNT = 2**40


class ScheduleError(InputError):
    """A schedule is not legal, or does not suit a configuration."""


@dataclass(frozen=True)
class Staging:
    """How one tensor lies on chip. `Schedule`'s steps describe the fields."""

    at: str = STEP
    depth: int = 1
    banks: tuple[tuple[int, int], ...] = ()
    """The start and the stop of each range of banks."""


@dataclass(frozen=True)
class Structure:
    """The fields of a `Schedule`, checked as far as they can be without a configuration."""

    operator: Operator
    fused: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    packed: int = field(default=1, kw_only=True)
    unfolded: bool = field(default=False, kw_only=True)
    loops: tuple[Loop, ...] = field(default=(), kw_only=True)
    a: Staging = field(default=Staging(), kw_only=True)
    b: Staging = field(default=Staging(), kw_only=True)
    c: Staging = field(default=Staging(), kw_only=True)
    lags: tuple[int, int] = field(default=(0, 0), kw_only=True)
    paced: int = field(default=0, kw_only=True)
    assembled: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def axes(self) -> dict[str, int]:
        """The size of each axis."""
        return dict(self._nest.sizes)

    def __post_init__(self) -> None:
        if not isinstance(self.operator, Gemm | Conv2d):
            raise ScheduleError(f"{self.operator!r} is not a Gemm or a Conv2d")
        nest, names = self._nest, [RUN, STEP]
        for position, loop in enumerate(self.loops):
            self._size(loop.axis)
            if min(loop.sizes, default=0) < 1:
                raise ScheduleError(f"{loop.name} needs at least one size, and none below 1")
            if loop.name in names:
                raise ScheduleError(f"there is already a loop called {loop.name}")
            names.append(loop.name)
            if not loop.bound:
                continue
            if loop.axis in nest.depth:
                raise ScheduleError(f"{loop.axis} cannot be bound: cores cannot share a sum")
            if position >= len(self._grid):
                raise ScheduleError(f"the loop {loop.name} must stay outermost")
            if any(other.axis == loop.axis for other in self.loops[:position]):
                raise ScheduleError(f"{loop.axis} is already bound")
        for tensor in "abc":
            staging = getattr(self, tensor)
            self._level(staging.at)
            as_integer("depth", staging.depth, 1, MAX_DEPTH)
            if any(not 0 <= start < stop for start, stop in staging.banks):
                raise ScheduleError(f"a range of banks for {tensor} is empty or negative")
        for lag in self.lags:
            as_integer("a lag", lag, 0, MAX_DEPTH)
        as_integer("sums", self.paced, 0, MAX_COUNT)
        for operand in self.assembled:
            self._check_assembled(operand)

    def _check_assembled(self, operand: str) -> None:
        if operand not in ("a", "b"):
            raise ScheduleError(f"{operand!r} cannot be assembled: choose a or b")
        nest, staging = self._nest, getattr(self, operand)
        plain = all(dim == Dim(dim.axis, nest.sizes[dim.axis]) for dim in nest.on_chip(operand))
        faults = {
            "its blocks must be plain parts of it, with no window": nest.depthwise or not plain,
            "it must be kept for the run, in one place": staging.at != RUN or staging.banks[1:],
            "no loop may be bound to cores": self._grid,
        }
        if reason := next((text for text, fault in faults.items() if fault), None):
            raise ScheduleError(f"{operand} cannot be assembled: {reason}")

    @cached_property
    def _nest(self) -> Nest:
        try:
            nest = nest_of(self.operator, self.fused)
            if self.packed != 1:
                nest = nest.pack(as_integer("pixels", self.packed, 1, MAX_DEPTH))
            return nest.unfold() if self.unfolded else nest
        except InputError as error:
            raise ScheduleError(str(error)) from None

    @property
    def _grid(self) -> tuple[Loop, ...]:
        """The loops that share the result out among cores."""
        return tuple(takewhile(lambda loop: loop.bound, self.loops))

    @property
    def _shares(self) -> int:
        """The number of regions in that grid."""
        return math.prod(loop.count(self._nest.sizes[loop.axis]) for loop in self._grid)

    @property
    def _share(self) -> Nest:
        """The nest, with the sizes of the largest region."""
        return replace(self._nest, sizes=self._largest(len(self._grid)))

    def _level(self, at: str) -> int:
        """The number of loops around a level."""
        return 0 if at == RUN else len(self.loops) if at == STEP else self._position(at) + 1

    def _largest(self, level: int) -> dict[str, int]:
        """The largest block of each axis within that many loops."""
        loops, sizes = self.loops[:level], self.axes
        return sizes | {x.axis: max(block_sizes(loops, x.axis, sizes[x.axis])) for x in loops}

    def _size(self, axis: str) -> int:
        if axis not in list(self._nest.sizes):
            raise ScheduleError(f"there is no axis {axis!r}: choose {', '.join(self.axes)}")
        return self._nest.sizes[axis]

    def _position(self, name: str) -> int:
        names = [loop.name for loop in self.loops]
        if name not in names:
            choice = f"choose {', '.join(names)}" if names else "split an axis first"
            raise ScheduleError(f"there is no loop {name!r}: {choice}")
        return names.index(name)
