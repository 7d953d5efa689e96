"""For each operator, a function that adds a random node of it to a draft.

Scales are chosen so that results neither vanish nor all saturate.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import systolica as sy
from systolica import ops
from systolica.ir import Shape
from systolica.ops.lookup import ACTIVATIONS
from systolica.ops.product import Product
from systolica.ops.wide.epilogue import GATES
from systolica.ops.wide.rows import digit_tensors
from systolica.runtime.elements import operand_type, sum_type

from .draft import Draft

Generator = Callable[[Draft, Any], object]

GENERATORS: dict[type[sy.Op], Generator] = {}

_BYTES = np.int8, np.int8, np.int8, np.uint8
_WIDE = (np.int32,)


def _draws(*kinds: type[sy.Op]) -> Callable[[Generator], Generator]:
    def enter(generator: Generator) -> Generator:
        GENERATORS.update(dict.fromkeys(kinds, generator))
        return generator

    return enter


def _pair(draft: Draft, *choices: int) -> tuple[int, int]:
    """For height and width, which are mostly equal."""
    first, second = draft.rng.choices(choices, k=2)
    return first, second if draft.chance(0.3) else first


def _padding(draft: Draft, window: tuple[int, ...]) -> list[tuple[int, int]]:
    same = [((size - 1) // 2, size // 2) for size in window]
    uneven = [(draft.rng.randrange(size), draft.rng.randrange(size)) for size in window]
    return draft.rng.choice([same, same, uneven, [(0, 0)] * 2])


def _layer(draft: Draft, kind: Any, x: sy.Tensor, shape: Shape, **fields: Any) -> None:
    """One with weights of some shape."""

    def per_channel(values: Any) -> Any:
        return values if draft.chance(0.5) else values[0]

    scale = x.scale * math.sqrt(math.prod(shape[1:]))
    sums = kind is not ops.TransposedConv and draft.chance(0.12)
    zeros = per_channel(draft.random.integers(-20, 20, shape[0])) if draft.chance(0.25) else 0
    draft.add(
        kind,
        x,
        draft.result(x.scale / 100, np.int32) if sums else draft.result(scale),
        draft.array(shape),
        per_channel(draft.random.uniform(0.004, 0.008, shape[0])),
        per_channel(draft.random.integers(-4000, 4000, shape[0])),
        weight_zero_points=zeros,
        clamp=draft.clamp(),
        double_round=draft.chance(0.5),
        **fields,
    )


def _filters(draft: Draft, channels: int, kernel: tuple[int, int]) -> Shape:
    """The shape of plain, depthwise or grouped ones."""
    groups = draft.rng.choice([1, 1, channels, channels, draft.divisor(channels)])
    filters = channels if draft.chance(0.5) else groups * draft.size(max(48 // groups, 2))
    return filters, *kernel, channels // groups


@_draws(ops.Conv)
def _conv(draft: Draft, kind: Any) -> None:
    x, kernel = draft.operand([4]), _pair(draft, 1, 1, 2, 3, 3, 3, 5)
    stride, dilation = _pair(draft, 1, 1, 1, 2, 2, 3), _pair(draft, 1, 1, 1, 1, 2, 3)
    window = tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True))
    padding = _padding(draft, window if draft.chance(0.9) else (4, 4))
    if draft.chance(0.15):
        x = draft.add(ops.Pad, x, x.like(draft.name()), [(0, 0), *padding, (0, 0)]).output
    shape = _filters(draft, x.shape[-1], kernel)
    _layer(draft, kind, x, shape, stride=stride, padding=padding, dilation=dilation)


@_draws(ops.TransposedConv)
def _transposed_conv(draft: Draft, kind: Any) -> None:
    x, kernel = draft.operand([4]), _pair(draft, 1, 2, 3, 4)
    padding = draft.random.integers(-1, 3, (2, 2)) if draft.chance(0.5) else 0
    shape = _filters(draft, x.shape[-1], kernel)
    _layer(draft, kind, x, shape, stride=_pair(draft, 1, 2, 2, 3), padding=padding)


@_draws(ops.Dense)
def _dense(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 5))
    terms = math.prod(x.shape[draft.rng.choice([-1, 1, draft.rng.randrange(len(x.shape))]) :])
    most = min(8 * draft.elements // terms, 200)
    _layer(
        draft, kind, x, (terms if terms <= most and draft.chance(0.4) else draft.size(most), terms)
    )


@_draws(ops.MatMul)
def _matmul(draft: Draft, kind: Any) -> None:
    config, transposed = draft.config, draft.chance(0.4)
    dtypes = _BYTES if config.dtype == "int8" else [operand_type(config)]
    x = draft.operand(range(1, 5), dtypes, symmetric=not config.zero_points)
    terms, axis = x.shape[-1], -1 if transposed else -2
    other = draft.earlier(lambda t: t.dtype in dtypes and t.shape[1:] and t.shape[axis] == terms)
    if not other or draft.chance(0.4):
        batch = [
            draft.rng.choice([1, n if n > 1 else 2]) for n in x.shape[:-2] if draft.chance(0.7)
        ]
        columns, dtype = draft.size(min(draft.elements // terms, 100)), draft.rng.choice(dtypes)
        shape = (*batch, columns, terms) if transposed else (*batch, terms, columns)
        zero = draft.zero_point(dtype) if config.zero_points else 0
        other = draft.source(
            shape if draft.chance(0.95) else (terms,), dtype, 0.01, zero, constant=0.4
        )
        if config.dtype == "int8" and other.shape == shape and draft.chance(0.25):
            scales = draft.random.uniform(0.005, 0.01, columns)
            zeros = draft.random.integers(0, 20, columns) if draft.chance(0.5) else 0
            other = replace(other, scale=scales, zero_point=zeros, axis=-2 if transposed else -1)
    step = x.scale * np.max(other.scale)
    rescaled = config.dtype == "int8" and draft.chance(0.7)
    y = draft.result(150 * step * terms**0.5) if rescaled else draft.result(step, sum_type(config))
    draft.add(kind, x, y, other, transpose_other=transposed, clamp=draft.clamp())


@_draws(Product)
def _product(draft: Draft, kind: Any) -> None:
    """As `Device.matmul` and `Device.conv2d` make one, with weights that are not prepared."""
    config, bias = draft.config, draft.chance(0.3)
    operator: Any = sy.Gemm(*draft.shape(2), draft.size(40), transpose_b=draft.chance(0.3))
    if draft.chance(0.6):
        images, kernel = draft.shape(4), _pair(draft, 1, 2, 3)
        filters, *_, depth = _filters(draft, images[-1], kernel)
        window = kernel, _pair(draft, 1, 1, 2), _padding(draft, kernel), _pair(draft, 1, 1, 2)
        operator = sy.Conv2d(*images, filters, *window, images[-1] // depth)
    zeros = {f"{x}_zero": draft.zero_point() for x in "ab"} if config.zero_points else {}
    node = kind.of(draft.name("node"), replace(operator, bias=bias), config, **zeros)
    draft.add(lambda _: node)


def _broadcasting(draft: Draft, shape: Shape) -> Shape:
    if draft.chance(0.6):
        return shape
    sizes = (draft.rng.choice([1, size if size > 1 else 3]) for size in shape)
    return tuple(sizes)[draft.rng.randint(0, len(shape)) * draft.chance(0.5) :]


def _broadcast(first: Shape, second: Shape) -> bool:
    return all(len({*pair} - {1}) < 2 for pair in zip(first[::-1], second[::-1], strict=False))


@_draws(ops.Add, ops.Sub, ops.SquaredDifference, ops.Mul, ops.PRelu)
def _binary(draft: Draft, kind: Any) -> None:
    x = draft.operand()
    other = draft.earlier(
        lambda t: t is not x and t.dtype == np.int8 and _broadcast(t.shape, x.shape)
    )
    if not other or draft.chance(0.25):
        other = (
            x if draft.chance(0.1) else draft.source(_broadcasting(draft, x.shape), constant=0.5)
        )
    x, other = draft.rng.sample([x, other], 2)
    total, product = x.scale + other.scale, 100 * x.scale * other.scale
    scales = {ops.SquaredDifference: 100 * total**2, ops.Mul: product, ops.PRelu: x.scale + product}
    draft.add(kind, x, draft.result(scales.get(kind, total)), other, clamp=draft.clamp())


@_draws(ops.Minimum, ops.Maximum)
def _extreme(draft: Draft, kind: Any) -> None:
    x = draft.operand()
    other = draft.alike(x, _broadcasting(draft, x.shape), lambda shape: _broadcast(shape, x.shape))
    draft.add(kind, x, x.like(draft.name()), other, clamp=draft.clamp())


@_draws(ops.Activation)
def _activation(draft: Draft, kind: Any) -> None:
    x, function = draft.operand(), draft.rng.choice([*ACTIVATIONS, np.positive])
    y = draft.result(1 / 100 if function in ("sigmoid", "tanh") else x.scale)
    draft.add(kind, x, x.like(y.name) if draft.chance(0.4) else y, function)


@_draws(ops.Lookup)
def _lookup(draft: Draft, kind: Any) -> None:
    x, dtype = draft.operand(dtypes=_BYTES), draft.rng.choice(_BYTES)
    draft.add(kind, x, draft.result(2**-5, dtype), draft.array((256,), dtype))


@_draws(ops.Softmax)
def _softmax(draft: Draft, kind: Any) -> None:
    x, y = draft.operand(), sy.Tensor.unshaped(draft.name(), 1 / 256, -128)
    draft.add(kind, x, y, draft.rng.uniform(0.01, 0.2) / x.scale)


def _affine(draft: Draft, length: int) -> Any:
    """A gain and an offset, each as one number or as a row."""
    return (draft.random.normal(n, 0.3, length if draft.chance(0.7) else ()) for n in (1, 0))


@_draws(ops.LayerNorm)
def _layer_norm(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 5))
    draft.add(kind, x, draft.result(1 / 32), *_affine(draft, x.shape[-1]), x.scale**2 / 10)


@_draws(ops.MaxPool, ops.AveragePool)
def _pool(draft: Draft, kind: Any) -> None:
    x = draft.operand([4])
    window = x.shape[1:3] if draft.chance(0.15) else _pair(draft, 1, 2, 2, 3, 3, 5)
    padding = _padding(draft, window) if max(window) <= 5 else [(0, 0)] * 2
    if draft.chance(0.15):
        x = draft.add(ops.Pad, x, x.like(draft.name()), [(0, 0), *padding, (0, 0)], -128).output
    fields = {"ties_up": draft.chance(0.5)} if kind is ops.AveragePool else {}
    fields |= {"stride": _pair(draft, 1, 2, 2, 3), "padding": padding, "clamp": draft.clamp()}
    draft.add(kind, x, x.like(draft.name()), window, **fields)


@_draws(ops.Sum, ops.Mean, ops.ReduceMax, ops.ArgMax)
def _reduction(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 6))
    rank = len(x.shape)
    axes = draft.rng.sample(range(-rank, 0), 1 if kind is ops.ArgMax else draft.size(rank))
    y = {
        ops.Sum: draft.result(x.scale * math.prod(x.shape[axis] for axis in axes) ** 0.8),
        ops.Mean: draft.result(x.scale),
        ops.ReduceMax: x.like(draft.name()),
        ops.ArgMax: draft.result(1, draft.rng.choice([np.int32, np.int64])),
    }
    draft.add(kind, x, y[kind], axes, draft.chance(0.5))


@_draws(ops.Resize)
def _resize(draft: Draft, kind: Any) -> None:
    def positions(size: int) -> Any:
        count = draft.rng.choice([size, 2 * size, draft.size(3 * size)])
        even = (np.arange(count) + 0.5) * size / count - 0.5
        return draft.rng.choice([even, even, even.round(), draft.random.uniform(-1, size, count)])

    x = draft.operand([4])
    rows, columns = map(positions, x.shape[1:3])
    draft.add(kind, x, x.like(draft.name()), rows, columns, ties_up=draft.chance(0.5))


@_draws(ops.Reshape)
def _reshape(draft: Draft, kind: Any) -> None:
    x = draft.operand(dtypes=None)
    draft.add(kind, x, x.like(draft.name(), draft.factors(x.size, draft.rng.randint(1, 5))))


@_draws(ops.Transpose)
def _transpose(draft: Draft, kind: Any) -> None:
    x = draft.operand(dtypes=None)
    draft.add(kind, x, x.like(draft.name()), draft.random.permutation(len(x.shape)))


@_draws(ops.Slice)
def _slice(draft: Draft, kind: Any) -> None:
    def part(size: int) -> slice:
        first, last = sorted(draft.rng.choices(range(size), k=2))
        return slice(first, last + 1, draft.size(3)) if draft.chance(0.5) else slice(None)

    x = draft.operand(dtypes=None)
    draft.add(kind, x, x.like(draft.name()), list(map(part, x.shape)))


@_draws(ops.Split)
def _split(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 6), None)
    length = x.shape[axis := draft.rng.randrange(len(x.shape))]
    cuts = draft.rng.sample(range(1, length), min(draft.size(3), length - 1))
    sizes = np.diff([0, *sorted(cuts), length])
    draft.add(kind, x, [x.like(draft.name()) for _ in sizes], axis, sizes)


@_draws(ops.Concat)
def _concat(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 6), None)
    axis = draft.rng.choice([len(x.shape) - 1, draft.rng.randrange(len(x.shape))])

    def resized(shape: Shape, size: int) -> Shape:
        return *shape[:axis], size, *shape[axis + 1 :]

    def suits(shape: Shape) -> bool:
        return len(shape) == len(x.shape) and resized(shape, 1) == resized(x.shape, 1)

    sizes = (draft.size(x.shape[axis] + 2) for _ in range(draft.rng.choice([0, 1, 1, 1, 2, 3])))
    parts = [x, *(draft.alike(x, resized(x.shape, size), suits) for size in sizes)]
    draft.add(kind, draft.rng.sample(parts, len(parts)), x.like(draft.name()), axis)


@_draws(ops.Pad)
def _pad(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 6), _BYTES)
    widths = [draft.rng.choices(range(3), k=2) if draft.chance(0.5) else (0, 0) for _ in x.shape]
    value = int(draft.array((), x.dtype)) if draft.chance(0.5) else None
    draft.add(kind, x, x.like(draft.name()), widths, value)


@_draws(ops.Repeat)
def _repeat(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 5), None)
    draft.add(kind, x, x.like(draft.name()), draft.rng.choices([1, 1, 2, 3], k=len(x.shape)))


@_draws(ops.Gather)
def _gather(draft: Draft, kind: Any) -> None:
    x = draft.operand(range(1, 6), None)
    length = x.shape[axis := draft.rng.randrange(len(x.shape))]
    indices = draft.random.integers(-length, length, draft.size(min(2 * length, 40)))
    draft.add(
        kind, x, x.like(draft.name()), np.sort(indices) if draft.chance(0.5) else indices, axis
    )


@_draws(ops.Quantise)
def _quantise(draft: Draft, kind: Any) -> None:
    x = sy.Tensor(draft.name(), draft.shape(draft.size(4)), dtype=np.float32)
    draft.add(kind, x, draft.result(2**-5, draft.rng.choice(_BYTES)), draft.chance(0.5))


@_draws(ops.Dequantise)
def _dequantise(draft: Draft, kind: Any) -> None:
    draft.add(kind, draft.operand(dtypes=[*_BYTES, *_WIDE]), draft.result(1, np.float32))


def _cache(draft: Draft, rows: sy.Tensor, capacity: int) -> sy.Tensor:
    """State, to which some rows are appended."""
    (heads, count, dim), numbers = rows.shape, (rows.scale, rows.zero_point)
    values = draft.array(shape := (heads, capacity, dim), rows.dtype)
    cache = sy.Tensor(draft.name(), shape, *numbers, values, dtype=rows.dtype, state=True)
    position = draft.parameter((), 0, capacity - count)
    node = draft.add(ops.Append, cache, rows.like(draft.name()), rows, position)
    draft.updates[cache] = node.output
    return node.output


@_draws(ops.Append)
def _append(draft: Draft, kind: Any) -> None:
    x = draft.operand([3], [*_BYTES, *_WIDE])
    heads, count, dim = x.shape
    if x.values is not None or draft.chance(0.5):
        _cache(draft, x, count + draft.size(20) - 1)
        return
    rows = draft.source((heads, draft.size(count), dim), x.dtype, x.scale, x.zero_point)
    draft.add(kind, x, x.like(draft.name()), rows, draft.parameter((), 0, count - rows.shape[1]))


@_draws(ops.Attention)
def _attention(draft: Draft, kind: Any) -> None:
    x, causal = draft.operand([3], symmetric=True), draft.chance(0.4)
    heads, queries, dim = x.shape
    shared, least = draft.divisor(heads), queries if causal else 1
    count = max(draft.size(min(2 * draft.elements / shared / dim, 200)), least)
    k, v = (
        draft.source((shared, count, n), np.int8, x.scale, 0) for n in (dim, draft.size(2 * dim))
    )
    if draft.chance(0.5):
        k = _cache(draft, x, count := queries + draft.size(20)) if draft.chance(0.5) else x
        (shared, count, _), v = k.shape, k
    fields: dict[str, Any] = {"key_block": draft.rng.choice([32, draft.size(64)])}
    if draft.chance(0.4):
        fields["lengths"] = draft.parameter((draft.divisor(shared),), least, count)
    else:
        fields["weight_bits"] = draft.rng.choice([None, 8, 16])
    if draft.chance(0.25):
        fields["low"] = draft.source(x.shape, np.int8, x.scale / 256, 0)
    y = (
        draft.result(x.scale / 1000, np.int32)
        if draft.chance(0.3)
        else draft.result(x.scale, zero=0)
    )
    draft.add(kind, x, y, k, v, 1 / (2000 * x.scale**2 * dim**0.5), causal, **fields)


def _matrix(draft: Draft, rows: int, length: int) -> sy.Tensor:
    """A constant with one scale, or with one for each row."""
    scales, values = draft.random.uniform(0.004, 0.008, rows), draft.array((rows, length))
    if draft.chance(0.3):
        return sy.Tensor.of(draft.name(), values, scales[0])
    return sy.Tensor.of(draft.name(), values, scales, axis=0)


@_draws(ops.Embedding)
def _embedding(draft: Draft, kind: Any) -> None:
    tokens, entries = draft.size(24), draft.size(30)
    length = draft.size(draft.elements / max(tokens, entries / 4))
    added = draft.random.normal(size=(tokens, length)) if draft.chance(0.5) else 0.0
    ids = draft.parameter((tokens,), 0, entries - 1)
    draft.add(kind, ids, draft.result(2**-16, np.int32), _matrix(draft, entries, length), added)


@_draws(ops.SplitRows, ops.RMSNorm)
def _rows(draft: Draft, kind: Any, *, digits: bool = False) -> Any:
    x = draft.operand([2, 3], _WIDE)
    shape = x.shape[0], x.size // x.shape[0]
    scale, (gain, offset) = x.scale if kind is ops.SplitRows else 2**-16, _affine(draft, shape[1])
    y = draft.result(scale, np.int32)
    if digits or draft.chance(0.5):
        y = digit_tensors(draft.name(), shape, draft.rng.randint(1, 2), scale)
    if kind is ops.SplitRows:
        return draft.add(kind, x, y, gain if draft.chance(0.5) else 1.0)
    return draft.add(kind, x, y, gain, offset, 100 * x.scale**2, centred=draft.chance(0.5))


@_draws(ops.Projection)
def _projection(draft: Draft, kind: Any) -> None:
    before = _rows(draft, draft.rng.choice([ops.SplitRows, ops.RMSNorm]), digits=True)
    (digits, scales), activation = before.outputs, draft.rng.choice([None, None, *GATES])
    tokens, _, terms = digits.shape
    columns = terms if draft.chance(0.3) else draft.size(min(2 * draft.elements / terms, 100))
    gated, step = bool(activation) and draft.chance(0.5), 128 * scales.scale * terms**0.5
    y, residual = (
        draft.result(step * 2**11) if draft.chance(0.3) else draft.result(step, np.int32),
        None,
    )
    if y.dtype == np.int32 and draft.chance(0.5):
        residual = draft.earlier(lambda t: (t.shape, t.dtype) == ((tokens, columns), np.int32))
        residual = residual or draft.source((tokens, columns), np.int32, y.scale, 0)
        y = residual.like(y.name)
    weights = _matrix(draft, rows := columns * (2 if gated else 1), terms)
    bias = draft.random.normal(0, 1000 * step, rows) if draft.chance(0.5) else 0.0
    fields = {"activation": activation, "gated": gated, "inner_scale": step, "residual": residual}
    draft.add(kind, digits, y, scales, weights, bias, **fields)


@_draws(ops.Rotary)
def _rotary(draft: Draft, kind: Any) -> None:
    x = draft.operand([3], _WIDE)
    tokens, heads, dim = x.shape
    y, positions = draft.result(x.scale * 2**11, zero=0), tokens + draft.size(20) - 1
    if draft.chance(0.4):
        y = [y, sy.Tensor(draft.name(), (draft.size(heads), tokens, dim), y.scale / 256)]
    position, frequencies = (
        draft.parameter((), 0, positions - tokens),
        draft.random.random(dim // 2),
    )
    draft.add(kind, x, y, position, frequencies, positions, unturned=draft.rng.randrange(heads))


@_draws(ops.WideArgMax)
def _wide_arg_max(draft: Draft, kind: Any) -> None:
    draft.add(kind, draft.operand([2], _WIDE), draft.result(1, np.int32))


def draw_graph(draft: Draft) -> sy.Graph:
    """One of about 1 to 10 nodes.

    It has only a few kinds, so that those meet often. Some are what networks mostly have, and some
    make tensors share memory, which affects every neighbour.
    """
    rng, wanted = draft.rng, draft.rng.choice([1, 2, 3, 4, 4, 5, 6, 7, 8, 10])
    layers = ops.Conv, ops.Conv, ops.Dense, ops.MatMul, ops.Add
    views = ops.Concat, ops.Concat, ops.Pad, ops.Slice, ops.Split, ops.Transpose, ops.Reshape
    kinds = [*rng.sample(list(GENERATORS), 3), *rng.choices(layers, k=rng.randint(0, 2))]
    kinds += rng.choices(views, k=rng.randint(0, 3))
    for attempt in itertools.count():
        # A configuration may have the parts for none of them.
        kind = rng.choice(kinds if attempt < 3 * wanted else [ops.MatMul, Product, *views])
        with draft.attempt():
            GENERATORS[kind](draft, kind)
        if len(draft.nodes) >= wanted:
            break
    return draft.graph()
