"""The Colorlight 5A-75B, revision 7.0: an ECP5-25F with 4 MiB of SDRAM, made to drive LED panels.

    systolica build examples/boards/colorlight.py -o out

Wire a 3.3 V USB serial adapter to J19: its TX to KEY+, and its RX to DATA_LED-. This has not run
on a physical board.
"""

from amaranth_boards.colorlight_5a75b_r7_0 import Colorlight_5A75B_R70Platform

import systolica as sy
from systolica.fpga import Board, Ecp5, ExternalSdram, Programmer, Resources, SdramChip

BOARD = Board(
    name="colorlight",
    platform=Colorlight_5A75B_R70Platform,
    family=Ecp5,
    capacity=Resources(luts=24288, flip_flops=24288, dsps=28, ram_blocks=56),
    # A small array with bias and rescale, for dense and convolutional layers.
    config=sy.load_config("ulx3s").replace(
        rows=4, cols=4, scratchpad_kib=32, accumulator_kib=16, addr_bits=22
    ),
    clock_mhz=75,
    slowest_mhz=70,
    yosys_options=("-nowidelut",),
    # Two chips of 16 Mbit lie side by side, with their byte masks tied low. At this clock their
    # data would be gone before it is sampled, so their clock is delayed.
    memory=ExternalSdram(
        chip=SdramChip(data_bits=32, bank_bits=1, row_bits=11, column_bits=8, byte_masks=False),
        clock_delay_ns=3,
    ),
    # The only LED's pin carries the serial port.
    led=None,
    programmer=Programmer(("openFPGALoader", "--cable", "ft232"), "openFPGALoader"),
)
