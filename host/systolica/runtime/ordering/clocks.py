"""What is certain to have happened when each command starts, from the waits that programs have.

It counts on what the instruction set promises and on nothing else: waits, through any chain of
commands; each engine's own order; `max_unfinished`; barriers; and signals.
"""

from collections import Counter as Tally
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from systolica_hw.spec.chips import Chips, Route
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import MAX_SIGNALS, Await, Barrier, Command, Engine, Signal, Store, Sync

from .deadlock import SyncOrder, SyncPoint

__all__ = ["Clock", "Clocked", "clocked"]

Clock = Tally[Hashable]
"""How many events of each sequence have happened. A sequence is one of these:

- a core and an engine, whose commands finish
- a core and `Store`, whose stores read their sources
- a core and a route, whose stores arrive
- a counter, whose signals are taken
"""


@dataclass(frozen=True)
class _Counter:
    core: int
    number: int


@dataclass(eq=False)
class Clocked:
    """A command in its program."""

    core: int
    position: int
    command: Command
    barriers: int
    """Those before it."""
    number: int
    """Its place among its engine's commands, from 1."""
    sent: int
    """The remote stores on its route, up to and including itself."""
    finished: dict[Engine, int]
    """How many of each engine's commands are certain to have finished when it starts."""
    beside: Sequence["Clocked"] = ()
    """Its core's commands that may be unfinished then, in program order."""
    heard: Clock = field(default_factory=Clock)
    """What the awaits and barriers before it have made certain."""

    def follows(self, other: "Clocked") -> bool:
        """Whether it starts only once the other has finished."""
        engine = other.command.engine
        if other.core == self.core:
            return other.number <= self.finished[engine]
        return other.number <= self.heard[other.core, engine]

    def follows_reads(self, other: "Clocked") -> bool:
        """Whether it starts only once the other has read all that it needs."""
        is_store = isinstance(other.command, Store)
        return self.follows(other) or (is_store and other.number <= self.heard[other.core, Store])

    def follows_arrival(self, store: "Clocked") -> bool:
        """Whether it starts only once the bytes of a remote store have arrived."""
        assert isinstance(store.command, Store)
        return store.sent <= self.heard[store.core, Route.of(store.command)]


def clocked(
    programs: Sequence[Sequence[Command]], config: Config, chips: Chips
) -> list[list[Clocked]]:
    """The commands of each core. Raises if they would deadlock, or might overflow a counter."""
    cores = [list(_in_order(core, program, config)) for core, program in enumerate(programs)]
    if len(cores) == chips.count * config.cores:
        _Hearing(cores, config, chips).run()
    return cores


def _in_order(core: int, program: Sequence[Command], config: Config) -> Iterator[Clocked]:
    """Vector clocks, kept for the commands that each engine may still run and the one before."""
    most, barriers, routes = config.max_unfinished, 0, Tally[Route]()
    counts, floor = dict.fromkeys(config.engines, 0), dict.fromkeys(config.engines, 0)
    recent = {engine: deque[Clocked](maxlen=most + 1) for engine in config.engines}
    for position, command in enumerate(program):
        if isinstance(command, Barrier):
            floor = dict(counts)
        clocks = [floor]
        for engine, earlier in recent.items():
            own, wait = engine is command.engine, command.waits[engine]
            # The command itself is among the unfinished ones that dispatch allows its engine.
            unfinished = min(most - 1 if own else most, most if wait is None else wait)
            if unfinished < len(earlier):
                clocks.append(earlier[unfinished].finished | {engine: counts[engine] - unfinished})
            if own and earlier:
                clocks.append(earlier[0].finished)
        finished = {engine: max(clock[engine] for clock in clocks) for engine in counts}
        beside = (recent[x][age] for x in recent for age in range(counts[x] - finished[x]))
        beside_in_order = sorted(beside, key=lambda each: each.position)
        counts[command.engine] += 1
        if isinstance(command, Store) and command.remote:
            routes[Route.of(command)] += 1
        sent = routes[Route.of(command)] if isinstance(command, Store | Signal) else 0
        number = counts[command.engine]
        entry = Clocked(core, position, command, barriers, number, sent, finished, beside_in_order)
        recent[command.engine].appendleft(entry)
        if isinstance(command, Barrier):
            barriers += 1
        yield entry


class _Hearing:
    """Carries clocks from core to core, through barriers and signals."""

    def __init__(self, cores: Sequence[Sequence[Clocked]], config: Config, chips: Chips) -> None:
        self._cores, self._config, self._chips = cores, config, chips
        self._heard = [Clock() for _ in cores]
        self._after: dict[tuple[int, int], Clock] = {}
        self._told: dict[_Counter, deque[Clock]] = defaultdict(deque)
        self._senders: dict[_Counter, tuple[int, Route]] = {}
        self._sent: Tally[_Counter] = Tally()
        self._arrived: list[Clocked] = []

    def run(self) -> None:
        order = SyncOrder(self._config, self._chips)
        for entry in (each for core in self._cores for each in core):
            if isinstance(entry.command, Sync):
                for point in order.add(SyncPoint(entry.core, entry.position, entry.command)):
                    self._pass(self._cores[point.core][point.position])
        if order.stuck:
            raise InputError(order.explain())
        for core in self._cores:
            heard = Clock()
            for entry in core:
                entry.heard = heard = self._after.get((entry.core, entry.position), heard)

    def _pass(self, entry: Clocked) -> None:
        core, command = entry.core, entry.command
        if isinstance(command, Signal):
            self._signal(entry, command)
        elif isinstance(command, Await):
            counter = _Counter(core, command.counter)
            told = [self._told[counter].popleft() for _ in range(command.count)]
            heard = self._heard[core] | told[-1]
            heard[counter] += command.count
            self._hear(entry, heard)
        elif len(arrived := [*self._arrived, entry]) < self._config.cores:
            self._arrived = arrived
        else:
            self._arrived, heard = [], Clock()
            for each in arrived:
                heard |= self._known(each)
            for each in arrived:
                self._hear(each, heard)

    def _signal(self, entry: Clocked, signal: Signal) -> None:
        channel = entry.core, Route.of(signal)
        counter = _Counter(self._chips.target(self._config, *channel), signal.counter)
        name = f"counter {signal.counter} of {self._chips.name(self._config, counter.core)}"
        sender = f"command {entry.position} of {self._chips.name(self._config, entry.core)}"
        if self._senders.setdefault(counter, channel) != channel:
            raise InputError(
                f"{name} is signalled by more than one core or route, as by {sender}, so an await "
                "cannot tell whose data has come: give each a counter of its own"
            )
        known = self._known(entry)
        self._sent[counter] += 1
        if self._sent[counter] - known[counter] > MAX_SIGNALS:
            raise InputError(
                f"{name} could overflow at {sender}: have that core await an answer before "
                f"{MAX_SIGNALS} of its signals can be untaken"
            )
        known[channel], known[entry.core, Store] = entry.sent, entry.number
        self._told[counter].append(known)

    def _known(self, entry: Clocked) -> Clock:
        finished = Clock({(entry.core, engine): n for engine, n in entry.finished.items()})
        return self._heard[entry.core] | finished

    def _hear(self, entry: Clocked, heard: Clock) -> None:
        self._heard[entry.core] = self._after[entry.core, entry.position] = heard
