import math
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler.target import Target
from systolica.device.vectors import attention_node
from systolica.ops.attention import Problem
from systolica.workloads.attention import real_attention, with_sink
from systolica_hw.spec.isa import Space

DEFAULT = sy.Config()
SMALL = DEFAULT.replace(rows=4, cols=4, scratchpad_kib=8, accumulator_kib=1)


@pytest.fixture
def dev():
    with sy.Device(DEFAULT, "model") as device:
        yield device


def gaussian(heads, queries, keys, dim, value_dim=None):
    random = np.random.default_rng(0)
    shapes = Problem(heads, queries, keys, dim, value_dim or dim).shapes[:3]
    return [random.normal(0, 32, x).round().clip(-128, 127).astype(np.int8) for x in shapes]


def node_for(problem, config, score_scale=1, out_scale=1):
    return attention_node(problem, score_scale, out_scale).fastest(Target(config))


def checked(dev, q, k, v, score_scale=None, out_scale=1.0, causal=False, fuse=True):
    """The device's result, which must equal the reference's, and float64's beside it."""
    score_scale = score_scale or 1 / (1024 * math.sqrt(q.shape[2]))
    node = node_for(
        Problem.of(q.shape, k.shape, v.shape, causal), dev.config, score_scale, out_scale
    )
    result = dev.attention(q, k, v, score_scale, out_scale, causal, fuse=fuse)
    assert result.dtype == np.int8
    assert np.array_equal(result, *node.evaluate(q, k, v))
    with np.errstate(over="ignore"):
        real = out_scale * real_attention(q, k, v, score_scale, causal=causal)
    return result, real.clip(-128, 127)


def assert_near(result, real):
    """Within the rounding of the result, and 3% for that of the scores and weights."""
    assert np.linalg.norm(result - real) <= 0.5 * result.size**0.5 + 0.03 * np.linalg.norm(real)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1, 1), (2, 1, 300, 64), (3, 37, 37, 19), (1, 50, 131, 24, 70), (1, 90, 2048, 64)],
)
def test_any_shape_is_near_float64(dev, sizes, causal):
    assert_near(*checked(dev, *gaussian(*sizes), out_scale=8, causal=causal))


def test_there_may_be_more_queries_than_keys(dev):
    assert_near(*checked(dev, *gaussian(2, 150, 3, 8)))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"dataflow": "os"},
        {"cores": 3},
        {"rows": 3, "cols": 5, "vector_lanes": 2},
        {"transposer": False, "dma_dims": 3},
        {"scratchpad_banks": 1, "accumulator_banks": 1, "scratchpad_kib": 3},
    ],
    ids=str,
)
def test_small_memories_go_block_by_block_fused_or_not(keys, causal):
    # Half of the accumulator holds 128 sums, which is less than one query's scores.
    operands = gaussian(1, 11, 130, 6, 7)
    with sy.Device(SMALL.replace(**keys), "model") as dev:
        for fuse in True, False:
            assert_near(*checked(dev, *operands, out_scale=2, causal=causal, fuse=fuse))


@pytest.mark.slow
@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_configuration_is_right_or_has_no_room(configs, data):
    config = data.draw(configs).replace(vector_lanes=16)
    assume(config.vector_group)
    config = config.replace(scratchpad_kib=config.scratchpad_kib + data.draw(st.integers(0, 8)))
    heads, queries, more, *dims = (data.draw(st.integers(1, n)) for n in (2, 20, 20, 12, 12))
    operands = gaussian(heads, queries, queries + more - 1, *dims)
    with sy.Device(config, "model") as dev:
        try:
            assert_near(*checked(dev, *operands, causal=data.draw(st.booleans())))
        except sy.CapacityError:
            assume(False)


def test_one_key_gives_its_value(dev):
    v = np.arange(-128, 128, dtype=np.int8).reshape(2, 1, 128)
    assert np.array_equal(dev.attention(v, v, v, score_scale=0.01, out_scale=1), v)


@pytest.mark.parametrize("value", [-128, 0, 127])
def test_equal_inputs_give_their_value(dev, value):
    k = np.full((1, 1500, 32), value, np.int8)
    assert (checked(dev, k[:, :20], k, k, 1.0)[0] == value).all()


