"""An SoC in Verilator. Firmware is loaded when it starts, so one build serves every model.

LiteX's own simulator would need libevent and json-c, and is compiled anew for each run.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from litex.soc.integration.builder import Builder

from systolica_hw.support import progress
from systolica_sim.process import run
from systolica_sim.verilator.compiler import Program, build

__all__ = ["Simulator"]

_TOP = "soc"
_PROGRAM = Program("soc", Path(__file__).parent / "harness" / "main.cpp")


class Simulator:
    """Has LiteX write an SoC's Verilog and headers into a folder, without a BIOS."""

    def __init__(self, soc: Any, folder: Path) -> None:
        builder = Builder(soc, output_dir=str(folder), compile_software=False)
        self.include = Path(builder.include_dir)
        """Where firmware finds the generated headers."""
        self._verilog = Path(builder.gateware_dir, f"{_TOP}.v")
        self._word_bytes = soc.bus.data_width // 8

        # LiteX has the Verilog read a memory from a file only if it has some contents.
        soc.rom.mem.init = [0]
        with progress.task("Elaborating the SoC"):
            builder.build(build=False, run=False)
            fragment = soc.get_fragment()
            soc.platform.finalize(fragment)
            top = soc.platform.get_verilog(fragment, name=_TOP, regular_comb=False)
        for name, contents in top.data_files.items():
            self._verilog.with_name(name).write_text(contents)
        self._rom = self._verilog.with_name(f"{_TOP}_{top.ns.get_name(soc.rom.mem)}.init")
        # LiteX's comments hold the time, which would defeat the cache.
        text = re.sub(r"(?m)^//.*\n", "", top.main_source)
        parts = (Path(path).read_text() for path, *_ in soc.platform.sources)
        self._verilog.write_text("\n".join([text, *parts]))

    def run(self, image: bytes, max_cycles: int) -> str:
        """Boot from a ROM's image, and return the console's text."""
        binary, size = build(_PROGRAM, self._verilog, _TOP), self._word_bytes
        words = np.frombuffer(image + bytes(-len(image) % size), f"<u{size}")
        self._rom.write_text("".join(f"{word:x}\n" for word in words.tolist()))
        with progress.task("Simulating the SoC"):
            return run("simulating the SoC", [binary, str(max_cycles)], cwd=self._rom.parent)
