"""The race checker: the accesses that a program's waits leave in no particular order."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMANDS, ENGINES, Command, Engine, Matmul, Space
from systolica_hw.spec.limits import refusal

from ..disassembler import disassemble
from .regions import Region, regions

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

    def __str__(self) -> str:
        memory = "main" if self.space is None else self.space.name.lower()
        place = f"bytes {self.addresses[0]:#x} to {self.addresses[-1]:#x} of {memory} memory"
        lines = [f"{self.kind} race on {place}, between:"]
        for position, command in zip(self.positions, self.commands, strict=True):
            lines.append(f"    {position}: {disassemble(command)}")
        return "\n".join(lines)


def find_races(commands: Iterable[Command], config: Config) -> list[Race]:
    """Every race in a program that runs with the waits it has, in order of the later command.

    It counts on what the instruction set promises and on nothing else: waits, through any chain
    of commands; each engine's own order; and `max_unfinished`. Time is linear in the program.
    """
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config, not {type(config).__name__}")
    order = _Order(config)
    races: list[Race] = []
    for position, command in enumerate(commands):
        _check_runnable(position, command, config)
        later = _Entry(position, command, regions(command, config), order.finished_before(command))
        for earlier in order.beside(later):
            races += dict.fromkeys(_races(earlier, later))
        order.append(later)
    return races


@dataclass(frozen=True)
class _Entry:
    """A command in its program."""

    position: int
    command: Command
    accesses: tuple[Region, ...]
    finished: dict[Engine, int]
    """How many of each engine's commands are certain to have finished when it starts."""


class _Order:
    """Vector clocks, kept for the commands that each engine may still run and the one before."""

    def __init__(self, config: Config) -> None:
        self._max_unfinished = config.max_unfinished
        self._counts = dict.fromkeys(ENGINES, 0)
        self._recent: dict[Engine, deque[_Entry]] = {
            engine: deque(maxlen=config.max_unfinished + 1) for engine in ENGINES
        }

    def finished_before(self, command: Command) -> dict[Engine, int]:
        """The clock of the next command."""
        clocks = [dict.fromkeys(ENGINES, 0)]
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
        return {engine: max(clock[engine] for clock in clocks) for engine in ENGINES}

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
    same_engine = earlier.command.engine is engine
    accumulates = isinstance(later.command, Matmul) and later.command.accumulate
    for new in later.accesses:
        # An engine keeps its own accesses in order, but a store's read may pass an earlier write.
        if same_engine and (new.writes or engine is not Engine.STORE):
            continue
        for old in filter(new.conflicts, earlier.accesses):
            reads = accumulates or not new.writes
            yield Race(
                (Hazard.RAW if reads else Hazard.WAW) if old.writes else Hazard.WAR,
                (earlier.position, later.position),
                (earlier.command, later.command),
                new.space,
                range(max(old.start, new.start), min(old.stop, new.stop)),
            )


def _check_runnable(position: int, command: Command, config: Config) -> None:
    if not isinstance(command, tuple(COMMANDS.values())):
        raise InputError(f"command {position} is {command!r}, not a Load, a Matmul or a Store")
    if refused := refusal(config, encode(command)):
        raise InputError(f"{refused.reason}, in command {position}:\n    {disassemble(command)}")