def test_the_most_keys_overflow_no_sum(dev):
    k = np.full((1, 65_536, 1), -128, np.int8)
    assert checked(dev, k[:, :1], k, k)[0] == -128


@pytest.mark.parametrize("score_scale", [0.3, 50, 1e300])
def test_peaked_scores_pick_the_best_keys(dev, score_scale):
    result, real = checked(dev, *gaussian(1, 40, 900, 16), score_scale)
    assert abs(result - real).max() < 1


@pytest.mark.parametrize("score_scale", [1e-9, 5e-324])
def test_tiny_scores_give_the_mean(dev, score_scale):
    q, k, v = gaussian(1, 5, 900, 16)
    assert abs(checked(dev, q, k, v, score_scale, 20)[0] - 20 * v.mean(1)).max() < 0.51


@pytest.mark.parametrize("out_scale", [1e-300, 0.003, 0.7, 300, 1e9, 1e300])
def test_any_out_scale_rounds_or_saturates(dev, out_scale):
    q, k, v = gaussian(1, 4, 64, 16)
    result, real = checked(dev, 0 * q, k, v, 1, out_scale)
    assert abs(result - real).max() < 0.51


def test_a_maximum_that_creeps_up_by_less_than_a_step_is_followed():
    k = np.repeat(np.arange(-128, 128, dtype=np.int8), 8).reshape(1, -1, 1)
    with sy.Device(SMALL, "model") as dev:
        assert node_for(Problem(1, 8, 2048, 1, 1), SMALL).key_block <= 64
        result, real = checked(dev, np.ones((1, 8, 1), np.int8), k, k, 0.001, 16)
    assert 70 < real.min() < 127
    assert abs(result - real).max() < 2


def test_many_faint_keys_outweigh_one_bright_one(dev):
    k, v = np.zeros((1, 2048, 1), np.int8), np.full((1, 2048, 1), 100, np.int8)
    k[0, 0], v[0, 0] = 100, -100
    assert dev.attention(np.ones((1, 1, 1), np.int8), k, v, 0.063) == 58


@pytest.mark.parametrize("keys", [64, 256, 4096, 8192])
@pytest.mark.parametrize(("excess", "place"), [(6, 0), (7, 0.5), (8, 1)])
def test_a_key_that_draws_attention_and_holds_little_hides_no_others(keys, excess, place):
    q, k, v, score_scale = with_sink(128, keys, excess, round(place * (keys - 1)))
    real = real_attention(q, k, v, score_scale)
    out_scale = 127 / abs(real).max()
    node = node_for(Problem.of(q.shape, k.shape, v.shape, False), DEFAULT, score_scale, out_scale)
    (result,) = node.evaluate(q, k, v)
    assert np.linalg.norm(result / out_scale - real) < 0.06 * np.linalg.norm(real)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("weight_bits", [8, 16])
def test_sums_fade_both_ways_as_the_reference_does(dev, weight_bits, fuse):
    q, k, v, score_scale = with_sink(40, 200, 8, 70)
    node = attention_node(Problem.of(q.shape, k.shape, v.shape, True), score_scale, 4)
    node = replace(node, weight_bits=weight_bits)
    result = dev.load_model(sy.Graph.of(node), fuse=fuse)(q, k, v)
    assert np.array_equal(result, *node.evaluate(q, k, v))


@pytest.mark.parametrize("queries", [1, 5, 150])
def test_a_group_of_heads_loads_its_keys_once(dev, queries):
    q, (_, k, v) = gaussian(6, queries, 1, 16)[0], gaussian(2, 1, 160, 16)
    assert_near(*checked(dev, q, k, v, out_scale=4, causal=True))
    fetched = dev.last_run.bytes_read - 64 * dev.last_run.commands
    assert fetched <= q.size + k.size + v.size + 1536


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("keys", [{}, {"cores": 2}, {"transposer": False}], ids=str)
def test_padding_is_neither_seen_nor_paid_for(keys, causal):
    lengths = [7, 64, 130]
    q, (_, k, v) = gaussian(6, 7, 1, 6)[0], gaussian(3, 1, 130, 6, 7)
    with sy.Device(SMALL.replace(**keys), "model") as dev:
        result = dev.attention(q, k, v, 4e-4, 2, causal, lengths=lengths)
        assert dev.last_run.macs == sum(Problem(2, 7, n, 6, 7, causal).macs for n in lengths)
    for n, length in enumerate(lengths):
        heads, seen = np.s_[2 * n : 2 * n + 2], np.s_[n : n + 1, :length]
        real = real_attention(q[heads], k[seen], v[seen], 4e-4, causal=causal)
        assert_near(result[heads], 2 * real)


