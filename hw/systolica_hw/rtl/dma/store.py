"""The store engine."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import Out, connect, flipped

from ...spec.config import SUM_BYTES, Config
from ...spec.isa import Engine, Store
from ...spec.registers import Activity, Fault
from ..axi import bus_fault, write_channels
from ..engine import STATUS, command_layout, first_activity, report
from ..links.flits import flit_layout
from ..memory.banked import row_read_port
from ..memory.posting import PostedWrites
from ..memory.scratchpad import scratchpad_read_port, scratchpad_write_layout
from ..memory.tables import table_read_port
from ..parts.block import Block, probe, sink, source
from ..parts.pipeline import delayed, wire
from ..parts.streams import Queue, chain, copy_fields, fired, queued, skid_depth
from ..rescale.rescaler import rescaler_port
from .front import FrontEnd
from .packer import Packer
from .reader import ChunkReader, settling_reads
from .serial_reader import SerialReader

__all__ = ["StoreEngine"]

_RECEIPT = data.StructLayout({"awaits_response": 1, "last": 1, "stop": 1})
"""A burst that was sent, or the end of a command: what makes stores finish in order."""


class StoreEngine(Block):
    """Runs `Store` commands at one beat a cycle, or as fast as the rescale lanes allow.

    Addresses and data go out independently, as AXI requires. With `links`, the beats of a remote
    store and each signal leave through `sent`, in the order of their commands.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            commands=sink(command_layout(config, Store)),
            status=Out(STATUS),
            bus=Out(write_channels(config)),
            read_scratchpad=Out(scratchpad_read_port(config, config.bus_bytes)),
            read_accumulator=Out(row_read_port(config.accumulator)),
            read_tables=Out(table_read_port(config)),
            rescaler=Out(rescaler_port(config, Engine.STORE)),
            write_scratchpad=source(scratchpad_write_layout(config)),
            **({"sent": source(flit_layout(config))} if config.links else {}),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, status, bus = self._config, self.status, self.bus
        m.submodules.front = front = FrontEnd(config, Store, lead=0)
        reader = SerialReader(config) if config.serial_rescale else ChunkReader(config)
        m.submodules.reader = reader
        m.submodules.packer = packer = Packer(config)
        # From depth 2, its `ready` cannot carry `bvalid` through to `wvalid`.
        m.submodules.receipts = receipts = Queue(_RECEIPT, depth=max(2, config.max_bursts))

        connect(m, flipped(self.commands), front.commands)
        connect(m, front.bursts, flipped(bus.aw))
        connect(m, front.chunks, reader.i)
        connect(m, reader.scratchpad, flipped(self.read_scratchpad))
        connect(m, reader.accumulator, flipped(self.read_accumulator))
        connect(m, reader.tables, flipped(self.read_tables))
        if config.serial_rescale:
            rescaling = reader.rescaling
        else:
            connect(m, reader.rescaler, flipped(self.rescaler))
            rescaling = self.rescaler.turn.valid
        chain(m, reader, packer)
        m.d.comb += [front.halt.eq(status.halt), front.completed.eq(fired(bus.b))]
        beats = queued(m, packer.o, depth=skid_depth(config, 1), name="beats")
        posted = PostedWrites(m, config)
        if config.links:
            beats = self._divert(m, beats)
        self._send(m, beats, posted, receipts.i)
        self._finish(m, receipts.o, posted, front.strayed)
        self._report_activity(m, reader, rescaling)

        chunk = reader.i.p
        size = (chunk.span + 1) * Mux(chunk.options.rescale.any(), SUM_BYTES, 1)
        probe(
            m,
            platform,
            store_bytes=Mux(fired(reader.i) & ~chunk.padding, size, 0),
            store_local=fired(self.write_scratchpad),
        )
        if config.links:
            probe(m, platform, link_sent=fired(self.sent) & ~self.sent.p.signal)
        return m

    def _divert(self, m: Module, beats: Any) -> Any:
        """Take out what is for another core. It goes on as padding, to end its command in turn."""
        beat, sent = beats.p, self.sent
        rest = stream.Signature(beat.shape()).create(path=("rest",))
        # The marker of a halt has the fields of whatever command was next.
        leaves = wire(m, beat.remote & ~beat.padding | beat.signal & ~beat.stop, "leaves")
        gone = Signal()
        m.d.sync += gone.eq((gone | fired(sent)) & ~fired(rest))
        m.d.comb += [
            sent.valid.eq(beats.valid & leaves & ~gone),
            *copy_fields(sent.p, beat, ["data", "strobe", "address"]),
            *copy_fields(sent.p, beat, ["signal", "hops", "core", "counter"]),
            sent.p.ends_packet.eq(beat.ends_burst),
            rest.valid.eq(beats.valid & (~leaves | gone | sent.ready)),
            rest.payload.eq(beat),
            rest.p.padding.eq(beat.padding | beat.remote),
            beats.ready.eq(fired(rest)),
        ]
        return rest

    def _send(self, m: Module, beats: Any, posted: PostedWrites, receipts: Any) -> None:
        """Write each beat to main memory or the scratchpad, with a receipt if it ends something."""
        beat, bus, local = beats.p, self.bus.w, posted.port(self.write_scratchpad, "scratchpad")
        offered = posted.unless_draining(beats.valid & receipts.ready)
        posted.drain(beats.ready & beat.local & beat.last)
        m.d.comb += [
            bus.valid.eq(offered & ~beat.padding & ~beat.local),
            bus.p.data.eq(beat.data),
            bus.p.strb.eq(beat.strobe),
            bus.p.last.eq(beat.ends_burst),
            local.valid.eq(offered & ~beat.padding & beat.local),
            *copy_fields(local.p, beat, ["data", "strobe", "address"]),
            beats.ready.eq(offered & beat.padding | fired(bus) | fired(local)),
            receipts.p.awaits_response.eq(bus.valid & beat.ends_burst),
            receipts.valid.eq(beats.ready & (receipts.p.awaits_response | beat.last | beat.stop)),
            *copy_fields(receipts.p, beat, ["last", "stop"]),
        ]

    def _finish(self, m: Module, receipts: Any, posted: PostedWrites, strayed: Any) -> None:
        """Match responses with receipts, and end a command at its last."""
        status, bus = self.status, self.bus
        receipt = receipts.p
        m.d.comb += [
            bus.b.ready.eq(posted.unless_draining(receipts.valid & receipt.awaits_response)),
            receipts.ready.eq(posted.unless_draining(~receipt.awaits_response | bus.b.valid)),
        ]
        stopping = fired(receipts) & receipt.stop
        fault = Mux(
            stopping & strayed,
            Fault.BAD_ADDRESS,
            Mux(fired(bus.b), bus_fault(bus.b.p.resp), Fault.NONE),
        )
        report(m, status, finishing=fired(receipts) & receipt.last, fault=fault)
        m.d.sync += status.quiet.eq(status.quiet | stopping)

    def _report_activity(
        self, m: Module, reader: ChunkReader | SerialReader, rescaling: Any
    ) -> None:
        config, status, bus = self._config, self.status, self.bus
        asking = [(reader.scratchpad.request.valid, Activity.WORKING)]
        activity = first_activity(
            (fired(reader.i), Activity.WORKING),
            (reader.conflict, Activity.BANK),
            *(asking if settling_reads(config) else []),
            (rescaling, Activity.RESCALER),
            *([(self.sent.valid & ~self.sent.ready, Activity.LINK)] if config.links else []),
            (reader.i.valid | bus.aw.valid | bus.w.valid | bus.b.ready, Activity.BUS),
        )
        m.d.comb += status.activity.eq(
            delayed(m, activity, config.settle_cycles, name="activity", reset=True)
        )
