from dataclasses import replace

import numpy as np
import pytest

import systolica as sy
from systolica.ops.wide.rows import digit_tensors

SMALL = sy.Config(rows=4, cols=4, scratchpad_kib=8, accumulator_kib=1)
POSITION = sy.Tensor("position", (), dtype=np.int32)
RANDOM = np.random.default_rng(0)


def wide(name, shape, scale=2.0**-20):
    return sy.Tensor(name, shape, scale, dtype=np.int32)


def run(nodes, *inputs, config=SMALL):
    """The last node's outputs on a device, which must equal their references."""
    made = {tensor for node in nodes for tensor in node.outputs}
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    graph = sy.Graph(
        [t for t in read if t not in made and not t.constant], nodes, nodes[-1].outputs
    )
    with sy.Device(config, "model") as dev:
        results = dev.load_model(graph)(*inputs)
    results, values = results if graph.outputs[1:] else [results], sy.evaluate(graph, *inputs)
    for tensor, result in zip(graph.outputs, results, strict=True):
        np.testing.assert_array_equal(result, values[tensor], strict=True)
    return [tensor.dequantise(values[tensor]) for tensor in graph.outputs]


def uneven_rows(tokens, length):
    """Each token is a tenth of the one before."""
    return RANDOM.normal(size=(tokens, length)) * 300 / 10.0 ** (np.arange(tokens) % 5)[:, None]


def errors(result, real):
    return np.linalg.norm(result - real, axis=-1) / np.linalg.norm(real, axis=-1)


@pytest.mark.parametrize(("digits", "most"), [(1, 0.01), (2, 0.001)])
def test_every_token_gets_a_scale_of_its_own(digits, most):
    real, x, gain = uneven_rows(7, 37), wide("x", (7, 37)), RANDOM.uniform(0.5, 1, 37)
    node = sy.ops.SplitRows("split", x, digit_tensors("y", x.shape, digits, x.scale), gain)
    parts, scales = run([node], x.quantise(real))
    joined = (parts / 256.0 ** np.arange(digits)[:, None]).sum(1) * scales
    assert errors(joined, real * gain).max() < most


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("length", [21, 300], ids=["in the accumulator", "in the scratchpad"])
def test_a_norm_is_right_for_rows_of_any_size_and_for_zeros(centred, length):
    real, x = uneven_rows(6, length) + 0.01, wide("x", (6, length))
    real[5], (gamma, beta) = 0, RANDOM.normal(size=(2, length))
    node = sy.ops.RMSNorm("norm", x, wide("y", x.shape), gamma, beta, 1e-3, centred=centred)
    (result,) = run([node], x.quantise(real), config=SMALL.replace(cores=2))
    real -= real.mean(1, keepdims=True) if centred else 0
    exact = real / np.sqrt((real**2).mean(1, keepdims=True) + 1e-3) * gamma + beta
    assert errors(result, exact).max() < 3e-4


@pytest.mark.parametrize("value", [-(2**31), 2**31 - 1])
def test_the_ends_of_int32_saturate_as_the_reference_does(value):
    x = wide("x", (2, 5))
    node = sy.ops.RMSNorm("norm", x, digit_tensors("y", x.shape, 2, 2.0**-26))
    parts, scales = run([node], np.array([[value] * 5, [value, 0, 1, -1, 0]]))
    assert parts[0, 0] * scales[0] == pytest.approx(np.sign(value), abs=0.01)


