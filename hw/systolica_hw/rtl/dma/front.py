"""The half that the load and store engines have in common."""

from typing import Any

from amaranth import Module
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config
from ...spec.isa import Transfer
from ..axi import burst_layout
from ..engine import command_layout
from ..parts.block import Block, sink, source
from ..parts.streams import queued, skid_depth
from .checker import RowChecker
from .chunker import Chunker
from .legaliser import Legaliser
from .runs import chunk_layout
from .splitter import RowSplitter
from .walker import BoxWalker

__all__ = ["FrontEnd"]


class FrontEnd(Block):
    """Turns commands into bursts for an address channel and chunks for a data path.

    Bursts run up to `lead` runs ahead of chunks. `completed`, `halt` and `strayed` are those of
    `Legaliser` and `RowSplitter`.
    """

    def __init__(self, config: Config, kind: type[Transfer], *, lead: int) -> None:
        self._config, self._kind, self._lead = config, kind, lead
        super().__init__(
            commands=sink(command_layout(config, kind)),
            bursts=source(burst_layout(config)),
            chunks=source(chunk_layout(config, kind)),
            completed=In(1),
            halt=In(1),
            strayed=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, kind = self._config, self._kind
        m.submodules.walker = walker = BoxWalker(config, kind)
        m.submodules.checker = checker = RowChecker(config, kind)
        m.submodules.splitter = splitter = RowSplitter(config, kind)
        m.submodules.legaliser = legaliser = Legaliser(config, kind)
        m.submodules.chunker = chunker = Chunker(config, kind)

        # Unaligned access has the longer paths. These skid buffers cut them, in both directions.
        skid, extra = skid_depth(config, 2 if config.unaligned else 0), skid_depth(config)
        connect(m, flipped(self.commands), walker.i)
        connect(m, queued(m, walker.o, depth=max(skid, 1), name="rows"), checker.i)
        connect(m, queued(m, checker.o, depth=extra, name="checked"), splitter.i)
        connect(m, queued(m, splitter.extents, depth=skid, name="extents"), legaliser.i)
        connect(m, queued(m, splitter.o, depth=max(skid, self._lead), name="runs"), chunker.i)
        connect(m, queued(m, legaliser.o, depth=extra, name="bursts_out"), flipped(self.bursts))
        connect(m, queued(m, chunker.o, depth=skid, name="chunks_out"), flipped(self.chunks))
        m.d.comb += [
            legaliser.completed.eq(self.completed),
            splitter.halt.eq(self.halt),
            self.strayed.eq(splitter.strayed),
        ]
        return m
