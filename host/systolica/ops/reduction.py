"""Sums, means, maxima and the places of maxima along any axes, on the vector engine."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.isa import Space

from ..compiler.builder import ProgramBuilder
from ..compiler.op import Op, register
from ..compiler.staging import Index, Stage, as_axis, at_origin, blocks, fitted, sum_bytes
from ..ir import Shape, check_same_numbers, sides
from ..runtime.arrays import as_integers
from ..runtime.memory.views import Buffer, Tile
from .fixed_point import Factor

__all__ = ["ArgMax", "Mean", "ReduceMax", "Sum"]

_BLOCK_ELEMENTS = 16_384
_WINDOW_AXES = 2
"""Besides the last, one command reduces so many axes."""
_MAX_TERMS = 1 << 22
"""A sum of more may not fit int32, nor may a value together with its index."""


@dataclass(frozen=True, eq=False)
class _Reduction(Op):
    axes: Any = -1
    """One, or several. They are kept as a sorted tuple."""
    keep_axes: bool = False
    """The output has those axes still, with one index each."""

    @property
    def shape(self) -> str:
        return f"{sides(*self.x.shape)} →{sides(*self.output.shape)}"

    @property
    def parallel_axes(self) -> Sequence[int]:
        # Inputs are cut as they would broadcast, so an axis must be as far from the end in both.
        count = len(self.x.shape)
        first = 0 if self.keep_axes else max(self.axes, default=-1) + 1
        return [axis - count for axis in range(first, count) if axis not in self.axes]

    def check(self) -> Shape:
        self.expect(np.int8, self.x)
        given = as_integers("axes", self.axes, np.int64).ravel().tolist()
        axes = tuple(sorted({as_axis(axis, self.x.shape) for axis in given}))
        vars(self).update(axes=axes, keep_axes=bool(self.keep_axes))
        if self._terms > _MAX_TERMS:
            raise InputError(f"it may reduce {_MAX_TERMS:,} elements to one, not {self._terms:,}")
        sizes = (1 if axis in axes else size for axis, size in enumerate(self.x.shape))
        return tuple(size for axis, size in enumerate(sizes) if self.keep_axes or axis not in axes)

    @property
    def _terms(self) -> int:
        return math.prod(self.x.shape[axis] for axis in self.axes)

    def _plan(self, core: ProgramBuilder, y: Any, x: Any, *, keyed: bool = False) -> "_Blocks":
        if not self.keep_axes:
            y = y[tuple(None if axis in self.axes else slice(None) for axis in range(x.ndim))]
        # A new first axis gives even a scalar one to cut.
        return _Blocks(core, y[None], x[None], [axis + 1 for axis in self.axes], keyed=keyed)


class _Total(_Reduction):
    def check(self) -> Shape:
        self.expect(np.int8, self.output)
        return super().check()

    @property
    @abstractmethod
    def _factor(self) -> Factor: ...

    def reference(self, *inputs: Any) -> NDArray[Any]:
        totals = (inputs[0] - self.x.zero_point).sum(self.axes)
        return np.asarray(np.clip(self._factor.times(totals) + self.output.zero_point, -128, 127))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        ending = self._factor.keywords | {"zero_point": self.output.zero_point}
        self._plan(core, *places).reduce(
            "sum",
            lambda tile, _: (tile, {"a_zero": self.x.zero_point}),
            lambda result, totals: core.stream.vector(result, totals, **ending),
        )


@register
class Sum(_Total):
    """The sum along some axes."""

    @property
    def _factor(self) -> Factor:
        return Factor.of(self.x.scale / self.output.scale)


@register
class Mean(_Total):
    """The mean along some axes."""

    @property
    def _factor(self) -> Factor:
        """As in LiteRT, the multiplier is divided once it is an integer, and keeps its width."""
        multiplier, shift = Factor.of(self.x.scale / self.output.scale)
        more = min(self._terms.bit_length() - 1, 62 - shift)
        return Factor((multiplier << more) // self._terms, shift + more)


@register
class ReduceMax(_Reduction):
    """The largest element along some axes. The output has the input's scale and zero point."""

    def check(self) -> Shape:
        check_same_numbers(self.x, self.output)
        return super().check()

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(inputs[0].max(self.axes))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        self._plan(core, *places).reduce("max", lambda tile, _: (tile, {}), core.stream.vector)