@pytest.mark.parametrize(
    ("keys", "digits", "terms"),
    [
        ({}, 1, 19),
        pytest.param({}, 2, 330, marks=pytest.mark.slow),
        ({"cores": 2, "dataflow": "os"}, 2, 19),
        ({"rows": 3, "cols": 5, "scratchpad_banks": 1, "accumulator_banks": 1}, 1, 45),
    ],
    ids=str,
)
def test_a_gated_projection_is_near_float64(keys, digits, terms):
    real, x = RANDOM.normal(size=(9, terms)), wide("x", (9, terms))
    steps = RANDOM.uniform(1, 2, 22) / 74 / terms**0.5
    weights = sy.Tensor.of("w", RANDOM.integers(-127, 128, (22, terms), np.int8), steps, axis=0)
    bias, added, residual = RANDOM.normal(size=22), RANDOM.normal(size=(9, 11)), wide("r", (9, 11))
    split = sy.ops.SplitRows("split", x, digit_tensors("digits", x.shape, digits, x.scale))
    options = {"activation": "silu", "gated": True, "inner_scale": 3e-7, "residual": residual}
    parts, scales = split.outputs
    node = sy.ops.Projection("up", parts, wide("y", (9, 11)), scales, weights, bias, **options)
    inputs = x.quantise(real), residual.quantise(added)
    (result,) = run([split, node], *inputs, config=SMALL.replace(**keys))
    gate, up = np.hsplit(real @ weights.dequantise(weights.values).T + bias, 2)
    assert errors(result, gate / (1 + np.exp(-gate)) * up + added).mean() < 0.015


def test_loads_into_the_accumulator_hold_up_neither_engine():
    """A load that meets the array or the vector engine in a bank costs a fifth or more."""
    x, residual = wide("x", (64, 256)), wide("r", (64, 384))
    weights = sy.Tensor.of("w", RANDOM.integers(-127, 128, (384, 256), np.int8), 1e-4)
    digits = digit_tensors("digits", x.shape, 1, x.scale)
    split = sy.ops.SplitRows("split", x, digits, 0.5)
    y = wide("y", residual.shape)
    node = sy.ops.Projection("output", digits[0], y, digits[1], weights, residual=residual)
    with sy.Device() as dev:
        model = dev.load_model(sy.Graph([x, residual], [split, node], [y]))
        model(*(RANDOM.integers(-1000, 1000, each.shape) for each in (x, residual)))
    splitting, multiplying = (layer.cycles for layer in model.last_layers)
    assert splitting < 8000
    assert multiplying < 1.15 * node.macs / dev.config.pes


def test_rotary_positions_follow_their_parameter():
    real, x, rates = RANDOM.normal(size=(3, 4, 6)), wide("x", (3, 4, 6)), np.array([1, 0.1, 0.01])
    outputs = [sy.Tensor("high", (4, 3, 6), 1 / 25), sy.Tensor("low", (2, 3, 6), 1 / 25 / 256)]
    node = sy.ops.Rotary("rotary", x, outputs, POSITION, rates, 50, unturned=1)
    high, low = run([node], x.quantise(real), np.array(47))
    heads = real.swapaxes(0, 1)
    pairs = (heads[..., :3] + 1j * heads[..., 3:]) * np.exp(1j * np.outer([47, 48, 49], rates))
    exact = np.concat([np.dstack([pairs.real, pairs.imag])[:3], heads[3:]])
    assert abs(high - exact).max() <= 0.5 / 25
    assert abs(high[:2] + low - exact[:2]).max() <= 1 / 25 / 256


def test_arg_max_gives_the_first_of_the_largest_in_any_piece():
    values = RANDOM.integers(-(2**31) + 1, 2**31 - 2, (4, 250), np.int32)
    values[0, [90, 200]], values[1, -1], values[2], values[3, 0] = (
        2**31 - 1,
        2**31 - 2,
        -5,
        -(2**31),
    )
    node = sy.ops.WideArgMax("best", wide("x", values.shape), wide("y", (4,), 1))
    assert run([node], values)[0].tolist() == [90, 249, 0, values[3].argmax()]


