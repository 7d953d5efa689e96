import ml_dtypes
import numpy as np
import pytest

import systolica as sy
from systolica.ops import Attention, Dense, MatMul, Reshape, Split

SMALL = sy.Config(rows=4, cols=4, scratchpad_kib=8, accumulator_kib=2, cores=2)


@pytest.mark.parametrize(
    ("a", "b", "transposed"),
    [((9, 20), (20, 7), False), ((3, 1, 5, 8), (2, 6, 8), True), ((20,), (2, 20, 3), False)],
)
@pytest.mark.parametrize("kind", [np.int8, np.uint8])
def test_a_product_of_two_activations_is_the_real_one_rounded(check_graph, a, b, transposed, kind):
    x, other = sy.Tensor("x", a, 0.02, 100, dtype=kind), sy.Tensor("other", b, 0.03, -4)
    node = MatMul("m", x, sy.Tensor.unshaped("y", 0.6, 5), other, transpose_other=transposed)
    left, right = (np.random.default_rng(0).integers(0, 128, t.shape) for t in node.inputs)
    real = x.dequantise(left) @ (
        other.dequantise(right).mT if transposed else other.dequantise(right)
    )
    assert abs(node.evaluate(left, right)[0] - np.clip(real / 0.6 + 5, -128, 127)).max() < 0.51
    for config in sy.Config(), SMALL:
        check_graph(sy.Graph.of(node), config)


def test_columns_may_have_scales_and_zero_points_of_their_own(check_graph):
    other = sy.Tensor("other", (20, 3), [0.01, 0.02, 0.05], [0, -9, 30], axis=1)
    node = MatMul("m", sy.Tensor("x", (9, 20), 0.02), sy.Tensor.unshaped("y", 0.4), other)
    check_graph(sy.Graph.of(node))


@pytest.mark.parametrize(
    ("dtype", "sums"), [("int8", "int32"), ("int4", "int32"), ("int16", "int64")]
)
def test_an_output_of_sums_is_exact(check_graph, dtype, sums):
    x, other = sy.Tensor("x", (9, 20), dtype=dtype), sy.Tensor("other", (20, 6), dtype=dtype)
    node = MatMul("m", x, sy.Tensor.unshaped("y", dtype=sums), other)
    check_graph(sy.Graph.of(node), sy.Config(dtype=dtype))


def test_floats_need_their_own_array():
    x = sy.Tensor("x", (2, 2), dtype=ml_dtypes.bfloat16)
    graph = sy.Graph.of(MatMul("m", x, sy.Tensor.unshaped("y", dtype=np.float32), x))
    with pytest.raises(sy.InputError, match='it needs dtype = "bfloat16"'):
        sy.compile(graph)
    with sy.Device(sy.Config(dtype="bfloat16"), "model") as dev:
        assert dev.load_model(graph)([[1.5, 0], [0, 2]]).tolist() == [[2.25, 0], [0, 4]]


def attention_block():
    x, weights = (
        sy.Tensor("x", (20, 16), 0.05),
        np.random.default_rng(0).integers(-99, 99, (48, 16)),
    )
    project = Dense("qkv", x, sy.Tensor("qkv", (1, 20, 48), 0.1), weights, 0.004)
    split = Split("split", project.output, [sy.Tensor.unshaped(name, 0.1) for name in "qkv"])
    q, k, v = split.outputs
    attend = Attention("attend", q, sy.Tensor.unshaped("mixed", 0.08), k, v, causal=True)
    flat = Reshape("flat", attend.output, sy.Tensor("flat", (20, 16), 0.08))
    scores = MatMul("scores", flat.output, sy.Tensor.unshaped("y", 2), x, transpose_other=True)
    return sy.Graph([x], [project, split, attend, flat, scores], [scores.output, v])


@pytest.mark.parametrize("config", [sy.Config(), SMALL], ids=str)
@pytest.mark.parametrize("fuse", [True, False])
def test_attention_is_an_operator_like_any_other(check_graph, config, fuse):
    check_graph(attention_block(), config, fuse=fuse)


def test_the_rtl_runs_attention_between_products(check_graph):
    check_graph(attention_block(), backend="verilator")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
@pytest.mark.parametrize(("axis", "sizes"), [(0, None), (1, (1, 4)), (-1, (5, 2))])
def test_a_split_has_several_outputs_of_any_type(check_graph, dtype, axis, sizes):
    outputs = [sy.Tensor.unshaped(name, dtype=dtype) for name in "ab"]
    check_graph(
        sy.Graph.of(Split("s", sy.Tensor("x", (4, 5, 7), dtype=dtype), outputs, axis, sizes))
    )
