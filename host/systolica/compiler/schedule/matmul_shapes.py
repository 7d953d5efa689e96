"""NumPy's rules for the shapes of `a @ b`, reduced to a batch of plain matrix products."""

import math
from dataclasses import dataclass
from typing import Self

from systolica_hw.spec.errors import InputError

from ...ir import Shape

__all__ = ["Shapes"]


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
        """Check two operands' shapes."""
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
        result = (*batch, *a[-2:-1], *(b[-1:] if b[1:] else ()))
        return cls(m, n, k, tuple(a_batch), tuple(b_batch), result)

    @property
    def c(self) -> Shape:
        """The result as a stack of matrices."""
        return math.prod(_broadcast(self.a_batch, self.b_batch)), self.m, self.n

    @property
    def macs(self) -> int:
        """The multiply-accumulates in all."""
        return math.prod(self.c) * self.k


def _broadcast(a: Shape, b: Shape) -> Shape:
    return tuple(y if x == 1 else x for x, y in zip(a, b, strict=True))
