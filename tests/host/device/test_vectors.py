import numpy as np
import pytest

import systolica as sy

from ..tflite_models.builder import Builder, litert


@pytest.mark.parametrize("shapes", [[(70, 300)] * 2, [(3, 1, 5), (4, 1)], [(), (9,)]])
@pytest.mark.parametrize("scales", [(0.1, 0.07, 0.13), (0.001, 0.5, 0.25), (0.5, 0.5, 1)])
def test_add_equals_litert(dev, int8, shapes, scales):
    b, zeros, scales = Builder(), (-128, 17, 5), np.float32(scales).tolist()
    y = b.add(*(b.input(*s, scale=scales[i], zero=zeros[i]) for i, s in enumerate(shapes)))
    vars(b.main.tensors[y].quantization).update(scale=[scales[2]], zeroPoint=[zeros[2]])
    arrays = [np.asarray(int8(*shape)) for shape in shapes]
    np.testing.assert_array_equal(dev.add(*arrays, scales, zeros), *litert(b.pack(y), *arrays))


def test_add_saturates_by_default(dev):
    assert dev.add([100, -100, 3], [100, -100, 4]).tolist() == [127, -128, 7]
    assert dev.add([-5, 9], 1, clamp=(0, 6)).tolist() == [0, 6]


def test_pools_leave_padding_out(dev):
    x = np.reshape([[-1, -2, -7], [-4, -3, 4]], (1, 2, 3, 1))
    assert dev.max_pool(x, 2, padding=(0, (0, 1))).ravel().tolist() == [-1, 4]
    assert dev.average_pool(x, 2, padding=(0, (0, 1))).ravel().tolist() == [-3, -2]
    assert dev.average_pool(x, (1, 2), stride=1).ravel().tolist() == [-2, -5, -4, 1]


@pytest.mark.parametrize("count", [2, 3, 6, 49, 100])
def test_a_mean_is_exact_for_every_sum(dev, count):
    sums = np.arange(-128 * count, 127 * count + 1, 1 + count // 40)
    x = (sums + np.arange(count)[:, None]) // count
    expected = np.sign(sums) * ((abs(sums) + count // 2) // count)
    assert (dev.average_pool(x[None, None], (1, count)).ravel() == expected).all()


def test_row_operators_and_activations_are_near_the_real_values(dev, int8):
    x, gamma = int8(5, 40), np.linspace(0.5, 1.5, 40)
    real = x / 16
    powers, centred = np.exp(real), real - real.mean(1, keepdims=True)
    normed = gamma * centred / centred.std(1, keepdims=True) + 0.25
    results = (
        (dev.softmax(x, 1 / 16), 256 * powers / powers.sum(1, keepdims=True) - 128),
        (dev.layer_norm(x, gamma, 0.25, scale=1 / 16, out_zero=3), 32 * normed + 3),
        (dev.activation(x, "tanh", scale=1 / 16, out_scale=0.01), 100 * np.tanh(real)),
    )
    for result, expected in results:
        assert abs(result - np.clip(expected, -128, 127)).max() < 0.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda dev: dev.add([1.5], [1]), "'a' takes int8, not float64"),
        (lambda dev: dev.add([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda dev: dev.add([1], [1], scales=0.5), "three numbers"),
        (lambda dev: dev.add([1], [1], scales=(1, 0, 1)), "'b': scale"),
        (lambda dev: dev.layer_norm([1, 2], [1, 2, 3]), "gamma"),
        (lambda dev: dev.layer_norm([1, 2], scale=1e-200), "a larger scale"),
        (lambda dev: dev.layer_norm([1, 2], out_scale=1e-320), "its scale must be larger"),
        (lambda dev: dev.activation([1], "swoosh"), "gelu"),
        (lambda dev: dev.max_pool([[1]], 1), "NHWC"),
        (lambda dev: dev.max_pool([[[[1]]]], 2), "does not fit an image"),
        (lambda dev: dev.average_pool([[[[1]]]], 1, stride=0), "stride"),
    ],
)
def test_bad_arguments_are_refused(dev, call, message):
    with pytest.raises(sy.InputError, match=message):
        call(dev)
