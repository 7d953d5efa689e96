"""The platform on which a design becomes Verilog: what its cells and its memories turn into."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, ClockSignal, Fragment, Instance, ResetSignal, Shape, Signal, Value
from amaranth.lib.wiring import In

from ..rtl.memory.ram import Ram
from ..rtl.parts.block import Cell
from ..spec.errors import InputError
from .netlist import Netlist, convert, describe, ports_of

__all__ = ["CellMapper", "Platform"]

CellMapper = Callable[[Cell], Any]
"""Gives an elaboratable that drives a cell's outputs, or `None` to keep the portable one."""

_ROM = """\
/// A table of constants, as logic. `read_data` follows `read_row` by a cycle.
module {name}(clk, read_enable, read_row, read_data);
  input clk;
  input read_enable;
  input [{row_bits}-1:0] read_row;
  output [{bits}-1:0] read_data;
  reg [{bits}-1:0] read_data;
  always @(posedge clk)
    if (read_enable)
      case (read_row)
{rows}
        default: read_data <= {bits}'h0;
      endcase
endmodule
"""


class Platform:
    """Converts each variant of a cell once and places it by name, and collects the probes.

    Every queue's storage becomes a `Ram`. With `asic`, a ROM becomes logic.
    """

    def __init__(self, prefix: str, cells: CellMapper | None = None, *, asic: bool = False) -> None:
        self._prefix, self._cells, self.asic = prefix, cells, asic
        self.modules: dict[str, Netlist] = {}
        self.files: dict[str, str] = {}
        """Verilog that is written by hand."""
        self.probes: dict[str, Signal] = {}

    def add_file(self, filename: str, content: str | bytes) -> None:
        """As on Amaranth's platforms: the Verilog of a module that an `Instance` names."""
        self.files[filename] = content if isinstance(content, str) else content.decode()

    def get_cell(self, cell: Cell) -> Instance:
        """What a `Cell` asks its platform for."""
        name, ports = f"{self._prefix}_{cell.variant}", ports_of(cell)
        if name not in self.modules:
            body = self._cells(cell) if self._cells else None
            # A portable RAM's own storage is no cell again.
            platform = None if body is None and isinstance(cell, Ram) else self
            fragment: Any = Fragment.get(cell.build() if body is None else body, platform)  # type: ignore[no-untyped-call]
            # Every cell has `clk` and `rst`, whether it needs them or not.
            fragment.add_statements("comb", Signal(name="").eq(Cat(ClockSignal(), ResetSignal())))
            self.modules[name] = netlist = convert(fragment, name, ports)
            netlist.comments[name] = describe(cell)
        pins: list[Any] = [("i" if x.flow == In else "o", x.name, x.signal) for x in ports]
        return Instance(name, *pins, i_clk=ClockSignal(), i_rst=ResetSignal())

    def get_memory(self, memory: Any) -> Any:
        """What a `Memory` asks its platform for."""
        match memory.read_ports, memory.write_ports:
            case [read], [write] if _is_plain(read) and len(write.en) == 1 and not any(memory.init):
                return self._ram(memory, read, write)
            case [read], [] if _is_plain(read) and self.asic:
                return self._rom(memory, read)
        if self.asic:
            raise InputError("for an ASIC, a memory must be a ROM, or have a port of each kind")
        return memory.elaborate(None)

    def _ram(self, memory: Any, read: Any, write: Any) -> Instance:
        bits = Shape.cast(memory.shape).width
        ram = Ram(rows=memory.depth, row_bytes=1, byte_bits=bits, latency=1)
        instance: Any = Fragment.get(ram, self)  # type: ignore[no-untyped-call]
        instance.ports.update(
            read_enable=(read.en, "i"),
            read_row=(read.addr, "i"),
            read_data=(Value.cast(read.data), "o"),
            write_strobe=(write.en, "i"),
            write_row=(write.addr, "i"),
            write_data=(Value.cast(write.data), "i"),
        )
        return instance  # type: ignore[no-any-return]

    def _rom(self, memory: Any, read: Any) -> Instance:
        bits, row_bits = Shape.cast(memory.shape).width, len(read.addr)
        name = f"{self._prefix}_rom{len(self.files)}_{memory.depth}x{bits}"
        words = (Value.cast(Signal(memory.shape, init=row)).init for row in memory.init)  # type: ignore[attr-defined]
        rows = "\n".join(
            f"        {row_bits}'d{row}: read_data <= {bits}'h{word % 2**bits:x};"
            for row, word in enumerate(words)
        )
        self.add_file(name, _ROM.format(name=name, bits=bits, row_bits=row_bits, rows=rows))
        return Instance(
            name,
            i_clk=ClockSignal(),
            i_read_enable=read.en,
            i_read_row=read.addr,
            o_read_data=Value.cast(read.data),
        )


def _is_plain(read: Any) -> bool:
    widths = len(read.addr), len(Value.cast(read.data))
    return read.domain == "sync" and not read.transparent_for and all(widths)
