"""Deriving signals from data: those that make linked cores act as if in one program order.

Commands of all cores come in one order. Where one conflicts with an earlier command of another
core, that core gets a `Signal` and this one an `Await`. Both go at the present end of their
programs, so every await points backwards in that order, and none can deadlock.

Each route from one core to another is a *channel*, with a counter of its own. A signal on it tells
all that the sender knows: that its stores on the channel have arrived, and how far it has come.
So one that was sent anyway often serves, and no second is needed.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.chips import Chips, Route
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import (
    MAX_SIGNALS,
    SIGNAL_COUNTERS,
    Await,
    Command,
    Engine,
    Signal,
    Space,
    Store,
    Sync,
)

from .dependencies import Waits
from .regions import Region, remote_region

__all__ = ["Signals"]

_MOST_UNANSWERED = MAX_SIGNALS - 1
"""Signals that a sender does not know to have been taken. One more is left for the answer."""

_SOURCES = "sources"
"""The stores that have read their sources, which all before a signal have, finished or not."""

_Progress = Mapping[Any, int]
"""How far a core has come: each engine's finished commands, `_SOURCES`, and the signals taken from
each channel."""


@dataclass(eq=False)
class _Channel:
    """The signals on one route."""

    sender: int
    route: Route
    receiver: int
    counter: int
    sent: int = 0
    taken: int = 0
    told: deque[_Progress] = field(default_factory=deque)
    """The sender's progress, by each signal that has been sent and not taken."""
    unsignalled: bool = False
    """Whether a store has followed its last signal."""


class _Core:
    """What is known of one core at the present end of its program."""

    def __init__(self, config: Config) -> None:
        rows = config.scratchpad.rows
        self.issued: dict[Engine, int] = dict.fromkeys(Engine, 0)
        self.progress: dict[Hashable, int] = defaultdict(int)
        """That which is certain once its store engine starts another command."""
        self.users: dict[Hashable, NDArray[np.int64]] = defaultdict(lambda: np.zeros(rows, "i8"))
        """For each row of its scratchpad, the progress at which each engine or channel is done."""
        self.inbound: list[_Channel] = []
        self.outbound: list[_Channel] = []
        self.by_hand: dict[int, int] = defaultdict(int)
        """The counters that the user's own commands use, and the signals left on each."""
        self.heard: dict[int, dict[Hashable, int]] = defaultdict(lambda: defaultdict(int))
        """The progress of other cores, as far as its awaits have told it."""


