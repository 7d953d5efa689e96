"""Element-wise products of two quantised tensors.

As in LiteRT's reference kernels, their factors are formed in float32.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiler.builder import ProgramBuilder
from ..compiler.op import register
from ..compiler.staging import blockwise
from .binary import Binary
from .fixed_point import Factor, float32_ratio

__all__ = ["Mul", "PRelu"]


@register
@dataclass(frozen=True, eq=False)
class Mul(Binary):
    """`x * other`, which broadcast."""

    wraps: bool = field(default=False, kw_only=True)
    """Scaling a product up may overflow int32, as in LiteRT on x86, where otherwise it saturates.

    That takes a factor above 2**15, so an output too fine to hold the smallest product.
    """

    @property
    def _scaling(self) -> tuple[int, Factor]:
        """The bits by which a product is shifted left as int32, and the factor that follows."""
        ratio = float32_ratio(self.x.scale, self.other.scale, over=self.output.scale)
        if self.wraps and 1 <= ratio < math.inf:
            fraction, exponent = math.frexp(ratio)
            return exponent % 32, Factor.of(fraction)
        return 0, Factor.of(ratio)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        products = (inputs[0] - self.x.zero_point) * (inputs[1] - self.other.zero_point)
        bits, factor = self._scaling
        steps = factor.times((products << bits).astype(np.int32).astype(np.int64))
        return np.asarray(np.clip(steps + self.output.zero_point, *self.clamp))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        zeros = {"a_zero": self.x.zero_point, "b_zero": self.other.zero_point}
        bits, factor = self._scaling
        for result, first, second, products in blockwise(core, *places, sums=1):
            core.stream.vector(products, first, second, "mul", **zeros)
            core.stream.vector(result, products, a_shift=bits, **factor.keywords, **self._range)


@register
class PRelu(Binary):
    """`x` where that is not negative, and elsewhere `x * other`, which broadcast."""

    @property
    def _factors(self) -> tuple[Factor, Factor]:
        x, other, output = self.x.scale, self.other.scale, self.output.scale
        return Factor.in_float32(x, over=output), Factor.in_float32(x, other, over=output)

    def reference(self, *inputs: Any) -> NDArray[Any]:
        x, slopes = inputs[0] - self.x.zero_point, inputs[1] - self.other.zero_point
        above, below = self._factors
        steps = np.where(x >= 0, above.times(x), below.times(x * slopes))
        return np.asarray(np.clip(steps + self.output.zero_point, *self.clamp))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        vector, zero, (above, below) = core.stream.vector, self.x.zero_point, self._factors
        for result, x, slopes, positive, negative in blockwise(core, *places, sums=2):
            vector(negative, x, 0, "min", a_zero=zero)
            vector(positive, x, 0, "max", a_zero=zero, **above.keywords)
            vector(negative, negative, slopes, "mul", b_zero=self.other.zero_point)
            vector(negative, negative, **below.keywords)
            vector(result, positive, negative, **self._range)
