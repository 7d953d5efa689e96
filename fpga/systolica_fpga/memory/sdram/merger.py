"""Writing part of a word to a chip whose byte masks are tied low."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from systolica_hw.rtl.parts.block import Block, sink, source
from systolica_hw.spec.config import Config

from ..base import WORD_BYTES
from .access import access_layout, results
from .chip import SdramChip

__all__ = ["Merger"]


class Merger(Block):
    """Passes an access every other cycle, and makes each write whole.

    One that lacks a strobe first reads its word, and nothing passes meanwhile. `results` are those
    that are `found`, without such reads.
    """

    def __init__(self, config: Config, chip: SdramChip) -> None:
        layout = access_layout(config, chip)
        super().__init__(
            i=sink(layout),
            o=source(layout),
            found=In(results(config)),
            results=Out(results(config)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, o, found = self.i, self.o, self.found
        access: Any = Signal(i.payload.shape(), reset_less=True)
        full = Signal()
        partial = Signal()
        m.d.comb += [
            i.ready.eq(~full),
            o.payload.eq(access),
            o.p.write.eq(access.write & ~partial),
            o.p.tag.merge.eq(partial),
            self.results.valid.eq(found.valid & ~found.p.tag.merge),
            self.results.payload.eq(found.payload),
        ]
        with m.If(~full):
            m.d.sync += [full.eq(i.valid), o.valid.eq(i.valid), access.eq(i.payload)]
            m.d.sync += partial.eq(i.p.write & ~i.p.strobe.all())
        with m.Elif(o.valid & o.ready):
            m.d.sync += [o.valid.eq(0), full.eq(partial)]
        with m.Elif(found.valid & found.p.tag.merge):
            m.d.sync += [o.valid.eq(1), partial.eq(0), access.strobe.eq(-1)]
            for lane in range(WORD_BYTES):
                with m.If(~access.strobe[lane]):
                    old = found.p.data.word_select(lane, 8)
                    m.d.sync += access.data.word_select(lane, 8).eq(old)
        return m
