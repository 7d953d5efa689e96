"""Cross-compiling firmware, with LiteX's start-up code and its dispatch of interrupts."""

import inspect
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from litex.soc.cores.cpu import CPU_GCC_TRIPLE_RISCV32
from litex.soc.integration.builder import soc_directory

from systolica_hw.support import progress
from systolica_sim.errors import MissingToolError
from systolica_sim.process import run

__all__ = ["Compiler"]

_SUPPORT = Path(__file__).parent / "firmware"
_FLAGS = "-std=gnu99", "-O2", "-Wall", "-ffreestanding", "-nostdlib", "-Wl,--build-id=none"


class Compiler:
    """A GCC for RISC-V, under any of the names that LiteX knows."""

    def __init__(self) -> None:
        found = [each for each in CPU_GCC_TRIPLE_RISCV32 if shutil.which(f"{each}-gcc")]
        if not found:
            raise MissingToolError(
                "the firmware needs GCC for RISC-V, and riscv64-unknown-elf-gcc is not on PATH. "
                "On Debian or Ubuntu, run: sudo apt install gcc-riscv64-unknown-elf"
            )
        self._gcc, self._objcopy = f"{found[0]}-gcc", f"{found[0]}-objcopy"

    def link(self, cpu: Any, include: Path, sources: Sequence[Path], elf: Path) -> bytes:
        """Write `elf`, and return the ROM's image. `include` holds the SoC's `generated` folder."""
        software, core = Path(soc_directory, "software"), Path(inspect.getfile(type(cpu))).parent
        folders = _SUPPORT / "libc", software / "include", software, include, core
        flags = [*_FLAGS, *cpu.gcc_flags.split(), *(f"-I{each}" for each in folders)]
        flags += f"-L{include}", f"-T{_SUPPORT / 'firmware.ld'}"
        support = core / "crt0.S", software / "libbase" / "isr.c", _SUPPORT / "libc" / "libc.c"
        image = elf.with_suffix(".bin")
        with progress.task("Compiling the firmware"):
            run("compiling the firmware", [self._gcc, *flags, *support, *sources, "-o", elf])
            run("extracting the ROM's image", [self._objcopy, "-O", "binary", elf, image])
        return image.read_bytes()
