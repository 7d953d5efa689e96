"""Sharing one AXI4 port between cores."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from ..spec.config import Config
from .axi import DATA_ID, FETCH_ID, axi4, burst_layout, read_beat_layout
from .parts.block import Block, sink, source
from .parts.lanes import below, select
from .parts.pipeline import wire
from .parts.streams import Queue, fired

__all__ = ["Interconnect", "RoundRobin"]


class Interconnect(Block):
    """Passes a burst and a beat a cycle in each direction, taking the cores' bursts in turn.

    It needs no ID bits. AXI keeps the bursts of one ID in order, so a queue of whose turn it was
    tells where each beat belongs. It adds a cycle to each address, and one to read data.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(cores=In(axi4(config)).array(config.cores), bus=Out(axi4(config)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._share_reads(m)
        self._share_writes(m)
        return m

    def _share_reads(self, m: Module) -> None:
        turns = {DATA_ID: self._turns(m, "load"), FETCH_ID: self._turns(m, "fetch")}
        bursts = self._merge(m, "ar", list(turns.values()))
        # Its `ready` keeps `rid` from reaching `rready`.
        m.submodules.beats = queue = Queue(read_beat_layout(self._config), depth=2)
        connect(m, flipped(self.bus.r), queue.i)

        beats = queue.o
        for id, turn in turns.items():
            m.d.comb += [
                turn.i.valid.eq(fired(bursts) & (bursts.p.burst.id == id)),
                turn.o.ready.eq(fired(beats) & beats.p.last & (beats.p.id == id)),
            ]
        fetched, fetch, load = beats.p.id == FETCH_ID, turns[FETCH_ID].o, turns[DATA_ID].o
        owner = wire(m, Mux(fetched, fetch.payload, load.payload), "read_owner")
        _route(
            m, beats, [core.r for core in self.cores], owner, Mux(fetched, fetch.valid, load.valid)
        )

    def _share_writes(self, m: Module) -> None:
        sending, answering = turns = [self._turns(m, "write"), self._turns(m, "response")]
        bursts = self._merge(m, "aw", turns)
        m.d.comb += [turn.i.valid.eq(fired(bursts)) for turn in turns]

        beats, senders, owner = self.bus.w, [core.w for core in self.cores], sending.o
        # The queue's output has no value before the first burst. Stores to a scratchpad need no
        # burst, and make the cores' idle payloads differ, so that a simulator would show X.
        shown = Mux(owner.valid, owner.payload, 0)
        m.d.comb += [
            beats.valid.eq(owner.valid & select(owner.payload, [each.valid for each in senders])),
            beats.payload.eq(select(shown, [each.payload for each in senders])),
            owner.ready.eq(fired(beats) & beats.p.last),
            answering.o.ready.eq(fired(self.bus.b)),
        ]
        for number, sender in enumerate(senders):
            m.d.comb += sender.ready.eq(beats.ready & owner.valid & (owner.payload == number))
        receivers = [core.b for core in self.cores]
        _route(m, self.bus.b, receivers, answering.o.payload, answering.o.valid)

    def _turns(self, m: Module, name: str) -> Queue:
        """A queue for the number of the core whose burst it was."""
        config = self._config
        depth = max(4, config.cores * config.max_bursts)
        m.submodules[f"{name}_turns"] = queue = Queue(range(config.cores), depth=depth)
        return queue

    def _merge(self, m: Module, channel: str, turns: list[Queue]) -> Any:
        """Pass the cores' addresses on while `turns` have room, and return the stream of them."""
        layout = burst_layout(self._config)
        m.submodules[f"{channel}_arbiter"] = arbiter = RoundRobin(layout, self._config.cores)
        m.submodules[f"{channel}_bursts"] = queue = Queue(layout, depth=2)
        for core, port in zip(self.cores, arbiter.i, strict=True):
            connect(m, flipped(getattr(core, channel)), port)
        connect(m, queue.o, flipped(getattr(self.bus, channel)))
        chosen, room = arbiter.o, Cat(turn.i.ready for turn in turns).all()
        m.d.comb += [
            queue.i.valid.eq(chosen.valid & room),
            queue.i.payload.eq(chosen.p.burst),
            chosen.ready.eq(queue.i.ready & room),
            *(turn.i.payload.eq(chosen.p.origin) for turn in turns),
        ]
        return chosen


class RoundRobin(Block):
    """Merges streams with no latency. After one is served, every other that waits goes first."""

    def __init__(self, payload: data.Layout, count: int) -> None:
        merged = data.StructLayout({"burst": payload, "origin": range(count)})
        super().__init__(i=sink(payload).array(count), o=source(merged))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        origin = self.o.p.origin
        served = Signal.like(self.o.p.origin)
        asking = wire(m, Cat(each.valid for each in self.i), "asking")
        later = wire(m, asking & ~below(served + 1, len(asking)), "later")
        candidates = wire(m, Mux(later.any(), later, asking), "candidates")
        for number, each in reversed(list(enumerate(self.i))):
            with m.If(candidates[number]):
                m.d.comb += origin.eq(number)
            m.d.comb += each.ready.eq(self.o.ready & (origin == number))
        m.d.comb += [
            self.o.valid.eq(asking.any()),
            self.o.p.burst.eq(select(origin, [each.payload for each in self.i])),
        ]
        with m.If(fired(self.o)):
            m.d.sync += served.eq(origin)
        return m


def _route(m: Module, stream: Any, receivers: list[Any], owner: Any, known: Any) -> None:
    """Give a stream to receiver `owner`, once that is `known`."""
    m.d.comb += stream.ready.eq(known & select(owner, [each.ready for each in receivers]))
    for number, receiver in enumerate(receivers):
        m.d.comb += [
            receiver.valid.eq(stream.valid & known & (owner == number)),
            receiver.payload.eq(stream.payload),
        ]
