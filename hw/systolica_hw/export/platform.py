"""The platform on which a design becomes Verilog: what its cells and its memories turn into."""

from typing import IO, Any

from amaranth import (
    Cat,
    ClockSignal,
    Fragment,
    Instance,
    ResetSignal,
    Shape,
    Signal,
    Value,
)
from amaranth.lib.wiring import In

from ..rtl.memory.ram import Ram
from ..rtl.parts.block import Cell
from ..spec.errors import InputError
from .cells import CellMapper
from .netlist import Netlist, convert, describe, ports_of
from .replacement import replacement

__all__ = ["Platform"]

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

    A cell is what the user's `cells` make of it, or else a vendor's `primitives`, or else portable.
    Every queue's storage becomes a `Ram`. With `asic`, a ROM becomes logic.
    """

    def __init__(
        self,
        prefix: str,
        *,
        cells: CellMapper | None = None,
        primitives: CellMapper | None = None,
        asic: bool = False,
    ) -> None:
        self._prefix, self._cells, self._primitives, self.asic = prefix, cells, primitives, asic
        self._in_ram = self._replaced = False
        self.replaces_cells, self.has_user_cells = bool(cells or primitives), bool(cells)
        self.modules: dict[str, Netlist] = {}
        self.files: dict[str, str] = {}
        """Verilog that is written by hand."""
        self.probes: dict[str, Signal] = {}

    def add_file(self, filename: str, content: str | bytes | IO[Any]) -> None:
        """As on Amaranth's platforms: the Verilog of a module that an `Instance` names."""
        if not filename.endswith((".v", ".sv")):
            raise InputError(f"{filename} cannot become part of the Verilog: add only .v files")
        text = content if isinstance(content, str | bytes) else content.read()
        self.files[filename] = text if isinstance(text, str) else text.decode()

    def get_cell(self, cell: Cell) -> Instance:
        """What a `Cell` asks its platform for."""
        name, ports = f"{self._prefix}_{cell.variant}", ports_of(cell)
        if name not in self.modules:
            self._in_ram = isinstance(cell, Ram)
            fragment = self._elaborated(cell)
            self._in_ram = False
            # Every cell has `clk` and `rst`, whether it needs them or not.
            fragment.add_statements("comb", Signal(name="").eq(Cat(ClockSignal(), ResetSignal())))
            self.modules[name] = netlist = convert(fragment, name, ports)
            netlist.comments[name] = describe(cell)
        pins: list[Any] = [("i" if x.flow == In else "o", x.name, x.signal) for x in ports]
        return Instance(name, *pins, i_clk=ClockSignal(), i_rst=ResetSignal())

    def check_cells(self) -> None:
        """Raise if the user's `cells` have replaced none, which would otherwise go unnoticed."""
        if self._cells and not self._replaced:
            variants = ", ".join(sorted(x.removeprefix(f"{self._prefix}_") for x in self.modules))
            raise InputError(f"the function for cells replaced none. This design has {variants}")

    def _elaborated(self, cell: Cell) -> Any:
        if self._cells and (body := self._cells(cell)) is not None:
            self._replaced = True
            return replacement(cell, body, self)
        return Fragment.get(self._primitives(cell) if self._primitives else cell.build(), self)  # type: ignore[no-untyped-call]

    def get_memory(self, memory: Any) -> Any:
        """What a `Memory` asks its platform for."""
        if self._in_ram:
            return memory.elaborate(None)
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
        self.add_file(f"{name}.v", _ROM.format(name=name, bits=bits, row_bits=row_bits, rows=rows))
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
