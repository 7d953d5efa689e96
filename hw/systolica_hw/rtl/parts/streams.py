"""Holding and joining streams."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFOBuffered

from ...spec.config import Config
from .block import Block, sink, source, starts_unknown
from .pipeline import delayed

__all__ = ["Queue", "chain", "copy_fields", "fired", "queued", "skid_depth", "stored_tag"]


def fired(stream: Any) -> Any:
    """Whether a stream transfers its payload in this cycle."""
    return stream.valid & stream.ready


def chain(m: Module, *blocks: Any) -> None:
    """Connect each block's `o` to the next one's `i`."""
    for sender, receiver in pairwise(blocks):
        wiring.connect(m, sender.o, receiver.i)


def copy_fields(target: Any, origin: Any, names: Iterable[str]) -> list[Any]:
    """Assignments of the named fields from one struct to another."""
    return [target[name].eq(origin[name]) for name in names]


class Queue(Block):
    """Holds up to `depth` payloads, and passes one a cycle.

    | depth | latency | `i.ready`              |
    |-------|---------|------------------------|
    | 0     | 0       | is `o.ready`           |
    | 1     | 1       | depends on `o.ready`   |
    | 2     | 1       | comes from a register  |
    | more  | 2       | comes from a register  |

    Up to depth 2, `o.payload` changes only to a valid payload.
    """

    def __init__(self, payload: ShapeLike, *, depth: int) -> None:
        self._width, self._depth = Shape.cast(payload).width, depth
        super().__init__(i=sink(payload), o=source(payload))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, o = self.i, self.o
        incoming, outgoing = Value.cast(i.payload), Value.cast(o.payload)

        if self._depth == 0:
            wiring.connect(m, wiring.flipped(i), wiring.flipped(o))
            return m

        if self._depth > 2:
            m.submodules.fifo = fifo = SyncFIFOBuffered(width=self._width, depth=self._depth)
            m.d.comb += [fifo.w_data.eq(incoming), fifo.w_en.eq(i.valid), i.ready.eq(fifo.w_rdy)]
            m.d.comb += [outgoing.eq(fifo.r_data), o.valid.eq(fifo.r_rdy), fifo.r_en.eq(o.ready)]
            return m

        head = Signal(self._width, reset_less=not starts_unknown(platform))
        advance = ~o.valid | o.ready
        m.d.comb += [outgoing.eq(head), i.ready.eq(advance)]
        waiting = i.valid

        if self._depth == 2:
            # The spare catches the payload that was accepted in the cycle of a stall.
            spare = Signal(self._width, reset_less=True)
            spare_valid = Signal()
            m.d.comb += i.ready.eq(~spare_valid)
            with m.If(~spare_valid):
                m.d.sync += spare.eq(incoming)
            waiting, incoming = spare_valid | i.valid, Mux(spare_valid, spare, incoming)
            m.d.sync += spare_valid.eq(waiting & ~advance)

        with m.If(advance):
            m.d.sync += o.valid.eq(waiting)
            with m.If(waiting):
                m.d.sync += head.eq(incoming)
        return m


def skid_depth(config: Config, otherwise: int = 0) -> int:
    """The depth of a `Queue` that is there to cut a long path, if `retiming` asks for that."""
    return 2 if config.settle_cycles else otherwise


def stored_tag(m: Module, valid: Any, tag: Any, cycles: int, *, name: str) -> tuple[Any, Any]:
    """As `delayed_tag`, for two `cycles` or more, but with the tag in a RAM."""
    m.submodules[name] = queue = Queue(tag.shape(), depth=cycles + 1)
    late = delayed(m, valid, cycles, name=f"{name}_valid", reset=True)
    m.d.comb += [queue.i.valid.eq(valid), queue.i.payload.eq(tag), queue.o.ready.eq(late)]
    return late, queue.o.payload


def queued(m: Module, stream: Any, *, depth: int, name: str) -> Any:
    """A submodule's output stream, after a `Queue`."""
    m.submodules[name] = queue = Queue(stream.payload.shape(), depth=depth)
    wiring.connect(m, stream, queue.i)
    return queue.o
