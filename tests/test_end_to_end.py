"""Products on the generated Verilog, through the public API, against NumPy."""

import numpy as np
import pytest

import systolica as sy

RAGGED = [(1, 1, 1), (37, 53, 71), (1, 256, 256), (300, 7, 1000)]
CONFIGS = [
    pytest.param(sy.Config(), id="16x16"),
    pytest.param(sy.Config(rows=3, cols=5), id="3x5"),
    pytest.param(sy.Config(rows=1, cols=1), id="1x1"),
    pytest.param("icebreaker", id="icebreaker"),
    *(
        pytest.param(sy.Config(**keys), id=name, marks=pytest.mark.slow)
        for name, keys in {
            "2x2": {"rows": 2, "cols": 2, "bus_bits": 32},
            "8x8": {"rows": 8, "cols": 8},
            "32x8": {"rows": 32, "cols": 8},
            "4x64": {"rows": 4, "cols": 64, "bus_bits": 32, "max_burst_beats": 4},
            "512-bit": {"rows": 6, "cols": 3, "bus_bits": 512, "max_burst_beats": 256},
            "least-memory": {"rows": 8, "cols": 8, "scratchpad_kib": 1, "accumulator_kib": 1},
        }.items()
    ),
]


def operands(m, n, k):
    random = np.random.default_rng([m, n, k])
    a, b = random.integers(-128, 128, (m, k)), random.integers(-128, 128, (k, n))
    a[0, 0], b[0, 0], a[-1, -1] = -128, -128, 127
    return a, b


def product(config, shape, **options):
    a, b = operands(*shape)
    with sy.Device(config, **options) as device:
        result = device.matmul(a, b)
        assert result.dtype == np.int32
        np.testing.assert_array_equal(result, a.astype(float) @ b.astype(float))
        return device.last_run


@pytest.mark.parametrize("stall", [0, 0.5])
@pytest.mark.parametrize("config", CONFIGS)
def test_ragged_products_are_exact(config, stall):
    for shape in RAGGED:
        run = product(config, shape, memory=sy.MemoryModel(stall=stall))
        assert run.counters.get("macs", run.macs) == run.macs == np.prod(shape)


def test_the_default_array_stays_full():
    overlapped = product(sy.Config(), (256, 256, 256))
    assert 65_536 < overlapped.cycles <= 69_000
    assert product(sy.Config(), (256, 256, 256), serial=True).cycles > 1.2 * overlapped.cycles


@pytest.mark.parametrize("m", [1, 2, 3])
def test_a_row_is_accumulated_again_before_its_last_sum_has_landed(m):
    run = product(sy.Config(rows=1, cols=1), (m, 1, 500))
    assert run.counters["matrix_busy"] == m * 500


def test_sums_wrap_as_int32_from_the_documented_k():
    with sy.Device() as device:
        for k, expected in (131_071, 2**31 - 2**14), (131_072, -(2**31)):
            extreme = np.full(k, -128)
            assert device.matmul(extreme, extreme) == expected


@pytest.mark.parametrize("double_round", [False, True])
def test_bias_and_rescale_follow_tosa(double_round):
    a, b = operands(19, 23, 40)
    random = np.random.default_rng(1)
    bias = random.integers(-50_000, 50_000, 23)
    multiplier, shift = random.integers(2**30, 2**31, 23), random.integers(36, 42, 23)
    rescale = sy.Rescale(
        multiplier, shift, zero_point=-7, clamp=(-100, 90), double_round=double_round
    )
    value = a @ b + bias
    scaled = (
        value * multiplier + (1 << shift - 1) + double_round * np.where(value < 0, -1, 1) * 2**30
    )
    with sy.Device(sy.Config(rows=3, cols=5)) as device:
        np.testing.assert_array_equal(device.matmul(a, b, bias=bias), value)
        result = device.matmul(a, b, bias=bias, rescale=rescale)
    assert result.dtype == np.int8
    np.testing.assert_array_equal(result, np.clip((scaled >> shift) - 7, -100, 90))
