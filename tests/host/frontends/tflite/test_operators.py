"""Each operator against LiteRT's reference kernels, on seeded random shapes, scales and options.

A case builds a model and returns its outputs. Their shapes are mostly left empty, as in old files.
"""

import math

import numpy as np
import pytest

import systolica as sy
from systolica.frontends.tflite.call import CONVERTERS

from ...tflite_models.builder import Builder, litert, parse_tflite
from ...tflite_models.zoo import inputs_for

CONFIGS = [
    sy.Config(),
    sy.Config(rows=4, cols=3, scratchpad_kib=2, accumulator_kib=1, rescale_channels=128),
    sy.Config(rows=8, cols=8, cores=3, dataflow="os", transposer=False, dma_dims=2),
]
CASES = {}


def case(*kinds, within=0, types=("int8", "uint8")):
    """`within` is 1 where LiteRT approximates, or computes in floats."""

    def enter(make):
        for kind in kinds:
            for dtype in types:
                CASES[kind, dtype, make.__name__] = make, within
        return make

    return enter


def pick(b, low, high, count=None):
    return b.random.integers(low, high + 1, count).tolist()


def coin(b):
    return bool(pick(b, 0, 1))


def sizes(b, least=1, most=4):
    shape = pick(b, 1, 6, pick(b, least, most))
    shape[pick(b, 0, len(shape) - 1)] *= pick(b, 1, 7)
    return shape


def image(b):
    return b.input(pick(b, 1, 2), *pick(b, 1, 9, 2), pick(b, 1, 20))


def any_axis(b, x, more=0):
    count = len(b.shape(x)) + more
    return pick(b, -count, count - 1)


def activation(b):
    return b.random.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])


def moving(b, kind, x, *operands, table=None, **options):
    return b.operator(kind, [x, *map(b.integers, operands)], b.like(x), table, **options)


@case("QUANTIZE")
def requantise(b, kind):
    return b.operator(
        kind, [b.input(*sizes(b))], b.tensor((), kind=b.random.choice(["INT8", "UINT8"]))
    )


@case("QUANTIZE", "DEQUANTIZE")
def float_edges(b, kind):
    b.main.inputs.append(x := b.plain(sizes(b), "FLOAT32"))
    stored = b.operator("QUANTIZE", [x], b.tensor((), scale=0.015))
    return b.operator("DEQUANTIZE", [stored], b.plain((), "FLOAT32"))


@case("CAST")
def cast_and_quantise(b, kind):
    real = b.operator(kind, [b.input(*sizes(b))], b.plain((), "FLOAT32"))
    return b.operator("QUANTIZE", [real], b.tensor((), scale=b.random.uniform(1, 3)))


@case("CAST")
def cast_between_bytes(b, kind):
    return b.operator(kind, [b.input(*sizes(b))], b.plain((), "INT8" if b.middle else "UINT8"))


CHAINED = "EXP LOG SQRT SQUARE NEG SIN COS FLOOR CEIL ROUND ELU ABS RELU6 LOGISTIC GELU"


@case(*CHAINED.split(), "DIV", "POW", "MUL", "MAXIMUM", within=1, types=["int8"])
def float_chain(b, kind):
    real = b.operator("DEQUANTIZE", [b.input(*sizes(b), scale=0.01)], b.plain((), "FLOAT32"))
    shifted = b.operator(
        "ADD", [real, b.plain((), "FLOAT32", np.float32(2))], b.plain((), "FLOAT32")
    )
    inputs = [shifted, real] if kind in ("POW", "MUL", "MAXIMUM") else [shifted]
    result = b.operator(kind, [real, shifted] if kind == "DIV" else inputs, b.plain((), "FLOAT32"))
    return b.operator("QUANTIZE", [result], b.tensor(()))


