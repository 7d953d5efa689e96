"""What the PEs did: activity, span, fill and drain."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_sim.waveform import CoreProbes

from .dataflows import dataflow
from .timeline import RunInterval, Timeline

__all__ = ["Phases", "active_pes", "frames", "macs_by_pe", "packed_frames", "phases_of_runs"]


@dataclass(frozen=True)
class Phases:
    """The span of one run or layer, and its two ends."""

    lead: int = 0
    """Cycles of the run before its first useful MAC."""
    span: int = 0
    """From the first cycle with a useful MAC to the last, inclusive."""
    fill: int = 0
    """Cycles of the span before activity first reaches its peak."""
    drain: int = 0
    """Cycles of the span after activity is last at its peak."""
    peak: int = 0
    """The most PEs that work at once."""

    @classmethod
    def of(cls, active: NDArray[np.uint16], longest: int | None = None) -> Self:
        """Measure them from the number of PEs at work in each cycle.

        With `longest`, the fill and the drain each end at the highest point within so many cycles.
        """
        if not (peak := int(active.max(initial=0))):
            return cls()
        first, last = np.flatnonzero(active)[[0, -1]].tolist()
        span, reach = active[first : last + 1], None if longest is None else longest + 1
        fill, drain = (int(each[:reach].argmax()) for each in (span, span[::-1]))
        return cls(first, len(span), fill, drain, peak)


def phases_of_runs(
    active: NDArray[np.uint16], config: Config, timeline: Timeline, layered: Collection[RunInterval]
) -> dict[RunInterval, Phases]:
    """Each run's. The peak of one that is `layered` may come many layers after its fill."""
    crossing = dataflow(config).crossing_cycles
    return {
        run: Phases.of(active[run.place], crossing if run in layered else None)
        for run in timeline.runs
    }


def active_pes(core: CoreProbes, timeline: Timeline) -> NDArray[np.uint16]:
    """The number of PEs that do a useful MAC, in each cycle."""
    active = np.zeros(timeline.cycles, np.uint16)
    for row in core.macs:
        active += np.bitwise_count(timeline.of(row.dense()))
    return active


def macs_by_pe(core: CoreProbes, config: Config, timeline: Timeline) -> NDArray[np.int64]:
    """Each PE's useful MACs, by row and column."""
    bits = [1 << col for col in range(config.cols)]
    rows = (timeline.of(row.dense()) for row in core.macs)
    return np.array([[np.count_nonzero(masks & bit) for bit in bits] for masks in rows], np.int64)


def packed_frames(core: CoreProbes, config: Config, edges: NDArray[np.intp]) -> NDArray[np.uint8]:
    """The PEs at work, by edge, row and byte. Bit 0 of a row's first byte is column 0."""
    row_bytes = ceil_div(config.cols, 8)
    packed = np.empty((len(edges), config.rows, row_bytes), np.uint8)
    for index, row in enumerate(core.macs):
        masks = row.at(edges).astype("<u8").view(np.uint8)
        packed[:, index] = masks.reshape(-1, 8)[:, :row_bytes]
    return packed


def frames(core: CoreProbes, config: Config, edges: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether each PE is at work, by edge, row and column."""
    packed = packed_frames(core, config, edges)
    return np.unpackbits(packed, axis=2, count=config.cols, bitorder="little").view(np.bool_)
