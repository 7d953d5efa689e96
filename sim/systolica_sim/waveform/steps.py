"""A signal as an array of flags, or in run-length form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Flags", "Steps"]

Flags = NDArray[np.bool_]
"""A signal of one bit, with an element for each cycle."""


@dataclass(frozen=True)
class Steps:
    """A signal that has `values[i]` from cycle `starts[i]` on. The starts rise, from 0."""

    starts: NDArray[Any]
    values: NDArray[Any]
    cycles: int

    def dense(self) -> NDArray[Any]:
        """The value in each cycle."""
        starts: NDArray[np.intp] = self.starts.astype(np.intp)
        return np.repeat(self.values, np.append(starts[1:], self.cycles) - starts)

    def at(self, cycles: NDArray[np.intp]) -> NDArray[Any]:
        """The values in some cycles."""
        return self.values[
            np.searchsorted(self.starts, cycles.astype(self.starts.dtype), "right") - 1
        ]
