"""The sum of two quantised tensors, on the vector engine, bit for bit as LiteRT's ADD."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.op import register
from ..compiler.staging import blockwise
from ..ir import Shape, Tensor
from .fixed_point import fixed_point, rounded_twice
from .windows import Clamped

__all__ = ["Add"]

_HEADROOM_BITS = 20
"""The terms are shifted left by this much before they are brought to one scale."""


@register
@dataclass(frozen=True, eq=False)
class Add(Clamped):
    """`x + other`, which broadcast. Each tensor has its own scale and zero point."""

    other: Tensor

    def check(self) -> Shape:
        self._check_clamp()
        self.expect(np.int8, self.x, self.other, self.output)
        try:
            return np.broadcast_shapes(self.x.shape, self.other.shape)
        except ValueError:
            shapes = f"{self.x.shape} and {self.other.shape}"
            raise InputError(f"shapes {shapes} do not broadcast") from None

    @property
    def parallel_axes(self) -> Sequence[int]:
        return range(len(self.output.shape))

    def reference(self, *inputs: Any) -> NDArray[Any]:
        step = 2 * max(tensor.scale for tensor in self.inputs)
        first, second = (
            rounded_twice((x - t.zero_point) << _HEADROOM_BITS, *fixed_point(t.scale / step))
            for x, t in zip(inputs, self.inputs, strict=True)
        )
        factor = step / (self.output.scale * 2**_HEADROOM_BITS)
        total = rounded_twice(first + second, *fixed_point(factor))
        return np.asarray(np.clip(total + self.output.zero_point, *self.clamp))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, *views = places
        terms = sorted(zip(self.inputs, views, strict=True), key=lambda term: term[0].scale)
        (fine, fine_view), (coarse, coarse_view) = terms
        # The common step is two of the coarser term's, which so needs no multiplier.
        step = 2 * coarse.scale
        factors = fine.scale / step, step / (self.output.scale * 2**_HEADROOM_BITS)
        multipliers, shifts = (each.tolist() for each in fixed_point(factors))
        for result, first, second, term in blockwise(core, y, fine_view, coarse_view, sums=1):
            core.stream.vector(
                term,
                first,
                a_zero=fine.zero_point,
                a_shift=_HEADROOM_BITS,
                multiplier=multipliers[0],
                shift=shifts[0],
                double_round=True,
            )
            core.stream.vector(
                result,
                second,
                term,
                a_zero=coarse.zero_point,
                a_shift=_HEADROOM_BITS - 1,
                multiplier=multipliers[1],
                shift=shifts[1],
                double_round=True,
                zero_point=self.output.zero_point,
                clamp=self.clamp,
            )
