"""What every kind of layer offers, so that one runner and one report serve them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeGuard, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler import Operator
from ..device import Device
from .rate import Rate
from .report import LayerCost

__all__ = ["Fused", "Layer", "Outcome", "Predicting", "is_fused"]


@dataclass(frozen=True)
class Outcome:
    """What the device computed, and what it should have."""

    result: NDArray[Any]
    expected: NDArray[Any]
    wrapped: int
    """The elements of `expected` whose true sum lies outside int32."""
    parts: Sequence[LayerCost] = ()
    """If there are any, they are reported in the layer's place. They sum to its run."""
    rms_error: float | None = None
    """Of `result` against float64, and relative to that, where integers only approximate it."""
    outputs: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """A model's, by name. `result` then has all of them, one after another."""
    rate: Rate | None = None
    """Of a model's further inferences."""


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


@runtime_checkable
class Predicting(Layer, Protocol):
    """A layer whose cost is not just that of its `operator` on one chip."""

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> Sequence[LayerCost]:
        """The predicted cost of each part that `run` reports, or of itself if it has none."""


@runtime_checkable
class Fused(Predicting, Protocol):
    """A layer of several operators, whose intermediates stay on chip."""

    def unfused(self) -> Self:
        """The same, with every intermediate sent through main memory."""


def is_fused(layer: Layer) -> TypeGuard[Fused]:
    """Unlike `isinstance`, it reads no property, which may raise in an unchecked layer."""
    return hasattr(type(layer), "unfused")
