"""How a result differs from its reference."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

__all__ = ["Mismatch"]


@dataclass(frozen=True)
class Mismatch:
    """`count` wrong elements among `total`, the first of them at `index` in row-major order."""

    count: int
    total: int
    index: tuple[int, ...]
    got: int
    expected: int

    @classmethod
    def find(cls, result: NDArray[Any], expected: NDArray[Any]) -> Self | None:
        """Compare every element of two integer arrays of one shape."""
        wrong = result != expected
        if not (count := int(np.count_nonzero(wrong))):
            return None
        index = tuple(map(int, np.unravel_index(np.argmax(wrong), expected.shape)))
        return cls(count, expected.size, index, int(result[index]), int(expected[index]))

    def __str__(self) -> str:
        return (
            f"wrong in {self.count:,} of {self.total:,} elements, first at {list(self.index)}: "
            f"the device gave {self.got} and NumPy {self.expected}"
        )
