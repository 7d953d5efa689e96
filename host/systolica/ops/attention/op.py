"""Attention as an operator."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from ...compiler.builder import MainMemory
from ...compiler.cost.dataflows import dataflow
from ...compiler.cost.limit import array_limit
from ...compiler.needs import VECTOR_ENGINE, Needs, check_needs
from ...compiler.op import Op, register
from ...compiler.site import Site
from ...compiler.target import Target
from ...errors import naming
from ...ir import Shape, Tensor, sides
from ...runtime.arrays import as_integer, as_real
from .kernel import AttentionKernel
from .problem import Problem, Scales
from .reference import reference_attention
from .tiles import fitting

__all__ = ["Attention"]

_KEY_BLOCK = 64


@register
@dataclass(frozen=True, eq=False)
class Attention(Op):
    """`softmax(scale * x @ keys.T) @ values` for each head, with 8-bit weights.

    The tensors are int8 `[heads, seq, dim]`, with zero point 0. With `causal`, the last query sees
    every key, and each earlier one a key less.
    """

    keys: Tensor
    values: Tensor
    scale: float | None = None
    """Of the real scores. By default, one over the root of `dim`."""
    causal: bool = False
    _: KW_ONLY
    key_block: int = _KEY_BLOCK
    """The keys that are weighed at a time, which decides the rounding."""

    def check(self) -> Shape:
        tensors = self.x, self.keys, self.values, self.output
        self.expect(np.int8, *tensors)
        for tensor in tensors:
            as_integer(f"the zero point of {tensor.name!r}", tensor.zero_point, 0, 0)
        key_block = as_integer("key_block", self.key_block, 1, 1 << 31)
        vars(self).update(key_block=min(key_block, self.problem.keys))
        _ = self.scales
        return self.problem.shapes[-1]

    @cached_property
    def problem(self) -> Problem:
        """Its sizes."""
        return Problem.of(self.x.shape, self.keys.shape, self.values.shape, self.causal)

    @cached_property
    def scales(self) -> Scales:
        """Its scales as integers."""
        problem = self.problem
        scale = 1 / math.sqrt(problem.dim) if self.scale is None else as_real("scale", self.scale)
        score_scale = scale * self.x.scale * self.keys.scale
        return Scales.of(score_scale, self.values.scale / self.output.scale, problem.keys)

    @property
    def macs(self) -> int:
        return self.problem.macs

    @property
    def shape(self) -> str:
        return sides(*self.x.shape)

    @property
    def needs(self) -> Needs:
        # The weights are uint8.
        return {**VECTOR_ENGINE, "zero_points": True}

    @property
    def streamed(self) -> tuple[Tensor, ...]:
        return *self.inputs, self.output

    def limit(self, config: Config) -> int:
        beats = sum(tensor.size for tensor in self.inputs) // config.bus_bytes
        return max(self._both(partial(array_limit, config=config)) // config.cores, beats)

    def cycles(self, config: Config) -> int:
        return self._both(dataflow(config).least_cycles)

    def _both(self, array: Callable[[int, int, int], int]) -> int:
        """The cycles of both products of all heads, given those of any M×N×K product."""
        problem = self.problem
        queries, keys, dims = problem.queries, problem.keys, (problem.dim, problem.value_dim)
        head = array(queries, keys, dims[0]) + array(queries, dims[1], keys)
        return head * problem.macs // (queries * keys * sum(dims))

    def most_cores(self, config: Config) -> int:
        return config.cores

    def reference(self, *inputs: Any) -> NDArray[Any]:
        q, k, v = inputs
        return reference_attention(q, k, v, self.scales, self.key_block, causal=self.causal)

    def schedule(self, site: Site) -> AttentionKernel:
        if not site.target.fuse:
            # The scores are loaded again.
            check_needs({"accumulator_loads": True}, site.target.config)
        operands = [site.views[tensor] for tensor in (*self.inputs, self.output)]
        return AttentionKernel(site.alone(), self.problem, self.scales, self.key_block, operands)

    def fastest(self, target: Target) -> "Attention":
        """The same with the `key_block` that suits a target best."""
        with naming(self.name):
            check_needs(self.needs, target.config)
            site = Site(target, MainMemory(target.config), target.config.cores)
            return replace(self, key_block=fitting(site.cores, self.problem)[0].keys)
