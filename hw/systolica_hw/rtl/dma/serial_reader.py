"""A store's data path for the smallest FPGAs: one chunk at a time, rescaled a bit a cycle."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from ...spec.config import SERIAL_RESCALE_CYCLES, SUM_BYTES, Config
from ...spec.isa import TABLES, Space, Store
from ..memory.banked import read_latency, row_read_port
from ..memory.scratchpad import scratchpad_latency, scratchpad_read_port
from ..memory.tables import CHANNEL, table_read_port
from ..parts.block import Block, sink, source
from ..parts.lanes import rotate_bytes, select, split
from ..parts.pipeline import delayed, held, wire
from ..parts.streams import copy_fields, fired
from .epilogue import first_sum
from .reader import parcel_layout, routing
from .runs import chunk_layout, is_space

__all__ = ["SerialReader", "SerialRescaler"]

_WINDOW_BITS = 11
"""Of the product, from the half that decides the rounding. More would be far beyond int8."""


class SerialReader(Block):
    """Leaves each chunk on its input until its parcel has gone, so it keeps no copy of either.

    A chunk takes three cycles more than its read, and one that is rescaled takes
    `SERIAL_RESCALE_CYCLES` more again. The bus is one sum wide. `conflict` is set while a chunk
    waits for a bank, and `rescaling` while it waits for its result.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(chunk_layout(config, Store)),
            o=source(parcel_layout(config)),
            scratchpad=Out(scratchpad_read_port(config, SUM_BYTES)),
            accumulator=Out(row_read_port(config.accumulator)),
            tables=Out(table_read_port(config)),
            conflict=Out(1),
            rescaling=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, chunk, options = self._config, self.i.p, self.i.p.options
        begun = Signal()
        loaded = Signal()
        sent = Signal()
        asking = self.i.valid & ~begun
        raw = is_space(config, Store, options, Space.SCRATCHPAD)
        bytes_at, sums_at = self.scratchpad.request, self.accumulator.request
        m.d.comb += [
            bytes_at.valid.eq(asking & ~chunk.padding & raw),
            sums_at.valid.eq(asking & ~chunk.padding & ~raw),
            bytes_at.payload.eq(chunk.cursor.address),
            sums_at.p.row.eq(chunk.cursor.address),
            self.conflict.eq(bytes_at.valid & ~bytes_at.ready | sums_at.valid & ~sums_at.ready),
        ]
        granted = wire(m, asking & ~self.conflict, "granted")

        # Nothing else reads the tables, so they keep showing this chunk's channel.
        column = wire(m, first_sum(chunk), "column")
        channel: Any = CHANNEL(self.tables.data)
        m.d.comb += [
            self.tables.request.valid.eq(self.i.valid & (options.bias | options.rescale)),
            self.tables.request.p.row.eq(chunk.cursor.table_row),
            self.tables.request.p.column.eq(column),
        ]

        wait = read_latency(config.accumulator, config.ram_latency)
        total = select(column, split(self.accumulator.data, 8 * SUM_BYTES))
        word = (total + Mux(options.bias, channel.bias, 0))[: 8 * SUM_BYTES]
        arrived, first = delayed(m, granted, wait, name="sums", reset=True), chunk.cursor.column[:2]
        if config.scratchpad_stores:
            there = delayed(m, granted, scratchpad_latency(config), name="bytes", reset=True)
            word, first = Mux(raw, self.scratchpad.data, word), Mux(raw, 0, first)
            arrived = Mux(raw, there, arrived)
        value = held(m, word, arrived, name="value")

        m.submodules.rescaler = rescaler = SerialRescaler()
        lanes = rotate_bytes(m, value, first - chunk.address, alignment=1, name="lanes")
        m.d.comb += [
            rescaler.run.eq(loaded),
            rescaler.value.eq(value),
            rescaler.multiplier.eq(channel.multiplier),
            rescaler.shift.eq(channel.shift),
            rescaler.double_round.eq(options.double_round),
            rescaler.zero_point.eq(options.zero_point),
            Cat(rescaler.low, rescaler.high).eq(options.clamp),
            self.o.valid.eq(loaded & (rescaler.done | ~options.rescale | chunk.padding)),
            self.o.p.data.eq(Mux(options.rescale, rescaler.result.replicate(SUM_BYTES), lanes)),
            self.o.p.local.eq(options.to_scratchpad),
            *copy_fields(self.o.p, options, routing(self._config)),
            *copy_fields(self.o.p, chunk, ["address", "span", "final", "padding", "last", "stop"]),
            self.i.ready.eq(sent),
            self.rescaling.eq(loaded & ~self.o.valid),
        ]
        m.d.sync += [
            begun.eq((begun | granted) & ~sent),
            loaded.eq((loaded | arrived) & ~fired(self.o)),
            sent.eq(fired(self.o)),
        ]
        return m


