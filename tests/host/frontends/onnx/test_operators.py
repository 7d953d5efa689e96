"""Each operator against ONNX Runtime, on seeded random shapes, scales and options.

A case gives real results, which are then rounded. ONNX Runtime computes them in floats, so ours may
be one step away.
"""

import numpy as np
import onnx
import pytest

import systolica as sy
from systolica.frontends.onnx.elementwise import UNARY
from systolica.frontends.onnx.source import CONVERTERS

from ...onnx_models.builder import FLOAT, Builder, quantise, runtime
from ...tflite_models.zoo import inputs_for
from ..tflite.test_operators import CONFIGS, coin, pick, sizes

CASES = {}


def case(*kinds):
    def enter(make):
        CASES.update({(kind, make.__name__): make for kind in kinds})
        return make

    return enter


def tensor(b, least=1, most=4):
    """An input, half of the time with its axes lying in another order. Also its shape."""
    shape = sizes(b, least, most)
    if coin(b):
        return b.input(*shape), shape
    order = b.random.permutation(len(shape)).tolist()
    return b.node("Transpose", b.input(*shape), perm=order), [shape[axis] for axis in order]


def any_axis(b, shape, more=0):
    return pick(b, -len(shape) - more, len(shape) + more - 1)


def window(b, count, *, dilated):
    """Random attributes for so many spatial axes, and the kernel."""
    kernel, mode = (
        pick(b, 1, 3, count),
        b.random.choice(["NOTSET"] * 3 + ["SAME_UPPER", "SAME_LOWER", "VALID"]),
    )
    attributes = {"strides": pick(b, 1, 3, count), "kernel_shape": kernel}
    if mode != "NOTSET":
        return attributes | {
            "auto_pad": str(mode),
            "strides": np.minimum(attributes["strides"], kernel).tolist(),
        }
    attributes["pads"] = [pick(b, 0, size - 1) for size in kernel * 2]
    return attributes | ({"dilations": pick(b, 1, 2, count)} if dilated else {})


@case(*UNARY, "Relu", "Gelu", "Identity", "Dropout", "QuantizeLinear", "DequantizeLinear")
def unary(b, kind):
    x, _ = tensor(b)
    if kind in ("Log", "Sqrt", "Reciprocal"):
        x = b.node("Add", b.node("Abs", x), 0.3)
    return x if "uantize" in kind else b.node(kind, x)


@case("LeakyRelu", "Elu", "HardSigmoid")
def unary_with_options(b, kind):
    return b.node(kind, tensor(b)[0], alpha=b.random.random())


@case("Clip")
def clip(b, kind):
    x = b.conv(b.input(1, 2, 5, 5), 2, 3) if coin(b) else tensor(b)[0]
    return b.node(kind, x, -b.random.random() if coin(b) else "", b.random.random())


@case("Div", "Pow")
def chain(b, kind):
    x, _ = tensor(b)
    if kind == "Pow":
        return b.node("Sub", 1.0, b.node(kind, x, 2.0))
    return b.node("Mul", x, b.node("Add", b.node("Erf", b.node(kind, x, 2**0.5)), 1.0))


@case("Cast")
def cast(b, kind):
    return b.node("Div", b.node(kind, b.raw_input(*sizes(b), dtype=b.dtype), to=FLOAT), 99.0)


@case("Add", "Sub", "Mul", "Min", "Max", "Sum", "PRelu")
def binary(b, kind):
    x, shape = tensor(b)
    smaller = [size if coin(b) else 1 for size in shape[pick(b, 0, len(shape) - 1) :]]
    operands = [x, b.input(*smaller) if coin(b) else b.weights(*smaller, axis=None)]
    return b.node(kind, *operands[:: 1 if kind == "PRelu" or coin(b) else -1])


@case("Add", "Sub", "Mul", "Div", "BatchNormalization")
def by_channel(b, kind):
    channels = pick(b, 2, 20)
    x = b.conv(b.input(1, 2, 4, 5), 2, channels) if coin(b) else b.input(2, channels, 3, 4)
    if kind == "BatchNormalization":
        return b.batch_norm(x, channels)
    values = b.random.uniform(0.5, 2, (channels, 1, 1)) * b.random.choice([-1, 1], (channels, 1, 1))
    return b.node(kind, *[x, values][:: 1 if kind == "Div" or coin(b) else -1])