@pytest.mark.parametrize(
    ("queries", "keys", "key_block"), [(1, 2, 2), (1, 3, 1), (5, 19, 8), (9, 10, 8)]
)
def test_one_program_serves_every_length_without_a_race(dev, queries, keys, key_block):
    q, (low, k, v) = gaussian(4, queries, 1, 6)[0], gaussian(2, 2 * queries, keys, 6)
    low, lengths = low.reshape(q.shape), sy.Tensor("lengths", (), dtype=np.int32)
    node = attention_node(Problem.of(q.shape, k.shape, v.shape, True), 4e-4, 1)
    wide = sy.Tensor("wide", q.shape, 2**-10, dtype=np.int32)
    fine = node.x.like("low", q.shape)
    node = replace(
        node, output=wide, lengths=lengths, low=fine, weight_bits=16, key_block=key_block
    )
    model = dev.load_model(sy.Graph.of(node))
    for length in map(np.array, range(queries, keys + 1, 1 + keys // 4)):
        with dev.stream.recording() as program:
            result = model(q, k, v, length, low)
        assert np.array_equal(result, *node.evaluate(q, k, v, length, low))
        assert not sy.find_races(program, dev.config)
        real = real_attention(q + low / 256, k[:, :length], v[:, :length], 4e-4, causal=True)
        assert np.linalg.norm(wide.dequantise(result) - real) < 0.02 * np.linalg.norm(real)


@pytest.mark.parametrize("keys", [1, 4, 9])
def test_lengths_need_neither_a_transposer_nor_three_dimensions(keys):
    q, (_, k, v) = gaussian(2, 2, 1, 8)[0], gaussian(2, 1, keys, 8)
    results = []
    for config in SMALL, SMALL.replace(transposer=False, dma_dims=2):
        with sy.Device(config, "model") as dev:
            results.append(dev.attention(q, k, v, 4e-4, lengths=[1, keys]))
    assert np.array_equal(*results)


def test_a_causal_query_ignores_later_keys(dev):
    q, k, v = gaussian(1, 70, 70, 16)
    before = dev.attention(q, k, v, 0.001, 1, causal=True)
    k[:, 33:], v[:, 33:] = 127, -128
    after = dev.attention(q, k, v, 0.001, 1, causal=True)
    assert np.array_equal(before[:, :33], after[:, :33])
    assert (before[:, 33:] != after[:, 33:]).any()
    assert dev.last_run.macs == 70 * 71 // 2 * 2 * 16


def test_only_the_operands_the_result_and_commands_cross_the_bus(dev):
    q, k, v = gaussian(4, 256, 256, 64)
    with dev.stream.recording() as program:
        dev.attention(q, k, v, 1 / 8192, 4)
    run = dev.last_run
    assert run.bytes_written == q.size
    assert run.bytes_read + run.bytes_written <= 1.25 * 4 * q.size
    assert not sy.find_races(program, dev.config)


@pytest.mark.parametrize("fuse", [True, False])
def test_the_predicted_traffic_is_that_of_the_run(fuse):
    with sy.Device(DEFAULT.replace(cores=2), "model") as dev:
        checked(dev, *gaussian(3, 70, 70, 20), causal=True, fuse=fuse)
        node, run = node_for(Problem(3, 70, 70, 20, 20, True), dev.config), dev.last_run
    predicted = sy.compile(sy.Graph.of(node), dev.config, fuse=fuse).predict()
    for figure in "macs", "bytes_read", "bytes_written", "commands":
        assert getattr(predicted, figure) == getattr(run, figure)


@pytest.mark.parametrize("causal", [False, True])
def test_cores_share_one_head_evenly(causal):
    with sy.Device(DEFAULT.replace(cores=2), "model") as dev, ExitStack() as stack:
        programs = [stack.enter_context(core.stream.recording()) for core in dev.cores]
        checked(dev, *gaussian(1, 400, 400, 16), causal=causal)
    products = [[x for x in program if isinstance(x, sy.Matmul)] for program in programs]
    macs = [sum(math.prod((*x.m, *x.k, x.n)) for x in each) for each in products]
    assert max(macs) < 1.4 * min(macs)


def test_it_works_around_a_users_tiles_and_frees_its_own(dev):
    kept = dev.scratchpad(200_000), dev.accumulator((600, 16))
    room = [dev.available(space) for space in (None, Space.SCRATCHPAD, Space.ACCUMULATOR)]
    q, k, v = gaussian(1, 40, 300, 32)
    assert_near(dev.attention(q, k, v, 2e-4, 4), 4 * real_attention(q, k, v, 2e-4))
    assert room == [dev.available(space) for space in (None, Space.SCRATCHPAD, Space.ACCUMULATOR)]
    del kept


ONES = np.ones((2, 3, 4), np.int8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": ONES[0]}, r"q has shape \(3, 4\): it must be \[heads, seq, dim\]"),
        ({"k": ONES[:, :0]}, "no empty axis"),
        ({"k": ONES[:1]}, "their heads and dim must be equal"),
        ({"v": ONES[:, :2]}, "their heads and seq must be equal"),
        ({"v": ONES * 0.5}, "v must hold integers, not float64"),
        ({"k": ONES.astype(np.uint8) * 200}, "does not fit int8"),
        ({"score_scale": 0}, "score_scale = 0 is not allowed"),
        ({"score_scale": math.nan}, "score_scale = nan is not allowed"),
        ({"out_scale": -1}, "out_scale = -1 is not allowed"),
        ({"out_scale": math.inf}, "out_scale = inf is not allowed"),
        ({"out_scale": "1"}, "out_scale = '1' is not allowed"),
        ({"lengths": 4}, "'lengths' holds 4, and must be from 1 to 3"),
        ({"lengths": [3, 2], "causal": True}, "'lengths' holds 2, and must be from 3 to 3"),
        ({"lengths": [1, 2, 3]}, "one for each of equal runs of the 2 heads"),
        ({"lengths": 1.5}, "lengths must hold integers"),
        ({"causal": "no"}, "it must be True or False"),
        ({"q": np.ones((2, 5, 4), int), "causal": True}, "the first queries would see none"),
        (dict.fromkeys("kv", np.ones((2, 65_537, 4), np.int8)), "may not fit int32"),
        ({"v": np.ones((2, 3, 17_000), np.int8)}, "there is no room on chip"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_device_usable(dev, change, message):
    good = {"q": ONES, "k": ONES, "v": ONES, "score_scale": 1, "out_scale": 1}
    with pytest.raises(sy.InputError, match=message):
        dev.attention(**good | change)
    assert np.array_equal(dev.attention(**good), ONES)


@pytest.mark.parametrize(
    "keys", [{"vector_lanes": 0}, {"zero_points": False}, {"scratchpad_stores": False}], ids=str
)
def test_a_missing_part_is_named(keys):
    with (
        sy.Device(DEFAULT.replace(**keys), "model") as dev,
        pytest.raises(sy.InputError, match=next(iter(keys))),
    ):
        dev.attention(ONES, ONES, ONES, 1, 1)


def test_too_little_main_memory_is_refused():
    with pytest.raises(sy.CapacityError, match="bytes of main memory"):
        sy.compile(sy.Graph.of(node_for(Problem(64, 4096, 4096, 64, 64), DEFAULT)), fuse=False)


def test_the_rtl_keeps_the_array_busy_and_equals_the_reference():
    with sy.Device() as dev:
        assert_near(*checked(dev, *gaussian(2, 256, 256, 64), out_scale=4))
        assert dev.last_run.utilization > 0.85


@pytest.mark.parametrize("fuse", [True, False])
def test_the_rtl_carries_its_maximum_and_sum_from_block_to_block(fuse):
    operands = gaussian(1, 45, 100, 19, 21)
    node = attention_node(Problem(1, 45, 100, 19, 21, causal=True), 3e-4, 8)
    node = replace(node, weight_bits=8 if fuse else 16, key_block=32)
    with sy.Device(memory=sy.MemoryModel(stall=0.2)) as dev:
        result = dev.load_model(sy.Graph.of(node), fuse=fuse)(*operands)
    assert np.array_equal(result, *node.evaluate(*operands))
