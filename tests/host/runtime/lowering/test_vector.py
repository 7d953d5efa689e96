import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.isa import Engine

from ...vector_calls import check_random_call, fetch, tile

CONFIG = sy.Config()


def commands(dev, *arguments, **keywords):
    with dev.stream.recording() as recorded:
        dev.stream.vector(*arguments, **keywords)
    return recorded


@pytest.mark.parametrize("cols", [16, 5, 1])
def test_random_calls_give_what_integers_do(cols):
    random = np.random.default_rng(cols)
    with sy.Device(CONFIG.replace(cols=cols), backend="model") as dev:
        for _ in range(120):
            check_random_call(dev, random)


def test_pooling_an_image_is_one_command(dev):
    windows = dev.scratchpad((9, 11, 20))[:, :, 1:].windows((3, 2), axis=(0, 1))[::2, ::3]
    (command,) = commands(dev, dev.scratchpad((4, 4, 19)), windows, reduce="max", axis=(-2, -1))
    assert (command.n, command.window, command.m) == (19, (2, 3), (4, 4))
    assert command.window_strides == (20, 220) and not command.across


def test_contiguous_axes_merge_and_a_long_run_is_cut(dev, int8):
    x = int8(300, 300)
    xs = tile(dev, x)
    assert [each.n for each in commands(dev, xs, xs, 3, "max")] == [65536, 90000 - 65536]
    np.testing.assert_array_equal(fetch(dev, xs), np.maximum(x, 3))


def test_more_elements_than_a_run_holds_are_summed_along_two_axes(dev, int8):
    x, total = int8(300, 300), dev.scratchpad((), np.int32)
    dev.stream.vector(total, tile(dev, x), reduce="sum", axis=(0, 1))
    assert fetch(dev, total) == x.sum()


@pytest.mark.parametrize("shape", [(5, 7), (1, 7), (5, 1), (1, 1), (5, 1, 1), (3, 2, 5, 4)])
@pytest.mark.parametrize("k", [-(10**6), -1, 0, 2, 10**6])
def test_a_mask_follows_the_last_two_axes_whatever_their_strides(dev, int8, shape, k):
    x, y = int8(*shape), dev.scratchpad(shape)
    for source in tile(dev, x), tile(dev, x.T.copy()).T:
        dev.stream.vector(y, source, tril=k)
        np.testing.assert_array_equal(fetch(dev, y), np.tril(x, k))


@pytest.mark.parametrize(("op", "power"), [("reciprocal", 1), ("rsqrt", 0.5)])
@pytest.mark.parametrize("shift", [0, 16, 30, 45, 63])
def test_an_inverse_is_within_its_bound(dev, op, power, shift):
    spread = np.exp2(np.random.default_rng(0).uniform(0, 31, 5000))
    x = np.concatenate([spread, 2 ** np.arange(31), [2**31 - 1, 0, -5]]).astype(np.int32)
    xs = tile(dev, x)
    dev.stream.vector(xs, xs, op=op, shift=shift)
    exact = np.minimum(2.0**shift / np.maximum(x, 1.0) ** power, 2**31 - 1)
    assert (abs(fetch(dev, xs) - exact) <= 0.5 + exact * 2**-15).all()


def test_only_a_read_of_an_earlier_result_waits_for_the_engine_itself(dev):
    a, b, table = (dev.scratchpad(256) for _ in range(3))
    with dev.stream.recording() as program:
        dev.stream.vector(table, a)
        dev.stream.vector(a, 7)
        dev.stream.vector(b, 1, table=table)
        dev.stream.vector(b, 2)
        dev.stream.store(dev.empty(256, np.int8), a)
    assert [each.waits[Engine.VECTOR] for each in program] == [None, None, 1, None, 2]
    assert not sy.find_races(program, CONFIG)
    program[2] = sy.Vector(**vars(program[2]) | {"waits": sy.Vector().waits})
    (race,) = sy.find_races(program, CONFIG)
    assert (race.kind, race.positions) == (sy.Hazard.RAW, (0, 2))


REFUSALS = {
    "op = 'div' is not allowed": lambda v, s, c: v(s, s, op="div"),
    "reduce = 'mean' is not allowed": lambda v, s, c: v(c[:, :1], s, reduce="mean"),
    "takes no multiplier": lambda v, s, c: v(s, s, s, "mul", multiplier=3),
    "takes no b": lambda v, s, c: v(c, c, s, "rsqrt"),
    "shift = 64 is not allowed": lambda v, s, c: v(s, s, shift=64),
    "b = 40000 is not allowed": lambda v, s, c: v(s, s, 40000),
    "a must be a scratchpad tile or": lambda v, s, c: v(s, 1.5),
    r"clamp\[1\] = 200 is not allowed": lambda v, s, c: v(s, s, clamp=(0, 200)),
    "more values than": lambda v, s, c: v(c, c, clamp=(-200, 200), table=s.reshape(256)),
    "table must be 256 consecutive": lambda v, s, c: v(c, c, table=s[0]),
    "y and the table overlap": lambda v, s, c: v(s, c, table=s.reshape(256)),
    "does not broadcast": lambda v, s, c: v(s, c[:3]),
    "a sum is int32": lambda v, s, c: v(s[:, 0], c, reduce="sum"),
    r"gives \(8,\) or \(8, 1\)": lambda v, s, c: v(s[0], c, reduce="max"),
    "axis = 2 is not allowed": lambda v, s, c: v(s[0], c, reduce="max", axis=2),
    "nothing to reduce": lambda v, s, c: v(s[:, 0], c[:, :0], reduce="max"),
    "y and a overlap": lambda v, s, c: v(s[:, 1:], s[:, :-1]),
    "starts in column 3": lambda v, s, c: v(s[:, 3:], c[:, 3:]),
    "keep it in the scratchpad": lambda v, s, c: v(s[:, :16], c[:, ::2]),
    "b and tril may vary": lambda v, s, c: v(c[0], s, s, "mul", reduce="sum", axis=0),
    "tril needs rows and columns": lambda v, s, c: v(s[0], 1, tril=0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_call_names_its_cause_and_enqueues_nothing(dev, message):
    with dev.stream.recording() as recorded, pytest.raises(sy.InputError, match=message):
        REFUSALS[message](dev.stream.vector, dev.scratchpad((8, 32)), dev.accumulator((8, 32)))
    assert not recorded


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (sy.Vector(n=8, y_address=1, b_constant=True), "source and destination overlap"),
        (sy.Vector(m=(2, 1), b_constant=True), "source and destination overlap"),
        (sy.Vector(n=2, y_address=CONFIG.scratchpad.size - 1), "beyond scratchpad memory"),
    ],
)
def test_a_bad_command_is_refused(dev, command, message):
    with pytest.raises(sy.InputError, match=message):
        dev.stream.enqueue(command)


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (sy.load_config("ulx3s"), "vector_lanes = 0"),
        (sy.load_config("icebreaker", ["vector_lanes=4"]), "unaligned = false"),
    ],
)
def test_a_device_without_the_engine_names_the_key(config, key):
    with sy.Device(config, backend="model") as dev, pytest.raises(sy.InputError, match=key):
        dev.stream.vector(dev.scratchpad(4), 0)
