import pytest
from hypothesis import given
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler import Conv2d, Gemm
from systolica.compiler.cost.limit import conv_limit, gemm_limit


@pytest.mark.parametrize(
    ("conv", "limit"),
    [
        (Conv2d(1, 56, 56, 64, 64, kernel=3), 54 * 54 * 36 * 4),
        (Conv2d(2, 224, 224, 3, 64, kernel=7, stride=2), 2 * 109 * 109 * 10 * 4),
        (Conv2d(1, 56, 56, 64, 64, kernel=3, groups=64), 54 * 54 * 9 * 4),
        (Conv2d(1, 8, 8, 64, 64, kernel=3, groups=2), 36 * 2 * 18 * 2),
        (Conv2d(1, 1, 1, 512, 1000), (512 + 512_000) // 16),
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
    assert conv_limit(conv, sy.Config(rows=64, bus_bits=32)) == max(loads, products)
