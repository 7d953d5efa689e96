"""The measured cycles of a trace: its runs, laid end to end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.chips import Chips
from systolica_hw.spec.errors import InputError
from systolica_sim.waveform import Probes, TraceError

from ..faults import first_fault

__all__ = ["Ending", "RunInterval", "Timeline", "mean_cycles", "stretches"]

Ending = Literal["finished", "fault", "reset", "cut", "unknown"]
"""How a run ended: in order, by a fault, by a reset that dropped commands, or with the trace.

It is `"unknown"` if X or Z hides a part of the run, or whether it ended at all.
"""

_Element = TypeVar("_Element", bound=np.generic)


@dataclass(frozen=True, kw_only=True)
class RunInterval:
    """One run: what the `CYCLES` counter counts between two clears, first busy cycle to last."""

    number: int
    """Among the runs of the trace, from 0."""
    start: int
    """Its first cycle on the timeline."""
    cycles: int
    first_edge: int
    """Where it starts in the arrays of `Probes`."""
    trace_cycle: int
    """The cycle of the simulation in which it starts, counted as a window is."""
    ending: Ending
    fault: str | None
    """The first fault, in words."""

    @property
    def place(self) -> slice:
        """Its part of an array over the timeline."""
        return slice(self.start, self.start + self.cycles)

    @property
    def starts_before_trace(self) -> bool:
        """Whether the trace starts in its middle."""
        return self.first_edge == 0

    @property
    def edges(self) -> slice:
        """Its part of an array of `Probes`."""
        return slice(self.first_edge, self.first_edge + self.cycles)


class Timeline:
    """Every run of a trace, or only the one numbered `run`, with the idle time between left out."""

    def __init__(self, probes: Probes, run: int | None = None) -> None:
        extents = list(enumerate(_extents(probes)))
        if not extents:
            why = "".join(f" ({each[0].lower()}{each[1:-1]})" for each in probes.warnings)
            raise TraceError.unusable(probes.path, f"holds no cycle in which a command ran{why}")
        if run is not None:
            if not 0 <= run < len(extents):
                raise InputError(f"{probes.path} has no run {run}: choose 0 to {len(extents) - 1}")
            extents = [extents[run]]
        resets = np.flatnonzero(probes.reset)
        self.cycles = 0
        self.runs: list[RunInterval] = []
        for number, edges in extents:
            fault = _fault_text(probes, edges)
            in_reset = int(np.searchsorted(resets, edges.start))
            self.runs.append(
                RunInterval(
                    number=number,
                    start=self.cycles,
                    cycles=edges.stop - edges.start,
                    first_edge=edges.start,
                    trace_cycle=probes.notes.first_cycle + edges.start - in_reset,
                    ending="fault" if fault else _ending(probes, edges),
                    fault=fault,
                )
            )
            self.cycles += edges.stop - edges.start
        self.edges = np.concatenate([np.arange(edges.start, edges.stop) for _, edges in extents])
        """For each cycle, its place in the arrays of `Probes`."""

    @property
    def starts_in_mid_run(self) -> bool:
        """Whether its first run began before the trace did."""
        return self.runs[0].starts_before_trace

    def of(self, probe: NDArray[_Element]) -> NDArray[_Element]:
        """The measured cycles of an array of `Probes`."""
        return np.concatenate([probe[run.edges] for run in self.runs])


def mean_cycles(tallies: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """The mean of tallies that have one total, in whole cycles that keep that total."""
    parts = {key: divmod(sum(each[key] for each in tallies), len(tallies)) for key in tallies[0]}
    spare = sum(remainder for _, remainder in parts.values()) // len(tallies)
    rounded_up = sorted(parts, key=lambda key: -parts[key][1])[:spare]
    return {key: whole + 1 if key in rounded_up else whole for key, (whole, _) in parts.items()}


def stretches(values: NDArray[Any]) -> Iterator[tuple[int, int, int]]:
    """The start, length and value of each stretch of equal values."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    return zip(starts.tolist(), lengths.tolist(), values[starts].tolist(), strict=True)


def _extents(probes: Probes) -> list[slice]:
    busy = np.flatnonzero(probes.busy)
    clears = np.flatnonzero(probes.clear_counters | probes.reset)
    bounds = np.unique([0, *np.searchsorted(busy, clears), len(busy)])
    return [slice(int(busy[low]), int(busy[high - 1]) + 1) for low, high in pairwise(bounds)]


def _ending(probes: Probes, edges: slice) -> Ending:
    if edges.stop == probes.cycles:
        return "cut"
    if probes.unknown[edges.start : edges.stop + 1].any():
        return "unknown"
    dropped = (probes.soft_reset[edges] & probes.busy[edges]).any() or probes.reset[edges.stop]
    return "reset" if dropped else "finished"


def _fault_text(probes: Probes, edges: slice) -> str | None:
    if not (faulted := probes.fault[edges] != 0).any():
        return None
    words = [int(chip.fault[edges][faulted.argmax()]) for chip in probes.chips]
    if (site := first_fault(words, probes.config)) is None:
        return f"{max(words):#x}"
    core = Chips(len(words)).name(probes.config, site.core)
    if site.in_links:
        return f"{site.fault.name} on {core}" if probes.cores[1:] else site.fault.name
    part = "decoder" if site.engine is None else f"{site.engine.name.lower()} engine"
    text = f"{site.fault.name} in the {part}"
    return f"{text} of {core}" if probes.cores[1:] else text
