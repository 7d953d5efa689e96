"""The iCE40 UP5K's single-port RAMs as main memory."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from systolica_hw.rtl.parts.block import Cell
from systolica_hw.rtl.parts.pipeline import delayed
from systolica_hw.spec.config import Config

from .base import WORD_BYTES
from .on_chip import OnChipMemory

__all__ = ["SinglePortRam", "Spram"]

_ROW_BITS = 14
_CAPACITY = 2 * WORD_BYTES << _ROW_BITS


class SinglePortRam(Cell):
    """16,384 rows of 16 bits, as SB_SPRAM256KA has, with a strobe for each byte.

    `read_data` follows `row` by a cycle, and is unspecified after a cycle with `write`.
    """

    def __init__(self) -> None:
        super().__init__(
            "single_port_ram",
            row=In(_ROW_BITS),
            write=In(1),
            write_strobe=In(2),
            write_data=In(16),
            read_data=Out(16),
        )

    def build(self) -> Module:
        m = Module()
        storage: Any = Memory(shape=16, depth=1 << _ROW_BITS, init=[])
        m.submodules.storage = storage
        read = storage.read_port()
        write = storage.write_port(granularity=8)
        m.d.comb += [
            read.addr.eq(self.row),
            self.read_data.eq(read.data),
            write.addr.eq(self.row),
            write.en.eq(Mux(self.write, self.write_strobe, 0)),
            write.data.eq(self.write_data),
        ]
        return m


class Spram(OnChipMemory):
    """128 KiB, in the four blocks that the chip has."""

    label = "SPRAM"

    def __init__(self, config: Config) -> None:
        super().__init__(config, _CAPACITY)

    def _storage(self, m: Module, word: Any, write: Any, strobe: Any, value: Any) -> Any:
        halves = []
        for number in range(4):
            m.submodules[f"ram{number}"] = ram = SinglePortRam()
            upper, half = divmod(number, 2)
            m.d.comb += [
                ram.row.eq(word),
                ram.write.eq(write & (word[-1] == upper)),
                ram.write_strobe.eq(strobe.word_select(half, 2)),
                ram.write_data.eq(value.word_select(half, 16)),
            ]
            halves.append(ram.read_data)
        return Mux(delayed(m, word[-1], 1, name="upper"), Cat(halves[2:]), Cat(halves[:2]))
