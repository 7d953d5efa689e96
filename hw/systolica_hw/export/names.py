"""The names of a generated design and of its files."""

import re

from ..spec.errors import InputError

__all__ = ["check_name", "file_names"]

# Tools read a `.v` file as Verilog or as SystemVerilog, so the words of both are out.
_RESERVED = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
begin bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class
clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
default defparam design disable dist do edge else end endcase endchecker endclass endclocking
endconfig endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram
endproperty endsequence endspecify endtable endtask enum event eventually expect export extends
extern final first_match for force foreach forever fork forkjoin function generate genvar global
highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies import incdir include
initial inout input inside instance int integer interconnect interface intersect join join_any
join_none large let liblist library local localparam logic longint macromodule matches medium
modport module nand negedge nettype new nexttime nmos nor noshowcancelled not notif0 notif1 null or
output package packed parameter pmos posedge primitive priority program property protected pull0
pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence
rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0
rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal
showcancelled signed small soft solve specify specparam static string strong strong0 strong1 struct
super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time
timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union
unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait wait_order
wand weak weak0 weak1 while wildcard wire with within wor xnor xor
"""


def check_name(name: str) -> None:
    """Refuse a name that is not an identifier in both Verilog and C, and a plain file name."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise InputError(
            f"{name!r} cannot name a design: use a letter, then up to 47 letters, digits or _"
        )
    if re.fullmatch(r"clk|rst|rst_n|irq|(m_axi|s_axil|probe)_.*", name):
        raise InputError(f"{name!r} cannot name a design: it clashes with the design's own signals")
    if name in _RESERVED.split():
        raise InputError(f"{name!r} cannot name a design: Verilog reserves that word")


def file_names(name: str) -> tuple[str, str, str]:
    """Of a design's Verilog, C header and configuration. Two designs can share a folder."""
    check_name(name)
    return f"{name}.v", f"{name}.h", "config.toml" if name == "systolica" else f"{name}.toml"