@case("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(b, kind):
    return b.operator(kind, [b.input(*sizes(b))], b.tensor(()))


@case("ABS", types=["int8"])
def absolute(b, kind):
    return relu(b, kind)


@case("LEAKY_RELU")
def leaky_relu(b, kind):
    return b.operator(
        kind, [b.input(*sizes(b))], b.tensor(()), "LeakyReluOptions", alpha=b.random.random()
    )


@case("HARD_SWISH", within=1)
def hard_swish(b, kind):
    return relu(b, kind)


@case("GELU", within=1)
def gelu(b, kind):
    return b.operator(kind, [b.input(*sizes(b))], b.tensor(()), "GeluOptions", approximate=coin(b))


@case("LOGISTIC", "TANH", within=1)
def saturating(b, kind):
    numbers = (1 / 128, b.middle) if kind == "TANH" else (1 / 256, b.middle - 128)
    return b.operator(kind, [b.input(*sizes(b))], b.tensor((), *numbers))


@case("RSQRT", within=1, types=["int8"])
def inverse_root(b, kind):
    return b.operator(kind, [b.input(*sizes(b), zero=-128)], b.tensor((), 0.02, -128))


def two_operands(b, **numbers):
    """Each may be a constant or broadcast, but not both of them."""
    shape = sizes(b)
    smaller = [size if coin(b) else 1 for size in shape[pick(b, 0, len(shape)) :]]
    other = (
        b.input(*smaller, **numbers)
        if coin(b)
        else b.tensor(smaller, values=b.values(smaller), **numbers)
    )
    return [b.input(*shape, **numbers), other][:: 1 if coin(b) else -1]


@case("ADD", "SUB", "MUL")
def arithmetic(b, kind):
    return b.operator(kind, two_operands(b), b.tensor(()), f"{kind.title()}Options", activation(b))


@case("SQUARED_DIFFERENCE", types=["int8"])
def squared_difference(b, kind):
    return b.operator(kind, two_operands(b), b.tensor((), scale=b.random.uniform(0.3, 1)))


@case("PRELU")
def prelu(b, kind):
    x = image(b)
    slopes = [1, 1, b.shape(x)[-1]] if coin(b) else b.shape(x)[1:]
    return b.operator(kind, [x, b.tensor(slopes, 0.007, values=b.values(slopes))], b.tensor(()))


@case("MINIMUM", "MAXIMUM")
def extreme(b, kind):
    operands = two_operands(b, scale=0.1, zero=pick(b, 0, 99))
    return b.operator(kind, operands, b.like(operands[0]))


@case("MEAN", "SUM", "REDUCE_MAX")
def reduce(b, kind):
    x = b.input(*sizes(b, most=5))
    axes = [any_axis(b, x) for _ in range(pick(b, 1, 3))]
    y = (
        b.like(x)
        if kind == "REDUCE_MAX"
        else b.tensor((), b.random.uniform(0.1, 0.4) if kind == "SUM" else None)
    )
    return b.operator(kind, [x, b.integers(axes)], y, "ReducerOptions", keepDims=coin(b))


@case("ARG_MAX")
def arg_max(b, kind):
    x, wide = b.input(*sizes(b, most=3), pick(b, 1, 2) ** 9 // 2 + 1), coin(b)
    y, axis = b.plain((), "INT64" if wide else "INT32"), b.integers(any_axis(b, x))
    return b.operator(kind, [x, axis], y, "ArgMaxOptions", outputType=4 if wide else 2)


@case("SOFTMAX", within=1)
def softmax(b, kind):
    return b.softmax(b.input(*sizes(b)), b.random.uniform(0.5, 2))


@case("RESHAPE")
def reshape(b, kind):
    x = b.input(*sizes(b))
    shape = [-1, *b.random.permutation(b.shape(x))[1:].tolist()]
    if coin(b):
        return b.operator(kind, [x], b.like(x), "ReshapeOptions", newShape=shape)
    return b.operator(kind, [x, b.integers(shape)], b.tensor(()))


@case("SHAPE", "RANK")
def shape_arithmetic(b, kind):
    x = b.input(*sizes(b, 2))
    number = lambda: b.plain((), "INT32")  # noqa: E731
    shape = b.operator("SHAPE", [x], number(), "ShapeOptions", outType=2)
    bounds = map(b.integers, ([0], [1], [1]))
    first = b.operator(
        "STRIDED_SLICE", [shape, *bounds], number(), "StridedSliceOptions", shrinkAxisMask=1
    )
    total = b.operator("REDUCE_PROD", [shape, b.integers([0])], number(), "ReducerOptions")
    rest, rank = (
        b.operator("FLOOR_DIV", [total, first], number()),
        b.operator("RANK", [x], number()),
    )
    one = b.operator("SUB", [rank, b.integers(len(b.shape(x)) - 1)], number(), "SubOptions")
    packed = b.operator("PACK", [rest, one, first], number(), "PackOptions", valuesCount=3)
    return b.operator("RESHAPE", [x, packed], b.like(x))


@case("SQUEEZE")
def squeeze(b, kind):
    x = b.input(1, *sizes(b, most=2), 1)
    return moving(b, kind, x, table="SqueezeOptions", squeezeDims=[[], [0], [-1, 0]][pick(b, 0, 2)])


@case("EXPAND_DIMS")
def expand_dims(b, kind):
    x = b.input(*sizes(b))
    return moving(b, kind, x, any_axis(b, x, 1))


@case("TRANSPOSE")
def transpose(b, kind):
    x = b.input(*sizes(b, most=5))
    return moving(b, kind, x, b.random.permutation(len(b.shape(x))))


@case("SLICE")
def slice_(b, kind):
    x = b.input(*sizes(b))
    starts = [pick(b, 0, size - 1) for size in b.shape(x)]
    counts = [
        pick(b, 0, size - start) or -1 for size, start in zip(b.shape(x), starts, strict=True)
    ]
    return moving(b, kind, x, starts, counts)


@case("STRIDED_SLICE")
def strided_slice(b, kind):
    x = b.input(*sizes(b, 2, 3))
    ends, special = [], {}
    for size in b.shape(x):
        low, high, step = *sorted(pick(b, 0, size - 1, 2)), pick(b, 1, 3)
        ends.append((low, high + 1, step) if coin(b) else (high, low - size - 1, -step))
    mask = b.random.choice(["", "shrinkAxisMask", "newAxisMask", "ellipsisMask"])
    if mask:
        ends[0], special = (0, 1, 1), {str(mask): 1}
    masks = {"beginMask": pick(b, 0, 3) * 2, "endMask": pick(b, 0, 3) * 2, **special}
    if mask == "newAxisMask":
        ends[1:] = [(0, 1, 1)] * len(ends[1:])
    return moving(b, kind, x, *zip(*ends, strict=True), table="StridedSliceOptions", **masks)


@case("REVERSE_V2")
def reverse(b, kind):
    x = b.input(*sizes(b))
    return moving(b, kind, x, [any_axis(b, x)])


@case("GATHER")
def gather(b, kind):
    x = b.input(*sizes(b, most=3))
    axis = any_axis(b, x)
    indices = pick(b, 0, b.shape(x)[axis] - 1, pick(b, 1, 5, pick(b, 0, 2)))
    return moving(b, kind, x, indices, table="GatherOptions", axis=axis)


@case("SPLIT", "SPLIT_V", "UNPACK")
def split(b, kind):
    shape, count = sizes(b), pick(b, 1, 4)
    axis, parts = pick(b, -len(shape), len(shape) - 1), pick(b, 1, 5, count)
    shape[axis] = {"SPLIT": count * parts[0], "SPLIT_V": sum(parts), "UNPACK": count}[kind]
    x = b.input(*shape)
    outputs = [b.like(x) for _ in range(count)]
    if kind == "UNPACK":
        return b.operator(kind, [x], outputs, "UnpackOptions", num=count, axis=axis)
    if kind == "SPLIT":
        return b.operator(kind, [b.integers(axis), x], outputs, "SplitOptions", numSplits=count)
    inputs = [x, b.integers([*parts[:-1], -1]), b.integers(axis)]
    return b.operator(kind, inputs, outputs, "SplitVOptions", numSplits=count)


@case("CONCATENATION", "PACK")
def join(b, kind):
    shape, y, inputs = sizes(b, most=3), b.tensor(()), []
    axis, (scale, zero) = pick(b, -len(shape), len(shape) - 1), b.numbers(y)
    for _ in range(pick(b, 1, 4)):
        shape[axis] = shape[axis] if kind == "PACK" else pick(b, 1, 9)
        x = b.input(*shape, scale=scale, zero=zero)
        inputs.append(b.operator("RELU", [x], b.like(x)) if coin(b) else x)
    options = {"valuesCount": len(inputs)} if kind == "PACK" else {}
    return b.operator(kind, [*inputs], y, f"{kind.title()}Options", axis=axis, **options)


@case("CONCATENATION", within=1, types=["uint8"])
def join_other_scales(b, kind):
    inputs = [b.input(3, pick(b, 1, 9)), b.constant(3, 4), b.input(3, 20)]
    return b.operator(kind, inputs, b.tensor(()), "ConcatenationOptions", axis=1)


@case("PAD", "PADV2")
def pad(b, kind):
    x = b.input(*sizes(b))
    x = b.operator("RELU", [x], b.like(x, b.shape(x))) if coin(b) else x
    inputs = [x, b.integers(pick(b, 0, 3, (len(b.shape(x)), 2)))]
    inputs += [b.tensor([1], *b.numbers(x), b.values([1]))] if kind == "PADV2" else []
    return b.operator(kind, inputs, b.like(x))


@case("MIRROR_PAD")
def mirror_pad(b, kind):
    x = b.input(*sizes(b))
    widths = [pick(b, 0, min(size - 1, 3), 2) for size in b.shape(x)]
    return moving(b, kind, x, widths, table="MirrorPadOptions", mode=pick(b, 0, 1))


@case("TILE")
def tile(b, kind):
    x = b.input(*sizes(b, most=3))
    return moving(b, kind, x, pick(b, 1, 3, len(b.shape(x))))


@case("BROADCAST_TO")
def broadcast_to(b, kind):
    return moving(b, kind, b.input(1, n := pick(b, 1, 30)), [pick(b, 1, 3), pick(b, 1, 5), n])


@case("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks(b, kind):
    block, shape = pick(b, 1, 3), np.array(pick(b, 1, 4, 4))
    shape *= (1, 1, 1, block**2) if kind == "DEPTH_TO_SPACE" else (1, block, block, 1)
    table = f"{kind.title().replace('_', '')}Options"
    return moving(b, kind, b.input(*shape.tolist()), table=table, blockSize=block)


@case("CONV_2D", "DEPTHWISE_CONV_2D")
def conv(b, kind):
    options = {"kernel": pick(b, 1, 4, 2), "activation": activation(b)}
    options["stride" if coin(b) else "dilation"] = pick(b, 1, 2, 2)
    if kind == "CONV_2D":
        return b.conv(image(b), pick(b, 1, 20), **options)
    return b.depthwise(image(b), pick(b, 1, 2), **options)


@case("TRANSPOSE_CONV")
def transpose_conv(b, kind):
    x, y, kernel, stride = image(b), b.tensor(()), pick(b, 1, 4, 2), pick(b, 1, 3, 2)
    (batch, *sides, channels), filters, same = b.shape(x), pick(b, 1, 9), coin(b)
    more = [0, 0] if same else np.maximum(np.subtract(kernel, stride), 0)
    shape = [batch, *(np.multiply(sides, stride) + more), filters]
    weights, bias = b.weights(x, y, (filters, *kernel, channels), 0, bias=coin(b))
    inputs = [b.integers(shape), weights, x, *[bias] * (bias >= 0)]
    options = {"strideH": stride[0], "strideW": stride[1], "padding": "SAME" if same else "VALID"}
    return b.operator(kind, inputs, y, "TransposeConvOptions", activation(b), **options)


@case("FULLY_CONNECTED")
def fully_connected(b, kind):
    return b.dense(b.input(*sizes(b)), pick(b, 1, 40), keep=coin(b), activation=activation(b))


@case("BATCH_MATMUL", types=["int8"])
def batch_matmul(b, kind):
    (m, n, k), flags, batch = pick(b, 1, 24, 3), [coin(b), coin(b)], pick(b, 1, 3, pick(b, 0, 2))
    left, right = (
        [*batch, *[m, k][:: -1 if flags[0] else 1]],
        [*batch[pick(b, 0, 2) :], *[k, n][:: -1 if flags[1] else 1]],
    )
    inputs = [b.input(*left), b.input(*right) if coin(b) else b.constant(*right)]
    y = b.tensor((), 0.5 * math.sqrt(k))
    return b.operator(kind, inputs, y, "BatchMatMulOptions", adjX=flags[0], adjY=flags[1])


@case("MAX_POOL_2D", "AVERAGE_POOL_2D")
def pool(b, kind):
    window, stride = pick(b, 1, 4, 2), pick(b, 1, 3, 2)
    return b.pool(kind.removesuffix("_POOL_2D"), image(b), window, stride, "SAME", activation(b))


def resized(b, kind):
    mode = [{}, {"alignCorners": True}, {"halfPixelCenters": True}][pick(b, 0, 2)]
    table = f"{kind.title().replace('_', '')}Options"
    return moving(b, kind, image(b), pick(b, 1, 24, 2), table=table, **mode)


@case("RESIZE_NEAREST_NEIGHBOR")
def nearest(b, kind):
    return resized(b, kind)


@case("RESIZE_BILINEAR", types=["int8"])
def bilinear(b, kind):
    return resized(b, kind)


@case("RESIZE_BILINEAR", within=1, types=["uint8"])
def bilinear_in_floats(b, kind):
    return resized(b, kind)


def check(name, seed, dev):
    (kind, dtype, _), (make, within) = name, CASES[name]
    b = Builder([seed, *kind.encode()], dtype)
    data = b.pack(*np.ravel(make(b, kind)).tolist())
    graph = parse_tflite(data)
    inputs = inputs_for(graph, seed)
    with dev.load_model(graph) as model:
        results = model(*inputs)
    results, values = results if graph.outputs[1:] else [results], sy.evaluate(graph, *inputs)
    for tensor, result, wanted in zip(graph.outputs, results, litert(data, *inputs), strict=True):
        np.testing.assert_array_equal(result, values[tensor], strict=True, err_msg=f"seed {seed}")
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), seed
        assert abs(result.astype(float) - wanted).max() <= within, seed


def test_every_operator_has_a_case():
    assert {kind for kind, *_ in CASES} == set(CONVERTERS)


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("name", CASES, ids="-".join)
def test_it_equals_litert(name, seeds):
    for seed in seeds:
        with sy.Device(CONFIGS[seed % len(CONFIGS)], "model") as dev:
            check(name, seed, dev)


@pytest.mark.parametrize(
    "seed", [40, *(pytest.param(n, marks=pytest.mark.slow) for n in range(41, 45))]
)
def test_the_rtl_equals_litert(seed):
    with sy.Device() as dev:
        for name in CASES:
            check(name, seed, dev)
