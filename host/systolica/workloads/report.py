"""What a workload costs, measured or predicted, for each layer and in all."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from .mismatch import Mismatch

__all__ = ["Cost", "Estimate", "Figures", "LayerCost", "LayerReport", "Report"]


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What some layers take. `Run` defines the terms."""

    cycles: int | None
    macs: int
    utilization: float | None
    limit: int
    """The cycles that the array or the bus needs, whichever needs more."""
    bytes_read: int
    bytes_written: int
    commands: int


@dataclass(frozen=True, kw_only=True)
class LayerCost(Cost):
    """What one layer takes, and which it is."""

    number: int
    name: str
    shape: str


@dataclass(frozen=True, kw_only=True)
class Figures(Cost):
    """What some layers took on a device, and the verdict on them."""

    correct: bool
    wrapped: int
    """The sums that lie outside int32. The device and the reference both wrap them."""


@dataclass(frozen=True, kw_only=True)
class LayerReport(Figures, LayerCost):
    """One layer's run."""

    mismatch: Mismatch | None
    rms_error: float | None = None
    """Relative to float64, where integers only approximate that. Otherwise JSON leaves it out."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """A workload's run."""

    config: Config
    layers: Sequence[LayerReport]
    result: NDArray[Any] | None = field(repr=False, compare=False)
    """What the device computed, if there was only one layer."""
    outputs: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False, compare=False)
    """Each of a model's, by name."""

    @property
    def total(self) -> Figures:
        """The figures of all layers together."""
        return Figures(
            **asdict(_total(self.layers, self.config)),
            correct=all(layer.correct for layer in self.layers),
            wrapped=sum(layer.wrapped for layer in self.layers),
        )

    def as_dict(self) -> dict[str, Any]:
        """The object that `systolica run --json` prints."""
        return {"predicted": False, **_as_dict(self.total, self.layers, self.config)}


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A workload's predicted cost."""

    config: Config
    layers: Sequence[LayerCost]
    warnings: Sequence[str] = ()
    """Why the workload could not be run as it was predicted."""

    @property
    def total(self) -> Cost:
        """The cost of all layers together."""
        return _total(self.layers, self.config)

    def as_dict(self) -> dict[str, Any]:
        """The object that `systolica estimate --json` prints."""
        return {"predicted": True, **_as_dict(self.total, self.layers, self.config)}


def _total(layers: Sequence[Cost], config: Config) -> Cost:
    timed = [layer.cycles for layer in layers if layer.cycles is not None]
    cycles, macs = sum(timed) if timed else None, sum(layer.macs for layer in layers)
    pes = config.pes
    return Cost(
        cycles=cycles,
        macs=macs,
        utilization=None if cycles is None else macs / (pes * max(cycles, 1)),
        limit=sum(layer.limit for layer in layers),
        bytes_read=sum(layer.bytes_read for layer in layers),
        bytes_written=sum(layer.bytes_written for layer in layers),
        commands=sum(layer.commands for layer in layers),
    )


def _as_dict(total: Cost, layers: Sequence[LayerCost], config: Config) -> dict[str, Any]:
    return {
        **asdict(total),
        "layers": [_layer_dict(layer) for layer in layers],
        "config": config.model_dump(exclude_none=True),
    }


def _layer_dict(layer: LayerCost) -> dict[str, Any]:
    found = {"number": layer.number, "name": layer.name, "shape": layer.shape, **asdict(layer)}
    return {key: value for key, value in found.items() if (key, value) != ("rms_error", None)}