@case("LayerNormalization")
def layer_norm(b, kind):
    n = pick(b, 8, 40)
    return b.node(kind, b.input(*sizes(b, most=2), n), b.random.normal(0, 1, n), b.bias(n))


@case("Softmax")
def softmax(b, kind):
    b.opset = 12 if coin(b) else b.opset
    x, shape = tensor(b)
    return b.node(kind, x, axis=any_axis(b, shape))


@case("ReduceMean", "ReduceSum", "ReduceMax")
def reduce(b, kind):
    x, shape = tensor(b)
    axes = b.random.permutation(len(shape))[: pick(b, 0, 2)]
    return b.node(kind, x, axes, keepdims=pick(b, 0, 1))


@case("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b, kind):
    return b.node(kind, tensor(b, 3, 4)[0])


@case("Reshape", "Flatten", "Shape", "Size")
def reshape(b, kind):
    x, shape = tensor(b)
    if kind == "Flatten":
        return b.node(kind, x, axis=any_axis(b, shape))
    if kind == "Size":
        return b.node("Reshape", x, b.node("Unsqueeze", b.node(kind, x), [0]))
    if kind == "Shape":
        return b.node("Reshape", x, b.node("Concat", [-1], b.node(kind, x, start=-1), axis=0))
    return b.node(kind, x, [0, -1, *b.random.permutation(shape[1:])[1:].tolist()])


@case("Squeeze", "Unsqueeze", "Transpose")
def squeeze(b, kind):
    x, shape = tensor(b)
    x = b.node("Unsqueeze", x, [axis := any_axis(b, shape, 1)])
    return (
        x if kind == "Unsqueeze" else b.node(kind, x, *[[axis]] * (kind == "Squeeze" and coin(b)))
    )


@case("Slice")
def slice_(b, kind):
    x, shape = tensor(b)
    axis, step = any_axis(b, shape), pick(b, 1, 3)
    start = pick(b, 0, shape[axis] - 1)
    return b.node(
        kind, x, [start], *([[2**62], [axis], [step]] if coin(b) else [[-(2**62)], [axis], [-step]])
    )


@case("Gather")
def gather(b, kind):
    x, shape = tensor(b, most=3)
    axis = any_axis(b, shape)
    return b.node(
        kind, x, pick(b, -shape[axis], shape[axis] - 1, pick(b, 1, 5, pick(b, 0, 2))), axis=axis
    )


@case("Split", "Concat")
def split_and_join(b, kind):
    x, shape = tensor(b)
    axis = any_axis(b, shape)
    joined = b.node("Concat", x, b.input(*shape), b.node("Relu", x), axis=axis)
    if kind == "Concat":
        return joined
    if coin(b):
        return b.node(kind, b.rounded(joined), axis=axis, num_outputs=2, outputs=2)
    return b.node(kind, joined, [1, 3 * shape[axis] - 1], axis=axis, outputs=2)


@case("Pad")
def pad(b, kind):
    x, shape = tensor(b)
    mode = str(b.random.choice(["constant", "constant", "edge", "reflect"]))
    pads = [pick(b, 0, min(size - 1, 2)) for size in shape * 2]
    return b.node(kind, x, pads, *[b.random.random()] * coin(b), mode=mode)


@case("Tile", "Expand")
def tile(b, kind):
    x, shape = tensor(b, most=3)
    if kind == "Tile":
        return b.node(kind, x, pick(b, 1, 3, len(shape)))
    return b.node(kind, x, [2, *(1 if size > 1 else 3 for size in shape)])


@case("DepthToSpace", "SpaceToDepth")
def blocks(b, kind):
    block, shape = pick(b, 1, 3), np.array(pick(b, 1, 4, 4))
    if kind == "SpaceToDepth":
        return b.node(kind, b.input(*(shape * (1, 1, block, block)).tolist()), blocksize=block)
    x = b.input(*(shape * (1, block**2, 1, 1)).tolist())
    return b.node(kind, x, blocksize=block, mode="DCR" if coin(b) else "CRD")


@case("Conv", "ConvTranspose")
def conv(b, kind):
    count, groups, (depth, filters) = pick(b, 1, 2), pick(b, 1, 3), pick(b, 1, 7, 2)
    x, attributes = (
        b.input(pick(b, 1, 2), groups * depth, *pick(b, 5, 9, count)),
        window(b, count, dilated=True),
    )
    if kind == "Conv":
        weights = b.weights(groups * filters, depth, *attributes["kernel_shape"])
    else:
        weights = b.weights(groups * depth, filters, *attributes["kernel_shape"], axis=1)
        if "pads" in attributes:
            attributes["output_padding"] = [pick(b, 0, step - 1) for step in attributes["strides"]]
    return b.node(
        kind, x, weights, *[b.bias(groups * filters)] * coin(b), group=groups, **attributes
    )


@case("MatMul")
def matmul(b, kind):
    x, shape = tensor(b)
    if coin(b):
        n = pick(b, 1, 20)
        return b.node("Add", b.node(kind, x, b.weights(shape[-1], n, axis=1)), b.bias(n))
    other = (
        b.node("Transpose", b.input(pick(b, 1, 9), shape[-1])) if coin(b) else b.input(shape[-1])
    )
    return b.node("Div", b.node(kind, x, other), float(shape[-1]))


@case("Gemm")
def gemm(b, kind):
    (m, n, k), flags = pick(b, 1, 24, 3), pick(b, 0, 1, 2)
    weights = b.weights(n, k) if flags[1] else b.weights(k, n, axis=1)
    factors = dict(zip(("alpha", "beta"), b.random.uniform(-1.5, 1.5, 2), strict=True))
    x = b.input(k, m) if flags[0] else b.input(m, k)
    return b.node(kind, x, weights, b.bias(n), transA=flags[0], transB=flags[1], **factors)


@case("MaxPool", "AveragePool")
def pool(b, kind):
    count = pick(b, 1, 2)
    attributes = window(b, count, dilated=False)
    attributes |= {"ceil_mode": pick(b, 0, 1)} if "pads" in attributes else {}
    attributes |= {"count_include_pad": pick(b, 0, 1)} if kind == "AveragePool" else {}
    return b.node(kind, b.input(*pick(b, 1, 5, 2), *pick(b, 4, 9, count)), **attributes)


@case("Resize")
def resize(b, kind):
    modes = [
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "half_pixel_symmetric",
    ]
    attributes = {"coordinate_transformation_mode": str(b.random.choice(modes)), "mode": "linear"}
    if coin(b):
        rounding = b.random.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
        attributes |= {"mode": "nearest", "nearest_mode": str(rounding)}
    x = b.input(2, 3, *(2 ** np.array(pick(b, 1, 3, 2))).tolist())
    scales = [1, 1, *b.random.choice([0.5, 1, 2, 4], 2)]
    return b.node(
        kind, x, "", *([np.float32(scales)] if coin(b) else ["", [2, 3, 16, 1]]), **attributes
    )


def compare(path, dev, step, seed=0):
    graph = sy.read_model(path)
    inputs = inputs_for(graph, seed)
    with dev.load_model(graph) as model:
        results = model(*inputs)
    results, values = results if graph.outputs[1:] else [results], sy.evaluate(graph, *inputs)
    for tensor, result, wanted in zip(graph.outputs, results, runtime(path, *inputs), strict=True):
        np.testing.assert_array_equal(result, values[tensor], strict=True, err_msg=f"seed {seed}")
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), seed
        assert abs(result.astype(float) - wanted).max() <= 1.001 * step, seed
    return graph


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("name", CASES, ids="-".join)
def test_it_is_within_a_step_of_onnx_runtime(name, seeds, tmp_path):
    for seed in seeds:
        b = Builder([seed, *name[0].encode()], ["int8", "uint8"][seed % 2])
        results = np.ravel(CASES[name](b, name[0])).tolist()
        outputs, step = [], 0
        for result in results:
            outputs.append(b.rounded(result, 0.005 if name[0] == "Softmax" else 0.04))
            step = max(step, b.scale)
        with sy.Device(CONFIGS[seed % len(CONFIGS)], "model") as dev:
            compare(b.save(tmp_path / "model.onnx", *outputs), dev, step, seed)


