"""Warnings that a trace lacks a part of its simulation, or holds X or Z."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.probes import PREFIX, core_prefix

from .file import Source
from .sampler import Sampler
from .steps import Flags, Steps

__all__ = ["TIME_RUNS_BACKWARDS", "find_warnings", "unknown_signals"]


TIME_RUNS_BACKWARDS = "Time runs backwards in the file, and the changes there were skipped."

_ALWAYS_RELEVANT = re.compile(rf"rst|{PREFIX}(busy|clear_counters|\w*dispatch)")
"""These say where runs and commands are, so they matter even while none seems to be running."""


def unknown_signals(
    sampler: Sampler, config: Config, reset: Flags, busy: Flags
) -> dict[str, Flags]:
    """Of the signals read so far, those that are X or Z when they matter, with those cycles."""
    initialised = ~reset
    if reset.any():
        # A design is undefined until its first reset, unless the trace started later than that.
        initialised[: np.argmax(reset | busy)] = False
    found = {}
    for name, steps in list(sampler.unknown.items()):
        if (cycles := _relevant_cycles(sampler, name, steps, initialised, busy)).any():
            found[name] = cycles
    for prefix in _prefixes(config):
        edges = np.flatnonzero(sampler.flags(f"{prefix}dispatch") & ~reset)
        if any(has_unknown := [word is None for word in sampler.words(f"{prefix}command", edges)]):
            found[f"{prefix}command"] = np.isin(np.arange(sampler.cycles), edges[has_unknown])
    return found


def _prefixes(config: Config) -> list[str]:
    return [PREFIX + core_prefix(core) for core in range(config.cores)]


def _relevant_cycles(
    sampler: Sampler, name: str, unknown: Steps, initialised: Flags, busy: Flags
) -> Flags:
    cycles: Flags = unknown.dense() & (initialised if _ALWAYS_RELEVANT.fullmatch(name) else busy)
    if (channel := name.removesuffix("last")) != name:
        # AXI leaves a payload undefined between beats.
        cycles &= sampler.flags(f"{channel}valid", f"{channel}ready")
    return cycles


def find_warnings(
    source: Source,
    samplers: Sequence[Sampler],
    config: Config,
    reset: Flags,
    busy: Flags,
    unknown: Collection[str],
) -> Iterator[str]:
    """A sentence for each thing that the trace lacks. `unknown` is from `unknown_signals`."""
    finished = (
        sampler.words(f"{prefix}{engine.name.lower()}_command", [0])[0]
        for sampler in samplers
        for prefix in _prefixes(config)
        for engine in config.engines
    )
    if busy[0]:
        yield "The trace starts in the middle of a run, whose commands cannot be identified."
    elif not reset[0] and any(finished):
        yield "The trace starts after some commands have run."

    window = source.window_cycles
    if window is not None and np.count_nonzero(~reset) >= window:
        if not busy[-1]:
            yield "The window closed before the simulation ended, so any later command is missing."
    elif samplers[0].interrupted:
        yield "The dump was turned off, or clk turned X or Z, so only what came before is analysed."
    if source.truncated:
        yield "The file was cut short."
    if source.notes_flaw:
        yield f"The notes that name its layers are {source.notes_flaw}, and were not read."
    if busy[-1]:
        yield "The trace ends while commands are still running."
    if unknown:
        yield f"X or Z was read as 0 on {', '.join(unknown)}."
