"""What the streams of linked cores share: their signals, and the exchanges between them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from weakref import WeakSet

import numpy as np

from systolica_hw.spec.chips import Chips, Route
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Await, Barrier, Command, Signal, Space, Store, Sync

from ..errors import CapacityError
from .collectives import Collectives, Member
from .exchanges import LinkedCore
from .memory.views import Tile, View
from .ordering.overlap import Call, Credit, Exchange, Overlap, accesses_of, memory_of
from .ordering.regions import Region
from .ordering.signals import Signals
from .postings import Posting, Postings

__all__ = ["Linking"]

_SLOTS_DIVISOR = 4
"""The slots of an exchange take at most the size of a scratchpad over this."""

_MOST_WITHHELD = 128
"""Exchanges. Each is compared with every later command, so more would take quadratic time."""


class Linking:
    """Orders the commands of all cores as if they ran in the order of the host's calls."""

    def __init__(self, config: Config, chips: Chips) -> None:
        self._config, self._chips = config, chips
        self._collectives = Collectives(config, chips)
        self.cores: list[LinkedCore] = []
        self._slots = WeakSet[Tile]()
        self.reset()

    def reset(self) -> None:
        """Forget every command, as the device has."""
        # The traceback of the error that caused this may keep an exchange, and so its slots.
        for slots in self._slots:
            slots.free()
        self.signals = Signals(self._config, self._chips, self._emit)
        self._overlap = Overlap(self._config, self._chips)
        self._postings = Postings(self._config, self._chips)

    @property
    def withholds(self) -> bool:
        """Whether some call has yet to become commands."""
        return bool(self._postings or self._overlap)

    def before(self, core: int, commands: Sequence[Command]) -> None:
        """Enqueue the withheld steps that must precede a core's commands."""
        call = Call(core, commands)
        if any(isinstance(each, Barrier) for each in commands):
            self._postings.check_met(core)
            self.flush()
        if self._postings:
            self._postings.check_unused(accesses_of(call, self._config, self._chips))
        for command in commands:
            if isinstance(command, Signal | Await):
                self.signals.reserve(core, command)
        self._enqueue(self._overlap.before(call))

    def after(self, core: int, commands: Sequence[Command]) -> None:
        """Enqueue those that can run beside them."""
        self._enqueue(self._overlap.after(Call(core, commands)))

    def flush(self, chip: int = 0, accesses: Sequence[Region] = ()) -> None:
        """Enqueue all that is withheld, before the host makes some accesses to a chip's memory."""
        core = chip * self._config.cores
        self._postings.check_unused((memory_of(x, core, self._config), x) for x in accesses)
        self._enqueue(self._overlap.finish())

    def settle(self) -> None:
        """Enqueue all that must finish before a submission has."""
        try:
            self._postings.check_met(ending=". The calls that wait have been dropped")
        finally:
            self._postings = Postings(self._config, self._chips)
        self.flush()
        self.signals.settle()

    def post(
        self, kind: str, cores: tuple[int, ...], core: int, source: View | None, result: View | None
    ) -> None:
        """Take a core's call, and begin its exchange if that was the last one missing."""
        posting = Posting(kind, cores, core, source, result)
        if len(postings := self._postings.meeting(posting)) < len(cores):
            self._postings.add(posting)
            return
        if len(self._overlap) >= _MOST_WITHHELD:
            self.flush()
        if any(view.size for view in (source, result) if view):
            exchange = self._exchange(postings)
            # Once some of its steps have been enqueued, it is too late to refuse the others.
            self.signals.connect(_remote_stores(exchange))
            self._overlap.withhold(exchange)
        self._postings.remove_met(posting)

    def _exchange(self, postings: Sequence[Posting]) -> Exchange:
        with suppress(CapacityError):
            return self._lowered(postings)
        # Earlier exchanges hold their slots until their last steps are enqueued.
        self.flush()
        return self._lowered(postings)

    def _lowered(self, postings: Sequence[Posting]) -> Exchange:
        members = [self._member(each) for each in postings]
        if (kind := postings[0].kind) == "send":
            return self._collectives.send(*members)
        exchange: Exchange = getattr(self._collectives, kind)(members)
        return exchange

    def _member(self, posting: Posting) -> Member:
        """A core with its slots. The last bank keeps them away from the operands of products."""
        core, memory = self.cores[posting.core].memories, self._config.scratchpad
        source, result = posting.source or posting.result, posting.result or posting.source
        assert source is not None and result is not None
        most = memory.size // _SLOTS_DIVISOR
        if posting.kind == "send" and isinstance(source, Tile):
            most = 0
        last = len(memory.banks) - 1
        bank = last if core.available(Space.SCRATCHPAD, last) >= most // 2 else None
        slots = core.scratchpad(min(core.available(Space.SCRATCHPAD, bank), most), np.uint8, bank)
        self._slots.add(slots)
        return Member(posting.core, slots, source, result)

    def _enqueue(self, calls: Iterable[Call | Credit]) -> None:
        for call in calls:
            if isinstance(call, Credit):
                self.signals.credit(*call)
            else:
                self.cores[call.core].enqueue(call.commands)

    def _emit(self, core: int, command: Sync) -> None:
        self.cores[core].issue(command)


def _remote_stores(exchange: Exchange) -> Iterator[tuple[int, Route]]:
    """The core and the route of each."""
    for call in (each for step in exchange.steps for each in step if isinstance(each, Call)):
        stores = (each for each in call.commands if isinstance(each, Store) and each.remote)
        yield from ((call.core, Route.of(each)) for each in stores)
