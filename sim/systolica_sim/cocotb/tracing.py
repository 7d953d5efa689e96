"""How each of cocotb's simulators is told to record a trace."""

from collections.abc import Collection

from ..trace import Trace

__all__ = ["DUMPER", "icarus_dumper", "raw_name", "trace_arguments"]

DUMPER = "systolica_dumper"
"""The name of the module that `icarus_dumper` writes."""


def raw_name(trace: Trace) -> str:
    """What the simulator calls the file, in its own directory. Icarus refuses many other names."""
    return f"raw.{trace.format}"


def trace_arguments(trace: Trace, simulator: str) -> tuple[str, ...]:
    """The end of the command line of a simulation that was built to trace."""
    window = f"+trace_start={trace.cycles.start}", f"+trace_stop={trace.cycles.stop}"
    if simulator == "icarus":
        return f"-{trace.format}", f"+trace_file={raw_name(trace)}", *window
    return "--trace", "--trace-file", raw_name(trace), *window


def icarus_dumper(trace: Trace, top: str, signals: Collection[str]) -> str:
    """A second top module that records `top`, whose ports and probes are `signals`."""
    dumped = ", ".join([top] if trace.signals == "all" else [f"{top}.{name}" for name in signals])
    # A block without a clock or a reset has it low.
    clk, rst = (f"{top}.{name}" if name in signals else "1'b0" for name in ("clk", "rst"))
    return f"""
module {DUMPER};
  reg [8*16-1:0] file;
  reg [63:0] start, stop, cycle = 0;
  wire clk = {clk}, rst = {rst};

  initial if ($value$plusargs("trace_file=%s", file) && $value$plusargs("trace_start=%d", start)
              && $value$plusargs("trace_stop=%d", stop)) begin
    $dumpfile(file);
    $dumpvars(0, {dumped});
    if (start) #1 $dumpoff;
  end

  always @(posedge clk) if (rst === 1'b0) cycle <= cycle + 1;
  always @(negedge clk) begin
    if (cycle == start) $dumpon;
    if (cycle == stop) $dumpoff;
  end
endmodule
"""