FUSED = {
    "QLinearConv": lambda b: b.conv(b.input(1, 6, 5, 5), 6, 4, group=2),
    "QLinearMatMul": lambda b: b.node("MatMul", b.input(2, 5, 9), b.weights(9, 7, axis=1)),
    "QGemm": lambda b: b.node(
        "Gemm", b.input(5, 9), b.weights(7, 9), b.bias(7), transB=1, alpha=0.5
    ),
    "QLinearAdd": lambda b: b.node("Add", b.input(4, 9), b.bias(9)),
    "QLinearMul": lambda b: b.node("Mul", b.input(4, 9), b.input(4, 1)),
    "QLinearAveragePool": lambda b: b.node("AveragePool", b.input(1, 3, 6, 6), kernel_shape=[2, 3]),
    "QLinearGlobalAveragePool": lambda b: b.node(
        "GlobalAveragePool", b.node("Sigmoid", b.input(2, 30, 3, 3))
    ),
    "QLinearLeakyRelu": lambda b: b.node("LeakyRelu", b.input(99), alpha=0.3),
    "QLinearSigmoid": lambda b: b.node("Sigmoid", b.input(99)),
    "QLinearSoftmax": lambda b: b.node("Softmax", b.input(9, 4, 5), axis=1),
    "QLinearConcat": lambda b: b.node(
        "Concat", *(b.node("Sigmoid", b.input(3, n)) for n in (2, 5)), axis=1
    ),
}


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("kind", FUSED)
def test_a_qoperator_is_within_a_step_of_onnx_runtime(kind, dtype, dev, tmp_path):
    b = Builder()
    path = b.save(tmp_path / "float.onnx", FUSED[kind](b))
    shapes = [[size.dim_value for size in x.type.tensor_type.shape.dim] for x in b.inputs]
    batches = ([b.random.standard_normal(shape, np.float32) for shape in shapes] for _ in range(8))
    quantised = quantise(path, "QOperator", dtype, batches)
    assert kind in [node.op_type for node in onnx.load(quantised).graph.node]
    compare(quantised, dev, sy.compile(quantised).outputs[0].stored.scale)


