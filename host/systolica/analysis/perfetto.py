"""An analysis in Chrome's JSON trace format, which Perfetto opens. A microsecond is a cycle."""

import json
from collections.abc import Iterator, Mapping
from itertools import count
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import Activity
from systolica_hw.support.files import as_path, replacing

from .causes import Cause
from .cores import CoreUse
from .result import Analysis

__all__ = ["write_perfetto"]

Event = dict[str, Any]
_Tracks = dict[str, Iterator[Event]]


def write_perfetto(analysis: Analysis, path: str | PathLike[str]) -> None:
    """Write tracks for the runs, causes, critical path, commands, engines and active PEs.

    With several cores, each has its tracks in a process of its own.
    """
    with replacing(as_path(path)) as file:
        # One event at a time, since a long trace has millions.
        for index, event in enumerate(_events(analysis)):
            file.write(b",\n" if index else b'{"traceEvents":[\n')
            # Perfetto shows a \u escape as it stands.
            text = json.dumps(event, separators=(",", ":"), ensure_ascii=False)
            file.write(text.encode())
        file.write(b"\n]}\n")


def _events(analysis: Analysis) -> Iterator[Event]:
    title = f"{analysis.scope} (1 µs = 1 cycle{'' if analysis.complete else '; incomplete trace'})"
    tracks: _Tracks = {
        "runs": (_slice(f"run {run.number}", run.start, run.cycles) for run in analysis.runs),
        "critical path": _critical_path(analysis),
    }
    # Processes and threads take their numbers from one range, as in an operating system.
    numbers = count(1)
    if len(analysis.cores) == 1:
        tracks |= _core_tracks(analysis, analysis.cores[0])
    yield from _process(title, tracks, analysis.series.active, numbers)
    for core in analysis.cores if len(analysis.cores) > 1 else ():
        yield from _process(
            f"core {core.number}", _core_tracks(analysis, core), core.active, numbers
        )


def _core_tracks(analysis: Analysis, core: CoreUse) -> _Tracks:
    states = {state.value: state.name.lower() for state in Activity if state != Activity.IDLE}
    tracks = {"cause": _stretches(core.cause, {cause.value: cause.label for cause in Cause})}
    for engine, activity in core.activity.items():
        tracks[f"{engine.name.lower()} commands"] = _commands(analysis, core.number, engine)
        tracks[f"{engine.name.lower()} activity"] = _stretches(activity, states)
    return tracks


def _process(
    title: str, tracks: _Tracks, active: NDArray[np.uint16], numbers: Iterator[int]
) -> Iterator[Event]:
    process = next(numbers)
    yield {"ph": "M", "pid": process, "name": "process_name", "args": {"name": title}}
    for name, events in tracks.items():
        track = {"pid": process, "tid": next(numbers)}
        yield {"ph": "M", **track, "name": "thread_name", "args": {"name": name}}
        yield from (event | track for event in events)
    for start, _, level in _changes(np.append(active, 0)):
        yield {"ph": "C", "pid": process, "name": "active", "ts": start, "args": {"PEs": level}}


def _slice(name: str, start: int, cycles: int, **details: object) -> Event:
    event: Event = {"ph": "X", "name": name, "ts": start, "dur": cycles}
    return event | {"args": details} if details else event


def _changes(values: NDArray[Any]) -> Iterator[tuple[int, int, int]]:
    """The start, length and value of each stretch of equal values."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    return zip(starts.tolist(), lengths.tolist(), values[starts].tolist(), strict=True)


def _stretches(values: NDArray[np.uint8], names: Mapping[int, str]) -> Iterator[Event]:
    for start, cycles, value in _changes(values):
        if value in names:
            yield _slice(names[value], start, cycles)


def _critical_path(analysis: Analysis) -> Iterator[Event]:
    for step in analysis.critical_path.steps:
        if step.command is None:
            yield _slice("fetch", step.start, step.cycles)
        else:
            engine = Engine(analysis.commands.engine[step.command])
            core = int(analysis.commands.core[step.command])
            name = f"core {core} " * (len(analysis.cores) > 1) + engine.name.lower()
            yield _slice(name, step.start, step.cycles, number=step.command)


def _commands(analysis: Analysis, core: int, engine: Engine) -> Iterator[Event]:
    # Slices on a track must not overlap, so each starts once its command is the oldest.
    commands = analysis.commands
    for index in np.flatnonzero((commands.core == core) & (commands.engine == engine)).tolist():
        text, oldest = commands.text(index), int(commands.oldest[index])
        yield _slice(
            text.partition(" ")[0],
            oldest,
            int(commands.finish[index]) + 1 - oldest,
            number=index,
            command=text,
            dispatched=int(commands.dispatch[index]),
            started=int(commands.start[index]),
            finished=bool(commands.finished[index]),
        )
