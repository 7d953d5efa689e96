"""Cutting a matrix command into tiles of B."""

from typing import Any, NamedTuple

from amaranth import Module, Mux, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import data

from ...spec.config import Config
from ...spec.isa import Matmul
from ..engine import command_layout
from ..memory.scratchpad import address_bits
from ..parts.block import Block, sink, source
from ..parts.counting import Loop
from ..parts.pipeline import settled, wire
from ..parts.streams import copy_fields, fired
from .operands import byte_offset, byte_span

__all__ = ["TileWalker", "tile_layout", "zeros_layout"]

_UNCHANGED = (
    *("m", "m_strides", "b_stride", "c_stride", "transpose_b"),
    *("a_unsigned", "b_unsigned", "a_zero", "b_zero", "sliding", "tap_strides"),
)
_ONLY_SLIDING = "window", "steps", "repeat", "b_constant"
_NEVER_SLIDING = "diagonal", "b_zero_table"


def tile_layout(config: Config, tag: ShapeLike = 0) -> data.StructLayout:
    """Up to `tile_depth × cols` elements of B, and the M vectors of A that meet them.

    Addresses have a spare top bit. They grow by less than a memory's size at a step, so the first
    to leave the memory is seen before any wraps around.
    """
    command = command_layout(config, Matmul).members
    return data.StructLayout(
        {
            "a_address": address_bits(config) + 1,
            "b_address": address_bits(config) + 1,
            "c_row": config.accumulator.row_bits + 1,
            "k_span": range(config.tile_depth),
            "n_span": range(config.cols),
            "table_row": command["table_row"],
            # B starts at `b_address`, rather than following on from the tile before.
            "seek": 1,
            # An address has been found out of range.
            "strayed": 1,
            "accumulate": 1,
            # The last of its run of `k[0]`, of K, and of its command.
            "ends_run": 1,
            "ends_k": 1,
            "last": 1,
            "tag": tag,
            "c_line_stride": command["c_strides"][0].shape,
            **{name: command[name] for name in (*_UNCHANGED, *_ONLY_SLIDING, *_NEVER_SLIDING)},
        }
    )


def zeros_layout(config: Config) -> data.StructLayout:
    """What a vector needs to know of its tile, for its zero points."""
    names = (
        "a_zero",
        "b_zero",
        "a_unsigned",
        "b_unsigned",
        "b_zero_table",
        "table_row",
        "diagonal",
        "sliding",
    )
    return data.StructLayout({name: tile_layout(config).members[name] for name in names})


class _Place(NamedTuple):
    """Where a tile's A and C lie from its command's, and whether its columns are the last."""

    a_offset: Any
    c_offset: Any
    last: Any


class TileWalker(Block):
    """Yields a command's tiles, along K, N and then the strips, each in `1 + settle_cycles`.

    A command may bring a `tag`, which each of its tiles carries on.
    """

    def __init__(self, config: Config, tag: ShapeLike = 0) -> None:
        self._config = config
        command = data.StructLayout({**command_layout(config, Matmul).members, "tag": tag})
        super().__init__(i=sink(command), o=source(tile_layout(config, tag)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, command, tile = self._config, self.i.p, self.o.p
        settle = config.settle_cycles
        k0 = Loop(m, fired(self.o), command.k[0], by=config.tile_depth, settle=settle, name="k0")
        k1 = Loop(m, k0.wraps, command.k[1], settle=settle, name="k1")
        k2 = Loop(m, k1.wraps, command.k[2], settle=settle, name="k2")
        n = Loop(m, k2.wraps, command.n, by=config.cols, settle=settle, name="n")
        ends_k = wire(m, k0.last & k1.last & k2.last, "ends_k")
        first = Signal(init=1)
        with m.If(fired(self.o)):
            m.d.sync += first.eq(k2.wraps)

        width = len(tile.a_address)
        window = k1.offset(command.k_strides[0], width, name="a") + k2.offset(
            command.k_strides[1], width, name="a"
        )
        column = n.offset(1, len(tile.c_row), name="column")
        place = _Place(byte_offset(config, k0.index) + window, column, n.last)
        if config.has("depthwise"):
            place = self._strips(m, place, n)

        table_row = command.table_row + column
        tabled = command.b_zero_table.any() & ~command.sliding.any()
        beyond_table = tabled & (table_row >= config.table.rows)
        m.d.comb += [
            self.o.valid.eq(settled(m, self.i.valid, fired(self.o), settle, name="valid")),
            self.i.ready.eq(k2.wraps & place.last),
            tile.a_address.eq(command.a_address + place.a_offset),
            tile.b_address.eq(command.b_address + self._b_offset(m, k0, k2, n)),
            tile.c_row.eq(command.c_row + place.c_offset),
            tile.table_row.eq(table_row),
            tile.strayed.eq(beyond_table | command.sliding.any() & ~ends_k),
            tile.k_span.eq(k0.taken),
            tile.n_span.eq(n.taken),
            tile.seek.eq(first | command.transpose_b.any()),
            tile.accumulate.eq(command.accumulate | ~first),
            tile.ends_run.eq(k0.last),
            tile.ends_k.eq(ends_k),
            tile.last.eq(ends_k & place.last),
            tile.tag.eq(command.tag),
            *self._options(),
        ]
        return m

    def _b_offset(self, m: Module, k0: Loop, k2: Loop, n: Loop) -> Any:
        """From `b_address` to a column's first tile or, with `transpose_b`, to every tile."""
        config, command, width = self._config, self.i.p, len(self.o.p.b_address)
        by_rows = byte_offset(config, n.index)
        if not config.transposer:
            return by_rows
        # Stored by columns, B runs on contiguously along K from one tile to the next.
        k_done = Signal(width)
        with m.If(fired(self.o)):
            m.d.sync += k_done.eq(Mux(k2.wraps, 0, k_done + byte_span(config, k0.taken) + 1))
        by_columns = n.offset(command.b_stride * config.cols, width, name="b") + k_done
        return Mux(command.transpose_b, by_columns, by_rows)

    def _strips(self, m: Module, plain: _Place, n: Loop) -> _Place:
        """With `sliding`, A moves along with the columns, and strips repeat all the tiles."""
        command, tile, settle = self.i.p, self.o.p, self._config.settle_cycles
        span = Mux(command.sliding, command.strips, 0)
        strip = Loop(m, n.wraps, span, settle=settle, name="strip")
        a_offset = strip.offset(command.strip_stride, len(tile.a_address), name="a") + n.index
        return _Place(
            a_offset=Mux(command.sliding, a_offset, plain.a_offset),
            c_offset=plain.c_offset + strip.offset(command.c_strides[1], len(tile.c_row), name="c"),
            last=plain.last & strip.last,
        )

    def _options(self) -> list[Any]:
        """Assignments of the command's fields, with those that its mode ignores left at zero."""
        command, tile, sliding = self.i.p, self.o.p, self.i.p.sliding.any()
        return [
            *copy_fields(tile, command, _UNCHANGED),
            *(tile[name].eq(Mux(sliding, command[name], 0)) for name in _ONLY_SLIDING),
            *(tile[name].eq(Mux(sliding, 0, command[name])) for name in _NEVER_SLIDING),
            tile.c_line_stride.eq(command.c_strides[0]),
        ]
