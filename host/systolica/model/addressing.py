"""Strided addresses, and the fault that one out of range raises."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import Error
from systolica_hw.spec.registers import Fault

__all__ = ["EngineFault", "every_run", "offsets", "reach", "require", "spread"]


class EngineFault(Error):
    """The engine that ran a command met a fault."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.doc)
        self.fault = fault


def require(in_range: bool) -> None:
    """Raise `BAD_ADDRESS` unless an address is in range."""
    if not in_range:
        raise EngineFault(Fault.BAD_ADDRESS)


def reach(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """The offset of the last index."""
    return sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def offsets(sizes: Sequence[int], strides: Sequence[int]) -> NDArray[np.int64]:
    """The offset of every index, the first dimension varying fastest."""
    found = np.zeros(1, np.int64)
    for size, stride in zip(sizes, strides, strict=True):
        found = np.add.outer(np.arange(size, dtype=np.int64) * stride, found).ravel()
    return found


def every_run(data: NDArray[np.uint8], length: int) -> NDArray[np.uint8]:
    """A view with a row of `length` bytes from each byte on, by which whole runs are indexed."""
    return np.ndarray((data.size - length + 1, length), np.uint8, data, strides=(1, 1))


def spread(starts: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """A row of `length` consecutive positions from each start."""
    return np.add.outer(starts, np.arange(length))
