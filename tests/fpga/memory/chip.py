"""The board simulation's SDRAM model, driven from Python."""

import ctypes
import weakref
from dataclasses import astuple
from pathlib import Path

from systolica.boards.simulation.model import HARNESS
from systolica_fpga.memory.sdram import SdramChip
from systolica_hw.support.cache import cached, digest
from systolica_sim.toolchain import VERILATOR, find, verilator_compiler

PINS = ("cke", "cs", "ras", "cas", "we", "ba", "a", "dqm", "dq_o", "dq_oe")


def chip_library():
    source, tools = Path(__file__).with_suffix(".cpp"), find(VERILATOR)
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", f"-I{HARNESS}", "-o", "chip.so"]

    def build(folder):
        tools.run("compiling the SDRAM model", [verilator_compiler(tools), *flags, source], folder)

    key = digest(source.read_bytes(), (HARNESS / "sdram.h").read_bytes())
    return str(cached("sdram", key, build) / "chip.so")


class Chip:
    def __init__(self, library, clock_hz, chip=None):
        self._library = library = ctypes.CDLL(library)
        library.chip_open.restype, library.chip_violation.restype = ctypes.c_void_p, ctypes.c_char_p
        library.chip_edges.restype = ctypes.c_uint32
        shape = (ctypes.c_int32 * 5)(*astuple(chip or SdramChip()))
        self._chip = ctypes.c_void_p(library.chip_open(ctypes.c_double(clock_hz), shape))
        weakref.finalize(self, library.chip_close, self._chip)

    def edge(self, count=1, **pins):
        """Hold the pins for some edges, and return what the data pins hold at the next."""
        values = (ctypes.c_uint32 * len(PINS))(*(pins.get(name, 0) for name in PINS))
        return self._library.chip_edges(self._chip, values, count)

    @property
    def violation(self):
        return (self._library.chip_violation(self._chip) or b"").decode()
