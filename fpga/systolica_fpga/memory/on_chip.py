"""Main memory in RAMs of the FPGA itself."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.utils import exact_log2

from systolica_hw.rtl.memory.ram import Ram
from systolica_hw.rtl.parts.pipeline import delayed, wire
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from .base import WORD_BYTES, MainMemory, burst_bits, response

__all__ = ["BlockRam", "OnChipMemory"]

_BLOCK_RAM_KIB = [1 << bits for bits in range(2, 11)]


class OnChipMemory(MainMemory):
    """Moves one beat a cycle, in one direction, with two cycles between bursts.

    Each cycle goes to the host, or else to a write whose data is there, or else to a read. So a
    burst that is held back never blocks the other direction. The host's reads pass through the R
    channel's register, and wait while a beat does.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, host = self.bus, self.host
        hosting = Signal()
        writing = bus.w.ready
        word = Signal(exact_log2(self.capacity // WORD_BYTES))

        write_word, stores = self._write(m)
        read_word = self._read(m, granted=~host.valid & ~writing)
        m.d.comb += word.eq(Mux(hosting, host.address[2:], Mux(writing, write_word, read_word)))

        strobe = Mux(hosting, 1 << host.address[:2], bus.w.p.strb)
        value = wire(m, Mux(hosting, host.write_data.replicate(4), bus.w.p.data), "value")
        write = wire(m, hosting & host.write | stores, "write")
        found = self._storage(m, word, write, strobe, value)
        with m.If(~bus.r.valid | bus.r.ready):
            m.d.sync += bus.r.p.data.eq(found)

        hosted = delayed(m, hosting, 1, name="hosting", reset=True)
        free = host.write | ~bus.r.valid
        m.d.sync += hosting.eq(host.valid & ~hosting & ~hosted & ~host.done)
        m.d.sync += host.done.eq(hosted & free)
        m.d.comb += host.read_data.eq(bus.r.p.data.word_select(host.address[:2], 8))
        return m

    def _storage(self, m: Module, word: Any, write: Any, strobe: Any, value: Any) -> Any:
        """Return what `word` held a cycle ago, unless its strobed bytes then took `value`."""
        raise NotImplementedError

    def _write(self, m: Module) -> tuple[Any, Any]:
        """Return the word that W's beat belongs in, and whether to store it in this cycle.

        A burst's address stays on AW until its last beat is in, which saves a copy of it.
        """
        aw, w, b = self.bus.aw, self.bus.w, self.bus.b
        first, outside = self._locate(aw.p.addr)
        low = burst_bits(self.config)
        count = Signal(low)
        moved = wire(m, w.valid & w.ready, "moved")
        ends = moved & w.p.last
        due = aw.valid & ~aw.ready & w.valid & ~ends & (~b.valid | b.ready)
        m.d.sync += [w.ready.eq(due & ~self.host.valid), aw.ready.eq(ends)]
        m.d.sync += b.valid.eq(aw.ready | b.valid & ~b.ready)
        with m.If(aw.ready):
            m.d.sync += [count.eq(0), b.p.id.eq(aw.p.id), b.p.resp.eq(response(outside))]
        with m.Elif(moved):
            m.d.sync += count.eq(count + 1)
        return Cat((first[:low] + count)[:low], first[low:]), moved & ~outside

    def _read(self, m: Module, granted: Any) -> Any:
        """Return the word to read in this cycle. One that R has no room for is read again."""
        ar, r = self.bus.ar, self.bus.r
        first, outside = self._locate(ar.p.addr)
        low = burst_bits(self.config)
        active = Signal()
        arriving = Signal()
        word = Signal(len(first), reset_less=True)
        final = Signal(low, reset_less=True)
        id = Signal.like(ar.p.id, reset_less=True)
        strays = Signal(reset_less=True)

        room = wire(m, ~r.valid | r.ready, "room")
        last = wire(m, word[:low] == final, "last")
        following = wire(m, (word[:low] + arriving)[:low], "following")
        m.d.comb += ar.ready.eq(~active)
        m.d.sync += arriving.eq(active & granted & (~arriving | room & ~last))
        with m.If(~active):
            m.d.sync += [active.eq(ar.valid), id.eq(ar.p.id), strays.eq(outside)]
            m.d.sync += [word.eq(first), final.eq(first + ar.p.len)]
        with m.Elif(room):
            m.d.sync += [word[:low].eq(following), active.eq(~(arriving & last))]
        with m.If(room):
            m.d.sync += [r.valid.eq(arriving), r.p.last.eq(last)]
            m.d.sync += [r.p.id.eq(id), r.p.resp.eq(response(strays))]
        return Cat(following, word[low:])

    def _locate(self, address: Any) -> tuple[Any, Any]:
        """An address's word, and whether it lies beyond the memory."""
        bits = exact_log2(self.size)
        return address[2:bits], address[bits:].any()


class BlockRam(OnChipMemory):
    """`kib` KiB of block RAM, for a board that has no other memory."""

    label = "block RAM"

    def __init__(self, config: Config, *, kib: int) -> None:
        if type(kib) is not int or kib not in _BLOCK_RAM_KIB:
            raise InputError(
                f"kib = {kib!r} is not allowed: it must be a power of two from "
                f"{_BLOCK_RAM_KIB[0]} to {_BLOCK_RAM_KIB[-1]}"
            )
        super().__init__(config, min(kib << 10, 1 << config.addr_bits))

    def _storage(self, m: Module, word: Any, write: Any, strobe: Any, value: Any) -> Any:
        m.submodules.ram = ram = Ram(rows=1 << len(word), row_bytes=WORD_BYTES, latency=1)
        m.d.comb += [
            ram.read_enable.eq(1),
            ram.read_row.eq(word),
            ram.write_row.eq(word),
            ram.write_strobe.eq(Mux(write, strobe, 0)),
            ram.write_data.eq(value),
        ]
        return ram.read_data
