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
    gives an unspecified value, as does reading one that was never written.
    """

    def __init__(self, *, rows: int, row_bytes: int, latency: int) -> None:
        self.rows, self.row_bytes, self.latency = rows, row_bytes, latency
        row_bits = max(1, (rows - 1).bit_length())
        super().__init__(
            f"ram_{rows}x{8 * row_bytes}_latency{latency}",
            read_enable=In(1),
            read_row=In(row_bits),
            read_data=Out(8 * row_bytes),
            write_strobe=In(row_bytes),
            write_row=In(row_bits),
            write_data=In(8 * row_bytes),
        )

    def build(self) -> Module:
        m = Module()
        # `no_rw_check` keeps Yosys from building bypass logic for collisions that do not matter.
        storage: Any = Memory(
            shape=8 * self.row_bytes, depth=max(2, self.rows), init=[], attrs={"no_rw_check": "1"}
        )
        m.submodules.storage = storage
        read, write = storage.read_port(), storage.write_port(granularity=8)
        m.d.comb += [
            read.en.eq(self.read_enable),
            read.addr.eq(self.read_row),
            self.read_data.eq(delayed(m, read.data, self.latency - 1, name="read_data")),
            write.en.eq(self.write_strobe),
            write.addr.eq(self.write_row),
            write.data.eq(self.write_data),
        ]
        return m