def test_a_projection_whose_digits_have_no_room_says_so():
    digits, scales = digit_tensors("x", (2, 8), 1, 2.0**-20)
    weights = sy.Tensor.of("w", np.ones((4, 8), np.int8), 0.01)
    node = sy.ops.Projection("project", digits, wide("y", (2, 4)), scales, weights)
    with sy.Device(SMALL, "model") as dev, dev.scratchpad(SMALL.scratchpad.size // 2):
        with pytest.raises(sy.errors.CapacityError, match="no room on chip"):
            dev.load_model(sy.Graph.of(node))


def appending(**changes):
    cache, rows = sy.Tensor("cache", (2, 6, 5), state=True), sy.Tensor("rows", (2, 2, 5))
    node = sy.ops.Append("append", cache, sy.Tensor.unshaped("new"), rows, POSITION)
    read = sy.ops.Maximum("read", node.output, sy.Tensor.unshaped("y"), node.output)
    graph = sy.Graph([rows, POSITION], [node, read], [read.output], {cache: node.output})
    return replace(graph, **changes)


def test_a_cache_is_appended_to_in_place(dev, int8):
    model, expected = dev.load_model(graph := appending()), np.zeros((2, 6, 5), np.int8)
    for position in 0, 4, 1:
        expected[:, position : position + 2] = (rows := int8(2, 2, 5))
        with dev.stream.recording() as program:
            assert np.array_equal(model(rows, position), expected)
        assert not sy.find_races(program, dev.config)
    assert model.last_layers[0].commands == 2
    with pytest.raises(sy.InputError, match="'position' holds 5, and must be from 0 to 4"):
        model(rows, 5)
    assert np.array_equal(model(rows, 1), expected)
    with pytest.raises(sy.InputError, match="is overwritten, so the result must update it"):
        sy.compile(appending(updates={}))
    with pytest.raises(sy.InputError, match="'cache' is read after append overwrote it"):
        sy.compile(replace(graph, outputs=[graph.nodes[0].x]))


@pytest.mark.parametrize("overwritten", ["x", "output"])
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (sy.ops.Slice, [[slice(None), slice(4)]]),
        (sy.ops.Transpose, [(1, 0, 2)]),
        (sy.ops.Pad, [[(0, 0), (1, 2), (0, 0)]]),
        (sy.ops.Activation, ["tanh"]),
    ],
)
def test_appending_leaves_the_tensors_that_could_share_its_memory(int8, kind, fields, overwritten):
    x = sy.Tensor("x", (2, 6, 5), 0.02)
    first = sy.ops.Repeat("first", x, x.like("a"), (1, 1, 1))
    second = kind("second", first.output, x.like("b"), *fields)
    cache, kept = (second.x, second.output)[:: 1 if overwritten == "x" else -1]
    rows = x.like("rows", (cache.shape[0], 2, 5))
    append = sy.ops.Append("append", cache, x.like("new"), rows, POSITION)
    # A table of a table would read the first one's input, which may be overwritten by then.
    later = sy.ops.Activation("later", kept, x.like("c"), "relu")
    flat = [
        sy.ops.Reshape("flat", t, x.like("d", (t.size,))) for t in (append.output, later.output)
    ]
    both = sy.ops.Concat("both", [node.output for node in flat], x.like("y"))
    run([first, second, append, later, *flat, both], int8(*x.shape), int8(*rows.shape), 0)


def test_a_program_with_parameters_is_neither_saved_nor_exported(tmp_path):
    executable = sy.compile(appending())
    with pytest.raises(sy.InputError, match=r"cannot be saved: .* from 'position'"):
        executable.save(tmp_path / "a.sy")
    with pytest.raises(sy.InputError, match="cannot be exported"):
        sy.export_c(executable, tmp_path, name="a")
    assert not list(tmp_path.iterdir())


def test_a_parameter_that_the_device_computes_is_refused():
    best = sy.ops.WideArgMax("best", wide("x", (2, 9)), wide("ids", (2,), 1))
    table = sy.Tensor.of("table", np.ones((9, 4), np.int8))
    node = sy.ops.Embedding("look", best.output, wide("y", (2, 4)), table)
    with pytest.raises(sy.InputError, match="'ids', which must therefore be an input"):
        sy.compile(sy.Graph([best.x], [best, node], [node.output]))
