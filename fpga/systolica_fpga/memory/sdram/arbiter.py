"""Choosing whose access is next."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import connect, flipped

from systolica_hw.rtl.parts.block import Block, sink, source
from systolica_hw.spec.config import Config

from .access import HalfQueue, access_layout
from .chip import SdramChip

__all__ = ["Arbiter"]

_TURN_CYCLES = 512
_IDLE_CYCLES = 4


class Arbiter(Block):
    """Passes an access every other cycle. The host goes first, and asks rarely.

    Changing between reads and writes idles the data pins, and mostly changes rows too. So a
    direction keeps its turn until it has offered nothing for a few cycles, or has kept the other
    waiting for `_TURN_CYCLES`.
    """

    def __init__(self, config: Config, chip: SdramChip) -> None:
        self._layout = layout = access_layout(config, chip)
        super().__init__(
            reads=sink(layout), writes=sink(layout), host=sink(layout), o=source(layout)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reads, writes, host = self.reads, self.writes, self.host
        m.submodules.chosen = chosen = HalfQueue(self._layout)
        connect(m, chosen.o, flipped(self.o))

        writing = Signal()
        offered = Mux(writing, writes.valid, reads.valid)
        payload = Mux(writing, writes.payload, reads.payload)
        m.d.comb += [
            chosen.i.valid.eq(host.valid | offered),
            chosen.i.payload.eq(Mux(host.valid, host.payload, payload)),
            host.ready.eq(chosen.i.ready),
            reads.ready.eq(chosen.i.ready & ~host.valid & ~writing),
            writes.ready.eq(chosen.i.ready & ~host.valid & writing),
        ]

        recent = Signal(_IDLE_CYCLES)
        waited = Signal(range(_TURN_CYCLES + 1))
        wanted = Signal()
        yielding = Signal()
        m.d.sync += [
            wanted.eq(Mux(writing, reads.valid, writes.valid)),
            recent.eq(recent << 1 | offered),
            waited.eq(waited + wanted),
            yielding.eq(wanted & (~recent.any() | waited[-1])),
        ]
        with m.If(yielding):
            m.d.sync += [writing.eq(~writing), recent.eq(1)]
            m.d.sync += [wanted.eq(0), waited.eq(0), yielding.eq(0)]
        return m
