"""What flows through the controller: accesses of one word, one in every two cycles at most."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream

from systolica_hw.rtl.parts.block import Block, sink, source
from systolica_hw.spec.config import Config

from .chip import SdramChip

__all__ = ["HalfQueue", "access_layout", "result_layout", "results", "tag_layout"]


def tag_layout(config: Config) -> data.StructLayout:
    """Whose access it is, and what the answer must say. `merge` marks a `Merger`'s own read."""
    return data.StructLayout({"host": 1, "id": config.id_bits, "last": 1, "outside": 1, "merge": 1})


def access_layout(config: Config, chip: SdramChip) -> data.StructLayout:
    """A read or a write. Consecutive rows lie in different banks, to be open at once."""
    words = chip.column_bits - chip.burst_bits
    place = data.StructLayout({"word": words, "bank": chip.bank_bits, "row": chip.row_bits})
    return data.StructLayout(
        {"place": place, "tag": tag_layout(config), "write": 1, "data": 32, "strobe": 4}
    )


def result_layout(config: Config) -> data.StructLayout:
    """A finished access. Only a read has data."""
    return data.StructLayout({"tag": tag_layout(config), "write": 1, "data": 32})


def results(config: Config) -> stream.Signature:
    """Finished accesses, which nothing can hold back."""
    return stream.Signature(result_layout(config), always_ready=True)


class HalfQueue(Block):
    """Passes a payload every other cycle, a cycle late, with a register behind every output."""

    def __init__(self, payload: ShapeLike) -> None:
        super().__init__(i=sink(payload), o=source(payload))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        i, o = self.i, self.o
        held = Signal(len(Value.cast(i.payload)), reset_less=True)
        m.d.comb += [i.ready.eq(~o.valid), Value.cast(o.payload).eq(held)]
        with m.If(~o.valid):
            m.d.sync += [o.valid.eq(i.valid), held.eq(i.payload)]
        with m.Elif(o.ready):
            m.d.sync += o.valid.eq(0)
        return m
