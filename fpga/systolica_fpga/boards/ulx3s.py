"""The ULX3S with an ECP5-85F, whose 32 MiB of SDRAM are the main memory."""

from amaranth_boards.ulx3s import ULX3S_85F_Platform

from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS

from ..board import Board, Programmer
from ..external_sdram import ExternalSdram
from ..floorplan import Region
from ..resources import Resources
from ..vendor import Ecp5

__all__ = ["BOARD"]

# The chip has rows of DSP blocks at Y10, Y34 and Y58, and of RAM blocks at Y22, Y46, Y70 and Y82.
# Each row has groups of four, which start at these X.
_GROUPS = 4, 13, 22, 31, 40, 49, 58, 69, 78, 87, 96, 105, 114


def _dsps(y: int) -> list[str]:
    return [f"X{x + place}/Y{y}/MULT18_{place}" for x in _GROUPS for place in (0, 1, 4, 5)]


def _rams(y: int) -> list[str]:
    return [f"X{x + 2 * place}/Y{y}/EBR{place}" for x in _GROUPS for place in range(4)]


def _column(y: int, third: int) -> list[str]:
    return _dsps(y)[1 + 16 * third :][:16]


# A column of PEs lies along a third of a row of DSP blocks, so the wide sums and weights go only
# to the next block. The narrow inputs wind from column to column: up from the scratchpad on the
# left, and down to the accumulator on the right.
_WIDE = (58, 0), (34, 0), (10, 0), (10, 1), (10, 2), (34, 2), (34, 1), (58, 1)
_NARROW = (34, 0), (10, 0), (10, 1), (34, 1)


def _floorplan(config: Config) -> list[Region]:
    narrow = config.cores * config.cols <= len(_NARROW) * config.cell_cols
    # A scratchpad whose lanes take one block each moves up to the accumulator.
    small = config.scratchpad_kib <= 64
    places = {"scratchpad": slice(16 if small else 0, 32), "accumulator": slice(34, None)}
    return [
        Region(
            "MULT18X18D",
            [site for column in (_NARROW if narrow else _WIDE) for site in _column(*column)],
            r"core(?P<core>\d+).*\.pe_(?P<row>\d+)_(?P<col>\d+)",
            order=("core", "col", "row"),
        ),
        # The zero points' terms are on their way from the scratchpad to the accumulator.
        Region("MULT18X18D", _column(58, 1), r"corrector\.by_[ab](?P<col>\d+)", ["col"]),
        Region("DP16KD", _rams(46)[24:32], r"b_zero.*lane(?P<lane>\d+)", ["lane"]),
        *(
            Region("DP16KD", _rams(y)[part], rf"{memory}.*bank{bank}_lane(?P<lane>\d+)", ["lane"])
            for memory, part in places.items()
            for bank, y in enumerate([70, 82])
        ),
        # The static placer would scatter whatever blocks were left to it.
        Region("MULT18X18D", _dsps(58)[44:] + [x for y in (58, 34, 10) for x in _dsps(y)[::-1]]),
        Region("DP16KD", [site for y in (46, 70, 82, 22) for site in _rams(y)[::-1]]),
    ]


BOARD = Board(
    name="ulx3s",
    platform=ULX3S_85F_Platform,
    family=Ecp5,
    capacity=Resources(luts=83640, flip_flops=83640, dsps=156, ram_blocks=208),
    # A word is taken half a cycle after the chip's edge, and a fast FPGA has it for only 7.5 ns.
    slowest_mhz=90,
    config=PRESETS["ulx3s"],
    clock_mhz=100,
    seed=1,
    # With every path at its shortest, LUTs of five to seven inputs would double the design.
    yosys_options=("-nowidelut",),
    nextpnr_options=("--placer", "static"),
    floorplan=_floorplan,
    # Undelayed, reads at 100 MHz have 3.7 ns to spare in a slow FPGA, but 1.1 ns in a fast one.
    memory=ExternalSdram(clock_delay_ns=1.3),
    # Left to its pull-down, GPIO0 makes a fitted ESP32 reboot the FPGA. From revision 3.1.6 it is
    # on the ball that earlier boards, and amaranth-boards, have as the ESP32's enable.
    held_high=(("esp32", "gpio0"), ("esp32", "en")),
    programmer=Programmer(
        ("openFPGALoader", "--board", "ulx3s"), "openFPGALoader (openfpgaloader in Debian)"
    ),
)
