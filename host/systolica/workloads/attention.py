"""Attention on random operands as a layer."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler.prediction.dataflows import dataflow
from ..device import Device
from ..operators import twins
from ..operators.attention import Attention, Scales, check_attention, predict_attention
from .layer import Outcome
from .report import LayerCost

__all__ = ["AttentionLayer", "real_attention"]

_SIGMA = 32
_SCORES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class AttentionLayer:
    """The `Fused` layer for `Device.attention`.

    Its operands are Gaussian, its scores have unit variance, and its largest result is 127.
    """

    name: str
    problem: Attention
    fuse: bool = True

    def unfused(self) -> Self:
        return replace(self, fuse=False)

    @property
    def shape(self) -> str:
        return "×".join(map(str, self.problem.shapes[0]))

    @property
    def operator(self) -> None:
        return None

    def check(self, config: Config, memory: MemoryModel) -> None:
        check_attention(self.problem, config, memory, fuse=self.fuse)

    def limit(self, config: Config) -> int:
        problem, array = self.problem, dataflow(config).least_cycles
        queries, keys, dims = problem.queries, problem.keys, (problem.dim, problem.value_dim)
        head = array(queries, keys, dims[0]) + array(queries, dims[1], keys)
        cycles = head * problem.macs // (queries * keys * sum(dims) * config.cores)
        return max(cycles, sum(map(math.prod, problem.shapes[:3])) // config.bus_bytes)

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        cost = asdict(predict_attention(self.problem, config, memory, serial, fuse=self.fuse))
        limit = self.limit(config)
        return [LayerCost(number=1, name=self.name, shape=self.shape, limit=limit, **cost)]

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        problem, causal = self.problem, self.problem.causal
        normal = (random.normal(0, _SIGMA, shape) for shape in problem.shapes[:3])
        q, k, v = (np.clip(np.rint(values), -128, 127).astype(np.int8) for values in normal)
        score_scale = 1 / (_SIGMA**2 * math.sqrt(problem.dim))
        real = real_attention(q, k, v, score_scale, causal=causal)
        out_scale = 127 / (np.abs(real).max() or 1)
        result = device.attention(q, k, v, score_scale, out_scale, causal, fuse=self.fuse)

        key_block = check_attention(problem, device.config, device.memory).keys
        scales = Scales.of(score_scale, out_scale, problem.keys)
        expected = twins.attention(q, k, v, scales, key_block, causal=causal)
        error = np.linalg.norm(result / out_scale - real) / (np.linalg.norm(real) or 1)
        return Outcome(result, expected, 0, rms_error=float(error))


def real_attention(
    q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], score_scale: float, *, causal: bool = False
) -> NDArray[np.float64]:
    """`softmax(score_scale * q @ k.T) @ v` for each head, in float64."""
    (heads, queries, _), keys = q.shape, k.shape[1]
    result = np.empty((heads, queries, v.shape[2]))
    for rows in np.array_split(
        np.arange(queries), ceil_div(heads * queries * keys, _SCORES_AT_ONCE)
    ):
        scores = q[:, rows].astype(np.float64) @ k.transpose(0, 2, 1).astype(np.float64)
        if causal:
            scores[:, np.arange(keys) > rows[:, None] + keys - queries] = -np.inf
        powers = np.exp(score_scale * (scores - scores.max(-1, keepdims=True)))
        result[:, rows] = powers @ v / powers.sum(-1, keepdims=True)
    return result
