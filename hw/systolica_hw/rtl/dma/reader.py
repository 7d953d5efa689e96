"""Reading a store's chunks from on-chip memory, through bias and rescale."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import data
from amaranth.lib.wiring import Out, connect, flipped

from ...spec.config import Config
from ...spec.isa import Engine, Space, Store
from ..engine import command_layout
from ..memory.banked import read_latency, row_read_port
from ..memory.scratchpad import scratchpad_latency, scratchpad_read_port
from ..memory.tables import table_read_port
from ..parts.block import Block, sink, source
from ..parts.counting import tally
from ..parts.lanes import rotate_bytes
from ..parts.pipeline import delayed, taps, wire
from ..parts.streams import Queue, copy_fields, fired
from ..rescale.rescaler import rescaler_port
from .epilogue import Epilogue, first_sum
from .runs import chunk_layout, is_space

__all__ = ["ChunkReader", "parcel_layout", "routing", "settling_reads"]

_CARRIED = ("address", "span", "final", "padding", "last", "stop")
_ROUTING = ("remote", "signal", "hops", "core", "counter")


def parcel_layout(config: Config) -> data.StructLayout:
    """A chunk with its bytes, each in the lane of its destination address."""
    chunk = chunk_layout(config, Store).members
    carried = {name: chunk[name] for name in _CARRIED}
    return data.StructLayout({"data": config.bus_bits, **carried, "local": 1, **routing(config)})


def routing(config: Config) -> dict[str, Any]:
    """The fields of a store that tell whether it sends bytes or a signal, and where to."""
    members = command_layout(config, Store).members
    return {name: members[name] for name in _ROUTING if config.links}


def settling_reads(config: Config) -> int:
    """The cycles for which a chunk stays after its read of the scratchpad.

    Its bank may be taken by the matrix engine, which `retiming` gives a cycle to say so.
    """
    return config.settle_cycles if config.scratchpad_stores else 0


class ChunkReader(Block):
    """Fetches the bytes of one chunk a cycle, but for `settling_reads`.

    Nothing after a read can stall, so a chunk is read only once the queue at the end has room for
    it. `conflict` is set while a chunk waits for a bank instead. A chunk that waits for its turn
    at the `rescaler` is read anyway, to keep that out of the banks' arbitration.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(chunk_layout(config, Store)),
            o=source(parcel_layout(config)),
            scratchpad=Out(scratchpad_read_port(config, config.bus_bytes)),
            accumulator=Out(row_read_port(config.accumulator)),
            tables=Out(table_read_port(config)),
            rescaler=Out(rescaler_port(config, Engine.STORE)),
            conflict=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.epilogue = epilogue = Epilogue(config)
        # Cycles from a read to its sums, and to its bytes from either memory.
        read = read_latency(config.accumulator, config.ram_latency)
        ready = read + epilogue.latency
        if config.scratchpad_stores:
            ready = max(ready, scratchpad_latency(config))
        # The choice between the two memories' bytes settles too.
        ready += (settle := settling_reads(config))

        capacity = ready + 4 + 2 * config.settle_cycles
        m.submodules.parcels = parcels = Queue(parcel_layout(config), depth=capacity)
        connect(m, parcels.o, flipped(self.o))
        owed = tally(m, up=fired(self.i), down=fired(self.o), limit=capacity, name="owed")
        room = owed != capacity
        if config.settle_cycles:
            # A verdict that is a cycle old must allow for one more chunk.
            room = delayed(m, owed < capacity - 1, 1, name="room", reset=True)
        self._request(m, self.i.valid & room)

        # The tables answer sooner than the accumulator, so they are asked later.
        chunks = taps(m, self.i.payload, ready, name="chunk")
        valids = taps(m, fired(self.i), ready, name="valid", reset=True)
        asked = read + 1 - config.handover_cycles - read_latency(config.table, config.ram_latency)
        asking = chunks[asked]
        m.d.comb += [
            self.tables.request.valid.eq(
                valids[asked] & (asking.options.bias | asking.options.rescale)
            ),
            self.tables.request.p.row.eq(asking.cursor.table_row),
            self.tables.request.p.column.eq(first_sum(asking)),
            epilogue.valid.eq(valids[read]),
            epilogue.chunk.eq(chunks[read]),
            epilogue.sums.eq(self.accumulator.data),
            epilogue.channels.eq(self.tables.data),
        ]
        connect(m, epilogue.rescaler, flipped(self.rescaler.lanes))

        chunk, slack = chunks[ready], ready - read - epilogue.latency
        value = delayed(m, epilogue.group, slack, name="group")
        first = delayed(m, epilogue.first, slack, name="first")
        if config.scratchpad_stores:
            early = ready + settle - scratchpad_latency(config)
            raw = delayed(m, self.scratchpad.data, early, name="raw")
            in_scratchpad = chunk.options.space == Space.SCRATCHPAD
            value = wire(m, Mux(in_scratchpad, raw, value), "value")
            first = Mux(in_scratchpad, 0, first)

        lanes = rotate_bytes(
            m, value, first - chunk.address, alignment=config.alignment, name="lanes"
        )
        m.d.comb += [
            parcels.i.valid.eq(valids[ready]),
            parcels.i.p.data.eq(lanes),
            parcels.i.p.local.eq(chunk.options.to_scratchpad),
            *copy_fields(parcels.i.p, chunk, _CARRIED),
            *copy_fields(parcels.i.p, chunk.options, routing(config)),
        ]
        return m

    def _request(self, m: Module, valid: Any) -> None:
        chunk = self.i.p
        in_scratchpad = is_space(self._config, Store, chunk.options, Space.SCRATCHPAD)
        scratchpad, accumulator = self.scratchpad.request, self.accumulator.request
        asks = valid & ~chunk.padding & in_scratchpad
        refused = [each.valid & ~each.ready for each in (scratchpad, accumulator)]
        waits = self.conflict
        if settling_reads(self._config):
            read = delayed(m, fired(scratchpad), 1, name="read", reset=True)
            asks &= ~read
            refused[0] = delayed(m, refused[0], 1, name="refused", reset=True)
            waits = asks | refused[1]
        turn, rescales = self.rescaler.turn, chunk.options.rescale.any() & ~chunk.padding
        m.d.comb += [
            scratchpad.valid.eq(asks),
            scratchpad.payload.eq(chunk.cursor.address),
            accumulator.valid.eq(valid & ~chunk.padding & ~in_scratchpad),
            accumulator.p.row.eq(chunk.cursor.address),
            self.conflict.eq(Cat(refused).any()),
            turn.valid.eq(valid & ~waits & rescales),
            self.i.ready.eq(valid & ~waits & (turn.ready | ~rescales)),
        ]
