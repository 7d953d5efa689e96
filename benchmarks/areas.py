"""The area of one PE of an 8×8 array, in every number format and both dataflows.

Yosys maps each to an ECP5 without DSP blocks, so that LUTs and flip-flops say it all.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from amaranth.back.rtlil import convert
from targets import Row, show

from systolica_fpga.flow.report import read_primitives
from systolica_fpga.flow.tools import find_tool
from systolica_fpga.resources import Resources
from systolica_fpga.vendor import Ecp5
from systolica_hw.rtl.matrix.output_stationary import pe as output_stationary
from systolica_hw.rtl.matrix.weight_stationary import pe as weight_stationary
from systolica_hw.spec.config import Config
from systolica_hw.spec.formats import FORMATS

PAGE = Path(__file__).parents[1] / "docs" / "formats.md"
DATAFLOWS = {"ws": weight_stationary, "os": output_stationary}
SCRIPT = "read_rtlil top.il; synth_ecp5 -nodsp -nowidelut -top top; tee -q -o stat.json stat -json"


def area(config: Config) -> Resources:
    """What one PE takes."""
    pe = DATAFLOWS[config.dataflow].ProcessingElement(config)
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "top.il").write_text(convert(pe, emit_src=False))
        find_tool("yosys").run(["-q", "-p", f"{SCRIPT} -top top"], folder)
        return Ecp5.count(read_primitives(folder / "stat.json"))


def row(dtype: str) -> Row:
    """A format's LUTs and flip-flops in each dataflow, which the manual must have too."""
    areas = (area(Config(rows=8, cols=8, dtype=dtype, dataflow=flow)) for flow in DATAFLOWS)
    cells = " | ".join(f"{n:,}" for each in areas for n in (each.luts, each.flip_flops))
    listed = f"| `{dtype}` | {cells} |" in PAGE.read_text("utf-8")
    return f"{dtype}: LUTs and flip-flops of ws, then os", cells, f"as in {PAGE.name}", listed


if __name__ == "__main__":
    sys.exit(show(list(map(row, FORMATS))))
