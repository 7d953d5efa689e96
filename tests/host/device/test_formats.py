"""Every operator in every number format and dataflow, on the model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica_hw.spec.formats import FORMATS

OTHERS = [name for name in FORMATS if name != "int8"]


def small(dtype, dataflow="ws", **keys):
    sizes = {"rows": 4, "cols": 6, "scratchpad_kib": 1, "accumulator_kib": 1}
    return sy.Device(sy.Config(dtype=dtype, dataflow=dataflow, **sizes | keys), "model")


def exact(*shape):
    """Integers that every format holds, and whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-8, 8, shape)


@settings(max_examples=60)
@given(
    st.sampled_from(list(FORMATS)),
    st.sampled_from(["ws", "os"]),
    st.tuples(*[st.integers(1, 27)] * 3),
    st.sampled_from([((), ()), ((2,), ()), ((2, 1), (1, 2))]),
    st.sampled_from([{}, {}, {"unaligned": False, "transposer": False, "dma_padding": False}]),
    st.booleans(),
    st.booleans(),
)
def test_any_product_is_right(dtype, dataflow, sides, batches, keys, flip, biased):
    m, n, k = sides
    a, b, bias = exact(*batches[0], m, k), exact(*batches[1], n, k).mT, exact(n) * biased
    dev = small(dtype, dataflow, **keys)
    c = dev.matmul(a, b if flip else b.copy(), bias if biased else None)
    np.testing.assert_array_equal(c, a @ b + bias)
    assert c.dtype == FORMATS[dtype].sum_name


