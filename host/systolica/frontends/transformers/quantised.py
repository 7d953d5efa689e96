"""A model's int8 weights and its scales: all that its graphs are built from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...ir import Tensor
from .architecture import Architecture
from .checkpoint import Affine

__all__ = ["Block", "Linear", "Quantised", "wide_scale"]

_WIDE_PEAK = 2**27
"""What the largest value in calibration becomes in a wide tensor, a sixteenth of int32's range."""


def wide_scale(largest: float) -> float:
    """That of a wide tensor whose values reach so far in calibration."""
    return (float(largest) or 1.0) / _WIDE_PEAK


class Linear(NamedTuple):
    """A layer whose input is multiplied by `gain`, which evens out its channels, and then split."""

    weights: Tensor
    """It has the scales but no values, as all graphs take the same weights as an input."""
    bias: Any
    gain: Any
    input_scale: float
    """That of the input times the gain, as a wide tensor."""


class Block(NamedTuple):
    """`qkv` gives its results in int8 steps, and `output` takes values in those."""

    attention_norm: Affine
    qkv: Linear
    score_scale: float
    output: Linear
    mlp_norm: Affine
    up: Linear
    inner_scale: float
    """That of what `up` hands to its activation."""
    down: Linear


@dataclass(frozen=True, eq=False)
class Quantised:
    """A whole model. Without `arrays`, it serves only to predict."""

    architecture: Architecture
    embeddings: Tensor
    positions: NDArray[Any] | None
    """What an encoder adds to each token's row."""
    norm: Affine
    """An encoder's first, or a decoder's last."""
    blocks: Sequence[Block]
    head: Linear | None
    stream_scale: float
    """That of the residual stream."""
    logit_scale: float
    arrays: Mapping[Tensor, NDArray[np.int8]]

    @classmethod
    def blank(cls, model: Architecture, layers: int | None = None) -> Self:
        """One that takes the cycles of the real model, or of its first `layers`."""
        usual = wide_scale(8)

        def linear(name: str, shape: tuple[int, int], gain: float = 1) -> Linear:
            kind = name.rpartition(".")[2]
            # Uniform int8 have a deviation of about 74, and heads should fill int8 too.
            scale = (32 if kind == "qkv" else 1) / (74 * math.sqrt(shape[1]))
            return Linear(
                Tensor(name, shape, scale), 0.1 if kind in model.biased else 0, gain, usual
            )

        def block(number: int) -> Block:
            gains = {"qkv": 0.5, "output": 1 / 32, "up": 0.5, "down": 1 if model.decoder else 0.5}
            qkv, output, up, down = (
                linear(f"block{number}.{name}", shape, gains[name])
                for name, shape in model.matrices.items()
            )
            return Block(
                norm, qkv, 2**-8 / math.sqrt(model.head_dim), output, norm, up, usual, down
            )

        norm = Affine(np.ones(1), np.full(1, 0 if model.decoder else 0.1))
        table = model.vocabulary, model.width
        return cls(
            model,
            Tensor("embeddings", table, 1 / 74),
            None if model.decoder else np.broadcast_to(0.1, (model.positions, model.width)),
            norm,
            [block(number) for number in range(layers or model.layers)],
            linear("head", table) if model.decoder else None,
            wide_scale(64 + math.sqrt(model.width * model.epsilon)),
            usual,
            {},
        )

    @property
    def weights(self) -> Iterator[Tensor]:
        """All its int8 matrices."""
        yield self.embeddings
        for part in *(part for block in self.blocks for part in block), self.head:
            if isinstance(part, Linear):
                yield part.weights

    def randomised(self, random: np.random.Generator) -> Self:
        """The same with random weights."""
        arrays = {each: random.integers(-127, 128, each.shape, np.int8) for each in self.weights}
        return replace(self, arrays=arrays)
