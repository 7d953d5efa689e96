"""Cutting a matrix command into tiles of weights."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data

from ...spec.config import Config
from ...spec.isa import Matmul
from ..engine import command_layout
from ..memory.scratchpad import address_bits
from ..parts.block import Block, sink, source
from ..parts.counting import Loop
from ..parts.streams import copy_fields, fired

__all__ = ["TileWalker", "tile_layout"]

_UNCHANGED = ("m", "m_strides", "b_stride", "c_stride")


def tile_layout(config: Config) -> data.StructLayout:
    """Up to `rows × cols` weights, and the M vectors that pass through them.

    Addresses have a spare top bit. They grow by less than a memory's size at a step, so the first
    to leave the memory is seen before any wraps around.
    """
    command = command_layout(config, Matmul).members
    return data.StructLayout(
        {
            "a_address": address_bits(config) + 1,
            "b_address": address_bits(config) + 1,
            "c_row": config.accumulator.row_bits + 1,
            "k_span": range(config.rows),
            "n_span": range(config.cols),
            # The first along K starts at `b_address`; the others follow on from it.
            "first": 1,
            "accumulate": 1,
            # The last of its command.
            "last": 1,
            **{name: command[name] for name in _UNCHANGED},
        }
    )


class TileWalker(Block):
    """Yields a command's tiles, along K and then along N: one a cycle, with no latency."""

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(i=sink(command_layout(config, Matmul)), o=source(tile_layout(config)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command, tile = self.i.p, self.o.p

        k0 = Loop(m, fired(self.o), command.k[0], by=self._config.rows, name="k0")
        k1 = Loop(m, k0.wraps, command.k[1], name="k1")
        k2 = Loop(m, k1.wraps, command.k[2], name="k2")
        n = Loop(m, k2.wraps, command.n, by=self._config.cols, name="n")

        first = Signal(init=1)
        with m.If(fired(self.o)):
            m.d.sync += first.eq(k2.wraps)

        width = len(tile.a_address)
        window = k1.offset(command.k_strides[0], width, name="a") + k2.offset(
            command.k_strides[1], width, name="a"
        )
        m.d.comb += [
            self.o.valid.eq(self.i.valid),
            self.i.ready.eq(n.wraps),
            tile.a_address.eq(command.a_address + k0.index + window),
            tile.b_address.eq(command.b_address + n.index),
            tile.c_row.eq(command.c_row + n.offset(1, len(tile.c_row), name="c")),
            tile.k_span.eq(k0.taken),
            tile.n_span.eq(n.taken),
            tile.first.eq(first),
            tile.accumulate.eq(command.accumulate | ~first),
            tile.last.eq(k0.last & k1.last & k2.last & n.last),
            *copy_fields(tile, command, _UNCHANGED),
        ]
        return m