def integer_product(b, kind):
    x = b.raw_input(*((2, 3, 5, 6) if kind == "ConvInteger" else (2, 5, 9)), dtype=np.uint8)
    shape, zeros = ((4, 3, 2, 2), 120) if kind == "ConvInteger" else ((9, 4), [0, 99, 128, 255])
    weights = b.random.integers(0, 256, shape, np.uint8)
    return b.node(kind, x, weights, np.uint8(7), np.uint8(zeros))


@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger"])
def test_integer_sums_are_exact_and_may_be_scaled(kind, dev, tmp_path):
    b, path = Builder(dtype="int8"), tmp_path / "model.onnx"
    sums = integer_product(b, kind)
    compare(b.save(path, sums), dev, 0)
    column = (4, 1, 1) if kind == "ConvInteger" else 4
    biased = b.node(
        "Cast", b.node("Add", sums, np.int32([1, -900, 3, 4000]).reshape(column)), to=FLOAT
    )
    real = b.node("Mul", biased, np.reshape([1e-5, 2e-5, 3e-5, 1e-6], column))
    compare(b.save(path, real), dev, 1e-5)
    compare(b.save(path, b.rounded(b.node("Relu", real))), dev, b.scale)


def test_two_integer_tensors_are_multiplied_exactly(dev, tmp_path):
    b = Builder()
    x, y = b.raw_input(2, 5, 9, dtype=np.uint8), b.raw_input(9, 3, dtype=np.uint8)
    compare(b.save(tmp_path / "model.onnx", b.node("MatMulInteger", x, y, np.uint8(9))), dev, 0)


@pytest.mark.parametrize("seed", range(4))
def test_arg_max_is_exact(seed, dev, tmp_path):
    b = Builder(seed, "uint8")
    x, shape = tensor(b)
    indices = b.node("ArgMax", x, axis=any_axis(b, shape), keepdims=seed % 2)
    compare(b.save(tmp_path / "model.onnx", indices), dev, 0)


def test_old_versions_give_as_attributes_what_new_ones_give_as_inputs(dev, tmp_path):
    b = Builder(dtype="uint8", opset=10)
    x = b.node("Clip", b.input(1, 2, 3, 4), min=-1.0, max=0.5)
    x = b.node(
        "Resize", b.node("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.2), [1.0, 1, 2, 1.5]
    )
    x = b.node("Split", b.node("Squeeze", x, axes=[0]), split=[3, 5], axis=1, outputs=2)[1]
    y = b.rounded(b.node("ReduceMean", b.rounded(x), axes=[0]))
    compare(b.save(tmp_path / "model.onnx", y), dev, b.scale)


def test_every_operator_has_a_case():
    others = {"ArgMax", "ConvInteger", "MatMulInteger"}
    assert {kind for kind, _ in CASES} | set(FUSED) | others == set(CONVERTERS)
