"""All that a board of your own is described with, for `systolica build BOARD.py` and `build`."""

from systolica_fpga.board import Board, Programmer
from systolica_fpga.external_sdram import ExternalSdram
from systolica_fpga.floorplan import Region
from systolica_fpga.memory.on_chip import BlockRam
from systolica_fpga.memory.sdram import Sdram, SdramChip
from systolica_fpga.memory.spram import Spram
from systolica_fpga.resources import Resources
from systolica_fpga.vendor import Ecp5, Ice40

__all__ = [
    "BlockRam",
    "Board",
    "Ecp5",
    "ExternalSdram",
    "Ice40",
    "Programmer",
    "Region",
    "Resources",
    "Sdram",
    "SdramChip",
    "Spram",
]
