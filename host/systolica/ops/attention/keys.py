"""Which keys a step takes: those that it was compiled for, or as many as a parameter says."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ...compiler.builder import Recorder
from ...compiler.parameters import Parameter, Term
from ...runtime.memory.views import Buffer, Tile
from .blocking import Step
from .problem import Problem
from .tiles import LEAST_VARYING

__all__ = ["Keys", "VaryingKeys", "allowed_lengths"]

Masked = Callable[[int, int | None], None]
"""Enqueues commands for so many keys, with a `tril` if the first queries see fewer."""


def allowed_lengths(problem: Problem) -> range:
    """Those with which every query sees a key."""
    return range(problem.queries if problem.causal else 1, problem.keys + 1)


class Keys:
    """Blocks of so many keys, of which all exist."""

    def __init__(self, stream: Recorder, problem: Problem, block: int) -> None:
        self._stream, self._problem, self._block = stream, problem, block

    def name(self, step: Step) -> object:
        """Equal for the steps that `load` the same."""
        return self._head(step), step.keys.start

    def load(self, step: Step, tile: Tile, operand: Buffer) -> None:
        """Load a whole block of k or v, which later queries may see more of."""
        block = operand[self._head(step), step.keys.start : step.keys.start + self._block]
        self._stream.load(tile[: block.shape[0]], block)

    def counted(self, step: Step, call: Callable[[int], None]) -> None:
        """Enqueue commands that depend on the number of a step's keys."""
        call(len(step.keys))

    def masked(self, step: Step, call: Masked) -> None:
        """Enqueue commands that also depend on which of those each query sees."""
        fewest = self._problem.seen(step.queries[0])
        call(len(step.keys), fewest - 1 - step.keys.start if fewest < step.keys.stop else None)

    def repeats(self, step: Step) -> bool:
        """Whether a step stands for any number of blocks."""
        return False

    @contextmanager
    def repeating(self, step: Step) -> Iterator[None]:
        """Have the commands within run for each block that a step stands for."""
        yield

    def _head(self, step: Step) -> int:
        return step.band.heads.start // self._problem.group


class VaryingKeys(Keys):
    """Only the first keys exist. `lengths` has their number, for each of equal runs of heads."""

    def __init__(
        self, stream: Recorder, problem: Problem, block: int, name: str, lengths: Buffer
    ) -> None:
        super().__init__(stream, problem, block)
        self._name, self._lengths = name, lengths.reshape(lengths.size)
        self._longest = max(block, LEAST_VARYING)

    def name(self, step: Step) -> object:
        return step

    def load(self, step: Step, tile: Tile, operand: Buffer) -> None:
        head = operand[self._head(step)]
        # A load that transposes has three dimensions. Where a command has only two, the one that
        # takes a command for each index must not be the keys, whose number varies.
        by_columns = tile.strides[-1] != 1 and self._stream._config.dma_dims < 3
        parts = range(head.shape[-1]) if by_columns else [slice(None)]

        def call(count: int, first: int = 0) -> None:
            # Slicing would stop at the buffer's end, which only the patched command heeds.
            rows, row = (layout := head[first:]._layout).axes
            block = head._with(replace(layout, axes=(rows._replace(size=count), row)))
            for part in parts:
                self._stream.load(tile[:count, part], block[:, part])

        terms = [self._count(step)]
        if self.repeats(step):
            starts = range(self._problem.keys)
            terms.append((Term(None, starts, self._block, self._block), 0))
        self._stream.varying(call, *terms)

    def counted(self, step: Step, call: Callable[[int], None]) -> None:
        self._stream.varying(call, self._count(step))

    def masked(self, step: Step, call: Masked) -> None:
        rows = len(step.queries)
        if self._problem.causal and rows > 1:
            diagonal = self._remaining(step, range(-rows, self._block + 1), less=rows)
            self._stream.varying(call, self._count(step), (diagonal, 0))
        else:
            self.counted(step, lambda count: call(count, None))

    def repeats(self, step: Step) -> bool:
        return step.keys.start > 0

    @contextmanager
    def repeating(self, step: Step) -> Iterator[None]:
        # The blocks after the first are the keys beyond it, divided by a block and rounded up.
        later = self._remaining(step, range(self._problem.keys), less=1 - self._block)
        with self._stream.repeating(later._replace(step=0, divisor=self._block)):
            yield

    def _count(self, step: Step) -> tuple[Term, int]:
        return self._remaining(step, range(1, self._block + 1)), self._longest

    def _remaining(self, step: Step, limits: range, less: int = 0) -> Term:
        """The keys that a step's last query sees, from the first of its block on."""
        problem = self._problem
        element = self._lengths[step.band.heads.start * self._lengths.size // problem.heads]
        length = Parameter.at(self._name, element, allowed_lengths(problem))
        unseen = problem.keys - problem.seen(step.queries[-1])
        return Term(length, limits, -unseen - step.keys.start - less, -self._block)
