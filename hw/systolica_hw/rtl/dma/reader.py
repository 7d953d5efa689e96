"""Reading a store's chunks from on-chip memory, through bias and rescale."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out, connect, flipped
from amaranth.utils import exact_log2

from ...spec.config import SUM_BYTES, Config
from ...spec.isa import Space, Store
from ..memory.banked import read_latency, row_read_port
from ..memory.scratchpad import scratchpad_latency, scratchpad_read_port
from ..memory.tables import CHANNEL, table_read_port
from ..parts.block import Block, sink, source
from ..parts.counting import tally
from ..parts.lanes import rotate_bytes, select, split
from ..parts.pipeline import delayed, taps, wire
from ..parts.streams import Queue, copy_fields, fired
from .chunker import group_bytes
from .rescale import Rescaler, rescale_latency
from .runs import chunk_layout, is_space

__all__ = ["ChunkReader", "parcel_layout"]

_SUM_BITS = 8 * SUM_BYTES
_CARRIED = ("address", "span", "final", "padding", "last", "stop")


def parcel_layout(config: Config) -> data.StructLayout:
    """A chunk with its bytes, each in the lane of its destination address."""
    chunk = chunk_layout(config, Store).members
    return data.StructLayout(
        {"data": config.bus_bits, **{name: chunk[name] for name in _CARRIED}, "local": 1}
    )


class ChunkReader(Block):
    """Fetches the bytes of one chunk a cycle.

    Nothing after a read can stall, so a chunk is read only once the queue at the end has room for
    it. `conflict` is set while a chunk waits for a bank instead.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(chunk_layout(config, Store)),
            o=source(parcel_layout(config)),
            scratchpad=Out(scratchpad_read_port(config, config.bus_bytes)),
            accumulator=Out(row_read_port(config.accumulator)),
            tables=Out(table_read_port(config)),
            conflict=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        # When the sums are read, when they have been narrowed and biased, and when all is ready.
        read = read_latency(config.accumulator, config.ram_latency)
        biased = read + 2 * bool(config.rescale_group)
        ready = biased + rescale_latency(config) * bool(config.rescale_group)
        ready = max(ready, scratchpad_latency(config) * config.scratchpad_stores)

        capacity = ready + 4
        m.submodules.parcels = parcels = Queue(parcel_layout(config), depth=capacity)
        connect(m, parcels.o, flipped(self.o))
        owed = tally(m, up=fired(self.i), down=fired(self.o), limit=capacity, name="owed")
        self._request(m, self.i.valid & (owed != capacity))

        chunks = taps(m, self.i.payload, ready, name="chunk")
        chunk = chunks[ready]
        if config.rescale_group:
            sums, rescaled = self._epilogue(m, chunks[read:])
            value = Mux(
                chunk.options.rescale,
                rescaled,
                delayed(m, sums, ready - biased, name="sums"),
            )
            first = chunk.cursor.column & Mux(
                chunk.options.rescale, config.rescale_group - 1, group_bytes(config) - 1
            )
        else:
            element = chunks[read].cursor.column[exact_log2(SUM_BYTES) :]
            row = split(self.accumulator.data, _SUM_BITS)
            sums = Cat(*_group(row, element, group_bytes(config) // SUM_BYTES))
            value = delayed(m, sums, ready - read, name="sums")
            first = chunk.cursor.column & (group_bytes(config) - 1)
        if config.scratchpad_stores:
            raw = delayed(m, self.scratchpad.data, ready - scratchpad_latency(config), name="raw")
            value = Mux(chunk.options.space == Space.SCRATCHPAD, raw, value)
            first = Mux(chunk.options.space == Space.SCRATCHPAD, 0, first)

        lanes = Signal(config.bus_bits)
        parcel = parcels.i.p
        m.d.comb += [
            lanes.eq(value),
            parcels.i.valid.eq(delayed(m, fired(self.i), ready, name="valid", reset=True)),
            parcel.data.eq(
                rotate_bytes(
                    m, lanes, first - chunk.address, alignment=config.alignment, name="lanes"
                )
            ),
            parcel.local.eq(chunk.options.to_scratchpad),
            *copy_fields(parcel, chunk, _CARRIED),
        ]
        return m

    def _request(self, m: Module, valid: Any) -> None:
        chunk = self.i.p
        scratchpad, accumulator = self.scratchpad.request, self.accumulator.request
        in_scratchpad = is_space(self._config, Store, chunk.options, Space.SCRATCHPAD)
        m.d.comb += [
            scratchpad.valid.eq(valid & ~chunk.padding & in_scratchpad),
            scratchpad.payload.eq(chunk.cursor.address),
            accumulator.valid.eq(valid & ~chunk.padding & ~in_scratchpad),
            accumulator.p.row.eq(chunk.cursor.address),
            self.conflict.eq(
                Cat(each.valid & ~each.ready for each in (scratchpad, accumulator)).any()
            ),
            self.i.ready.eq(valid & ~self.conflict),
        ]
        # The tables are read just late enough to arrive with the sums.
        latency = self._config.ram_latency
        late = read_latency(self._config.accumulator, latency) - read_latency(
            self._config.table, latency
        )
        wanted = fired(accumulator) & Cat(chunk.options.bias, chunk.options.rescale).any()
        m.d.comb += [
            self.tables.request.valid.eq(delayed(m, wanted, late, name="table_valid")),
            self.tables.request.payload.eq(
                delayed(m, chunk.cursor.table_row, late, name="table_row")
            ),
        ]

    def _epilogue(self, m: Module, chunks: list[Any]) -> tuple[Any, Any]:
        """A group of sums with their bias, and later a group of rescaled bytes.

        `chunks[n]` is the chunk whose sums were read `n` cycles ago.
        """
        config = self._config
        plain, lanes = group_bytes(config) // SUM_BYTES, config.rescale_group
        wide = max(plain, lanes)

        column = chunks[0].cursor.column
        element = Mux(chunks[0].options.rescale, column, column[exact_log2(SUM_BYTES) :])
        places = taps(m, wire(m, element, "element"), 1, name="element")

        def narrowed(row: Any, bits: int, name: str) -> list[Any]:
            group = _group(split(row, bits), places[0], wide)
            return [delayed(m, each, 1, name=f"{name}{n}") for n, each in enumerate(group)]

        channels = [CHANNEL(each) for each in narrowed(self.tables.data, CHANNEL.size, "channel")]
        sums = narrowed(self.accumulator.data, _SUM_BITS, "sum")
        place = places[1][: exact_log2(wide)]
        sums = [
            wire(
                m, (total + Mux(chunks[1].options.bias, channel.bias, 0))[:_SUM_BITS], f"biased{n}"
            )
            for n, (total, channel) in enumerate(zip(sums, channels, strict=True))
        ]
        scales = [Cat(channel.multiplier, channel.shift) for channel in channels]

        options, results = chunks[2].options, []
        values = _group(sums, place, lanes)
        for lane, scale in enumerate(_group(scales, place, lanes)):
            m.submodules[f"rescaler{lane}"] = rescaler = Rescaler(config)
            m.d.comb += [
                rescaler.value.eq(delayed(m, values[lane], 1, name=f"value{lane}")),
                Cat(rescaler.multiplier, rescaler.shift).eq(
                    delayed(m, scale, 1, name=f"scale{lane}")
                ),
                *copy_fields(rescaler.settings, options, ["double_round", "zero_point"]),
                rescaler.settings.low.eq(options.clamp[0]),
                rescaler.settings.high.eq(options.clamp[1]),
            ]
            results.append(rescaler.result)
        biased = delayed(m, Cat(*_group(sums, place, plain)), 1, name="biased")
        return biased, Cat(*results)


def _group(row: list[Any], index: Any, size: int) -> list[Any]:
    """The aligned group of `size` elements of a row that holds element `index`."""
    return [select(index[exact_log2(size) :], row[n::size]) for n in range(min(size, len(row)))]