@register
class ArgMax(_Reduction):
    """The first index of the largest element along one axis, as int32 or int64."""

    def check(self) -> Shape:
        self.expect([np.int32, np.int64], self.output)
        shape = super().check()
        if len(self.axes) != 1:
            raise InputError(f"it takes one axis, not {len(self.axes)}")
        return shape

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(inputs[0].argmax(self.axes[0]))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        """The largest key `(x << bits) - index` has the negated index in its low bits."""
        y, x = places
        vector, (axis,), bits = core.stream.vector, self.axes, self._terms.bit_length() + 1
        numbers = np.arange(self._terms, dtype=np.uint8 if self._terms <= 256 else np.int32)
        plan = self._plan(core, y, x, keyed=True)
        column = core.buffer(numbers.reshape(-1, *[1] * (x.ndim - 1 - axis)))
        indices, keys = Stage(core, column, plan.block[axis + 1]), core.accumulator(plan.block)

        def keyed(tile: Tile, index: Index) -> tuple[Tile, dict[str, Any]]:
            part = keys[tuple(map(slice, tile.shape))]
            vector(part, tile, indices.read((index[axis + 1],)), "sub", a_shift=bits)
            return part, {}

        def finish(result: Tile, largest: Tile) -> None:
            words = result._words()
            if words.shape[-1] > 1:
                vector(words, 0)
            vector(words[..., 0], largest, a_shift=32 - bits, multiplier=-1, shift=32 - bits)

        plan.reduce("max", keyed, finish)


class _Blocks:
    """Reduces `x` to `y`, which has as many axes, in blocks that fit.

    With `keyed` it leaves room for a block of sums, and for an int32 stage along the reduced axes.
    """

    def __init__(
        self,
        core: ProgramBuilder,
        y: Buffer | Tile,
        x: Buffer | Tile,
        axes: Sequence[int],
        *,
        keyed: bool,
    ) -> None:
        self._stream, self._shape, self._axes = core.stream, x.shape, axes
        *outer, last = range(x.ndim)
        # Results that lie along the lanes are fastest in the accumulator, and no others can be.
        # Nor can an index be, whose words have gaps between them.
        along_lanes = last not in axes and not keyed
        scratch, sums = core.available(Space.SCRATCHPAD), core.available(Space.ACCUMULATOR)

        def in_rows(size: int) -> int:
            return round_up(size, core.config.scratchpad.row_bytes)

        def fits(sizes: list[int]) -> bool:
            kept, terms = self._kept(sizes), math.prod(sizes[axis] for axis in axes)
            staged = Stage.room(core, x, math.prod(sizes)) + Stage.room(core, y, math.prod(kept))
            summed = sum_bytes(core, [2, *kept]) if along_lanes else 0
            if not along_lanes:
                staged += in_rows(2 * math.prod(kept) * SUM_BYTES)
            if keyed:
                staged += in_rows(Stage.SLOTS * terms * SUM_BYTES)
                summed += sum_bytes(core, sizes)
            return math.prod(sizes) <= _BLOCK_ELEMENTS and staged <= scratch and summed <= sums

        windows, cols = [axis for axis in outer if axis in axes], core.config.cols
        largest = [1 if axis in windows[:-_WINDOW_AXES] else n for axis, n in enumerate(x.shape)]
        cuts = [(axis, 1) for axis in outer if axis not in axes]
        cuts += [(last, 4 * cols)] if last not in axes else []
        cuts += [*((axis, 1) for axis in windows), (last, cols), (last, 1)]
        self.block = fitted(largest, fits, cuts)
        kept = self._kept(self.block)
        self._source = Stage(core, x, math.prod(self.block))
        self._result = Stage(core, y, math.prod(kept))
        self._partials = (
            core.accumulator([2, *kept]) if along_lanes else core.scratchpad([2, *kept], np.int32)
        )

    def reduce(
        self,
        how: str,
        terms: Callable[[Tile, Index], tuple[Tile, dict[str, Any]]],
        finish: Callable[[Tile, Tile], None],
    ) -> None:
        """Take the "sum" or "max" of what `terms` makes of each block: a tile and its keywords.

        `finish` is given each block of the result to fill, and that block's int32 totals.
        """
        vector, axes = self._stream.vector, self._axes
        for place in blocks(self._kept(self._shape), self._kept(self.block)):
            used = at_origin(place)
            total, partial = self._partials[0][used], self._partials[1][used]
            pieces = blocks(*([sizes[a] for a in axes] for sizes in (self._shape, self.block)))
            for number, piece in enumerate(pieces):
                reduced = dict(zip(axes, piece, strict=True))
                index = tuple(reduced.get(axis, part) for axis, part in enumerate(place))
                tile, keywords = terms(self._source.read(index), index)
                vector(partial if number else total, tile, **keywords, reduce=how, axis=[0, *axes])
                if number:
                    vector(total, total, partial, "add" if how == "sum" else "max")
            with self._result.writing(place) as result:
                finish(result, total)

    def _kept(self, sizes: Sequence[int]) -> list[int]:
        return [1 if axis in self._axes else size for axis, size in enumerate(sizes)]
