"""Attention on random operands as a layer."""

import math
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler import Executable
from ..compiler.pipeline import compile_graph
from ..compiler.program_cost import layer_usage
from ..compiler.target import Target
from ..device import Device
from ..device.loaded import target_of
from ..device.vectors import attention_node
from ..ir import Graph, sides
from .layer import Outcome
from .report import LayerCost

if TYPE_CHECKING:
    from ..ops.attention import Attention, Problem

__all__ = ["AttentionLayer", "real_attention", "with_sink"]

_SIGMA = 32
_SCORES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class AttentionLayer:
    """The `Fused` layer for `Device.attention`.

    Its operands are Gaussian, its scores have unit variance, and its largest result is 127.
    """

    name: str
    problem: "Problem"
    fuse: bool = True

    def unfused(self) -> Self:
        return replace(self, fuse=False)

    @property
    def shape(self) -> str:
        return sides(*self.problem.shapes[0])

    @property
    def operator(self) -> None:
        return None

    def check(self, config: Config, memory: MemoryModel) -> None:
        self._compiled(config, memory).check(config, memory)

    def limit(self, config: Config) -> int:
        return self._node().limit(config)

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        executable = self._compiled(config, memory)
        cost = asdict(executable.predict(memory, serial))
        (cost["usage"],) = layer_usage(executable, memory)
        limit = self.limit(config)
        return [LayerCost(number=1, name=self.name, shape=self.shape, limit=limit, **cost)]

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        problem, causal = self.problem, self.problem.causal
        q, k, v = (_gaussian(random, shape) for shape in problem.shapes[:3])
        score_scale = 1 / (_SIGMA**2 * math.sqrt(problem.dim))
        real = real_attention(q, k, v, score_scale, causal=causal)
        out_scale = 127 / (np.abs(real).max() or 1)
        result = device.attention(q, k, v, score_scale, out_scale, causal, fuse=self.fuse)

        (expected,) = (
            self._node(score_scale, out_scale).fastest(target_of(device)).evaluate(q, k, v)
        )
        error = np.linalg.norm(result / out_scale - real) / (np.linalg.norm(real) or 1)
        return Outcome(result, expected, 0, rms_error=float(error))

    def _node(self, score_scale: float = 1, out_scale: float = 1) -> "Attention":
        return attention_node(self.problem, score_scale, out_scale)

    def _compiled(self, config: Config, memory: MemoryModel) -> Executable:
        target = Target(config, memory, fuse=self.fuse)
        return compile_graph(Graph.of(self._node().fastest(target)), target)


def with_sink(
    queries: int, keys: int, excess: float, place: int, seed: int = 0
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], float]:
    """A head of q, k and v, and its `score_scale`, with an attention sink as real models have.

    Scores have unit variance, except that the key at `place` scores `excess` for every query. Its
    value is an eighth of the others' size.
    """
    random, dim, shared = np.random.default_rng(seed), 64, 4
    q, k, v = (_gaussian(random, (1, rows, dim)) for rows in (queries, keys, keys))
    score_scale = 1 / (_SIGMA**2 * math.sqrt(dim - shared))
    q[..., :shared], k[..., :shared], k[0, place] = 127, 0, 0
    k[0, place, :shared] = min(round(excess / (score_scale * 127 * shared)), 127)
    v[0, place] = np.rint(v[0, place] / 8)
    return q, k, v, score_scale


def _gaussian(random: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.int8]:
    return np.asarray(np.clip(np.rint(random.normal(0, _SIGMA, shape)), -128, 127), np.int8)


def real_attention(
    q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], score_scale: float, *, causal: bool = False
) -> NDArray[np.float64]:
    """`softmax(score_scale * q @ k.T) @ v` for each head, in float64."""
    (heads, queries, _), keys = q.shape, k.shape[1]
    k, v = (np.repeat(each, heads // len(k), axis=0) for each in (k, v))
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
