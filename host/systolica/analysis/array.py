"""What the PEs did: activity, span, fill and drain."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_sim.waveform import CoreProbes

from .timeline import Timeline

__all__ = ["Phases", "active_pes", "macs_by_pe", "packed_frames"]


@dataclass(frozen=True)
class Phases:
    """The span of one run, and its two ends."""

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
    def of(cls, active: NDArray[np.uint16]) -> Self:
        """Measure them from the number of PEs at work in each cycle."""
        if not (peak := int(active.max())):
            return cls()
        first, last = np.flatnonzero(active)[[0, -1]].tolist()
        first_peak, last_peak = np.flatnonzero(active == peak)[[0, -1]].tolist()
        return cls(first, last - first + 1, first_peak - first, last - last_peak, peak)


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
    frames = np.empty((len(edges), config.rows, row_bytes), np.uint8)
    for index, row in enumerate(core.macs):
        masks = row.at(edges).astype("<u8").view(np.uint8)
        frames[:, index] = masks.reshape(-1, 8)[:, :row_bytes]
    return frames
