import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.model.arithmetic import rescale


def operands(conv, dtype=np.int8):
    random = np.random.default_rng(0)
    x = conv.batch, conv.height, conv.width, conv.channels
    w = conv.filters, *conv.kernel, conv.channels // conv.groups
    return (random.integers(0, 256, shape, np.uint8).view(dtype) for shape in (x, w))


def run(dev, conv, x, w, **arguments):
    return dev.conv2d(x, w, conv.stride, conv.padding, conv.dilation, conv.groups, **arguments)


@settings(max_examples=60)
@given(st.data())
def test_any_convolution_is_exact_or_refused(configs, convolutions, convolve, data):
    config, conv = data.draw(configs), data.draw(convolutions)
    dev, (x, w) = sy.Device(config, "model"), operands(conv)
    if config.alignment > 1 or (np.any(conv.padding) and not config.dma_padding):
        with pytest.raises(sy.InputError, match=r"(unaligned|dma_padding) = false"):
            run(dev, conv, x, w)
        return
    np.testing.assert_array_equal(run(dev, conv, x, w), convolve(conv, x, w), strict=True)
    assert dev.last_run.macs == dev.last_run.counters["macs"] == conv.macs


@pytest.mark.parametrize("config", [sy.Config(), sy.Config(rows=3, cols=5)], ids=repr)
@pytest.mark.parametrize(
    "conv",
    [
        sy.Conv2d(1, 12, 11, 3, 20, (5, 4), 2, ((2, 1), (0, 3))),
        sy.Conv2d(2, 6, 6, 20, 18, 3, padding=2, dilation=2, groups=2),
        sy.Conv2d(1, 7, 6, 21, 21, 3, (2, 1), 1, groups=21),
    ],
    ids=["shallow", "grouped", "depthwise"],
)
def test_quantised_layers_are_exact_on_the_rtl(convolve, config, conv):
    x, w = operands(conv, np.uint8)
    w_zero, bias, multiplier = np.arange(conv.filters) * [[3], [-70], [999]] + [[90], [0], [2**30]]
    scale = sy.Rescale(multiplier, 41, zero_point=-7)
    with sy.Device(config) as dev:
        y = run(dev, conv, x, w, x_zero=131, w_zero=w_zero, bias=bias, rescale=scale)
    sums = convolve(conv, x.astype(int) - 131, w - w_zero[:, None, None, None])
    np.testing.assert_array_equal(y, rescale(sums + bias, multiplier, 41, zero_point=-7))


@pytest.mark.parametrize(
    ("padding", "shape"), [(1, (6, 6)), ((0, 2), (4, 8)), ([[1, 0], np.array([2, 3])], (5, 9))]
)
def test_padding_takes_three_forms(dev, int8, padding, shape):
    assert dev.conv2d(int8(1, 4, 4, 2), int8(3, 1, 1, 2), padding=padding).shape == (1, *shape, 3)


def test_no_window_is_spelt_out_in_main_memory(dev):
    conv = sy.Conv2d(1, 24, 24, 32, 32, 3)
    x, w = operands(conv)
    run(dev, conv, x, w)
    assert dev.last_run.bytes_read < x.nbytes * 9 / 2


def test_a_shallow_layer_packs_whole_filter_rows_into_the_array():
    # A row of 7 taps × 3 channels takes two tiles of 16, rather than seven.
    assert sy.predict(sy.Conv2d(1, 224, 224, 3, 64, 7, 2)).utilization > 0.98 * 21 / 32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones((4, 4, 2), int)}, r"x has shape \(4, 4, 2\): it must be NHWC"),
        ({"w": np.ones((0, 1, 1, 2), int)}, "OHWI, with no empty axis"),
        ({"w": np.ones((4, 3, 3, 1), int)}, "w has 1 channels, .* x has 2"),
        ({"w": np.ones((4, 3, 3, 2))}, "w must hold integers, not float64"),
        ({"groups": 4}, "groups = 4 does not divide the 2 channels"),
        ({"stride": 0}, "stride = 0 is not allowed"),
        ({"stride": (1, 1, 1)}, "must be an integer or a pair"),
        ({"padding": "same"}, "padding = 'same' is not allowed"),
        ({"padding": -1}, "padding = -1 is not allowed"),
        ({"dilation": 2}, "a window of 5×5 does not fit an image of 4×4"),
        ({"x_zero": 200}, "x_zero = 200 is not allowed"),
        ({"w_zero": [1, 2]}, r"w_zero has shape \(2,\): .* 4 columns"),
        ({"padding": 10**5}, "bytes of main memory"),
    ],
)
def test_bad_input_is_refused_with_its_cause(dev, arguments, message):
    fine = {"x": np.ones((1, 4, 4, 2), int), "w": np.ones((4, 3, 3, 2), int)}
    with pytest.raises(sy.InputError, match=message):
        dev.conv2d(**fine | arguments)
