"""Holding an engine's commands until their waits are met."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config
from ..parts.block import Block, sink, source
from ..parts.counting import Loop
from ..parts.lanes import select
from ..parts.pipeline import delayed, settled, wire
from ..parts.streams import Queue, fired

__all__ = ["CommandQueue"]


class CommandQueue(Block):
    """A queue of `queue_depth` commands, whose head is offered once it has no blockers left.

    `blockers` comes with each command: for each engine, how many more of its commands must finish
    after this cycle. Every slot counts its own down to zero, so however long a command waits and
    however much finishes meanwhile, nothing can wrap around.

    `waiting` has a bit for each engine that blocks the head. With `retiming`, the head is offered a
    cycle later and leaves a cycle after it is taken, so two cycles pass between commands.
    """

    def __init__(self, config: Config, command: data.Layout) -> None:
        self._config, self._command = config, command
        engines = len(config.engines)
        super().__init__(
            i=sink(command),
            o=source(command),
            blockers=In(range(config.max_unfinished + 1)).array(engines),
            finished=In(engines),
            waiting=Out(engines),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        depth, engines = self._config.queue_depth, self._config.engines
        retimed = self._config.handover_cycles
        m.submodules.commands = commands = Queue(self._command, depth=depth)
        connect(m, flipped(self.i), commands.i)

        final_slot = C(depth - 1, range(depth))
        tail = Loop(m, fired(self.i), final_slot, name="tail")
        leaving = delayed(m, fired(self.o), retimed, name="taken", reset=True)
        head = Loop(m, leaving, final_slot, name="head")
        changing = wire(m, fired(self.i) | self.finished.any(), "changing")
        blocked = []
        for slot in range(depth):
            arrives, counts = fired(self.i) & (tail.index == slot), []
            for engine, given, finished in zip(engines, self.blockers, self.finished, strict=True):
                count = Signal(
                    len(given), name=f"slot{slot}_{engine.name.lower()}", reset_less=True
                )
                with m.If(changing):
                    m.d.sync += count.eq(Mux(arrives, given, count - (finished & count.any())))
                counts.append(count)
            blocked.append(Cat(count.any() for count in counts))

        free = commands.o.valid & ~self.waiting.any()
        free = settled(m, free, fired(self.o) | leaving, retimed, name="free")
        m.d.comb += [
            self.waiting.eq(select(head.index, blocked) & commands.o.valid.replicate(len(engines))),
            self.o.valid.eq(free),
            self.o.payload.eq(commands.o.payload),
            commands.o.ready.eq(leaving),
        ]
        return m
