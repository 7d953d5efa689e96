"""The race checker: the accesses that a program's waits leave in no particular order."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations
from typing import Any, cast

from systolica_hw.spec.chips import Chips, Route
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMANDS, Barrier, Command, Matmul, Space, Store
from systolica_hw.spec.limits import refusal

from ..disassembler import disassemble
from .control.diagnosis import barrier_mismatch
from .ordering.clocks import Clocked, clocked
from .ordering.dependencies import READS_AHEAD
from .ordering.intervals import IntervalIndex
from .ordering.regions import Region, regions, remote_region

__all__ = ["Hazard", "Race", "find_races"]

_Access = tuple[Clocked, Region]
_Accesses = tuple[Clocked, Sequence[Region]]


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
    """Whose commands they are, given several programs. Between cores, a remote store is "earlier",
    or else the lower core."""

    def __str__(self) -> str:
        memory = "main" if self.space is None else self.space.name.lower()
        place = f"bytes {self.addresses[0]:#x} to {self.addresses[-1]:#x} of {memory} memory"
        lines = [f"{self.kind} race on {place}, between:"]
        for side, (position, command) in enumerate(zip(self.positions, self.commands, strict=True)):
            core = f"core {self.cores[side]}, " if self.cores else ""
            lines.append(f"    {core}{position}: {disassemble(command)}")
        return "\n".join(lines)


def find_races(
    commands: Iterable[Command] | Iterable[Iterable[Command]],
    config: Config,
    chips: Chips | int | None = None,
) -> list[Race]:
    """Every race in a program that runs with the waits it has, in order of the later command.

    It counts on what the instruction set promises and on nothing else: waits, through any chain
    of commands; each engine's own order; `max_unfinished`; barriers; and signals. `commands` may
    also be a list of programs, one for each core of some `chips`. Time is linear in one core's
    program. Programs that would deadlock raise `InputError`, which says who waits for whom.
    """
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config, not {type(config).__name__}")
    if not isinstance(commands, Iterable):
        raise InputError(f"commands must be a list of them, not {type(commands).__name__}")
    chips = Chips.of(chips)
    chips.check(config)
    programs, named = _programs(list(commands), config, chips)
    cores = clocked(programs, config, chips)
    accesses = {each: regions(each.command, config) for core in cores for each in core}
    arrivals = _arrivals(cores, config, chips)
    # The accesses to each chip's main memory of the cores so far, after each number of barriers.
    phases: dict[tuple[int, int], IntervalIndex[Clocked]] = defaultdict(IntervalIndex)
    races: list[Race] = []
    for core, entries in enumerate(cores):
        chip = core // config.cores
        for later in entries:
            index = phases[chip, later.barriers]
            near = {each for access in accesses[later] for each, _ in index.near(access)}
            rivals = (x for x in near if not later.follows(x) and not x.follows(later))
            for earlier in (*sorted(rivals, key=_place), *later.beside):
                found = _races((earlier, accesses[earlier]), (later, accesses[later]), named)
                races += dict.fromkeys(found)
        races += _remote_races(arrivals[core], [(each, accesses[each]) for each in entries])
        for entry in entries if config.cores > 1 else ():
            phases[chip, entry.barriers].add(entry, accesses[entry])
    return races


def _programs(
    given: Sequence[Any], config: Config, chips: Chips
) -> tuple[list[list[Command]], bool]:
    """Each core's program if all can run, and whether it was given as some core's in particular."""
    named = bool(given) and all(isinstance(x, Iterable) and not isinstance(x, str) for x in given)
    programs = list(map(list, given)) if named else [list(given)]
    if named and len(given) != chips.count * config.cores:
        many = f" and {chips.count} chips" if chips.count > 1 else ""
        raise InputError(f"{len(given)} programs were given, with cores = {config.cores}{many}")
    for core, program in enumerate(programs):
        whose = f" of {chips.name(config, core)}" if named else ""
        for position, command in enumerate(program):
            _check_runnable(f"command {position}{whose}", command, config, chips, core)
    counts = [sum(isinstance(each, Barrier) for each in program) for program in programs]
    for first in range(0, len(counts), config.cores):
        if len(set(own := counts[first : first + config.cores])) > 1:
            raise InputError(barrier_mismatch(own))
    return programs, named


def _place(entry: Clocked) -> tuple[int, int]:
    return entry.core, entry.position


def _races(first: _Accesses, second: _Accesses, named: bool) -> Iterator[Race]:
    (earlier, olds), (later, news) = first, second
    engine, same_core = later.command.engine, earlier.core == later.core
    same_engine = same_core and earlier.command.engine is engine
    for new in news:
        if same_engine and (new.writes or engine not in READS_AHEAD):
            continue
        if new.space is None or same_core:
            for old in filter(new.conflicts, olds):
                yield _race((earlier, old), (later, new), named)


def _race(first: _Access, second: _Access, named: bool = True) -> Race:
    (earlier, old), (later, new) = first, second
    reads = not new.writes or (isinstance(later.command, Matmul) and later.command.accumulate)
    return Race(
        (Hazard.RAW if reads else Hazard.WAW) if old.writes else Hazard.WAR,
        (earlier.position, later.position),
        (earlier.command, later.command),
        new.space,
        range(max(old.start, new.start), min(old.stop, new.stop)),
        (earlier.core, later.core) if named else None,
    )


def _arrivals(
    cores: Sequence[Sequence[Clocked]], config: Config, chips: Chips
) -> Mapping[int, list[_Access]]:
    """The remote stores into each core's scratchpad."""
    found = defaultdict(list)
    for entry in (each for core in cores for each in core):
        if isinstance(store := entry.command, Store) and (region := remote_region(store, config)):
            found[chips.target(config, entry.core, Route.of(store))].append((entry, region))
    return found


