"""A linear layer on digits, with a scale for each token and one for each column."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ...compiler.cost.limit import array_limit
from ...compiler.needs import Needs
from ...compiler.op import register
from ...compiler.site import Site
from ...ir import Shape, Tensor, sides
from ...runtime.arrays import as_real
from .arithmetic import as_reals
from .epilogue import BYTE_BITS, Epilogue, Table
from .op import WideOp
from .projection_kernel import Operands, ProjectionKernel

__all__ = ["Projection"]

_MAX_TERMS = 1 << 16
_EXACT_TERMS = 1024
"""So many products of int8 sum exactly in float32."""


@register
@dataclass(frozen=True, eq=False)
class Projection(WideOp):
    """`activation(x @ weights.T + bias) + residual`, as int32 or int8.

    `x` and `scales` are the digits and the scales of `SplitRows`. `weights` is int8
    `[columns, length]`, and may have a scale for each column. With `gated` it has twice as many
    rows, and the activation of the first half multiplies the second.
    """

    scales: Tensor
    weights: Tensor
    bias: ArrayLike = field(default=0.0, repr=False)
    """Real: one number, or one for each row of `weights`."""
    _: KW_ONLY
    activation: str | None = None
    """"silu", "gelu", "gelu_tanh" or "relu"."""
    gated: bool = False
    inner_scale: float | None = None
    """That of the int32 which the activation takes."""
    residual: Tensor | None = None
    """It is like the output, which must be int32."""

    def check(self) -> Shape:
        self.expect_axes(np.int8, 3, self.x)
        self.expect_axes(np.int32, 2, self.scales)
        self.expect([np.int8, np.int32], self.output)
        self.expect_matrix(self.weights)
        (tokens, digits, terms), rows = self.x.shape, self.weights.shape[0]
        if digits > 2 or self.scales.shape != (tokens, 1) or self.weights.shape[1] != terms:
            raise InputError(
                f"x, scales and weights have shapes {self.x.shape}, {self.scales.shape} and "
                f"{self.weights.shape}, not [tokens, 1 or 2, length], [tokens, 1] and [n, length]"
            )
        if terms > _MAX_TERMS:
            raise InputError(f"its rows have {terms:,} elements, and the most is {_MAX_TERMS:,}")
        if self.gated and (rows % 2 or not self.activation):
            raise InputError("a gate needs an activation, and an even number of rows of weights")
        shape = tokens, rows // self._halves
        if residual := self.residual:
            self.expect(np.int32, residual, self.output)
            if (residual.shape, residual.scale) != (shape, self.output.scale):
                raise InputError("the residual must have the shape and the scale of the output")
        _ = self._epilogue
        return shape

    @property
    def needs(self) -> Needs:
        return {**super().needs, "transposer": True}

    @property
    def macs(self) -> int:
        return self.x.shape[0] * self.weights.size

    @property
    def shape(self) -> str:
        return sides(self.x.shape[0], *self.weights.shape)

    def limit(self, config: Config, tokens: int | None = None) -> int:
        """That for all its tokens, or for the first few."""
        array = array_limit(
            tokens or self.x.shape[0], self.weights.shape[0], self.x.shape[2], config
        )
        return max(array // config.cores, self.weights.size // config.bus_bytes)

    def cycles(self, config: Config) -> int:
        tokens, digits, terms = self.x.shape
        return array_limit(tokens * digits, self.weights.shape[0], terms, config)

    def most_cores(self, config: Config) -> int:
        return max(min(config.cores, self.output.shape[1] // config.cols), 1)

    def evaluate(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """The weights are too many to widen first."""
        return [self.reference(*arrays).astype(self.output.dtype)]

    def reference(self, *inputs: Any) -> NDArray[Any]:
        x, scales, weights, *residual = inputs
        rows = x.reshape(-1, x.shape[-1]).astype(np.float32)
        products = np.zeros((len(rows), len(weights)), np.int64)
        for start in range(0, x.shape[-1], _EXACT_TERMS):
            part = np.s_[:, start : start + _EXACT_TERMS]
            products += (rows[part] @ weights[part].astype(np.float32).T).astype(np.int64)
        halves = products.reshape(*x.shape[:2], self._halves, -1)
        return self._epilogue.reference(halves, scales, sum(residual), narrow=self._narrow)

    def schedule(self, site: Site) -> ProjectionKernel:
        x, scales, weights, *residual = (site.views[tensor] for tensor in self.inputs)
        halves = weights.reshape((self._halves, self.output.shape[1], x.shape[-1]))
        operands = Operands(site.views[self.output], x, scales, halves, *residual)
        return ProjectionKernel(site.alone(), operands, self._epilogue)

    @property
    def _halves(self) -> int:
        return 2 if self.gated else 1

    @property
    def _narrow(self) -> bool:
        return bool(self.output.dtype == np.int8)

    @cached_property
    def _epilogue(self) -> Epilogue:
        scale = result_scale = self.output.scale / (2**BYTE_BITS if self._narrow else 1)
        table = None
        if self.activation is not None:
            scale = as_real("inner_scale", self.inner_scale)
            table = Table.of(self.activation, scale, result_scale, gated=self.gated)
        factors = self.expect_matrix(self.weights) * (self.x.scale * self.scales.scale)
        bias = as_reals("bias", self.bias, factors.shape)
        factors, bias = (each.reshape(self._halves, -1) for each in (factors, bias))
        return Epilogue.of(factors, bias, scale, self.x.shape[-1], table)
