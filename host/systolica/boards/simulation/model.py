"""The compiled board."""

import ctypes
import struct
import tempfile
from ctypes import c_bool, c_char_p, c_double, c_uint64, c_void_p
from dataclasses import astuple
from pathlib import Path

from systolica_sim.errors import SimulationError
from systolica_sim.verilator.compiler import Program, build
from systolica_sim.verilator.library import Prototypes, library_flags, load_library

from .design import TOP, Design
from .faults import SdramFaults

__all__ = ["HARNESS", "Model"]

HARNESS = Path(__file__).with_name("harness")

_FUNCTIONS: Prototypes = {
    "open": (c_void_p, [c_double, c_uint64, c_bool, c_char_p]),
    "damage": (None, [c_void_p, c_char_p]),
    "answered": (c_bool, [c_void_p]),
    "close": (None, [c_void_p]),
    "send": (None, [c_void_p, c_char_p, c_uint64, c_double]),
    "run": (c_uint64, [c_void_p, c_uint64, c_char_p]),
    "quiet_cycles": (c_uint64, [c_void_p]),
    "violation": (c_char_p, [c_void_p]),
}


class Model:
    """A design with a UART, and perhaps an SDRAM, on its pins. Its RAMs start as garbage."""

    def __init__(self, design: Design, seed: int) -> None:
        self._library = library = load_library(_compile(design), "systolica_board_", _FUNCTIONS)
        shape = struct.pack("5i", *astuple(design.chip))
        self._board = library.systolica_board_open(design.clock_hz, seed, design.reset, shape)

    @property
    def answered(self) -> bool:
        """Whether the board has spoken since the last byte that it was sent."""
        return bool(self._library.systolica_board_answered(self._board))

    def damage(self, faults: SdramFaults) -> None:
        """Give the SDRAM these faults, in place of any that it had."""
        self._library.systolica_board_damage(self._board, faults.pack())

    @property
    def quiet_cycles(self) -> int:
        """For how long no byte has been under way, in either direction."""
        return int(self._library.systolica_board_quiet_cycles(self._board))

    def send(self, data: bytes, baud: int) -> None:
        """Queue bytes for the board's pin, and set the rate of both directions."""
        self._library.systolica_board_send(self._board, data, len(data), baud)

    def run(self, cycles: int) -> bytes:
        """Let time pass, and return what the board has sent."""
        heard = ctypes.create_string_buffer(cycles)
        count = self._library.systolica_board_run(self._board, cycles, heard)
        if violation := self._library.systolica_board_violation(self._board):
            raise SimulationError(f"the SDRAM's rules were broken: {violation.decode()}")
        return heard.raw[:count]

    def close(self) -> None:
        """Free the model, which must not be used again."""
        self._library.systolica_board_close(self._board)


def _compile(design: Design) -> Path:
    program = Program(
        name="board.so",
        main=HARNESS / "board.cpp",
        verilator_flags=tuple(design.flags),
        compile_flags=("-DWITH_SDRAM",) if design.sdram else (),
        link_flags=library_flags(HARNESS),
    )
    with tempfile.TemporaryDirectory() as folder:
        verilog = Path(folder, f"{TOP}.v")
        verilog.write_text("\n".join(design.sources.values()), "utf-8")
        return build(program, verilog, TOP)
