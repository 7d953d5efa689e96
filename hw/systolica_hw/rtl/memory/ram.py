"""The one kind of RAM that the on-chip memories are built from."""

from typing import Any

from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..parts.block import Cell
from ..parts.pipeline import delayed

__all__ = ["Ram"]


class Ram(Cell):
    """One read port and one write port with a strobe for each byte, as an FPGA's block RAM has.

    `read_data` follows `read_row` by `latency` cycles. Reading a byte in the cycle that writes it
    gives an unspecified value, as does reading one that was never written. `read_enable` gates only
    the first stage, which keeps the last row that was read; later stages take every clock. In a
    queue's RAM, one strobe covers the whole row.
    """

    def __init__(self, *, rows: int, row_bytes: int, latency: int, byte_bits: int = 8) -> None:
        self.rows, self.row_bytes, self.latency = rows, row_bytes, latency
        row_bits, bits = max(1, (rows - 1).bit_length()), byte_bits * row_bytes
        super().__init__(
            f"ram_{rows}x{bits}_latency{latency}{'' if byte_bits == 8 else '_word'}",
            read_enable=In(1),
            read_row=In(row_bits),
            read_data=Out(bits),
            write_strobe=In(row_bytes),
            write_row=In(row_bits),
            write_data=In(bits),
        )

    def build(self) -> Module:
        m = Module()
        # `no_rw_check` keeps Yosys from building bypass logic for collisions that do not matter.
        bits, attrs = len(self.write_data), {"no_rw_check": "1"}
        storage: Any = Memory(shape=bits, depth=max(2, self.rows), init=[], attrs=attrs)
        m.submodules.words = storage
        read = storage.read_port()
        write = storage.write_port(granularity=bits // self.row_bytes)
        m.d.comb += [
            read.en.eq(self.read_enable),
            read.addr.eq(self.read_row),
            self.read_data.eq(delayed(m, read.data, self.latency - 1, name="read_data")),
            write.en.eq(self.write_strobe),
            write.addr.eq(self.write_row),
            write.data.eq(self.write_data),
        ]
        return m
