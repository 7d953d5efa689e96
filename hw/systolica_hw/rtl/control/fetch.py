"""Reading commands from the ring in main memory."""

from typing import Any

from amaranth import C, Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.isa import COMMAND_BYTES
from ...spec.registers import index_bits
from ..axi import FETCH_ID, burst_fields, read_beat_layout, read_channels
from ..parts.block import Block, source
from ..parts.counting import Loop, tally
from ..parts.pipeline import settled
from ..parts.streams import Queue, fired

__all__ = ["Fetcher", "ring_signature"]


def ring_signature(config: Config) -> wiring.Signature:
    """Where the ring starts, in commands from address zero, and how many the host has written."""
    base_bits = config.addr_bits - exact_log2(COMMAND_BYTES)
    return wiring.Signature({"base": Out(base_bits), "doorbell": Out(index_bits(config))})


class Fetcher(Block):
    """Prefetches the commands that the doorbell announces, and yields their beats.

    It shares the read channel with loads, so it asks only for what it has room for: its queue, and
    the one command in the decoder, which `consumed` gives back. A command never crosses 4 KiB,
    as the ring is aligned to one. `busy` is set while any announced command is not yet consumed.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            ring=In(ring_signature(config)),
            bus=Out(read_channels(config)),
            o=source(read_beat_layout(config)),
            consumed=In(1),
            busy=Out(1),
            halt=In(1),
            quiet=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, requests, beats = self._config, self.bus.ar, self.bus.r
        command_beats = COMMAND_BYTES // config.bus_bytes
        burst_beats = min(command_beats, config.max_burst_beats)
        room = config.prefetch_depth + 1

        m.submodules.prefetched = prefetched = Queue(
            read_beat_layout(config), depth=config.prefetch_depth * command_beats
        )
        connect(m, flipped(beats), prefetched.i)
        connect(m, prefetched.o, flipped(self.o))

        requested = Signal(index_bits(config))
        final_beat = C(command_beats - 1, exact_log2(command_beats))
        part = Loop(m, fired(requests), final_beat, by=burst_beats, name="part")
        with m.If(part.wraps):
            m.d.sync += requested.eq(requested + 1)
        held = tally(m, up=part.wraps, down=self.consumed, limit=room, name="held")
        in_flight = tally(
            m,
            up=fired(requests),
            down=fired(beats) & beats.p.last,
            limit=room * command_beats // burst_beats,
            name="in_flight",
        )

        announced = requested != self.ring.doorbell
        beat = Cat(part.index, self.ring.base + requested[:-1])
        asking = announced & (held != room)
        asking = settled(m, asking, fired(requests), config.handover_cycles, name="asking")
        m.d.comb += [
            requests.valid.eq(asking & ~self.halt),
            *burst_fields(config, requests.p, id=FETCH_ID, beat=beat, span=burst_beats - 1),
            self.busy.eq(announced | held.any()),
            self.quiet.eq(self.halt & ~in_flight.any()),
        ]
        return m
