"""The kernels that work along rows, and table lookup, on buffers and on tiles."""

import math

import numpy as np
import pytest

import systolica as sy
from systolica.ops import Activation, LayerNorm, Softmax, Split
from systolica.ops.layer_norm import Norm

DEFAULT = sy.Config()
SMALL = DEFAULT.replace(rows=3, cols=5, scratchpad_kib=2, accumulator_kib=1)
CASES = [
    *((DEFAULT, shape) for shape in [(1,), (3, 5, 7), (300, 40), (2, 1001), (2, 30_000)]),
    *((SMALL, shape) for shape in [(9, 10), (2, 700)]),
]


def run(config, kind, x, numbers, result_numbers, *options):
    """The device's result, which must equal the reference."""
    tensors = sy.Tensor("x", x.shape, *numbers), sy.Tensor("y", x.shape, *result_numbers)
    node = kind("node", *tensors, *options)
    with sy.Device(config, "model") as dev:
        result = dev.load_model(sy.Graph.of(node))(x)
    assert np.array_equal(result, *node.evaluate(x))
    return result


def check_softmax(config, x, scale):
    result = run(config, Softmax, x, (scale, 0), (1 / 256, -128))
    powers = np.exp((x - x.max(-1, keepdims=True).astype(float)) * scale)
    real = np.minimum(256 * powers / powers.sum(-1, keepdims=True) - 128, 127)
    assert abs(result - real).max() < 0.6


def check_layer_norm(config, x, epsilon=0.004):
    random = np.random.default_rng(1)
    gamma, beta = random.normal(0, 30, x.shape[-1]), random.normal(0, 10, x.shape[-1])
    result = run(config, LayerNorm, x, (1, 0), (1, 0), gamma, beta, epsilon)
    units = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon + 1e-30)
    assert abs(result - np.clip(units * gamma + beta, -128, 127)).max() < 0.6


@pytest.mark.parametrize(("config", "shape"), CASES)
def test_softmax_is_the_real_one_rounded(config, shape, int8):
    check_softmax(config, int8(*shape), 0.2)


@pytest.mark.parametrize("scale", [1e-30, 0.001, 3, 1e30])
def test_softmax_takes_any_scale(scale, int8):
    check_softmax(DEFAULT, int8(20, 12), scale)


@pytest.mark.parametrize("length", [256, 257, 30_000])
def test_softmax_counts_many_small_terms(length):
    x = np.repeat(np.arange(-128, 128, 16, dtype=np.int8)[:, None], length, axis=1)
    x[:, -1] = 127
    check_softmax(DEFAULT, x, 0.07)


@pytest.mark.parametrize(("config", "shape"), CASES)
def test_layer_norm_is_the_real_one_rounded(config, shape, int8):
    check_layer_norm(config, int8(*shape))


@pytest.mark.parametrize("epsilon", [0, 0.004, 5000])
@pytest.mark.parametrize("length", [2, 64, 767])
def test_layer_norm_of_the_flattest_and_the_widest_rows(length, epsilon):
    x = np.repeat(np.array([[-128], [127], [100], [100], [127]], np.int8), length, axis=1)
    x[2, 0], x[3, ::3], x[4, ::2] = 101, 99, -128
    check_layer_norm(DEFAULT, x, epsilon)


@pytest.mark.parametrize(
    ("length", "gamma", "epsilon", "message"),
    [
        (2**17, 1, 0, "does not fit int32"),
        (64, 1, 1e9, "a smaller epsilon"),
        (64, 1e7, 0, "its scale must be larger"),
    ],
)
def test_layer_norm_refuses_what_would_overflow(length, gamma, epsilon, message):
    with pytest.raises(sy.InputError, match=message):
        Norm.of(np.full(length, gamma), np.zeros(length), epsilon)


def test_kernels_chain_on_strided_tiles(check_graph):
    x, wide = (sy.Tensor(name, (4, 6, 23), 0.02) for name in ("x", "wide"))
    relu = Activation("relu", x, wide, "relu")
    split = Split("split", wide, [sy.Tensor.unshaped(name, 0.02) for name in "ab"], sizes=(3, 20))
    a, b = split.outputs
    norm = LayerNorm("norm", b, sy.Tensor.unshaped("normed", 0.03))
    tanh = Activation("tanh", b, sy.Tensor.unshaped("tanh", 0.01), "tanh")
    softmax = Softmax("softmax", a, sy.Tensor.unshaped("y", 1 / 256, -128))
    readers = [norm, tanh, softmax]
    graph = sy.Graph([x], [relu, split, *readers], [node.output for node in readers])
    assert [layer.bytes_written for layer in check_graph(graph).last_layers[:2]] == [0, 0]


@pytest.mark.parametrize(
    ("function", "real"),
    [
        ("gelu", lambda x: x * math.erfc(-x / 2**0.5) / 2),
        ("relu", lambda x: max(x, 0)),
        ("sigmoid", lambda x: 1 / (1 + math.exp(-x))),
        ("silu", lambda x: x / (1 + math.exp(-x))),
        (np.square, lambda x: x * x),
    ],
)
def test_an_activation_is_the_real_one_rounded(function, real, int8):
    x = int8(3, 1000)
    result = run(SMALL, Activation, x, (0.04, -9), (0.02, -100), function)
    wanted = np.vectorize(real, [float])(0.04 * (x + 9.0)) / 0.02 - 100
    assert abs(result - wanted.clip(-128, 127)).max() < 0.501


@pytest.mark.parametrize(
    ("function", "message"),
    [("swish", "it must be gelu, relu"), (np.sqrt, "NaN at -128"), (np.sum, r"gives shape \(\)")],
)
def test_a_bad_activation_is_refused(function, message):
    with pytest.raises(sy.InputError, match=message):
        Activation("a", sy.Tensor("x", (1,)), sy.Tensor("y", (1,)), function)