class SerialRescaler(Block):
    """`clamp(round(value × multiplier / 2**shift) + zero_point)` by shifting and adding.

    `done` rises `SERIAL_RESCALE_CYCLES` after `run`, and falls a cycle after it. The inputs must
    hold still meanwhile. Ties round up, and with `double_round` and a shift above 31, 2**30 is
    first added away from zero.
    """

    def __init__(self) -> None:
        super().__init__(
            run=In(1),
            value=In(signed(32)),
            multiplier=In(TABLES[Space.MULTIPLIER]),
            shift=In(TABLES[Space.SHIFT]),
            double_round=In(1),
            **{name: In(signed(8)) for name in ("zero_point", "low", "high")},
            result=Out(8),
            done=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        step = Signal(range(SERIAL_RESCALE_CYCLES + 1))
        done = Signal()
        m.d.sync += step.eq(Mux(self.run, step + ~done, 0))
        m.d.sync += done.eq(self.run & (done | (step == SERIAL_RESCALE_CYCLES - 1)))
        running = delayed(m, self.run, 1, name="run", reset=True)
        bit = self._multiply(m, step, running)

        # The window fills up to the step that brings the product's bit `shift + 9`. Any later bit
        # that differs from that one is an overflow, and the last of them is the sign.
        window = Signal(signed(_WINDOW_BITS), reset_less=True)
        full = Signal(reset_less=True)
        overflows = Signal(reset_less=True)
        m.d.sync += full.eq(running & (full | (step == self.shift + _WINDOW_BITS)))
        m.d.sync += overflows.eq(full & (overflows | (bit != window[-1])))
        with m.If(~full):
            m.d.sync += window.eq(Cat(window[1:], bit))

        rounded = delayed(m, window.shift_right(1) + window[0] + self.zero_point, 1, name="rounded")
        above = Mux(overflows, ~bit, rounded > self.high) | (self.low > self.high)
        below = Mux(overflows, bit, rounded < self.low)
        above, below = delayed(m, above, 1, name="above"), delayed(m, below, 1, name="below")
        m.d.comb += self.result.eq(Mux(above, self.high, Mux(below, self.low, rounded)))
        m.d.comb += self.done.eq(done)
        return m

    def _multiply(self, m: Module, step: Any, running: Any) -> Any:
        """The product's bit `step - 2`: zero before its lowest, and its sign after its highest."""
        digit = Cat(self.multiplier, C(0, 1)).bit_select(step[:5], 1) & ~step[5:].any()
        addend = delayed(m, Mux(digit, self.value, 0), 1, name="addend")
        upper = Signal(signed(32), reset_less=True)
        bit = Signal(reset_less=True)
        twice = self.double_round & (self.shift > 31)
        with m.If(running):
            m.d.sync += Cat(bit, upper).eq(upper + addend)
        with m.Else():
            m.d.sync += Cat(bit, upper).eq(Cat(C(0, 31), twice, twice & self.value[-1]))
        return bit
