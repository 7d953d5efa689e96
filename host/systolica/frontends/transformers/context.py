"""How many tokens a model has room for, and in what pieces a sequence goes through it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import round_up

from ...errors import CapacityError
from ...ops.attention.problem import MAX_KEYS
from ...runtime.arrays import as_integer
from .architecture import Architecture

__all__ = ["Chunk", "Context"]

_USUAL_TOKENS = 8192
"""The most that a model is given room for unless more are asked for."""
_SIZES = 4
"""Chunks come in this many sizes, besides two smaller ones, and each size is compiled once."""


class Chunk(NamedTuple):
    """Some tokens that go through a model together."""

    start: int
    tokens: int
    size: int
    """That of the graph which takes them, with padding after the last."""


@dataclass(frozen=True)
class Context:
    """Room for so many tokens. A chunk's size is a multiple of `unit`, or else 1 or half a unit."""

    model: Architecture
    tokens: int
    unit: int

    @classmethod
    def of(cls, model: Architecture, config: Config, tokens: int | None = None) -> Self:
        """That for so many tokens, or by default for as many as is usual."""
        unit = max(config.rows, 16)
        most = min(model.positions, MAX_KEYS - _SIZES * unit)
        if tokens is None:
            return cls(model, min(most, _USUAL_TOKENS), unit)
        if as_integer("context", tokens, 1, 1 << 62) > most:
            whose = "the model's" if most == model.positions else "attention's"
            raise InputError(f"a context of {tokens:,} tokens is past {whose} limit of {most:,}")
        return cls(model, int(tokens), unit)

    @property
    def longest_chunk(self) -> int:
        """An encoder takes all its tokens at once."""
        whole = round_up(self.tokens, self.unit)
        return min(whole, _SIZES * self.unit) if self.model.decoder else whole

    @property
    def capacity(self) -> int:
        """The rows of a decoder's caches, which also take the last chunk's padding."""
        return self.tokens + self.unit

    def chunks(self, count: int) -> Iterator[Chunk]:
        """Those of the first `count` tokens."""
        for start in range(0, count, self.longest_chunk):
            tokens = min(count - start, self.longest_chunk)
            # Half a unit of tokens with two digits each takes the array no longer than one token.
            small = (size for size in (1, self.unit // 2) if tokens <= size)
            yield Chunk(start, tokens, next(small, round_up(tokens, self.unit)))

    def check_length(self, count: int) -> None:
        """Raise unless so many tokens fit."""
        if count > self.tokens:
            whose = "the model's limit" if self.tokens == self.model.positions else "the context"
            advice = "" if count > self.model.positions else ": load it with a larger `context`"
            raise InputError(f"{count:,} tokens are past {whose} of {self.tokens:,}{advice}")

    def memory_bytes(self, batch: int = 1) -> int:
        """Roughly the main memory of the weights, the caches and one of each kind of program."""
        model = self.model
        cache = 2 * model.layers * model.kv_heads * model.head_dim * self.capacity
        rows = 4 * model.width + 2 * model.hidden + 2 * model.matrices["qkv"][0]
        factors = model.layers * sum(2 * sum(shape) for shape in model.matrices.values())
        turns = 3 * len(model.frequencies) * self.capacity
        program = 4 * (self.longest_chunk * rows + factors + turns + 4 * model.vocabulary)
        return model.weight_bytes + (batch * cache if model.decoder else 0) + 2 * program

    def check_memory(self, free: int, batch: int = 1) -> None:
        """Raise unless it fits."""
        if (needed := self.memory_bytes(batch)) > free:
            raise CapacityError(
                f"with a context of {self.tokens:,} tokens it needs {needed:,} bytes of main "
                f"memory, of which {self.model.weight_bytes:,} are weights, and the device has "
                f"{free:,} free"
            )

    def within(self, free: int, least: int = 1) -> Self:
        """The same, or halved until further programs fit too, but never below `least`."""
        context = self
        while (
            context.tokens > least and 2 * context.memory_bytes() - self.model.weight_bytes > free
        ):
            context = type(self)(self.model, max(context.tokens // 2, least), self.unit)
        return context