class Signals:
    """Follows the programs of all cores, and calls `emit` with a core and its next signal or await.

    Call `admit` before a command joins its program and `record` after, and `announce_stores` at
    the end of each call. Counters are given out from the highest down, except those that
    `reserve` has kept for the user.
    """

    def __init__(self, config: Config, chips: Chips, emit: Callable[[int, Sync], None]) -> None:
        self._config, self._chips, self._emit = config, chips, emit
        self._row_bytes = config.scratchpad.row_bytes
        self._cores: dict[int, _Core] = defaultdict(lambda: _Core(config))
        self._channels: dict[tuple[int, Route], _Channel] = {}

    def connect(self, stores: Iterable[tuple[int, Route]]) -> None:
        """Take the counters that some cores' later stores may need, or raise if there are none."""
        for channel in [self._channel(*each) for each in stores]:
            self._shortest(channel.receiver, channel.sender)

    def reserve(self, core: int, command: Signal | Await) -> None:
        """Keep the counter of a user's own command from every channel, or raise if one has it."""
        if isinstance(command, Signal):
            owner, change = self._chips.target(self._config, core, Route.of(command)), 1
        else:
            owner, change = core, -command.count
        for channel in self._cores[owner].inbound:
            if channel.counter == command.counter:
                raise InputError(
                    f"counter {command.counter} of {self._name(owner)} carries the runtime's own "
                    f"signals from {self._name(channel.sender)}: number your counters from 0 up"
                )
        self._cores[owner].by_hand[command.counter] += change

    @property
    def left_by_hand(self) -> list[str]:
        """The names of the counters with a signal of the user's that no await of theirs takes."""
        return [
            f"counter {counter} of {self._name(number)}"
            for number, core in self._cores.items()
            for counter, left in core.by_hand.items()
            if left > 0
        ]

    def admit(self, core: int, command: Command, accesses: Iterable[Region]) -> None:
        """Have a core await whatever must come before this, its next command."""
        for channel in self._cores[core].inbound:
            if channel.taken < channel.sent:
                written = self._cores[core].users[channel]
                numbers = [written[rows].max() for rows in self._rows(accesses)]
                self._take(channel, int(max(numbers, default=0)))
        if isinstance(command, Store) and (region := remote_region(command, self._config)):
            channel, (rows,) = self._channel(core, Route.of(command)), self._rows([region])
            users = self._cores[channel.receiver].users
            needed = {user: int(users[user][rows].max()) for user in users if user is not channel}
            self._order(channel.receiver, needed, core)
            users[channel][rows], channel.unsignalled = channel.sent + 1, True

    def record(self, core: int, engine: Engine, waits: Waits, accesses: Iterable[Region]) -> None:
        """Append a command to a core's program."""
        own, most = self._cores[core], self._config.max_unfinished
        if engine is Engine.STORE:
            for other, wait in zip(Engine, waits, strict=True):
                finished = own.issued[other] - (most if wait is None else wait)
                own.progress[other] = max(own.progress[other], finished)
        own.issued[engine] += 1
        own.progress[_SOURCES] = own.issued[Engine.STORE]
        for region in accesses:
            user = _SOURCES if engine is Engine.STORE and not region.writes else engine
            for rows in self._rows([region]):
                own.users[user][rows] = own.issued[engine]

    def announce_stores(self, core: int) -> None:
        """Signal a core's remote stores so far, so that no await need wait for later commands."""
        for channel in [x for x in self._cores[core].outbound if x.unsignalled]:
            self._signal(channel, {})

    def credit(self, core: int, sender: int) -> None:
        """Signal as soon as a core's commands so far are done with the bytes that `sender` sent.

        Otherwise that is signalled only when they are next overwritten, behind all the stores that
        the core has been given by then.
        """
        users, needed = self._cores[core].users, dict[Hashable, int]()
        for channel in self._cores[core].inbound:
            if channel.sender == sender and channel in users:
                rows = users[channel] > 0
                for user in users.keys() & {*Engine, _SOURCES}:
                    last = int(users[user].max(where=rows, initial=0))
                    needed[user] = max(needed.get(user, 0), last)
        if (news := self._unheard(core, needed, sender)) and not self._told(core, news, sender):
            self._signal(self._shortest(core, sender), news)

    def follow(self, core: int, other: int, engine: Engine, later: int) -> None:
        """Have a core await the end of another's command, after which its engine has `later`."""
        self._order(other, {engine: self._cores[other].issued[engine] - later}, core)

    def settle(self) -> None:
        """Await every signal, so that no link holds anything once the cores have finished."""
        for channel in self._channels.values():
            self._take(channel, channel.sent)

    def note_idle(self) -> None:
        """Every command so far has finished, which no signal need tell."""
        for core in self._cores.values():
            untaken = [each for each in core.inbound if each.taken < each.sent]
            for user in core.users.keys() - untaken:
                del core.users[user]

    def _name(self, core: int) -> str:
        return self._chips.name(self._config, core)

    def _rows(self, accesses: Iterable[Region]) -> list[slice]:
        """Of the scratchpad, from the first to the last of each region there."""
        return [
            slice(max(region.start, 0) // self._row_bytes, ceil_div(region.stop, self._row_bytes))
            for region in accesses
            if region.space is Space.SCRATCHPAD
        ]

    def _channel(self, sender: int, route: Route) -> _Channel:
        if (sender, route) not in self._channels:
            receiver = self._chips.target(self._config, sender, route)
            inbound, by_hand = self._cores[receiver].inbound, self._cores[receiver].by_hand
            free = set(range(SIGNAL_COUNTERS)).difference(by_hand, (x.counter for x in inbound))
            if not free:
                yours = f", as your own signals use {len(by_hand)} counters" if by_hand else ""
                raise InputError(
                    f"{self._name(receiver)} can hear from at most {len(inbound)} cores{yours}: "
                    "let some pass their data through another"
                )
            inbound.append(_Channel(sender, route, receiver, max(free)))
            self._channels[sender, route] = inbound[-1]
            self._cores[sender].outbound.append(inbound[-1])
        return self._channels[sender, route]

    def _shortest(self, sender: int, receiver: int) -> _Channel:
        """A channel that is in use between two cores already, or else the shortest."""
        used = [each for each in self._cores[receiver].inbound if each.sender == sender]
        if used:
            return used[0]
        return self._channel(sender, self._chips.route(self._config, sender, receiver))

    def _order(self, first: int, needed: _Progress, second: int) -> None:
        """Have the `second` core await some progress of the `first`."""
        if not (needed := self._unheard(first, needed, second)):
            return
        if not self._told(first, needed, second):
            self._signal(self._shortest(first, second), needed)
        if found := self._told(first, needed, second):
            self._take(*found)

    def _unheard(self, first: int, needed: _Progress, second: int) -> _Progress:
        heard = self._cores[second].heard[first]
        return {key: count for key, count in needed.items() if count > heard[key]}

    def _told(self, first: int, needed: _Progress, second: int) -> tuple[_Channel, int] | None:
        """The earliest signal on its way from one core to another that tells some progress."""
        for channel in self._cores[second].inbound:
            for number, told in enumerate(channel.told if channel.sender == first else (), 1):
                if all(told.get(key, 0) >= count for key, count in needed.items()):
                    return channel, channel.taken + number
        return None

    def _signal(self, channel: _Channel, needed: _Progress) -> None:
        """Send a signal once its sender has made some progress."""
        for key, count in needed.items():
            if isinstance(key, _Channel):
                self._take(key, count)
        self._send(channel, needed)
        answered = self._cores[channel.sender].heard[channel.receiver][channel]
        if channel.sent - answered >= _MOST_UNANSWERED:
            # Nothing else keeps this sender from running so far ahead that the counter overflows.
            self._take(channel, channel.sent)
            self._send(back := self._shortest(channel.receiver, channel.sender), {})
            self._take(back, back.sent)

    def _send(self, channel: _Channel, needed: _Progress) -> None:
        sender = self._cores[channel.sender]
        later = {x: sender.issued[x] - needed[x] for x in Engine if x in needed}
        # A command with `max_unfinished` later ones has finished without any wait.
        waits = tuple(
            later[x] if x in later and later[x] < self._config.max_unfinished else None
            for x in Engine
        )
        hops, core = channel.route
        signal = Signal(hops=hops, core=core, counter=channel.counter, waits=waits)
        self._append(channel.sender, signal)
        channel.sent, channel.unsignalled = channel.sent + 1, False
        channel.told.append(dict(sender.progress))

    def _take(self, channel: _Channel, number: int) -> None:
        """Await a channel's signals up to one of some number."""
        if (count := number - channel.taken) <= 0:
            return
        self._append(channel.receiver, Await(counter=channel.counter, count=count))
        receiver = self._cores[channel.receiver]
        receiver.progress[channel] = channel.taken = number
        heard = receiver.heard[channel.sender]
        *_, told = (channel.told.popleft() for _ in range(count))
        heard |= {key: max(heard[key], value) for key, value in told.items()}

    def _append(self, core: int, command: Sync) -> None:
        self._emit(core, command)
        self.record(core, command.engine, command.waits, ())
