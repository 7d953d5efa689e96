"""Every PE-cycle, against sums done on paper."""

import numpy as np
import pytest

import systolica as sy
from systolica.analysis.losses import WITHIN_TILES
from systolica_hw.spec.geometry import ceil_div

from ..traces import product

LEAN = {"transposer": False, "zero_points": False, "vector_lanes": 0, "bus_bits": 32}


def check_sums(analysis):
    """The account is whole, and a bubble loses every PE of its core under its cause."""
    config, counts = analysis.config, analysis.pe_cycles
    assert sum(counts.values()) == config.pes * analysis.cycles
    assert counts["useful"] == analysis.macs and min(counts.values()) >= 0
    core_pes = config.rows * config.cols
    busy = counts["useful"] + sum(counts[key] for key in WITHIN_TILES)
    assert busy == core_pes * analysis.engines["matrix"].busy
    for key in counts.keys() & analysis.breakdown.keys():
        assert counts[key] == core_pes * sum(core.breakdown[key] for core in analysis.cores)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(20, 5, 3), (20, 5, 1), (20, 2, 3), (9, 7, 4), (1, 11, 8), (1, 1, 1)]
)
def test_ragged_tiles_lose_rows_and_columns(record, tile, m, n, k):
    analysis = sy.analyze(record(program=tile(m, n, k), memory=sy.MemoryModel(stall=0.3))[0])
    check_sums(analysis)
    padded_k, padded_n = 3 * ceil_div(k, 3), 5 * ceil_div(n, 5)
    expected = 0, m * (padded_k - k) * padded_n, m * k * (padded_n - n)
    assert tuple(analysis.pe_cycles[key] for key in WITHIN_TILES) == expected


def test_a_full_tile_loses_one_crossing_to_fill_and_drain(record, tile):
    assert sy.analyze(record(program=tile(20, 5, 3))[0]).pe_cycles["fill_and_drain"] == 6 * 15


def test_the_headline_gives_depthwise_layers_only_their_own_share(model):
    analysis, _ = model
    check_sums(analysis)
    counts, bottleneck = analysis.pe_cycles, analysis.bottleneck
    assert counts["empty_rows"] and counts["depthwise"] == analysis.layers[1].pe_cycles["depthwise"]
    assert bottleneck.loss == "depthwise"
    assert bottleneck.share == counts["depthwise"] / (15 * analysis.cycles)
    assert f"depthwise tiles, at {bottleneck.share:.1%}" in bottleneck.sentence


def test_the_headline_of_a_full_array_still_names_its_largest_loss(record):
    bottleneck = sy.analyze(record((200, 20, 29))[0]).bottleneck
    assert (bottleneck.cause, bottleneck.loss) == ("computing", "empty_rows")
    assert "The largest loss is empty rows (short K)" in bottleneck.sentence


def test_several_cores_account_for_all_their_pes(uneven):
    check_sums(uneven[0])


@pytest.mark.parametrize(
    "keys",
    [
        {"dataflow": "os"},
        pytest.param({"cell_cols": 2, "adder_latency": 3}, marks=pytest.mark.slow),
        pytest.param({"retiming": 2, "multiplier_latency": 3}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_other_arrays_skew_their_vectors_otherwise(record, keys):
    def program(dev):
        with dev.measure():
            product(dev, 5, n=6, k=7)
        dev.conv2d(np.ones((1, 3, 3, 3), np.int8), np.ones((3, 2, 2, 1), np.int8), groups=3)

    config = sy.Config(rows=4, cols=4, rescale_lanes=0, **LEAN, **keys)
    how = {"backend": "cocotb-icarus", "memory": sy.MemoryModel(latency=2)}
    analysis = sy.analyze(record(program=program, config=config, **how)[0])
    check_sums(analysis)
    dense, depthwise = ([layer.pe_cycles[k] for k in WITHIN_TILES] for layer in analysis.layers)
    along_rows, steps = (5, 7) if config.dataflow == "os" else (7, 5)
    assert dense == [0, steps * (8 - along_rows) * 8, steps * along_rows * 2]
    assert depthwise[0] and depthwise[1:] == [0, 0]


@pytest.mark.parametrize("window", [(0, 330), (330, None), (330, 333), (330, 400)], ids=str)
def test_a_window_accounts_for_the_vectors_that_it_cuts(record, window):
    analysis = sy.analyze(record((60, 10, 9), window=window)[0])
    counts = analysis.pe_cycles
    assert analysis.macs == counts["useful"] > 0 and counts["cut_off"] <= 6 * 15
    assert sum(counts.values()) == 15 * analysis.cycles and min(counts.values()) >= 0
    assert not any(counts[key] for key in WITHIN_TILES)
