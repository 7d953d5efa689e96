"""Mapping a design to a library's cells, with Yosys and ABC."""

import json
from pathlib import Path

from ..flow.tools import Tool
from .hierarchy import TOP, Hierarchy
from .library import Library
from .netlist import Netlist
from .writer import liberty_text

__all__ = ["synthesise"]

_WIDE_BITS = 16
"""A multiplier whose operands are both this wide is worth a module that its like can share."""

_MULTIPLIER = """
module multiplier #(parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1) (
  input [A_WIDTH-1:0] A, input [B_WIDTH-1:0] B, output [Y_WIDTH-1:0] Y
);
  if (A_SIGNED && B_SIGNED) assign Y = $signed(A) * $signed(B);
  else assign Y = A * B;
endmodule
"""

# Every register becomes a plain flip-flop, so enables and resets stay logic. Whatever must be done
# more than once is done on words, because a pass over the gates of a large design takes seconds.
_YOSYS = """
read_rtlil design.il
hierarchy -top {top}
setattr -mod -set keep_hierarchy 1 {kept}
proc -norom
setattr -unset init
flatten -noscopeinfo
memory_collect
memory_map -rom-only
opt -nodffe -nosdff -hier
wreduce
peepopt
opt_clean

read_verilog multiplier.v
chtype -map $mul multiplier {top}__* r:A_WIDTH>={wide} %i r:B_WIDTH>={wide} %i
hierarchy -top {top}
opt_expr
wreduce
alumacc
simplemap t:$dff
opt -fast -full -nodffe -nosdff -hier

techmap
opt_clean
dfflibmap -liberty cells.lib
read_liberty -lib cells.lib
abc -liberty cells.lib -constr abc.constr -script abc.script
opt_clean
write_json netlist.json
"""

# Restructure, map for the least delay, and then buffer wide fan-outs and size the gates.
_ABC = ("strash", "&get -n", "&st", "&dch", "&nf", "&put", "buffer -p", "upsize", "dnsize")

_OUTPUT_FANOUT = 4
"""ABC takes each of its outputs to drive this many buffers."""


def synthesise(design: Hierarchy, library: Library, yosys: Tool, folder: Path) -> Netlist:
    """Each block and each cell is mapped once and on its own, in an empty folder."""
    kept = " ".join([*design.blocks, *design.cells])
    (capacitances,) = library.buffer.inputs.values()
    load_ff = 1000 * _OUTPUT_FANOUT * max(capacitances)
    inputs = {
        "design.il": design.rtlil,
        "multiplier.v": _MULTIPLIER,
        "cells.lib": liberty_text(library),
        "abc.constr": f"set_driving_cell {library.buffer.name}\nset_load {load_ff:f}\n",
        "abc.script": "\n".join(_ABC) + "\n",
        "synthesis.ys": _YOSYS.format(top=TOP, kept=kept, wide=_WIDE_BITS),
    }
    for name, text in inputs.items():
        (folder / name).write_text(text, "utf-8")
    yosys.run(["-q", "synthesis.ys"], folder)
    return Netlist(json.loads((folder / "netlist.json").read_bytes()), TOP, library)
