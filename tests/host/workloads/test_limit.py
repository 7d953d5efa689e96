import pytest
from hypothesis import given
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler import Conv2d, Gemm
from systolica.compiler.cost.limit import conv_limit, gemm_limit, nominal_limit
from systolica.workloads import estimate_workload, parse_workload, run_workload

from ..tflite_models.zoo import graph_of


@pytest.mark.parametrize(
    ("conv", "limit"),
    [
        (Conv2d(1, 56, 56, 64, 64, kernel=3), 54 * 54 * 36 * 4),
        (Conv2d(2, 224, 224, 3, 64, kernel=7, stride=2), 2 * 109 * 109 * 10 * 4),
        (Conv2d(1, 56, 56, 64, 64, kernel=3, groups=64), 54 * 54 * 4 * 4),
        (Conv2d(1, 56, 56, 64, 64, kernel=3, groups=64, column_zeros=True), 54 * 54 * 9 * 4),
        (Conv2d(1, 8, 8, 64, 64, kernel=3, groups=2), 36 * 2 * 18 * 2),
        (Conv2d(1, 1, 1, 512, 1000), 512 * 63),
        (Conv2d(1, 40, 40, 512, 1), 1600 * 512 // 16 + 32),
        (Conv2d(1, 10, 10, 3, 64), 100 * 64 * 4 // 16),
    ],
)
def test_the_limit_is_that_of_the_array_the_loads_or_the_stores(conv, limit):
    assert conv_limit(conv, sy.Config()) == limit


@given(*[st.integers(1, 20)] * 3)
def test_a_pointwise_convolution_of_whole_beats_has_its_gemms_limit(m, n, k):
    conv, gemm = Conv2d(1, m, 1, 16 * k, 16 * n), Gemm(m, 16 * n, 16 * k)
    assert conv_limit(conv, sy.Config()) == gemm_limit(gemm, sy.Config())


@given(st.integers(4, 20), st.integers(1, 4), st.integers(1, 5), *[st.integers(0, 3)] * 2)
def test_only_pixels_within_a_window_count_and_each_once(size, kernel, stride, before, after):
    padding = (before, after), (0, 0)
    conv = Conv2d(1, size, 1, 64, 1, kernel=(kernel, 1), stride=stride, padding=padding)
    starts = range(-before, size + after - kernel + 1, stride)
    rows = {start + tap for start in starts for tap in range(kernel)} & set(range(size))
    loads, products = (len(rows) + kernel) * 16, len(starts) * kernel
    assert nominal_limit(conv, sy.Config(rows=64, bus_bits=32)) == max(loads, products)


def test_weights_enter_the_array_a_row_a_cycle():
    config = sy.Config(rows=64, cols=16, bus_bits=512)
    total = estimate_workload(parse_workload("1x4096x4096"), config).total
    assert total.limit == 4096 * 256 <= total.cycles < 1.01 * total.limit
    assert nominal_limit(Gemm(1, 4096, 4096), config) == 64 + 4096 * 64


def test_products_that_share_weights_need_them_only_once():
    config = sy.Config(bus_bits=512)
    assert gemm_limit(Gemm(1, 64, 64, a_batch=(8,), b_batch=(1,)), config) == 64 * 4
    assert gemm_limit(Gemm(1, 64, 64, a_batch=(8,), b_batch=(8,)), config) == 8 * 64 * 4


def test_short_rows_share_their_beats():
    assert estimate_workload(parse_workload("4x2x500000")).total.limit == 500_000
    assert gemm_limit(Gemm(4000, 1, 1), sy.Config(rows=1, cols=1, cores=8)) == 4000 * 4 // 16


@pytest.mark.parametrize("shape", ["4x2x5000", "3000x1x1", "1x700x3", "1x1x4000", "900x3x2"])
def test_no_run_beats_its_limit(shape):
    total = run_workload(parse_workload(shape), sy.Config(rows=3, cols=5)).total
    assert total.limit <= total.cycles


@pytest.mark.parametrize("bandwidth", [0.1, 1, 1000])
def test_a_models_limit_holds_its_traffic_at_the_bandwidth(bandwidth):
    graph = graph_of("dense")
    free = estimate_workload(graph).total
    total = estimate_workload(graph, memory=sy.MemoryModel(bandwidth=bandwidth)).total
    moving = (total.bytes_read + total.bytes_written) / bandwidth
    assert max(free.limit, moving - 1) <= total.limit <= min(free.limit + moving, total.cycles)
