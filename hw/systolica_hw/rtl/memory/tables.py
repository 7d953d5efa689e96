"""The per-channel bias, multiplier and shift that stores apply."""

from typing import Any

from amaranth import Cat, Module, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In

from ...spec.config import SUM_BYTES, Config
from ...spec.geometry import Geometry
from ...spec.isa import TABLES, Space
from ..parts.block import Block, sink
from ..parts.lanes import split
from .banked import BankedMemory, read_port, row_write_layout

__all__ = ["CHANNEL", "Tables", "table_read_port", "table_write_layout"]

CHANNEL = data.StructLayout(
    {
        "bias": signed(TABLES[Space.BIAS]),
        "multiplier": TABLES[Space.MULTIPLIER],
        "shift": TABLES[Space.SHIFT],
    }
)
"""One column's entries."""


def table_read_port(config: Config) -> wiring.Signature:
    """A client's side of the port that reads a `CHANNEL` for each column of a row."""
    return read_port(config.table.row_bits, config.cols * CHANNEL.size)


def table_write_layout(config: Config) -> data.StructLayout:
    """A write to one row of one table, which like the accumulator's has four bytes a column."""
    return data.StructLayout({**row_write_layout(config.table).members, "space": Space})


class Tables(Block):
    """The three tables, read together. Neither port ever waits; the latency is `BankedMemory`'s."""

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(read=In(table_read_port(config)), write=sink(table_write_layout(config)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        entries = []
        for space, bits in TABLES.items():
            kept = -(-bits // 8)
            m.submodules[space.name.lower()] = table = BankedMemory(
                Geometry(config.table.rows, config.cols * kept),
                lane_bytes=kept,
                readers=["store"],
                writers=["load"],
                ram_latency=config.ram_latency,
            )
            read, write, given = table.read_store, table.write_load, self.write.p
            m.d.comb += [
                read.request.valid.eq(self.read.request.valid),
                read.request.p.row.eq(self.read.request.payload),
                write.valid.eq(self.write.valid & (given.space == space)),
                write.p.row.eq(given.row),
                write.p.data.eq(Cat(word[: 8 * kept] for word in split(given.data, 8 * SUM_BYTES))),
                write.p.strobe.eq(Cat(word[:kept] for word in split(given.strobe, SUM_BYTES))),
            ]
            entries.append([entry[:bits] for entry in split(read.data, 8 * kept)])
        m.d.comb += [
            self.read.data.eq(Cat(Cat(*column) for column in zip(*entries, strict=True))),
            self.read.request.ready.eq(1),
            self.write.ready.eq(1),
        ]
        return m
