"""Attention as an operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ...compiler.builder import MainMemory
from ...compiler.cost.dataflows import dataflow
from ...compiler.cost.limit import array_limit
from ...compiler.kernel import Kernel, LazyKernel
from ...compiler.needs import VECTOR_ENGINE, Needs, check_needs
from ...compiler.op import Op, register
from ...compiler.site import Site
from ...compiler.target import Target
from ...errors import naming
from ...ir import Shape, Tensor, sides
from ...runtime.arrays import as_integer, as_integers, as_real
from ...runtime.elements import integer_range
from .blocking import BYTE_BLOCK, BYTE_KEYS, Form
from .kernel import AttentionKernel, Operands
from .keys import allowed_lengths
from .problem import Problem
from .reference import reference_head
from .scales import Scales
from .tiles import fitting

__all__ = ["Attention"]

_MAX_FINE_DIM = 256
"""Beyond this, the difference of two scores of 16-bit queries may not fit int32."""


@register
@dataclass(frozen=True, eq=False)
class Attention(Op):
    """`softmax(scale * x @ keys.T) @ values` for each head.

    The tensors are int8 `[heads, seq, dim]`, with zero point 0, and the output may also be int32.
    Keys and values may have one head for each group of consecutive heads of `x`. With `causal`,
    the last query sees every key, and each earlier one a key less.
    """

    keys: Tensor
    values: Tensor
    scale: float | None = None
    """Of the real scores. By default, one over the root of `dim`."""
    causal: bool = False
    _: KW_ONLY
    lengths: Tensor | None = None
    """How many of the keys exist, as int32: for all heads, or for each of equal runs of them.

    The rest are padding, or the unused end of a cache, and cost nothing. The host reads this.
    """
    low: Tensor | None = None
    """A second byte for each element of `x`, in 256ths of its steps."""
    weight_bits: int | None = None
    """8 or 16. By default 8 for 129 to 4,096 keys without `lengths`."""
    key_block: int = BYTE_BLOCK
    """The keys that are weighed at a time, which decides the rounding."""

    def check(self) -> Shape:
        self.expect([np.int8, np.int32], self.output)
        self.expect(np.int8, *self._queries, self.keys, self.values)
        for tensor in *self._queries, self.keys, self.values, self.output:
            as_integer(f"the zero point of {tensor.name!r}", tensor.zero_point, 0, 0)
        problem = self.problem
        if self.low and self.low.shape != self.x.shape:
            raise InputError(f"low has shape {self.low.shape}, and must have x's {self.x.shape}")
        if self.low and problem.dim > _MAX_FINE_DIM:
            raise InputError(
                f"its heads have {problem.dim:,} elements, and with 16-bit queries the most is "
                f"{_MAX_FINE_DIM}"
            )
        if self.lengths:
            self.expect(np.int32, self.lengths)
            if self.lengths.shape[1:] or self.keys.shape[0] % self.lengths.size:
                raise InputError(
                    f"lengths has shape {self.lengths.shape}: it must be one number, or one for "
                    f"each of equal runs of the {self.keys.shape[0]} heads of keys"
                )
        allowed = (16,) if self.lengths else (8, 16)
        usual = 16 if self.lengths or problem.keys not in BYTE_KEYS else 8
        if self.weight_bits not in (None, *allowed):
            raise InputError(
                f"weight_bits = {self.weight_bits!r} is not allowed: it must be 16, or 8 without "
                "lengths"
            )
        key_block = min(as_integer("key_block", self.key_block, 1, 1 << 31), problem.keys)
        vars(self).update(key_block=key_block, weight_bits=int(self.weight_bits or usual))
        _ = self.scales
        return problem.shapes[-1]

    @cached_property
    def problem(self) -> Problem:
        """Its sizes."""
        return Problem.of(self.x.shape, self.keys.shape, self.values.shape, self.causal)

    @cached_property
    def scales(self) -> Scales:
        """Its scales as integers."""
        problem = self.problem
        scale = 1 / math.sqrt(problem.dim) if self.scale is None else as_real("scale", self.scale)
        score_scale = scale * self.x.scale * self.keys.scale / (256 if self.low else 1)
        out_scale = self.values.scale / self.output.scale
        return Scales.of(score_scale, out_scale, problem.keys, self.weight_bits or 8)

    @property
    def parameters(self) -> Sequence[Tensor]:
        return [self.lengths] if self.lengths else []

    def macs_at(self, *parameters: Any) -> int:
        (lengths,) = parameters
        whole = sum(replace(self.problem, keys=int(n)).macs for n in lengths.flat)
        return int(whole // lengths.size)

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
        # The heads of a group may share each tile of their keys and values.
        rows = problem.group * queries
        group = array(rows, keys, dims[0]) + array(rows, dims[1], keys)
        return group * problem.macs // (rows * keys * sum(dims))

    def most_cores(self, config: Config) -> int:
        return config.cores

    def reference(self, *inputs: Any) -> NDArray[Any]:
        q, k, v, *others = inputs
        lengths = others[0] if self.lengths else np.array(self.problem.keys)
        allowed = allowed_lengths(self.problem)
        as_integers("lengths", lengths, np.int64, (allowed[0], allowed[-1]))
        q = (q << 8) + others[-1] if self.low else q
        heads = []
        for head, length in enumerate(np.repeat(lengths, len(q) // lengths.size)):
            keys, values = (each[head // self.problem.group, :length] for each in (k, v))
            heads.append(
                reference_head(
                    q[head], keys, values, self.scales, self.key_block, causal=self.causal
                )
            )
        return np.asarray(np.clip(heads, *integer_range(self.output.dtype)))

    def schedule(self, site: Site) -> Kernel | LazyKernel:
        if not site.target.fuse:
            # The scores are loaded again.
            check_needs({"accumulator_loads": True}, site.target.config)
        views = site.views
        operands = Operands(
            [views[tensor] for tensor in self._queries],
            views[self.keys],
            views[self.values],
            views[self.output],
            (self.lengths.name, views[self.lengths]) if self.lengths else None,
        )
        kernel = AttentionKernel(site.alone(), self.problem, self.scales, self._form, operands)
        # Only stored commands are patched. Their number does not grow with the keys.
        return kernel.emitted() if self.lengths else kernel

    def fastest(self, target: Target) -> "Attention":
        """The same with the `weight_bits` and the `key_block` that suit a target best."""
        with naming(self.name):
            check_needs(self.needs, target.config)
            free = self._form._replace(weight_bits=None, key_block=None)
            site = Site(target, MainMemory(target.config), target.config.cores)
            found, _ = fitting(site.cores, self.problem, free)
            return replace(self, weight_bits=8 * found.weight_bytes, key_block=found.keys)

    @property
    def _queries(self) -> list[Tensor]:
        return [self.x] if self.low is None else [self.x, self.low]

    @property
    def _form(self) -> Form:
        wide = self.output.dtype == np.int32
        return Form(self.weight_bits, self.key_block, len(self._queries), wide, bool(self.lengths))
