import pytest
from hypothesis import given
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler.cost.limit import nominal_limit
from systolica.workloads import parse_workload
from systolica.workloads.gemm import GemmLayer, RandomOperand


@pytest.mark.parametrize(
    ("shape", "limit"),
    [("256x256x256", 65_536), ("1x256x256", 16 + 4096), ("256x256x1", 16_384), ("5x5x0", 0)],
)
def test_the_limit_is_that_of_the_array_the_loads_or_the_stores(shape, limit):
    assert parse_workload(shape).layers[1].limit(sy.Config()) == limit


@given(*[st.integers(1, 70)] * 3, st.sampled_from([32, 128, 512]))
def test_the_nominal_limit_counts_the_beats_that_each_row_touches(m, n, k, bus_bits):
    def beats(rows, size):
        spans = (range(row * size, (row + 1) * size) for row in range(rows))
        return sum(len({address * 8 // bus_bits for address in span}) for span in spans)

    layer = GemmLayer.random("any", m, n, k)
    tiles = len(range(0, k, 8)) * len(range(0, n, 32))
    expected = max(m * tiles, beats(m, k) + beats(k, n), beats(m, 4 * n))
    assert nominal_limit(layer.operator, sy.Config(rows=8, cols=32, bus_bits=bus_bits)) == expected


def test_a_batch_multiplies_the_limit():
    layer = GemmLayer("batch", RandomOperand((3, 256, 256)), RandomOperand((3, 256, 256)))
    assert layer.limit(sy.Config()) == 3 * 65_536


@pytest.mark.parametrize(
    ("shape", "keys", "limit"),
    [
        ("33x16x160", {"dataflow": "os", "bus_bits": 512}, 3 * 160),
        ("64x1x2", {"dataflow": "os", "bus_bits": 512}, 64),
        ("256x256x256", {"cores": 3}, 21_846),
        ("256x256x256", {"cores": 8}, 16_384),
        ("1x256x256", {"dtype": "bfloat16"}, 32 + 8192),
        ("1x512x64", {"dtype": "int4", "rows": 64, "cols": 64}, 2 + 1024),
        ("256x256x1", {"dtype": "int16"}, 32_768),
    ],
)
def test_the_limit_follows_the_dataflow_the_cores_and_the_format(shape, keys, limit):
    assert parse_workload(shape).layers[1].limit(sy.Config(**keys)) == limit
