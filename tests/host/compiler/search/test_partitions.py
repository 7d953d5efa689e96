import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler.schedule.plan import Plan

EIGHT = sy.Config(rows=8, cols=8)


def shares(schedule, config, *axes):
    regions = Plan(schedule, config).shares
    return [tuple(len(region[axis]) for axis in axes) for core in regions for region in core]


def chosen(operator, config, *axes):
    return shares(sy.default_schedule(operator, config), config, *axes)


@pytest.mark.parametrize(
    ("size", "multiple", "sizes"),
    [(10, 1, [3, 3, 2, 2]), (2, 1, [1, 1]), (70, 8, [24, 16, 16, 14]), (9, 8, [8, 1])],
)
def test_ragged_edges_are_spread_evenly(size, multiple, sizes):
    schedule = sy.Schedule(sy.Gemm(size, 1, 1)).bind("m", 4, multiple)
    assert shares(schedule, EIGHT.replace(cores=4), "m") == [(each,) for each in sizes]


def test_a_square_product_gets_a_square_grid_and_reads_each_byte_twice():
    gemm, config = sy.Gemm(256, 256, 256), EIGHT.replace(cores=4)
    assert chosen(gemm, config, "m", "n") == [(128, 128)] * 4
    cost = sy.predict(gemm, config)
    assert cost.bytes_read == 4 * 256 * 256 + 64 * cost.commands
    assert sy.predict(gemm, EIGHT).cycles / cost.cycles > 3.8
    assert 0.95 < cost.utilization < 1


def test_shares_follow_the_shape_and_the_dataflow():
    three = EIGHT.replace(cores=3)
    assert chosen(sy.Gemm(250, 250, 250), three, "m") == [(84,), (83,), (83,)]
    assert chosen(sy.Gemm(250, 32, 250), three.replace(dataflow="os"), "m") == [(88,), (88,), (74,)]
    assert chosen(sy.Gemm(16, 960, 256), three, "n") == [(320,)] * 3
    assert chosen(sy.Gemm(64, 64, 64, (6,), (6,)), three, "b0", "m", "n") == [(2, 64, 64)] * 3
    assert chosen(sy.Gemm(1, 1, 500), three, "k") == [(500,)]


def test_every_core_does_its_share_of_the_work(int8):
    config, a, b = EIGHT.replace(cores=4), int8(64, 40), int8(40, 64)
    dev = sy.Device(config, "model")
    np.testing.assert_array_equal(dev.matmul(a, b), a.astype(int) @ b)
    assert [core["macs"] for core in dev.last_run.core_counters] == [64 * 64 * 10] * 4
    assert dev.last_run.commands == sy.predict(sy.Gemm(64, 64, 40), config).commands


@pytest.mark.parametrize("shares", [None, 2, 5])
def test_every_core_has_the_bias_rescale_and_zero_points_of_its_columns(int8, shares):
    a, b, bias, zeros = int8(16, 8), int8(8, 40), int8(40).astype(int) * 99, int8(40)
    shifts = np.arange(40) % 4 + 8
    gemm = sy.Gemm(16, 40, 8, bias=True, rescale=True, column_zeros=True)
    schedule = shares and sy.Schedule(gemm).bind("n", shares).split("n", 8)
    dev = sy.Device(EIGHT.replace(cores=2), "model")
    c = dev.matmul(a, b, bias, sy.Rescale(1, shifts), b_zero=zeros, schedule=schedule)
    sums = a.astype(int) @ (b.astype(int) - zeros) + bias
    np.testing.assert_array_equal(c, np.clip(sums + (1 << shifts - 1) >> shifts, -128, 127))
    assert all(core["macs"] for core in dev.last_run.core_counters)


def test_a_core_keeps_only_what_its_share_needs(int8):
    config = EIGHT.replace(cores=2, scratchpad_kib=3)
    a, b = int8(8, 32), int8(32, 128)
    schedule = sy.Schedule(sy.Gemm(8, 128, 32)).split("n", 8).keep("b", "run").bind("n", 2)
    c = sy.Device(config, "model").matmul(a, b, schedule=schedule)
    np.testing.assert_array_equal(c, a.astype(int) @ b)
    with pytest.raises(sy.CapacityError):
        sy.predict(schedule, config.replace(cores=1))


def test_the_users_tiles_on_any_core_leave_less_room(int8):
    dev, a = sy.Device(EIGHT.replace(cores=2, scratchpad_kib=16), "model"), int8(64, 64)
    with dev.cores[1].scratchpad(15 * 1024):
        np.testing.assert_array_equal(dev.matmul(a, a), a.astype(int) @ a)


@settings(max_examples=25)
@given(st.data(), st.integers(2, 8), st.sampled_from(["int8", "int4"]))
def test_any_convolution_is_right_on_any_number_of_cores(
    convolutions, convolve, data, cores, dtype
):
    conv, random = data.draw(convolutions), np.random.default_rng(0)
    x = random.integers(-8, 8, (conv.batch, conv.height, conv.width, conv.channels))
    w = random.integers(-8, 8, (conv.filters, *conv.kernel, conv.channels // conv.groups))
    dev = sy.Device(sy.Config(rows=2, cols=2, cores=cores, dtype=dtype), "model")
    y = dev.conv2d(x, w, conv.stride, conv.padding, conv.dilation, conv.groups)
    np.testing.assert_array_equal(y, convolve(conv, x, w))
