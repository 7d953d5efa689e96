"""An accelerator's probes and bus handshakes, as arrays with an element for each clock cycle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError
from systolica_hw.spec.isa import ENGINES, Engine
from systolica_hw.spec.probes import PREFIX, PROBE_VERSION, config_from_probes
from systolica_hw.spec.registers import Activity

from .. import progress
from .file import Instance, TraceError, open_instance
from .sampler import Sampler
from .steps import Steps

__all__ = ["EngineProbes", "Probes", "read_probes"]

Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class EngineProbes:
    """One engine's probes."""

    activity: NDArray[np.uint8]
    """Its `Activity` in the cycle itself: the probe's delay is undone."""
    offered: Flags
    taken: Flags
    finished: Flags


@dataclass(frozen=True, kw_only=True)
class Probes:
    """All that a waveform tells of one accelerator. Names are those of `spec.probes`."""

    path: Path
    scope: str
    config: Config
    cycles: int
    """Rising edges of the clock, which is the length of every array."""
    period_seconds: float | None
    shortfalls: tuple[str, ...]
    """Sentences on what the trace lacks. There are none if it is whole."""

    array_delay: int
    """Cycles from the matrix engine's `activity` being `WORKING` to the first PE's MAC."""
    reset: Flags
    busy: Flags
    clear_counters: Flags
    soft_reset: Flags
    fault: NDArray[Any]
    dispatch: Flags
    commands: list[int]
    """The command word of each `dispatch`."""
    engines: Mapping[Engine, EngineProbes]
    macs: tuple[Steps, ...]
    """For each row of the array, a mask of the columns that do a useful MAC."""
    sram_bytes: NDArray[np.uint16]
    """Read from and written to the on-chip memories."""
    read_beat: Flags
    write_beat: Flags
    read_bursts: NDArray[np.int32]
    """In flight, counted from the start of the trace."""
    write_bursts: NDArray[np.int32]


def read_probes(path: str | PathLike[str], scope: str | None = None) -> Probes:
    """Decode a VCD or FST file, or raise `TraceError` with the cause.

    `scope` is the end of an accelerator's dotted path, and is needed only if there are several.
    """
    with progress.task("Reading the trace") as task, open_instance(Path(path), scope) as instance:
        sampler = Sampler(instance)
        config = _config(instance, sampler)
        task.update(total=config.rows + 1)
        macs = []
        for row in range(config.rows):
            macs.append(sampler.steps(f"{PREFIX}mac_{row}"))
            task.advance()

        reset = sampler.flags("rst")
        busy = sampler.flags(f"{PREFIX}busy") & ~reset
        dispatch = sampler.flags(f"{PREFIX}dispatch") & ~reset
        read_beat = _handshakes(sampler, "r")
        last_read_beat = read_beat & sampler.flags("m_axi_rlast")
        return Probes(
            path=instance.path,
            scope=instance.scope,
            config=config,
            cycles=sampler.cycles,
            period_seconds=sampler.period_seconds,
            array_delay=_constant(sampler, "array_delay") + 1,
            reset=reset,
            busy=busy,
            clear_counters=sampler.flags(f"{PREFIX}clear_counters"),
            soft_reset=sampler.flags(f"{PREFIX}soft_reset"),
            fault=sampler.numbers(f"{PREFIX}fault"),
            dispatch=dispatch,
            commands=sampler.words(f"{PREFIX}command", np.flatnonzero(dispatch)),
            engines={engine: _engine(instance, sampler, engine) for engine in ENGINES},
            macs=tuple(macs),
            sram_bytes=_sram_bytes(sampler, config),
            read_beat=read_beat,
            write_beat=_handshakes(sampler, "w"),
            read_bursts=_in_flight(_handshakes(sampler, "ar"), last_read_beat),
            write_bursts=_in_flight(_handshakes(sampler, "aw"), _handshakes(sampler, "b")),
            # This comes last, as it reports on the signals that have been read.
            shortfalls=tuple(_shortfalls(instance, sampler, reset, busy)),
        )


def _constant(sampler: Sampler, name: str) -> int:
    return sampler.words(PREFIX + name, [sampler.cycles - 1])[0]


def _config(instance: Instance, sampler: Sampler) -> Config:
    if (version := _constant(sampler, "version")) != PROBE_VERSION:
        cause = f"has version {version} of the probes, where version {PROBE_VERSION} is needed"
        raise TraceError.unusable(instance.path, cause)
    present = [name for name in instance.variables if name.startswith(f"{PREFIX}config_")]
    # Other keys may be missing from an older design, but no figure means anything without these.
    names = {"config_rows", "config_cols", "config_bus_bits"}
    names.update(name.removeprefix(PREFIX) for name in present)
    try:
        return config_from_probes({name: _constant(sampler, name) for name in sorted(names)})
    except ConfigError as error:
        raise TraceError.unusable(instance.path, f"describes no accelerator ({error})") from None


def _engine(instance: Instance, sampler: Sampler, engine: Engine) -> EngineProbes:
    prefix = f"{PREFIX}{engine.name.lower()}_"
    late = sampler.numbers(f"{prefix}activity")
    if not np.isin(late, list(Activity)).all():
        raise TraceError.unusable(instance.path, f"has a {prefix}activity that means nothing")
    return EngineProbes(
        activity=np.append(late[1:], late[-1]),
        offered=sampler.flags(f"{prefix}offered"),
        taken=sampler.flags(f"{prefix}taken"),
        finished=sampler.flags(f"{prefix}finished"),
    )


def _handshakes(sampler: Sampler, channel: str) -> Flags:
    return sampler.flags(f"m_axi_{channel}valid", f"m_axi_{channel}ready")


def _in_flight(started: Flags, ended: Flags) -> NDArray[np.int32]:
    return np.cumsum(started.astype(np.int8) - ended, dtype=np.int32)


def _sram_bytes(sampler: Sampler, config: Config) -> NDArray[np.uint16]:
    bytes_for_each = {
        "scratchpad_read_a": config.rows,
        "scratchpad_read_b": max(config.cols, config.rows * config.transposer),
        "accumulator_read_matrix": config.accumulator.row_bytes,
        "accumulator_write_matrix": config.accumulator.row_bytes,
        "store_local": config.bus_bytes,
        "load_bytes": 1,
        "store_bytes": 1,
    }
    total = np.zeros(sampler.cycles, np.uint16)
    for name, size in bytes_for_each.items():
        total += sampler.numbers(PREFIX + name).astype(np.uint16) * np.uint16(size)
    return total


def _shortfalls(instance: Instance, sampler: Sampler, reset: Flags, busy: Flags) -> Iterator[str]:
    finished = (sampler.words(f"{PREFIX}{e.name.lower()}_command", [0])[0] for e in ENGINES)
    if busy[0]:
        yield "The trace starts in the middle of a run, whose commands cannot be identified."
    elif not reset[0] and any(finished):
        yield "The trace starts after some commands have run."
    if sampler.interrupted:
        yield "The dump was turned off for a while, and only what came before is analysed."
    elif instance.truncated:
        yield "The file was cut short."
    if busy[-1]:
        yield "The trace ends while commands are still running."
    # AXI leaves a payload undefined between beats, so `rlast` may well be X.
    unknown = [name for name, steps in sampler.unknown.items() if (steps.dense() & busy).any()]
    if unknown := [name for name in unknown if name != "m_axi_rlast"]:
        yield f"While commands ran, X or Z was read as 0 on {', '.join(unknown)}."
