"""What converters really write, and how little of it should cost a cycle."""

from dataclasses import replace

import numpy as np
import pytest

import systolica as sy

from ...tflite_models.builder import Builder, litert, parse_tflite
from ...tflite_models.zoo import inputs_for


def run(b, *outputs, within=0, config=None):
    """Compare a model with LiteRT, and return the kinds of the layers that have commands."""
    graph = parse_tflite(data := b.pack(*outputs))
    inputs = inputs_for(graph)
    with sy.Device(config, "model") as dev, dev.load_model(graph) as model:
        results = model(*inputs)
    results = results if outputs[1:] else [results]
    for result, wanted in zip(results, litert(data, *inputs), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert abs(result.astype(float) - wanted).max() <= within
    return [type(layer.node).__name__ for layer in model.last_layers if layer.commands]


def moved(b, kind, x, operand, shape):
    return b.operator(kind, [x, b.integers(operand)], b.like(x, shape))


def padded(b, x, width=1):
    n, h, w, c = b.shape(x)
    return moved(
        b, "PAD", x, [[0, 0], *[[width] * 2] * 2, [0, 0]], (n, h + 2 * width, w + 2 * width, c)
    )


def test_the_larger_of_an_operators_two_codes_counts():
    b = Builder()
    y = b.operator("MUL", [b.input(9, 9), b.input(9, 9)], b.tensor((9, 9)), "MulOptions")
    for field in "deprecatedBuiltinCode", "builtinCode":
        vars(b.model.operatorCodes[0]).update(
            {"deprecatedBuiltinCode": 18, "builtinCode": 18, field: 0}
        )
        assert run(b, y) == ["Mul"]


def test_a_one_dimensional_convolution_moves_nothing():
    b = Builder()
    line = moved(b, "EXPAND_DIMS", b.input(2, 30, 6), -3, (2, 1, 30, 6))
    assert run(b, b.reshape(b.conv(line, 8, (1, 5)), 2, 30, 8)) == ["Conv"]


def test_a_mean_follows_a_convolution():
    b = Builder()
    x = b.conv(b.input(1, 7, 7, 3), 40)
    assert run(b, b.operator("MEAN", [x, b.integers([1, 2])], b.tensor((), 0.02))) == [
        "Conv",
        "Mean",
    ]


def test_a_convolution_takes_over_its_padding():
    b = Builder()
    x = padded(b, b.input(1, 8, 8, 3))
    assert run(b, b.conv(x, 4, stride=(2, 2), padding="VALID")) == ["Conv"]


def test_only_the_lowest_value_is_padding_to_a_max_pool():
    for zero, kinds in (-128, ["MaxPool"]), (5, ["Pad", "MaxPool"]):
        b = Builder()
        assert (
            run(b, b.pool("MAX", padded(b, b.input(1, 8, 8, 3, zero=zero)), (3, 3), (2, 2)))
            == kinds
        )


def test_a_logistic_follows_a_dense_layer():
    b = Builder()
    y = b.operator("LOGISTIC", [b.dense(b.input(4, 30), 9)], b.tensor((), 1 / 256, -128))
    assert run(b, y, within=1) == ["Dense", "Lookup"]


def test_uint8_at_both_ends_costs_one_table_each():
    b = Builder()
    x = b.operator("QUANTIZE", [b.input(1, 5, 5, 3, kind="UINT8")], b.tensor((1, 5, 5, 3)))
    y = b.operator("QUANTIZE", [b.conv(x, 4)], b.tensor((), kind="UINT8"))
    assert run(b, y) == ["Lookup", "Conv", "Lookup"]


def test_arithmetic_with_numbers_is_one_table():
    b = Builder()
    x = b.operator("SUB", [b.input(30, 3), b.constant()], b.tensor(()))
    x = b.operator("MUL", [b.constant(1), x], b.tensor((), 0.3))
    assert len(run(b, b.operator("RELU6", [x], b.tensor(())))) == 1


def test_stale_shapes_and_a_reshape_to_another_scale_change_nothing():
    b = Builder()
    x = b.operator(
        "RESHAPE", [b.conv(b.input(1, 4, 4, 2), 3), b.integers([2, 24])], b.tensor((2, 24))
    )
    y = b.dense(x, 5)
    b.main.tensors[1].shape, b.main.tensors[y].shape = [1, 1, 1, 3], []
    assert run(b, y) == ["Conv", "Dense"]


def test_transpositions_cancel_or_move_into_weights():
    b = Builder()
    x = moved(b, "TRANSPOSE", b.conv(b.input(2, 4, 5, 3), 6), [0, 3, 1, 2], (2, 6, 4, 5))
    x = moved(
        b, "TRANSPOSE", b.operator("RELU", [x], b.like(x, b.shape(x))), [0, 2, 3, 1], (2, 4, 5, 6)
    )
    x = moved(b, "TRANSPOSE", b.conv(x, 7), [0, 3, 1, 2], (2, 7, 4, 5))
    assert run(b, b.dense(b.reshape(x, 2, 140), 3)) == ["Conv", "Lookup", "Conv", "Dense"]


@pytest.mark.parametrize("config", [sy.Config(), sy.Config(rows=4, cols=4, cores=2)], ids=str)
def test_splits_and_concatenations_are_their_neighbours_addresses(config):
    b = Builder()
    x = b.conv(b.input(1, 6, 6, 3), 16)
    halves = [b.like(x, (1, 6, 6, 8)) for _ in range(2)]
    b.operator("SPLIT", [b.integers(3), x], halves, "SplitOptions", numSplits=2)
    parts, joined = [b.conv(half, 5, (1, 1)) for half in halves], b.tensor((1, 6, 6, 10))
    for part in parts:
        b.main.tensors[part].quantization = b.main.tensors[joined].quantization
    b.operator("CONCATENATION", parts, joined, "ConcatenationOptions", axis=3)
    assert run(b, b.conv(joined, 4), config=config) == ["Conv"] * 4


def test_an_open_batch_follows_each_call(dev, tmp_path):
    b = Builder()
    y = b.dense(b.reshape(b.conv(b.input(1, 4, 4, 2), 3), -1, 48), 5)
    b.main.tensors[0].shapeSignature = [-1, 4, 4, 2]
    (path := tmp_path / "open.tflite").write_bytes(data := b.pack(y))
    model, x = dev.load_model(path), b.values((3, 4, 4, 2))
    one_by_one = np.concat([litert(data, each[None])[0] for each in x])
    for count in 3, 1:
        np.testing.assert_array_equal(model(x[:count]), one_by_one[:count])
    assert sy.compile(path, shapes=[(7, 4, 4, 2)]).outputs[0].tensor.shape == (7, 5)
    for refused in lambda: model(x[:, :3]), lambda: sy.compile(path, shapes=[(1, 3, 4, 2)]):
        with pytest.raises(sy.InputError, match=r"has shape \(1, 4, 4, 2\), not"):
            refused()


def test_an_input_or_a_repeated_tensor_may_be_an_output():
    b = Builder()
    x = b.input(3, 5)
    y = b.dense(x, 4)
    run(b, y, x, y)


@pytest.mark.parametrize("scale", [1e-3, 1e-5, 1e-9, 1e-35])
def test_an_output_too_fine_for_a_product_is_litert_s_though_a_graph_s_own_saturates(scale):
    b = Builder()
    inputs = [b.input(999, zero=0) for _ in range(2)]
    run(b, y := b.operator("MUL", inputs, b.tensor((), scale, 0)))
    (node,), left, right = parse_tflite(b.pack(y)).nodes, *b.values((2, 999))
    real = node.x.dequantise(left) * node.other.dequantise(right)
    (result,) = replace(node, wraps=False).evaluate(left, right)
    assert abs(result.astype(int) - node.output.quantise(real)).max() <= 1


def test_a_wide_constant_is_dequantised_by_its_scale():
    b = Builder()
    wide = b.tensor((1,), 0.001, 0, np.array([1500], np.int16), "INT16")
    x, gain = (
        b.operator("DEQUANTIZE", [each], b.plain(b.shape(each), "FLOAT32"))
        for each in (b.input(4, 16, scale=0.05), wide)
    )
    product = b.operator("MUL", [x, gain], b.plain((4, 16), "FLOAT32"), "MulOptions")
    y = b.operator("QUANTIZE", [product], b.tensor((4, 16), 0.1))
    assert run(b, y, within=1) == ["Lookup"]
