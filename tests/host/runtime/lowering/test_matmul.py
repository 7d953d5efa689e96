import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import systolica as sy


def on_chip(dev, array):
    tile = dev.scratchpad(array.shape, array.dtype)
    dev.stream.load(tile, dev.buffer(array))
    return tile


def finish(dev, program, c):
    """The sums in a tile, and the number of products that made them."""
    products = sum(isinstance(command, sy.Matmul) for command in program(dev))
    result = dev.empty(c.shape, np.int32)
    dev.stream.store(result, c)
    return result.numpy(), products


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    ("windows", "stride", "dilation", "commands"),
    [(True, 1, 1, 1), (True, 2, 2, 1), (False, 1, 1, 15), (False, 2, 2, 18)],
)
def test_a_convolution_walks_its_window(int8, program, windows, stride, dilation, commands, flat):
    dev = sy.Device(sy.Config(windows=windows), "model")
    x, w, span = int8(7, 8, 3), int8(3, 3, 3, 20), (2 * dilation + 1,) * 2
    key = np.s_[::stride, ::stride, :, ::dilation, ::dilation]
    a = on_chip(dev, x).windows(span, (0, 1))[key].transpose(0, 1, 3, 4, 2)
    c = dev.accumulator((*a.shape[:2], 20))
    dev.stream.matmul(c, a, on_chip(dev, w.reshape(27, 20) if flat else w))
    result, products = finish(dev, program, c)
    patches = sliding_window_view(x, span, (0, 1))[key].astype(np.int32)
    np.testing.assert_array_equal(result, np.einsum("hwcij,ijcn->hwn", patches, w))
    assert products == commands


@pytest.mark.parametrize(("windows", "commands"), [(True, 1), (False, 5)])
def test_a_may_be_transposed(int8, program, windows, commands):
    dev, a, b = sy.Device(sy.Config(windows=windows), "model"), int8(5, 4), int8(5, 3)
    c = dev.accumulator((4, 3))
    dev.stream.matmul(c, on_chip(dev, a).T, on_chip(dev, b))
    result, products = finish(dev, program, c)
    np.testing.assert_array_equal(result, a.T.astype(np.int32) @ b)
    assert products == commands


def test_strided_tiles_accumulate(dev, int8, program):
    a, b, start = int8(2, 3, 4, 6), int8(12, 5), int8(2, 4, 8, 5).astype(np.int32)
    c = dev.accumulator(start.shape)
    dev.stream.load(c, dev.buffer(start))
    dev.stream.matmul(c[:, 1:, 1:5], on_chip(dev, a), on_chip(dev, b)[::2], accumulate=True)
    start[:, 1:, 1:5] += a.astype(np.int32) @ b[::2]
    np.testing.assert_array_equal(finish(dev, program, c)[0], start)


@pytest.mark.parametrize(("m", "n", "k"), [(70_000, 1, 1), (1, 70_000, 1), (1, 1, 70_000)])
def test_a_size_beyond_its_field_is_split(int8, program, m, n, k):
    dev = sy.Device(sy.Config(cols=3, accumulator_kib=1024), "model")
    a, b, c = int8(m, k), int8(k, n), dev.accumulator((m, n))
    dev.stream.matmul(c, on_chip(dev, a), on_chip(dev, b))
    result, products = finish(dev, program, c)
    np.testing.assert_array_equal(result, a.astype(np.int32) @ b)
    assert products == 2


@pytest.mark.parametrize(("key", "commands"), [(np.s_[:], 1), (np.s_[:, ::2], 3)])
def test_b_may_lie_by_columns(dev, int8, program, key, commands):
    a, b, c = int8(4, 5, 6)[key], int8(20, 5, 6), dev.accumulator((4, 20))
    dev.stream.matmul(c, on_chip(dev, a), on_chip(dev, b)[key].transpose(1, 2, 0))
    result, products = finish(dev, program, c)
    np.testing.assert_array_equal(result, np.einsum("mij,nij->mn", a.astype(np.int32), b[key]))
    assert products == commands


def test_zero_points_come_from_the_command_or_a_table(dev, int8, program):
    a, b, zeros = int8(4, 6).view(np.uint8), int8(6, 20), int8(36).astype(np.int32)
    c, table = dev.accumulator((4, 20)), dev.channels(36).b_zero
    dev.stream.load(table, dev.buffer(zeros))
    tiles = c, on_chip(dev, a), on_chip(dev, b)
    dev.stream.matmul(*tiles, a_zero=200, b_zero=table[16:])
    dev.stream.matmul(*tiles, accumulate=True, b_zero=-5)
    a, b = a.astype(np.int32), b.astype(np.int32)
    expected = (a - 200) @ (b - zeros[16:]) + a @ (b + 5)
    np.testing.assert_array_equal(finish(dev, program, c)[0], expected)
    with pytest.raises(sy.InputError, match="20 consecutive entries from a multiple of cols"):
        dev.stream.matmul(*tiles, b_zero=table[1:21])
    with pytest.raises(sy.InputError, match="a_zero = -1 is not allowed"):
        dev.stream.matmul(*tiles, a_zero=-1)


def test_diagonal_weights_keep_channels_apart(dev, int8, program):
    a, b, c = int8(4, 3, 5), int8(3, 5, 5), dev.accumulator((4, 5))
    with dev.measure():
        dev.stream.matmul(c, on_chip(dev, a), on_chip(dev, b), diagonal=True)
    assert dev.last_run.macs == dev.last_run.counters["macs"] == a.size
    expected = np.einsum("mtc,tcc->mc", a.astype(np.int32), b)
    np.testing.assert_array_equal(finish(dev, program, c)[0], expected)
    with pytest.raises(sy.InputError, match="must be equal and at most 16, not 5 and 4"):
        dev.stream.matmul(c[:, :4], on_chip(dev, a), on_chip(dev, b)[..., :4], diagonal=True)
