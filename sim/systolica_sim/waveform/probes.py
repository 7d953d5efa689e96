"""An accelerator's probes and bus handshakes, as arrays with an element for each clock cycle."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.chips import Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError
from systolica_hw.spec.isa import SIGNAL_COUNTERS, Engine
from systolica_hw.spec.packets import SIDES
from systolica_hw.spec.probes import PREFIX, PROBE_VERSION, config_from_probes, core_prefix
from systolica_hw.spec.registers import Activity
from systolica_hw.spec.trace_notes import TraceNotes
from systolica_hw.support import progress
from systolica_hw.support.files import as_path

from .file import Instance, Source, TraceError, open_instances, open_source, ring_scope
from .isolation import ChildDiedError, isolated
from .ports import PortProbes
from .sampler import Sampler
from .steps import Flags, Steps
from .warnings import TIME_RUNS_BACKWARDS, find_warnings, unknown_signals

__all__ = ["ChipProbes", "CoreProbes", "EngineProbes", "Probes", "read_probes"]


@dataclass(frozen=True, kw_only=True)
class EngineProbes:
    """One engine's probes."""

    activity: NDArray[np.uint8]
    """Its `Activity` in the cycle itself: the probe's delay is undone."""
    offered: Flags
    taken: Flags
    finished: Flags


@dataclass(frozen=True, kw_only=True)
class CoreProbes:
    """One core's probes."""

    dispatch: Flags
    commands: list[int]
    """The command word of each `dispatch`."""
    engines: Mapping[Engine, EngineProbes]
    macs: tuple[Steps, ...]
    """For each row of the array, a mask of the columns that do a useful MAC."""
    vector_elements: NDArray[Any]
    """The elements that the vector engine begins in each cycle."""
    sram_bytes: NDArray[np.uint16]
    """The bytes read from and written to the on-chip memories in each cycle."""
    weights_read: Flags
    """The matrix engine reads a vector of B."""
    link_sent: Flags
    """Without `links`, this and the next two are empty."""
    link_received: Flags
    signals_raised: tuple[NDArray[np.intp], ...]
    """For each counter, the cycles in which a signal for it arrives."""


@dataclass(frozen=True, kw_only=True)
class ChipProbes:
    """The probes and ports that the cores of one chip share."""

    reset: Flags
    busy: Flags
    clear_counters: Flags
    soft_reset: Flags
    fault: NDArray[Any]
    read_beat: Flags
    write_beat: Flags
    read_bursts: NDArray[np.int32]
    """The bursts in flight. If some began before the trace did, this is a lower bound."""
    write_bursts: NDArray[np.int32]
    ports: Mapping[str, PortProbes]
    """By the side, for each link that is ever up."""