def _remote_races(stores: Sequence[_Access], own: Sequence[_Accesses]) -> Iterator[Race]:
    """Those of the stores into one scratchpad, with each other and with its own core's commands."""
    # A loop stores to the same bytes again and again, and those of one route arrive in order.
    routes: dict[tuple[int, Route, Region], list[Clocked]] = defaultdict(list)
    for store, region in stores:
        routes[store.core, Route.of(cast(Store, store.command)), region].append(store)

    def unordered(
        alike: Sequence[Clocked], entry: Clocked, is_after: Callable[[Clocked, Clocked], bool]
    ) -> Sequence[Clocked]:
        """Those that have not arrived before a command starts, and do not follow it."""
        first = bisect_left(alike, True, key=lambda store: not entry.follows_arrival(store))
        return alike[first : bisect_left(alike, True, key=lambda store: is_after(store, entry))]

    for entry, accesses in own if routes else ():
        for (*_, written), alike in routes.items():
            for access in filter(written.overlaps, accesses):
                is_after = Clocked.follows if access.writes else Clocked.follows_reads
                for store in unordered(alike, entry, is_after):
                    yield _race((store, written), (entry, access))
    for (one, earlier), (other, later) in combinations(routes.items(), 2):
        if one[:2] != other[:2] and one[2].overlaps(other[2]):
            for entry in later:
                for store in unordered(earlier, entry, Clocked.follows_arrival):
                    yield _race((store, one[2]), (entry, other[2]))


def _check_runnable(place: str, command: Command, config: Config, chips: Chips, core: int) -> None:
    if not isinstance(command, tuple(COMMANDS.values())):
        raise InputError(
            f"{place} is {command!r}, and not a command such as a Load, a Matmul or a Store"
        )
    refused = refusal(config, encode(command))
    if reason := refused.reason if refused else chips.obstacle(config, core, command):
        raise InputError(f"{reason}, in {place}:\n    {disassemble(command)}")
