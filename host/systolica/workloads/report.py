"""What a run of a workload found, for each layer and in all."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from ..runtime.counters import Run
from .mismatch import Mismatch

__all__ = ["Figures", "LayerReport", "Report"]


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The verdict on some layers, and their cost. `Run` and `LayerReport` define the terms."""

    correct: bool
    cycles: int | None
    macs: int
    utilization: float | None
    limit: int
    bytes_read: int
    bytes_written: int
    commands: int
    wrapped: int


@dataclass(frozen=True, kw_only=True)
class LayerReport:
    """One layer's run."""

    name: str
    run: Run
    limit: int
    """The cycles that the array or the bus needs, whichever needs more."""
    mismatch: Mismatch | None
    wrapped: int
    """The sums that lie outside int32. The device and the reference both wrap them."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """A workload's run on one device."""

    config: Config
    layers: Sequence[LayerReport]
    result: NDArray[Any] = field(repr=False, compare=False)
    """What the device computed for the last layer."""

    @property
    def total(self) -> Figures:
        """The figures of all layers together."""
        return self._figures(self.layers)

    def as_dict(self) -> dict[str, Any]:
        """The object that `systolica run --json` prints."""
        layers = [
            {
                "name": layer.name,
                **asdict(self._figures([layer])),
                "mismatch": layer.mismatch and asdict(layer.mismatch),
            }
            for layer in self.layers
        ]
        config = self.config.model_dump(exclude_none=True)
        return {**asdict(self.total), "layers": layers, "config": config}

    def _figures(self, layers: Sequence[LayerReport]) -> Figures:
        runs = [layer.run for layer in layers]
        timed = [run.cycles for run in runs if run.cycles is not None]
        cycles, macs = sum(timed) if timed else None, sum(run.macs for run in runs)
        pes = self.config.rows * self.config.cols * self.config.cores
        return Figures(
            correct=not any(layer.mismatch for layer in layers),
            cycles=cycles,
            macs=macs,
            utilization=None if cycles is None else macs / (pes * max(cycles, 1)),
            limit=sum(layer.limit for layer in layers),
            bytes_read=sum(run.bytes_read for run in runs),
            bytes_written=sum(run.bytes_written for run in runs),
            commands=sum(run.commands for run in runs),
            wrapped=sum(layer.wrapped for layer in layers),
        )