@dataclass(frozen=True, kw_only=True)
class Probes:
    """All that a waveform tells of one accelerator, or a ring. Names are those of `spec.probes`.

    A flag that each chip has is set here if any chip's is, and a count is the sum of theirs.
    """

    path: Path
    scope: str
    config: Config
    cycles: int
    """Rising edges of the clock, which is the length of every array."""
    period_seconds: float | None
    warnings: tuple[str, ...]
    """Sentences on what the trace lacks. There are none if it is whole."""
    unknown: Flags
    """A signal that matters in the cycle is X or Z, and was read as 0."""
    notes: TraceNotes = field(default_factory=TraceNotes)
    """What the host noted in the file. Only Systolica's own recordings have any."""

    array_delay: int
    """Cycles from the matrix engine's `activity` being `WORKING` to the first PE's MAC."""
    chips: tuple[ChipProbes, ...]
    cores: tuple[CoreProbes, ...]
    """Numbered through all the chips."""

    @property
    def pes(self) -> int:
        """The PEs of all chips."""
        return len(self.chips) * self.config.pes

    @cached_property
    def core_names(self) -> tuple[str, ...]:
        """What reports call each core."""
        chips = Chips(len(self.chips))
        return tuple(chips.name(self.config, core) for core in range(len(self.cores)))

    def chip_of(self, core: int) -> ChipProbes:
        """The chip that a core is on."""
        return self.chips[core // self.config.cores]

    def cores_beside(self, core: int) -> range:
        """The cores of that chip."""
        first = core - core % self.config.cores
        return range(first, first + self.config.cores)

    @cached_property
    def reset(self) -> Flags:
        """Whether any chip is in reset."""
        return _any(chip.reset for chip in self.chips)

    @cached_property
    def busy(self) -> Flags:
        """Whether any chip has an unfinished command."""
        return _any(chip.busy for chip in self.chips)

    @cached_property
    def clear_counters(self) -> Flags:
        """Whether any chip's counters are cleared."""
        return _any(chip.clear_counters for chip in self.chips)

    @cached_property
    def soft_reset(self) -> Flags:
        """Whether any chip drops its commands."""
        return _any(chip.soft_reset for chip in self.chips)

    @cached_property
    def fault(self) -> NDArray[Any]:
        """The bits of all the `FAULT` registers."""
        return _any(chip.fault for chip in self.chips)

    @cached_property
    def read_beat(self) -> NDArray[Any]:
        """The chips that read a beat."""
        return _total(chip.read_beat for chip in self.chips)

    @cached_property
    def write_beat(self) -> NDArray[Any]:
        """The chips that write a beat."""
        return _total(chip.write_beat for chip in self.chips)

    @cached_property
    def read_bursts(self) -> NDArray[np.int32]:
        """The bursts that all chips are reading."""
        return _total(chip.read_bursts for chip in self.chips)

    @cached_property
    def write_bursts(self) -> NDArray[np.int32]:
        """The bursts that all chips are writing."""
        return _total(chip.write_bursts for chip in self.chips)

    @property
    def shortfalls(self) -> tuple[str, ...]:
        """The released name of `warnings`."""
        return self.warnings


def _any(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return reduce(np.bitwise_or, arrays)


def _total(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return reduce(partial(np.add, dtype=np.int32), arrays)


def read_probes(path: str | PathLike[str], scope: str | None = None) -> Probes:
    """Decode a VCD or FST file, or raise `TraceError` with the cause.

    `scope` is the end of an accelerator's dotted path, and is needed only if there are several
    that form no ring.
    """
    with progress.task("Reading the trace") as task, open_source(as_path(path)) as source:
        try:
            probes, printed = isolated(partial(_decode, source, scope), task)
        except ChildDiedError as death:
            if not str(death):
                cause = "its decoder was killed, perhaps for lack of memory"
                raise TraceError(f"cannot read {path}: {cause}") from None
            raise source.undecodable(str(death)) from None
    # pywellen has no other way to tell that it skipped a part.
    if "time decreased" in printed:
        return replace(probes, warnings=(TIME_RUNS_BACKWARDS, *probes.warnings))
    return probes


def _decode(source: Source, scope: str | None, task: progress.Task) -> Probes:
    with open_instances(source, scope) as instances:
        samplers = [Sampler(instance) for instance in instances]
        probes = _sample(instances, samplers, task)
        unknown = []
        for number, (sampler, chip) in enumerate(zip(samplers, probes.chips, strict=True)):
            found = unknown_signals(sampler, probes.config, chip.reset, chip.busy)
            for name, cycles in found.items():
                probes.unknown[cycles] = True
                unknown.append(f"{name} of chip {number}" if samplers[1:] else name)
        config, reset, busy = probes.config, probes.reset, probes.busy
        warnings = find_warnings(source, samplers, config, reset, busy, unknown)
        return replace(probes, warnings=tuple(warnings), notes=source.notes)


def _sample(instances: list[Instance], samplers: list[Sampler], task: progress.Task) -> Probes:
    """Read the signals. The caller fills in `warnings` and `unknown`."""
    (first, clock), *others = pairs = list(zip(instances, samplers, strict=True))
    config = _config(first, clock)
    for instance, sampler in others:
        if not sampler.shares_clock(clock) or _config(instance, sampler) != config:
            raise TraceError(
                f"{first.scope} and {instance.scope} in {first.path} differ in their clock or "
                "their configuration: choose one with --scope"
            )
    # A file that was cut short may have its last edge in only some of the chips.
    cycles = min(sampler.cycles for sampler in samplers)
    for sampler in samplers:
        sampler.shorten(cycles)
    task.update(total=len(instances) * config.cores * config.rows + 1)
    chips = [_chip(sampler, config) for sampler in samplers]
    cores = [
        _core(instance, sampler, config, PREFIX + core_prefix(core), chip.reset, task)
        for (instance, sampler), chip in zip(pairs, chips, strict=True)
        for core in range(config.cores)
    ]
    return Probes(
        path=first.path,
        scope=ring_scope(first.scope) if others else first.scope,
        config=config,
        cycles=clock.cycles,
        period_seconds=clock.period_seconds,
        array_delay=_constant(first, clock, "array_delay") + 1,
        chips=tuple(chips),
        cores=tuple(cores),
        warnings=(),
        unknown=np.zeros(clock.cycles, np.bool_),
    )


def _chip(sampler: Sampler, config: Config) -> ChipProbes:
    reset, read_beat = sampler.flags("rst"), _handshakes(sampler, "r")
    last_read_beat = read_beat & sampler.flags("m_axi_rlast")
    ports = {side: PortProbes.read(sampler, side, reset) for side in SIDES if config.links}
    return ChipProbes(
        reset=reset,
        busy=sampler.flags(f"{PREFIX}busy") & ~reset,
        clear_counters=sampler.flags(f"{PREFIX}clear_counters"),
        soft_reset=sampler.flags(f"{PREFIX}soft_reset"),
        fault=sampler.numbers(f"{PREFIX}fault"),
        read_beat=read_beat,
        write_beat=_handshakes(sampler, "w"),
        read_bursts=_in_flight(_handshakes(sampler, "ar"), last_read_beat),
        write_bursts=_in_flight(_handshakes(sampler, "aw"), _handshakes(sampler, "b")),
        ports={side: port for side, port in ports.items() if port},
    )


def _constant(instance: Instance, sampler: Sampler, name: str) -> int:
    (value,) = sampler.words(PREFIX + name, [sampler.cycles - 1])
    if value is None:
        raise TraceError.unusable(instance.path, f"has X or Z on the constant {PREFIX}{name}")
    return value


def _config(instance: Instance, sampler: Sampler) -> Config:
    if (version := _constant(instance, sampler, "version")) != PROBE_VERSION:
        cause = f"has version {version} of the probes, where version {PROBE_VERSION} is needed"
        raise TraceError.unusable(instance.path, cause)
    present = [name for name in instance.variables if name.startswith(f"{PREFIX}config_")]
    # Other keys may be missing from an older design, but no figure means anything without these.
    names = {"config_rows", "config_cols", "config_bus_bits"}
    names.update(name.removeprefix(PREFIX) for name in present)
    values = {name: _constant(instance, sampler, name) for name in sorted(names)}
    try:
        return config_from_probes(values)
    except ConfigError as error:
        raise TraceError.unusable(instance.path, f"describes no accelerator ({error})") from None


def _core(
    instance: Instance,
    sampler: Sampler,
    config: Config,
    prefix: str,
    reset: Flags,
    task: progress.Task,
) -> CoreProbes:
    macs = []
    for row in range(config.rows):
        macs.append(sampler.steps(f"{prefix}mac_{row}"))
        task.advance()
    dispatch = sampler.flags(f"{prefix}dispatch") & ~reset
    words = sampler.words(f"{prefix}command", np.flatnonzero(dispatch))
    sent, received = (
        sampler.flags(f"{prefix}link_{name}") & ~reset if config.links else np.empty(0, np.bool_)
        for name in ("sent", "received")
    )
    return CoreProbes(
        dispatch=dispatch,
        commands=[word or 0 for word in words],
        engines={
            engine: _engine(instance, sampler, f"{prefix}{engine.name.lower()}_")
            for engine in config.engines
        },
        macs=tuple(macs),
        vector_elements=sampler.numbers(f"{prefix}vector_elements")
        if Engine.VECTOR in config.engines
        else np.zeros(sampler.cycles, np.uint8),
        sram_bytes=_sram_bytes(sampler, config, prefix),
        weights_read=sampler.flags(f"{prefix}scratchpad_read_b"),
        link_sent=sent,
        link_received=received,
        signals_raised=_signals(sampler, prefix, reset) if config.links else (),
    )


def _signals(sampler: Sampler, prefix: str, reset: Flags) -> tuple[NDArray[np.intp], ...]:
    masks = sampler.numbers(f"{prefix}signals_raised")
    edges = np.flatnonzero((masks != 0) & ~reset)
    return tuple(edges[masks[edges] >> counter & 1 != 0] for counter in range(SIGNAL_COUNTERS))


def _engine(instance: Instance, sampler: Sampler, prefix: str) -> EngineProbes:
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
    count = np.cumsum(started.astype(np.int8) - ended, dtype=np.int32)
    # A burst that ends without having started was in flight when the trace began.
    count -= count.min(initial=0)
    return count


def _sram_bytes(sampler: Sampler, config: Config, prefix: str) -> NDArray[np.uint16]:
    depth, size_of = config.tile_depth, config.format.bytes
    bytes_for_each = {
        "scratchpad_read_a": size_of(depth),
        "scratchpad_read_b": size_of(max(config.cols, depth) if config.transposer else config.cols),
        "accumulator_read_matrix": config.accumulator.row_bytes,
        "accumulator_write_matrix": config.accumulator.row_bytes,
        "store_local": config.bus_bytes,
        "load_bytes": 1,
        "store_bytes": 1,
    }
    if Engine.VECTOR in config.engines:
        for access in "read", "write":
            bytes_for_each[f"scratchpad_{access}_vector"] = config.bus_bytes
            bytes_for_each[f"accumulator_{access}_vector"] = config.accumulator.row_bytes
    if config.links:
        bytes_for_each["link_received"] = config.bus_bytes
    total = np.zeros(sampler.cycles, np.uint16)
    for name, size in bytes_for_each.items():
        total += sampler.numbers(prefix + name).astype(np.uint16) * np.uint16(size)
    return total
