"""Stepping along K: a column of A and a row of B in each cycle."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config
from ...parts.block import Block, sink, source
from ...parts.pipeline import wire
from ...parts.streams import copy_fields, fired
from ..operands import b_elements, vector_port
from ..readers import TileReader
from ..tiles import zeros_layout
from .bands import chunk_layout
from .drain import finished_layout

__all__ = ["Stepper", "step_layout"]


def step_layout(config: Config) -> data.StructLayout:
    """What the array is to do in one cycle. `keep` and `closes` count in a bubble too."""
    return data.StructLayout(
        {
            "valid": 1,
            # Add to the sum that leaves the adder, rather than start a new one.
            "keep": 1,
            # The last of its tile.
            "closes": 1,
            "m_span": range(config.rows),
            "n_span": range(config.cols),
            # With `diagonal`, the only column that works.
            "column": range(config.rows if config.windows else 0),
            "zeros": zeros_layout(config),
        }
    )


class Stepper(Block):
    """Takes chunks whose operands are ready, and reads one step of them a cycle with no gap.

    A tile's last step waits until `o` takes the tile. A PE's partial sums circle its adder whether
    or not a step comes, so a pause within a tile is stretched to a multiple of `adder_latency`:
    which terms share a partial sum then never depends on timing. `hazard` shows both waits.

    `step` comes with the reads, and `macs` a cycle later.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(chunk_layout(config)),
            o=source(finished_layout(config)),
            halt=In(1),
            read_a=Out(vector_port(config, config.tile_depth)),
            read_b=Out(vector_port(config, b_elements(config))),
            step=Out(step_layout(config)),
            hazard=Out(1),
            macs=Out(range(config.rows * config.cols + 1)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reader = reader = TileReader(self._config, chunk_layout(self._config))
        connect(m, flipped(self.i), reader.i)
        m.d.comb += reader.o.ready.eq(1)
        chunk = reader.o.p

        # After an address has strayed any chunk closes its tile, so that the fault comes soon.
        lost = Signal()
        m.d.sync += lost.eq(lost | self.step.valid & chunk.strayed)
        closing = wire(m, reader.final & (chunk.ends_k | lost), "closing")
        keep, in_phase = self._interleave(m, closing)

        self._read(m, reader, may_step=in_phase & (~closing | self.o.ready))
        self._describe(m, reader, keep=keep, closing=closing)
        m.d.comb += [
            self.o.valid.eq(fired(self.read_b.request) & in_phase & closing),
            self.o.p.strayed.eq(lost | chunk.strayed),
            self.o.p.last.eq(chunk.last & chunk.tag.last),
            *copy_fields(self.o.p, chunk, ["n_span", "c_stride"]),
            *copy_fields(self.o.p, chunk.tag, ["m_span", "accumulate"]),
        ]
        self._find_rows(m)
        return m

    def _read(self, m: Module, reader: TileReader, *, may_step: Any) -> None:
        """A step that must wait is read anyway, to keep the interlock out of arbitration."""
        wanted, request = reader.read.request, self.read_b.request
        m.d.comb += [
            request.valid.eq(wanted.valid & ~self.halt),
            request.payload.eq(wanted.payload),
            self.read_a.request.valid.eq(request.valid),
            self.read_a.request.payload.eq(reader.o.p.a_address | reader.index),
            self.hazard.eq(wanted.valid & ~may_step),
            wanted.ready.eq(fired(request) & ~self.hazard),
            self.step.valid.eq(wanted.ready),
        ]

    def _describe(self, m: Module, reader: TileReader, *, keep: Any, closing: Any) -> None:
        """Tell the array what to do with the step, and count its useful work."""
        config, step, chunk = self._config, self.step, reader.o.p
        stepping = reader.read.request.ready
        m.d.comb += [
            step.keep.eq(keep),
            step.closes.eq(stepping & closing),
            step.m_span.eq(chunk.tag.m_span),
            step.n_span.eq(chunk.n_span),
            step.column.eq(self._diagonal(m, stepping, reader.final & chunk.ends_run)),
            *copy_fields(step.zeros, chunk, zeros_layout(config).members),
        ]
        if config.counters:
            width = Mux(chunk.diagonal.any(), step.column <= step.n_span, step.n_span + 1)
            m.d.sync += self.macs.eq(Mux(stepping, (step.m_span + 1) * width, 0))

    def _interleave(self, m: Module, closing: Any) -> tuple[Any, Any]:
        """Whether the sum that leaves the adder is this tile's, and whether a step may meet it."""
        ways, stepping = self._config.adder_latency, self.step.valid
        # Bit `n` is set while the tile has been open for more than `n` cycles.
        age = Signal(ways)
        paused = Signal(range(ways))
        m.d.sync += [
            age.eq(Mux(stepping & closing, 0, Cat(age[0] | stepping, age))),
            paused.eq(Mux(stepping | ~age[0] | (paused == ways - 1), 0, paused + 1)),
        ]
        return age[-1], ~paused.any()

    def _diagonal(self, m: Module, stepping: Any, ends_run: Any) -> Any:
        """`j0 % rows`."""
        column = Signal.like(self.step.column)
        with m.If(stepping):
            m.d.sync += column.eq(Mux(ends_run | (column == self._config.rows - 1), 0, column + 1))
        return column

    def _find_rows(self, m: Module) -> None:
        """Work out a tile's first accumulator rows as its chunks come, ahead of the interlock."""
        chunk = self.i.p
        rows = Signal.like(self.o.p.rows, reset_less=True)
        first = wire(m, chunk.c_row + chunk.tag.c_offset, "first_row")
        with m.If(fired(self.i)):
            m.d.sync += [row.eq(first + chunk.c_stride * n) for n, row in enumerate(rows)]
        m.d.comb += self.o.p.rows.eq(rows)
