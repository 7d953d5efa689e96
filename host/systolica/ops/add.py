"""Sums and differences of two quantised tensors, which are first brought to one scale.

The roundings are those of LiteRT's reference kernels.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..compiler.builder import ProgramBuilder
from ..compiler.op import register
from ..compiler.staging import blockwise
from ..runtime.memory.views import Tile
from .binary import Binary
from .fixed_point import Factor

__all__ = ["Add", "SquaredDifference", "Sub"]


class _Aligned(Binary):
    """Both terms are counted in `2**-headroom_bits` of a step that is twice the coarser one's."""

    headroom_bits: ClassVar[int] = 20

    @property
    def _step(self) -> float:
        return float(2 * max(tensor.scale for tensor in self.inputs))

    @property
    def _factor(self) -> Factor:
        """From a term to the output."""
        return Factor.of(self._step / (self.output.scale * 2**self.headroom_bits))

    def _terms(self, *inputs: Any) -> list[NDArray[Any]]:
        return [
            Factor.of(t.scale / self._step).times((x - t.zero_point) << self.headroom_bits)
            for x, t in zip(inputs, self.inputs, strict=True)
        ]

    def _result(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.clip(self._factor.times(values) + self.output.zero_point, *self.clamp))

    def _blocks(
        self, core: ProgramBuilder, y: Any, *views: Any
    ) -> Iterator[tuple[Tile, Tile, Tile, dict[str, Any]]]:
        """Each block's result, its coarser input, and the finer one's term in the accumulator.

        The coarser input's term needs only a shift, whose keywords come last.
        """
        pairs = sorted(zip(self.inputs, views, strict=True), key=lambda pair: pair[0].scale)
        (fine, fine_view), (coarse, coarse_view) = pairs
        scaling = Factor.of(fine.scale / self._step).keywords
        shifting = {"a_zero": coarse.zero_point, "a_shift": self.headroom_bits - 1}
        for result, first, second, term in blockwise(core, y, fine_view, coarse_view, sums=1):
            core.stream.vector(
                term, first, a_zero=fine.zero_point, a_shift=self.headroom_bits, **scaling
            )
            yield result, second, term, shifting


@register
class Add(_Aligned):
    """`x + other`, which broadcast."""

    def reference(self, *inputs: Any) -> NDArray[Any]:
        first, second = self._terms(*inputs)
        return self._result(first + second)

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        ending = self._factor.keywords | self._range
        for result, coarse, term, shifting in self._blocks(core, *places):
            core.stream.vector(result, coarse, term, **shifting, **ending)


@register
class Sub(_Aligned):
    """`x - other`, which broadcast."""

    def reference(self, *inputs: Any) -> NDArray[Any]:
        first, second = self._terms(*inputs)
        return self._result(first - second)

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        ending = self._factor.keywords | self._range
        if self.x.scale <= self.other.scale:
            ending["multiplier"] *= -1
        for result, coarse, term, shifting in self._blocks(core, *places):
            core.stream.vector(result, coarse, term, "sub", **shifting, **ending)


@register
class SquaredDifference(_Aligned):
    """`(x - other)²`, which broadcast."""

    headroom_bits = 7

    @property
    def _factor(self) -> Factor:
        return Factor.of(self._step**2 / (self.output.scale * 4**self.headroom_bits))

    def reference(self, *inputs: Any) -> NDArray[Any]:
        first, second = self._terms(*inputs)
        return self._result((first - second) ** 2)

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        for result, coarse, term, shifting in self._blocks(core, *places):
            core.stream.vector(term, coarse, term, "squared_difference", **shifting)
            core.stream.vector(result, term, **self._factor.keywords, **self._range)
