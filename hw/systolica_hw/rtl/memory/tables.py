"""The per-channel tables: what stores rescale by, and the zero points of B."""

from typing import Any

from amaranth import C, Cat, Module, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from ...spec.config import SUM_BYTES, Config
from ...spec.geometry import Geometry, ceil_div, ceil_pow2
from ...spec.isa import TABLES, Space
from ..parts.block import Block, sink
from ..parts.lanes import select, split
from .banked import BankedMemory, read_port, row_write_layout

__all__ = [
    "CHANNEL",
    "Tables",
    "channel_group",
    "table_read_port",
    "table_write_layout",
    "zero_read_port",
]

CHANNEL = data.StructLayout(
    {
        "bias": signed(TABLES[Space.BIAS]),
        "multiplier": TABLES[Space.MULTIPLIER],
        "shift": TABLES[Space.SHIFT],
    }
)
"""What a store needs for one column."""


def channel_group(config: Config) -> int:
    """The most columns that a load or a store needs at once: a power of two."""
    return min(max(config.bus_bytes // SUM_BYTES, config.rescale_group), ceil_pow2(config.cols))


def table_read_port(config: Config) -> wiring.Signature:
    """A client's side of the port that reads the `CHANNEL`s of the group that holds a column."""
    place = data.StructLayout({"column": range(config.cols), "row": config.table.row_bits})
    return read_port(place, min(channel_group(config), config.cols) * CHANNEL.size)


def zero_read_port(config: Config) -> wiring.Signature:
    """A client's side of the port that reads a zero point for each column of a row."""
    return read_port(config.table.row_bits, config.cols * TABLES[Space.B_ZERO])


def table_write_layout(config: Config) -> data.StructLayout:
    """A write to a row of a table, which has four bytes a column, within the group of `column`."""
    row = row_write_layout(config.table).members
    return data.StructLayout({**row, "column": range(config.cols), "space": Space})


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
        config = self._config
        if config.rescale_group:
            spaces, place = [Space.BIAS, Space.MULTIPLIER, Space.SHIFT], self.read.request.p
            self._serve(m, self.read, spaces, channel_group(config), place.row, place.column)
        if config.zero_points:
            row = self.read_zero.request.payload
            self._serve(m, self.read_zero, [Space.B_ZERO], ceil_pow2(config.cols), row, C(0, 0))
        m.d.comb += self.write.ready.eq(1)
        return m

    def _serve(
        self, m: Module, port: Any, spaces: list[Space], group: int, row: Any, column: Any
    ) -> None:
        """Keep some tables in RAMs that are only a `group` of columns wide."""
        config, given = self._config, self.write.p
        width, index = min(group, config.cols), given.column[exact_log2(group) :]
        words, strobes = (
            [select(index, lanes[lane::group]) for lane in range(width)]
            for lanes in (split(given.data, 8 * SUM_BYTES), split(given.strobe, SUM_BYTES))
        )
        entries = []
        for space in spaces:
            kept = ceil_div(TABLES[space], 8)
            m.submodules[space.name.lower()] = table = BankedMemory(
                Geometry(config.table.rows << len(index), width * kept),
                lane_bytes=kept,
                readers=["engine"],
                writers=["load"],
                ram_latency=config.ram_latency,
            )
            read, write = table.read_engine, table.write_load
            m.d.comb += [
                read.request.valid.eq(port.request.valid),
                read.request.p.row.eq(Cat(column[exact_log2(group) :], row)),
                write.valid.eq(self.write.valid & (given.space == space)),
                write.p.row.eq(Cat(index, given.row)),
                write.p.data.eq(Cat(word[: 8 * kept] for word in words)),
                write.p.strobe.eq(Cat(strobe[:kept] for strobe in strobes)),
            ]
            entries.append([entry[: TABLES[space]] for entry in split(read.data, 8 * kept)])
        m.d.comb += [
            port.data.eq(Cat(Cat(*column) for column in zip(*entries, strict=True))),
            port.request.ready.eq(1),
        ]
