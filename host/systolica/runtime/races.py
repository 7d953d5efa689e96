"""The race checker: the accesses that a program's waits leave in no particular order."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMANDS, Barrier, Command, Engine, Matmul, Space
from systolica_hw.spec.limits import refusal

from ..disassembler import disassemble
from .control.diagnosis import barrier_mismatch
from .ordering.dependencies import READS_AHEAD
from .ordering.intervals import IntervalIndex
from .ordering.regions import Region, regions

__all__ = ["Hazard", "Race", "find_races"]


class Hazard(StrEnum):
    """What the later command does, after what the earlier one does."""

    RAW = "RAW"
    WAR = "WAR"
    WAW = "WAW"


@dataclass(frozen=True)
class Race:
    """Two commands that share bytes, of which the later may start before the earlier finishes."""

    kind: Hazard
    positions: tuple[int, int]
    """The places in the program of the earlier and the later command, from 0."""
    commands: tuple[Command, Command]
    space: Space | None
    """The on-chip memory, or `None` for main memory."""
    addresses: range
    """Byte offsets in that memory, among which lie all the shared bytes."""
    cores: tuple[int, int] | None = None
    """Whose commands they are, given several programs. Between cores, the lower is "earlier"."""

    def __str__(self) -> str:
        memory = "main" if self.space is None else self.space.name.lower()
        place = f"bytes {self.addresses[0]:#x} to {self.addresses[-1]:#x} of {memory} memory"
        lines = [f"{self.kind} race on {place}, between:"]
        for side, (position, command) in enumerate(zip(self.positions, self.commands, strict=True)):
            core = f"core {self.cores[side]}, " if self.cores else ""
            lines.append(f"    {core}{position}: {disassemble(command)}")
        return "\n".join(lines)


def find_races(
    commands: Iterable[Command] | Iterable[Iterable[Command]], config: Config
) -> list[Race]:
    """Every race in a program that runs with the waits it has, in order of the later command.

    It counts on what the instruction set promises and on nothing else: waits, through any chain
    of commands; each engine's own order; `max_unfinished`; and barriers. `commands` may also be
    a list of programs, one for each core. Time is linear in one core's program.
    """
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config, not {type(config).__name__}")
    programs = _programs(list(commands), config)
    # The accesses to main memory of the cores so far, after each number of barriers.
    phases: dict[int, IntervalIndex[_Entry]] = defaultdict(IntervalIndex)
    races: list[Race] = []
    for core, program in programs.items():
        entries, order, barriers = [], _Order(config), 0
        for position, command in enumerate(program):
            if isinstance(command, Barrier):
                order, barriers = _Order(config), barriers + 1
                continue
            accesses, finished = regions(command, config), order.finished_before(command)
            later = _Entry(core, position, command, accesses, finished)
            rivals = {
                (each.core, each.position): each
                for access in accesses
                for each, _ in phases[barriers].near(access)
            }
            for earlier in (*map(rivals.__getitem__, sorted(rivals)), *order.beside(later)):
                races += dict.fromkeys(_races(earlier, later))
            order.append(later)
            entries.append((barriers, later))
        for barriers, entry in entries if len(programs) > 1 else ():
            phases[barriers].add(entry, entry.accesses)
    return races


def _programs(given: Sequence[Any], config: Config) -> dict[int | None, list[Command]]:
    """Each core's program, if all can run. A lone one belongs to no core in particular."""
    programs: dict[int | None, list[Command]] = {None: list(given)}
    if given and all(isinstance(each, Iterable) and not isinstance(each, str) for each in given):
        if len(given) != config.cores:
            raise InputError(f"{len(given)} programs were given, with cores = {config.cores}")
        programs = {core: list(program) for core, program in enumerate(given)}
    for core, program in programs.items():
        for position, command in enumerate(program):
            whose = "" if core is None else f" of core {core}"
            _check_runnable(f"command {position}{whose}", command, config)
    counts = [sum(isinstance(each, Barrier) for each in program) for program in programs.values()]
    if len(set(counts)) > 1:
        raise InputError(barrier_mismatch(counts))
    return programs


@dataclass(frozen=True)
class _Entry:
    """A command in its program."""

    core: int | None
    position: int
    command: Command
    accesses: tuple[Region, ...]
    finished: dict[Engine, int]
    """How many of each engine's commands are certain to have finished when it starts."""


class _Order:
    """Vector clocks, kept for the commands that each engine may still run and the one before."""

    def __init__(self, config: Config) -> None:
        self._max_unfinished = config.max_unfinished
        self._counts = dict.fromkeys(config.engines, 0)
        self._recent: dict[Engine, deque[_Entry]] = {
            engine: deque(maxlen=config.max_unfinished + 1) for engine in config.engines
        }

    def finished_before(self, command: Command) -> dict[Engine, int]:
        """The clock of the next command."""
        clocks = [dict.fromkeys(self._counts, 0)]
        for engine, recent in self._recent.items():
            own, wait = engine is command.engine, command.waits[engine]
            # The command itself is among the unfinished ones that dispatch allows its engine.
            unfinished = self._max_unfinished - own
            if wait is not None:
                unfinished = min(unfinished, wait)
            if unfinished < len(recent):
                clocks.append(
                    recent[unfinished].finished | {engine: self._counts[engine] - unfinished}
                )
            if own and recent:
                clocks.append(recent[0].finished)
        return {engine: max(clock[engine] for clock in clocks) for engine in self._counts}

    def beside(self, entry: _Entry) -> list[_Entry]:
        """The commands that may be unfinished when the next one starts, in program order."""
        unfinished = (
            recent[age]
            for engine, recent in self._recent.items()
            for age in range(self._counts[engine] - entry.finished[engine])
        )
        return sorted(unfinished, key=lambda each: each.position)

    def append(self, entry: _Entry) -> None:
        """Add the next command."""
        self._recent[entry.command.engine].appendleft(entry)
        self._counts[entry.command.engine] += 1


def _races(earlier: _Entry, later: _Entry) -> Iterator[Race]:
    engine = later.command.engine
    same_core = earlier.core == later.core
    same_engine = same_core and earlier.command.engine is engine
    cores = None if earlier.core is None or later.core is None else (earlier.core, later.core)
    accumulates = isinstance(later.command, Matmul) and later.command.accumulate
    for new in later.accesses:
        if same_engine and (new.writes or engine not in READS_AHEAD):
            continue
        if new.space is not None and not same_core:
            continue
        for old in filter(new.conflicts, earlier.accesses):
            reads = accumulates or not new.writes
            yield Race(
                (Hazard.RAW if reads else Hazard.WAW) if old.writes else Hazard.WAR,
                (earlier.position, later.position),
                (earlier.command, later.command),
                new.space,
                range(max(old.start, new.start), min(old.stop, new.stop)),
                cores,
            )


def _check_runnable(place: str, command: Command, config: Config) -> None:
    if not isinstance(command, tuple(COMMANDS.values())):
        raise InputError(
            f"{place} is {command!r}, not a Load, a Matmul or a Store, nor any command"
        )
    if refused := refusal(config, encode(command)):
        raise InputError(f"{refused.reason}, in {place}:\n    {disassemble(command)}")
