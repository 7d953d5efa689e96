import pytest

from systolica_fpga.boards import find_board
from systolica_fpga.floorplan import Region, assign_sites
from systolica_hw.spec.config_file import PRESETS


def test_primitives_take_sites_in_the_order_of_their_numbers_and_overflow_to_later_regions():
    grid = Region("DSP", "abc", r"pe_(?P<row>\d+)_(?P<col>\d+)", order=("col", "row"))
    names = ["pe_10_0", "pe_0_1", "pe_2_0", "pe_2_1", "other", "too_many"]
    primitives = dict.fromkeys(names, "DSP") | {"pe_0_0": "LUT"}
    assert assign_sites([grid, Region("DSP", "cdde")], primitives) == {
        "pe_2_0": "a",
        "pe_10_0": "b",
        "pe_0_1": "c",
        "other": "d",
        "pe_2_1": "e",
    }


@pytest.mark.parametrize("preset", ["ulx3s", "ulx3s-networks"])
def test_the_ulx3s_has_a_site_for_every_block_that_fits(preset):
    board = find_board("ulx3s")
    regions = board.regions(PRESETS[preset])
    primitives = {f"dsp{n}": "MULT18X18D" for n in range(board.capacity.dsps)}
    primitives |= {f"ram{n}": "DP16KD" for n in range(board.capacity.ram_blocks)}
    assert len(set(assign_sites(regions, primitives).values())) == len(primitives)
