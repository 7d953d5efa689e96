"""The per-channel tables: what stores rescale by, and the zero points of B."""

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

__all__ = ["CHANNEL", "Tables", "table_read_port", "table_write_layout", "zero_read_port"]

CHANNEL = data.StructLayout(
    {
        "bias": signed(TABLES[Space.BIAS]),
        "multiplier": TABLES[Space.MULTIPLIER],
        "shift": TABLES[Space.SHIFT],
    }
)
"""What a store needs for one column."""


def table_read_port(config: Config) -> wiring.Signature:
    """A client's side of the port that reads a `CHANNEL` for each column of a row."""
    return read_port(config.table.row_bits, config.cols * CHANNEL.size)


def zero_read_port(config: Config) -> wiring.Signature:
    """A client's side of the port that reads a zero point for each column of a row."""
    return read_port(config.table.row_bits, config.cols * TABLES[Space.B_ZERO])


def table_write_layout(config: Config) -> data.StructLayout:
    """A write to one row of one table, which like the accumulator's has four bytes a column."""
    return data.StructLayout({**row_write_layout(config.table).members, "space": Space})


class Tables(Block):
    """The tables that a configuration has. No port ever waits; the latency is `BankedMemory`'s."""

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            read=In(table_read_port(config)),
            read_zero=In(zero_read_port(config)),
            write=sink(table_write_layout(config)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        if self._config.rescale_group:
            self._serve(m, self.read, [Space.BIAS, Space.MULTIPLIER, Space.SHIFT])
        if self._config.zero_points:
            self._serve(m, self.read_zero, [Space.B_ZERO])
        m.d.comb += self.write.ready.eq(1)
        return m

    def _serve(self, m: Module, port: Any, spaces: list[Space]) -> None:
        config, given = self._config, self.write.p
        entries = []
        for space in spaces:
            kept = -(-TABLES[space] // 8)
            m.submodules[space.name.lower()] = table = BankedMemory(
                Geometry(config.table.rows, config.cols * kept),
                lane_bytes=kept,
                readers=["engine"],
                writers=["load"],
                ram_latency=config.ram_latency,
            )
            read, write = table.read_engine, table.write_load
            m.d.comb += [
                read.request.valid.eq(port.request.valid),
                read.request.p.row.eq(port.request.payload),
                write.valid.eq(self.write.valid & (given.space == space)),
                write.p.row.eq(given.row),
                write.p.data.eq(Cat(word[: 8 * kept] for word in split(given.data, 8 * SUM_BYTES))),
                write.p.strobe.eq(Cat(word[:kept] for word in split(given.strobe, SUM_BYTES))),
            ]
            entries.append([entry[: TABLES[space]] for entry in split(read.data, 8 * kept)])
        m.d.comb += [
            port.data.eq(Cat(Cat(*column) for column in zip(*entries, strict=True))),
            port.request.ready.eq(1),
        ]
