"""The default design's logic in transistors, block by block, and its memory in bits.

Yosys maps each module of the generated Verilog to two-input NAND and NOR gates, inverters and plain
flip-flops. Memories that are written stay memories.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from targets import show

from systolica_fpga.flow.tools import find_tool
from systolica_hw.export.verilog import generate_verilog
from systolica_hw.spec.config import Config

TOP = "systolica"
TRANSISTORS = {"$_NOT_": 2, "$_NAND_": 4, "$_NOR_": 4, "$_DFF_P_": 16}
MAPPING = ("strash", "balance", "rewrite", "amap -m")
STEPS = (
    *("read_verilog top.v", f"synth -top {TOP} -run :fine", "opt -fast -full"),
    *("memory_map -rom-only", "opt -full", "techmap", "opt -fast", "dffunmap"),
    *("abc -g cmos2 -script mapping.abc", "opt_clean", "memory_unpack"),
    "tee -q -o statistics.json stat -json",
)
BLOCK = re.compile(rf"{TOP}__accelerator__(?:core0__)?(?!core0)([a-z]+)|{TOP}_(pe)")


def synthesise(config: Config) -> dict[str, Any]:
    """Yosys's statistics of each module, by its name."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "top.v").write_text(generate_verilog(config, TOP))
        (folder / "mapping.abc").write_text("\n".join(MAPPING) + "\n")
        find_tool("yosys").run(["-q", "-p", "; ".join(STEPS)], folder)
        found = json.loads((folder / "statistics.json").read_text())["modules"]
    return {name.removeprefix("\\"): statistics for name, statistics in found.items()}


def count(modules: dict[str, Any], name: str, block: str = "glue") -> tuple[Counter[str], int]:
    """Each block's transistors in and under a module, and the bits of memory there."""
    if own := BLOCK.match(name):
        block = own[1] or own[2]
    logic, bits = Counter[str](), modules[name]["num_memory_bits"]
    for kind, copies in modules[name]["num_cells_by_type"].items():
        if kind in modules:
            inner, inner_bits = count(modules, kind, block)
            logic.update({part: copies * each for part, each in inner.items()})
            bits += copies * inner_bits
        elif not kind.startswith(("$mem", "$scopeinfo")):
            logic[block] += copies * TRANSISTORS[kind]
    return logic, bits


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    logic, bits = count(synthesise(Config()), TOP)
    total = logic.total()
    return show(
        [
            *((part, f"{each:,}", "none", True) for part, each in logic.most_common()),
            ("transistors of logic", f"{total:,}", "at most 4.0 million", total <= 4_000_000),
            ("bits of memory", f"{bits:,}", "at most 3.05 million", bits <= 3_050_000),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