@settings(max_examples=50)
@given(
    st.data(),
    st.sampled_from(["int4", *FORMATS]),
    st.sampled_from(["ws", "os"]),
    st.sampled_from([True, True, False]),
)
def test_any_convolution_is_right(convolutions, convolve, data, dtype, dataflow, windows):
    conv = data.draw(convolutions)
    x = exact(conv.batch, conv.height, conv.width, conv.channels)
    w, bias = exact(conv.filters, *conv.kernel, conv.channels // conv.groups), exact(conv.filters)
    dev = small(dtype, dataflow, windows=windows, scratchpad_kib=4)
    y = dev.conv2d(x, w, conv.stride, conv.padding, conv.dilation, conv.groups, bias=bias)
    np.testing.assert_array_equal(y, convolve(conv, x, w) + bias)


def test_int16_sums_do_not_wrap():
    least = np.full(9, -32768)
    assert small("int16").matmul(least, least) == 9 * 2**30


def test_int4_takes_half_the_bytes():
    a, b = exact(16, 256), exact(256, 16)
    for dtype, operand_bytes in ("int4", 4096), ("int8", 8192), ("bfloat16", 16384):
        dev = sy.Device(sy.Config(dtype=dtype), "model")
        dev.matmul(a, b, schedule=sy.Schedule(sy.Gemm(16, 16, 256)))
        assert dev.last_run.bytes_read == operand_bytes + 64 * dev.last_run.commands


@pytest.mark.parametrize(
    ("dtype", "step"), [("bfloat16", 2**-7), ("float8_e4m3fn", 2**-3), ("float8_e5m2", 2**-2)]
)
def test_wider_floats_are_rounded_once_to_nearest_even(dtype, step):
    # The last is a tie only if it is first rounded to float32.
    values = 1 + np.array([[0.5], [1.5], [0.49], [0.5 + 2**-30]]) * step
    assert (small(dtype).matmul(values, [1]) == 1 + np.array([0, 2, 0, 1]) * step).all()


def test_infinities_and_nan_reach_the_device():
    c = small("float8_e5m2").matmul([[np.inf], [np.nan], [-57344.0]], [2])
    np.testing.assert_array_equal(c, [np.inf, np.nan, -114688])


@pytest.mark.parametrize(
    ("dtype", "value", "cause"),
    [
        ("int4", 8, r"a\[1, 0\] = 8 does not fit int4: it must be -8 to 7"),
        ("int16", -32769, r"a\[1, 0\] = -32769 does not fit int16"),
        ("int16", 0.5, "a must hold integers, not float64"),
        ("bfloat16", 3.4e38, r"a\[1, 0\] = 3.4e\+38 is too large"),
        ("float8_e4m3fn", 465.0, r"a\[1, 0\] = 465.0 is too large: .* up to 448"),
        ("float8_e4m3fn", np.inf, r"a\[1, 0\] = inf is too large"),
        ("float8_e5m2", 1j, "a must hold real numbers"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(dtype, value, cause):
    with pytest.raises(sy.InputError, match=cause):
        small(dtype).matmul([[1], [value]], [1])


@pytest.mark.parametrize("dtype", OTHERS)
def test_only_int8_has_zero_points_and_rescale(dtype):
    for keywords in {"a_zero": 1}, {"b_zero": [1, 2]}, {"rescale": sy.Rescale(1, 2)}:
        with pytest.raises(sy.InputError, match='dtype = "int8"'):
            small(dtype).matmul([[1]], [[1, 2]], **keywords)


def test_what_the_device_cannot_do_is_refused():
    with pytest.raises(sy.InputError, match="accumulator_loads = false"):
        small("int16", accumulator_loads=False).matmul([[1]], [[1]], bias=1)
    with pytest.raises(sy.InputError, match="transposer = false and int4"):
        small("int4", transposer=False).conv2d(exact(1, 2, 2, 2), exact(2, 1, 1, 2))
    odd = sy.Schedule(sy.Gemm(2, 2, 8)).split("k", 3)
    with pytest.raises(sy.ScheduleError, match="multiples of 2, not 3: each starts a byte"):
        small("int4").matmul(exact(2, 8), exact(8, 2), schedule=odd)


def test_an_empty_product_has_the_type_of_a_sum():
    dev, a, b = small("bfloat16"), np.zeros((2, 0)), np.zeros((0, 3))
    assert dev.matmul(a, b).dtype == np.float32
    np.testing.assert_array_equal(dev.matmul(a, b, bias=0.25), np.full((2, 3), 0.25))


def test_int4_views_are_read_and_written_by_the_nibble():
    dev, values = small("int4"), exact(3, 5)
    buffer = dev.buffer(values, "int4")
    buffer[1:, 1::3].write(-7)
    values[1:, 1::3] = -7
    np.testing.assert_array_equal(buffer.numpy().astype(int), values)
    np.testing.assert_array_equal(buffer.T[1:4].numpy().astype(int), values.T[1:4])
    assert buffer.packed().numpy()[0, 0] == values[0, 0] % 16 + values[0, 1] % 16 * 16


def test_int4_moves_in_whole_bytes():
    dev, values = small("int4"), exact(3, 5)
    source, tile, copy = (
        dev.buffer(values, "int4"),
        dev.scratchpad((5, 7)),
        dev.empty((5, 7), "int4"),
    )
    dev.stream.load(tile[:, :6], source[:, :4].pad([(1, 1), (2, 0)]), fill=-3)
    dev.stream.load(tile[:, 6:], source[0, 4:])
    dev.stream.store(copy, tile)
    padded = np.pad(values[:, :4], [(1, 1), (2, 0)], constant_values=-3)
    np.testing.assert_array_equal(copy.numpy().astype(int), np.c_[padded, [values[0, 4]] * 5])
    with pytest.raises(sy.InputError, match="other half would be overwritten"):
        dev.stream.load(tile[:3, :5], source)
    with pytest.raises(sy.InputError, match="start at a byte"):
        dev.stream.load(tile[:3, 1:5], source[:, :4])
    with pytest.raises(sy.InputError, match="start at a byte"):
        dev.stream.matmul(dev.accumulator((5, 2)), tile[:, 1:5], tile[:4, :2])


def test_a_long_store_is_cut_between_the_widest_rows():
    dev, a, b = (
        small("int16", cols=48, scratchpad_kib=8, accumulator_kib=80),
        exact(200, 2),
        exact(2, 48),
    )
    np.testing.assert_array_equal(
        dev.matmul(a, b, schedule=sy.Schedule(sy.Gemm(200, 48, 2))), a @ b
    )
