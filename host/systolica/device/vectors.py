"""The nodes behind the `Device` operators that use the vector engine."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from systolica_hw.spec.errors import InputError

from .. import ops
from ..ir import Node, Tensor
from ..runtime.arrays import as_real
from .loaded import Operand

if TYPE_CHECKING:
    from ..ops.attention import Problem
    from ..ops.pooling import Pool

__all__ = ["add", "attention_node", "ends", "pool"]

Numbers = tuple[float, int]
"""A scale and a zero point."""


def add(
    a: Operand,
    b: Operand,
    scales: Sequence[float],
    zero_points: Sequence[int],
    clamp: tuple[int, int],
) -> Node:
    """That of `Device.add`."""
    for name, given in ("scales", scales), ("zero_points", zero_points):
        if not isinstance(given, Sequence | np.ndarray) or np.array(given, object).shape != (3,):
            raise InputError(f"{name} = {given!r} must be three numbers: for a, b and the result")
    x, other = map(Tensor, "ab", (a.shape, b.shape), scales, zero_points)
    return ops.Add(
        "add", x, Tensor.unshaped("result", scales[2], zero_points[2]), other, clamp=clamp
    )


def pool(kind: type["Pool"], x: Operand, window: Any, stride: Any, padding: Any) -> Node:
    """That of `Device.max_pool` and `Device.average_pool`."""
    if x.ndim != 4 or not x.size:
        raise InputError(f"x has shape {x.shape}: it must be NHWC, with no empty axis")
    steps = window if stride is None else stride
    return kind(
        "pool",
        Tensor("x", x.shape),
        Tensor.unshaped("result"),
        window,
        stride=steps,
        padding=padding,
    )


def attention_node(
    problem: "Problem", score_scale: float, out_scale: float, lengths: Operand | None = None
) -> "ops.Attention":
    """That of `Device.attention`, whose scales are factors of the stored values."""
    scale, factor = as_real("score_scale", score_scale), as_real("out_scale", out_scale)
    q, k, v, result = map(Tensor, ("q", "k", "v", "result"), problem.shapes, (1, 1, factor, 1))
    counts = None if lengths is None else Tensor("lengths", lengths.shape, dtype=np.int32)
    return ops.Attention("attention", q, result, k, v, scale, problem.causal, lengths=counts)


def ends(x: Operand, given: Numbers, wanted: Numbers) -> tuple[Tensor, Tensor]:
    """The input and the output of an operator that keeps the shape."""
    return Tensor("x", x.shape, *given), Tensor("result", x.shape, *wanted)
