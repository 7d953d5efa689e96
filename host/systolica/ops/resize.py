"""Resizing images by interpolation, one axis after the other."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Space

from ..compiler.builder import ProgramBuilder
from ..compiler.op import Op, register
from ..compiler.staging import Stage, along, blocks, fitted, sum_bytes
from ..ir import Node, Shape, Tensor, check_same_numbers, sides
from ..runtime.arrays import as_values
from .fixed_point import rounded, rounded_away
from .gather import Gather, runs
from .movement import Reshape
from .windows import check_images

__all__ = ["FRACTION_BITS", "Resize"]

FRACTION_BITS = 10
"""Of a position, as in LiteRT."""

_ONE = 1 << FRACTION_BITS
_BLOCK_ELEMENTS = 8192


@register
@dataclass(frozen=True, eq=False)
class Resize(Op):
    """Images sampled at the real positions `rows` and `columns`, by bilinear interpolation.

    Position 0 is the centre of the first pixel. Positions are rounded to 1/1,024 of a pixel, and
    kept within the image. Whole ones pick pixels, as a resize to the nearest neighbour does.
    """

    rows: Any = field(repr=False)
    columns: Any = field(repr=False)
    ties_up: bool = field(default=False, kw_only=True)
    """Otherwise they go away from the stored value 0."""

    @property
    def shape(self) -> str:
        return f"{sides(*self.x.shape)} →{sides(*self.output.shape[1:3])}"

    def check(self) -> Shape:
        self.expect(np.int8, self.x)
        check_images(self.x)
        check_same_numbers(self.x, self.output)
        batch, *sizes, channels = self.x.shape
        for name, size in zip(("rows", "columns"), sizes, strict=True):
            positions = as_values(name, getattr(self, name), np.float64)
            if positions.ndim != 1 or np.isnan(positions).any():
                raise InputError(f"{name} must be a list of positions")
            vars(self)[name] = np.clip(positions, 0, size - 1)
        return batch, self.rows.size, self.columns.size, channels

    def reference(self, *inputs: Any) -> NDArray[Any]:
        (x,) = inputs
        for axis, positions in self._positions().items():
            x = _interpolated(x, axis, positions)
        return _rounded(x, 2 * FRACTION_BITS, self.ties_up)

    def lower(self, config: Config) -> list[Node]:
        """Columns come first, so that the larger pass has long rows to work along."""
        positions = self._positions()
        between = [axis for axis, each in positions.items() if (each % _ONE).any()]
        x, nodes = self.x, list[Node]()
        for axis in sorted(positions, key=between.__contains__):
            last = axis == between[-1] if between else True
            wide = axis in between and not last
            dtype = np.int32 if wide else np.int8
            y = Tensor.unshaped(f"{self.name}.{axis}", x.scale, x.zero_point, dtype)
            if axis in between:
                bits = 0 if wide else FRACTION_BITS * len(between)
                nodes.append(
                    _Interpolate(self.name, x, y, axis, positions[axis], bits, self.ties_up)
                )
            elif not np.array_equal(positions[axis] // _ONE, np.arange(x.shape[axis])):
                nodes.append(Gather(self.name, x, y, positions[axis] // _ONE, axis))
            x = nodes[-1].output if nodes else x
        if not nodes:
            return [Reshape(self.name, x, self.output)]
        return [*nodes[:-1], replace(nodes[-1], output=self.output)]

    def _positions(self) -> dict[int, NDArray[np.int64]]:
        pairs = (2, self.columns), (1, self.rows)
        return {axis: np.rint(each * _ONE).astype(np.int64) for axis, each in pairs}


@register
@dataclass(frozen=True, eq=False)
class _Interpolate(Op):
    """Along one axis, 1,024 times the value at each position, divided by `2**shift`."""

    axis: int
    positions: NDArray[np.int64] = field(repr=False)
    shift: int
    ties_up: bool

    @property
    def parallel_axes(self) -> Sequence[int]:
        return [axis for axis in range(3) if axis != self.axis]

    def check(self) -> Shape:
        return *self.x.shape[: self.axis], self.positions.size, *self.x.shape[self.axis + 1 :]

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return _rounded(
            _interpolated(inputs[0], self.axis, self.positions), self.shift, self.ties_up
        )

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        """Each result is `(left << 10) + (right - left) * weight`."""
        axis, vector = self.axis, core.stream.vector
        with suppress(InputError):
            places = tuple(
                view.reshape((*view.shape[: axis + 1], math.prod(view.shape[axis + 1 :])))
                for view in places
            )
        y, x = places
        lefts = np.minimum(self.positions // _ONE, x.shape[axis] - 2)
        shares = (self.positions - lefts * _ONE).reshape(-1, *[1] * (y.ndim - 1 - axis))
        table = core.buffer(shares, np.int32)
        scratch, room = core.available(Space.SCRATCHPAD), core.available(Space.ACCUMULATOR)

        def source(block: Sequence[int]) -> list[int]:
            """The largest part of `x` that a block of `y` reads."""
            starts = range(0, lefts.size, block[axis])
            spans = np.maximum.reduceat(lefts, starts) - np.minimum.reduceat(lefts, starts)
            return [*block[:axis], int(spans.max()) + 2, *block[axis + 1 :]]

        def fits(block: list[int]) -> bool:
            stages = (y, math.prod(block)), (x, math.prod(source(block))), (table, block[axis])
            return (
                math.prod(block) <= _BLOCK_ELEMENTS
                and sum(Stage.room(core, *stage) for stage in stages) <= scratch
                and 2 * sum_bytes(core, source(block)) + sum_bytes(core, block) <= room
            )

        *others, last = (each for each in range(y.ndim) if each != axis)
        cols = core.config.cols
        cuts = (axis, 32), *((each, 1) for each in others), (last, cols), (axis, 1), (last, 1)
        block = fitted(y.shape, fits, cuts)
        reading, weights = Stage(core, x, math.prod(source(block))), Stage(core, table, block[axis])
        result = Stage(core, y, math.prod(block), apart=True)
        all_pixels, all_slopes = (core.accumulator(source(block)) for _ in range(2))
        all_terms = core.accumulator(block)
        # A multiplier just above a power of two takes ties away from zero, and changes no other.
        nudge = 1 if self.shift and not self.ties_up else 0
        ending: dict[str, Any] = {"multiplier": (1 << 30) + nudge, "shift": 30 + self.shift}

        for index in blocks(y.shape, block):
            wanted = lefts[index[axis]]
            first = int(wanted.min())
            read = reading.read((*index[:axis], slice(first, wanted.max() + 2), *index[axis + 1 :]))
            pixels, slopes = (
                each[tuple(map(slice, read.shape))] for each in (all_pixels, all_slopes)
            )
            left, right = along(axis, slice(-1)), along(axis, slice(1, None))
            vector(pixels, read)
            vector(slopes[left], pixels[right], pixels[left], "sub")
            parts = [
                (along(axis, r.outputs), along(axis, r.inputs), r) for r in runs(wanted - first)
            ]
            factors = weights.read((index[axis],))
            with result.writing(index) as tile:
                terms = all_terms[tuple(map(slice, tile.shape))]
                for outputs, inputs, run in parts:
                    vector(terms[outputs], slopes[inputs], factors[run.outputs], "mul")
                for outputs, inputs, _ in parts:
                    vector(
                        tile[outputs],
                        pixels[inputs],
                        terms[outputs],
                        a_shift=FRACTION_BITS,
                        **ending,
                    )


def _interpolated(x: NDArray[Any], axis: int, positions: NDArray[np.int64]) -> NDArray[Any]:
    lefts, shares = np.divmod(positions, _ONE)
    left, right = (np.take(x, each, axis, mode="clip") for each in (lefts, lefts + 1))
    shares = shares.reshape(-1, *[1] * (x.ndim - 1 - axis))
    return np.asarray(left * (_ONE - shares) + right * shares)


def _rounded(values: NDArray[Any], shift: int, ties_up: bool) -> NDArray[Any]:
    return rounded(values, shift) if ties_up else rounded_away(values, shift)
