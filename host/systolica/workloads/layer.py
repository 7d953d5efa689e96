"""What every kind of layer offers, so that one runner and one report serve them all."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_sim.memory_model import MemoryModel

from ..compiler import Operator
from ..device import Device

__all__ = ["Layer", "Outcome"]


@dataclass(frozen=True)
class Outcome:
    """What the device computed, and what it should have."""

    result: NDArray[Any]
    expected: NDArray[Any]
    wrapped: int
    """The elements of `expected` whose true sum lies outside int32."""


class Layer(Protocol):
    """One operator with its operands."""

    @property
    def name(self) -> str:
        """What reports and messages call it."""

    @property
    def shape(self) -> str:
        """Its sizes, in a few characters."""

    @property
    def operator(self) -> Operator | None:
        """What the compiler is asked for, unless the layer has nothing to multiply."""

    def check(self, config: Config, memory: MemoryModel) -> None:
        """Raise any `InputError` that `run` would. Sizes are checked before any data is read."""

    def limit(self, config: Config) -> int:
        """The cycles that the array or the bus needs, whichever needs more."""

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        """Compute the result on a device, setting its `last_run`, and again in NumPy."""
