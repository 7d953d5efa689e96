"""NumPy's rules for the shapes of `a @ b`, reduced to a batch of plain matrix products."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from systolica_hw.spec.errors import InputError

__all__ = ["Shapes"]

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Shapes:
    """Products of M×K by K×N, for each index to which `a_batch` and `b_batch` broadcast."""

    m: int
    n: int
    k: int
    a_batch: Shape
    b_batch: Shape
    result: Shape
    """The shape that NumPy gives."""

    @classmethod
    def of(cls, a: Shape, b: Shape) -> Self:
        """Check two operands' shapes. Inner batch axes that share one B become part of M."""
        problem = f"shapes {a} and {b} cannot be multiplied"
        if not a or not b:
            raise InputError(f"{problem}: an operand needs at least one axis")
        *a_batch, m, k = a if len(a) > 1 else (1, *a)
        *b_batch, depth, n = b if len(b) > 1 else (*b, 1)
        if k != depth:
            raise InputError(f"{problem}: K is {k} in a, and {depth} in b")
        a_batch = [1] * (len(b_batch) - len(a_batch)) + a_batch
        b_batch = [1] * (len(a_batch) - len(b_batch)) + b_batch
        if any(len({x, y} - {1}) > 1 for x, y in zip(a_batch, b_batch, strict=True)):
            raise InputError(f"{problem}: the batch axes do not broadcast")
        batch = _broadcast(tuple(a_batch), tuple(b_batch))
        result = (*batch, *[m] * (len(a) > 1), *[n] * (len(b) > 1))
        while b_batch and b_batch[-1] == 1:
            m *= a_batch.pop()
            b_batch.pop()
        return cls(m, n, k, tuple(a_batch), tuple(b_batch), result)

    @property
    def a(self) -> Shape:
        """A as a stack of matrices."""
        return math.prod(self.a_batch), self.m, self.k

    @property
    def b(self) -> Shape:
        """B as a stack of matrices."""
        return math.prod(self.b_batch), self.k, self.n

    @property
    def c(self) -> Shape:
        """The result as a stack of matrices."""
        return math.prod(_broadcast(self.a_batch, self.b_batch)), self.m, self.n

    @property
    def macs(self) -> int:
        """The multiply-accumulates in all."""
        return math.prod(self.c) * self.k

    def pairs(self) -> Iterator[tuple[int, int]]:
        """For each matrix of the result, the numbers of the matrices of A and B that give it."""
        a, b = (np.arange(math.prod(s)).reshape(s) for s in (self.a_batch, self.b_batch))
        for in_a, in_b in np.broadcast(a, b):
            yield int(in_a), int(in_b)


def _broadcast(a: Shape, b: Shape) -> Shape:
    return tuple(y if x == 1 else x for x, y in zip(a, b, strict=True))
