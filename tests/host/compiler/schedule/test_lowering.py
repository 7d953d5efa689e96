from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.compiler.schedule.plan import Plan
from systolica.model.arithmetic import rescale
from systolica_hw.spec.isa import Engine

SMALL = sy.Config(rows=3, cols=5)
SPARTAN = SMALL.replace(windows=False, transposer=False, dma_dims=2, rescale_channels=128)
THREE = SMALL.replace(cores=3, dataflow="os")


def draw_schedule(data, operator, config):
    """Any steps at all, but with the splits that every schedule needs."""
    draw, schedule = data.draw, sy.Schedule(operator)
    for pair in draw(st.lists(st.sampled_from([("y", "x"), ("b0", "m"), ("s", "c")]))):
        with suppress(sy.ScheduleError):
            schedule = schedule.fuse(*pair)
    nest = schedule._nest
    for axis in nest.separate:
        schedule = schedule.split(axis, 1)
    if nest.depthwise:
        schedule = schedule.split("g", draw(st.integers(1, 3 if config.windows else 1)))
    axes = st.sampled_from(list(schedule.axes))
    for axis in draw(st.lists(axes, max_size=4)):
        sizes = st.integers(1, max(schedule.axes[axis] - 1, 1)) | st.just(config.cols)
        schedule = schedule.split(axis, draw(st.lists(sizes, min_size=1, max_size=2)))
    for axis in draw(st.lists(axes, max_size=2)):
        with suppress(sy.ScheduleError):
            schedule = schedule.bind(axis, draw(st.integers(2, 3)), draw(st.integers(1, 2)))
    names = [loop.name for loop in schedule.loops]
    with suppress(sy.ScheduleError):
        schedule = schedule.reorder(*draw(st.permutations(names)))
    levels = st.sampled_from(["step", "run", *names])
    schedule = schedule.keep("a", draw(levels)).keep("b", draw(levels))
    with suppress(sy.ScheduleError):
        schedule = Plan(schedule.epilogue(draw(levels)), config).schedule
    for tensor in "abc":
        schedule = schedule.buffer(tensor, draw(st.integers(1, 3)))
        schedule = schedule.place(tensor, *draw(st.lists(st.integers(0, 1), max_size=2)))
    assume(Plan(schedule, config).steps < 80)
    for operand in draw(st.sets(st.sampled_from("ab"))):
        with suppress(sy.ScheduleError):
            schedule = Plan(schedule.place(operand).assemble(operand), config).schedule
    schedule = schedule.pace(draw(st.sampled_from([0, 0, 1, 12])))
    return schedule.stagger(draw(st.integers(0, 2)), draw(st.integers(0, 2)))


def epilogue(random, columns):
    bias, multiplier = random.integers(-9999, 9999, columns), random.integers(2**30, 2**31, columns)
    arguments = {"bias": bias, "rescale": sy.Rescale(multiplier, 41)}
    return arguments, lambda sums: rescale(sums + bias, multiplier, 41)


@settings(max_examples=70)
@given(
    st.data(),
    st.sampled_from([SMALL, SPARTAN, THREE]),
    st.tuples(*[st.integers(1, 17)] * 3),
    st.sampled_from([((), ()), ((2,), ()), ((), (2,)), ((2, 1), (2, 3)), ((2, 1), (1, 2))]),
    st.booleans(),
)
def test_every_schedule_of_a_product_gives_the_same_integers(data, config, sides, batches, flip):
    (m, n, k), random = sides, np.random.default_rng(0)
    a, b = (random.integers(-128, 128, s) for s in [(*batches[0], m, k), (*batches[1], n, k)])
    b, b_zero = b.mT if flip else b.mT.copy(), random.integers(-128, 128, n)
    schedule = draw_schedule(data, sy.Gemm(m, n, k, *batches), config)
    arguments, finish = epilogue(random, n)
    dev = sy.Device(config, "model")
    sums = dev.matmul(a, b, a_zero=5, b_zero=b_zero, schedule=schedule)
    np.testing.assert_array_equal(sums, (a - 5) @ (b - b_zero))
    np.testing.assert_array_equal(dev.matmul(a, b, **arguments, schedule=schedule), finish(a @ b))


@settings(max_examples=90)
@given(st.data(), st.sampled_from([SMALL, THREE, SPARTAN]), st.booleans())
def test_every_schedule_of_a_convolution_gives_the_same_integers(
    convolutions, convolve, data, config, scaled
):
    conv, random = data.draw(convolutions), np.random.default_rng(0)
    x = random.integers(-128, 128, (conv.batch, conv.height, conv.width, conv.channels))
    w = random.integers(-128, 128, (conv.filters, *conv.kernel, conv.channels // conv.groups))
    w_zero = random.integers(-128, 128, conv.filters)
    arguments, finish = epilogue(random, conv.filters) if scaled else ({}, np.asarray)
    window = conv.stride, conv.padding, conv.dilation, conv.groups
    dev, schedule = sy.Device(config, "model"), draw_schedule(data, conv, config)
    y = dev.conv2d(x, w, *window, -9, w_zero, **arguments, schedule=schedule)
    expected = finish(convolve(conv, x + 9, w - w_zero[:, None, None, None]))
    np.testing.assert_array_equal(y, expected)


def test_more_columns_than_the_tables_hold_take_turns(int8):
    dev, a, b = sy.Device(SPARTAN, "model"), int8(4, 6), int8(6, 300)
    schedule = sy.Schedule(sy.Gemm(4, 300, 6)).split("k", 3).split("n", 50).stagger(1, 2)
    b_zero, bias = int8(300), np.arange(300)
    sums = dev.matmul(a, b, bias, b_zero=b_zero, schedule=schedule)
    np.testing.assert_array_equal(sums, a @ (b.astype(int) - b_zero) + bias)


POINTWISE = sy.Schedule(sy.Conv2d(1, 6, 6, 32, 32))
BASE = POINTWISE.split("y", 2).split("n", 16).buffer("a", 2).buffer("b", 2).buffer("c", 2)


def test_every_step_changes_the_commands(int8):
    def commands(schedule):
        with sy.Device(backend="model") as dev, dev.stream.recording() as seen:
            dev.conv2d(int8(1, 6, 6, 32), int8(32, 1, 1, 32), schedule=schedule)
        return tuple(replace(command, waits=()) for command in seen)

    schedules = [
        BASE,
        BASE.split("c", 16),
        BASE.reorder("n", "y"),
        BASE.bind("x", 2),
        BASE.keep("a", "y"),
        BASE.keep("b", "run"),
        BASE.epilogue("y"),
        BASE.buffer("c", 3),
        BASE.place("b", 1),
        BASE.stagger(products=1),
        BASE.stagger(stores=1),
        BASE.pace(100),
        BASE.split("c", 16).assemble("b"),
        POINTWISE.split("y", 4),
        POINTWISE.fuse("y", "x").split("yx", 4),
    ]
    assert len(set(map(commands, schedules))) == len(schedules)


def test_staggering_keeps_a_full_queue_from_starving_the_array(int8):
    # A product takes a command for each of 24 images, so the loads behind it are dispatched late.
    x, w, cycles = int8(96, 9, 9, 32), int8(16, 3, 3, 32), []
    blocks = sy.Schedule(sy.Conv2d(*x.shape, 16, 3, 2)).split("b", 24).keep("b", "run")
    blocks = blocks.buffer("a", 2).place("a", 0, 1).place("b", 2)
    blocks = blocks.buffer("c", 2).place("c", 0, 1)
    with sy.Device() as dev:
        for schedule in blocks, blocks.stagger(products=1):
            dev.conv2d(x, w, stride=2, schedule=schedule)
            cycles.append(dev.last_run.cycles)
            assert sy.predict(schedule).cycles == pytest.approx(cycles[-1], rel=0.03)
    assert cycles[1] < 0.9 * cycles[0]


@pytest.mark.parametrize("sizes", [[16], [32, 48], [48, 16, 32], [17, 20], [96]], ids=str)
@pytest.mark.parametrize("whole_beats", [True, False])
def test_assembled_blocks_share_no_beat(int8, sizes, whole_beats):
    a, b, whole = int8(20, 101), int8(101, 103), sy.Schedule(sy.Gemm(20, 103, 101))
    blocks = whole.split("n", sizes).split("k", sizes).assemble("a").assemble("b")
    with sy.Device(sy.Config().with_part("whole_beats", whole_beats), "model") as dev:
        np.testing.assert_array_equal(dev.matmul(a, b, schedule=blocks), a.astype(int) @ b)
        beats = (dev.last_run.bytes_read - 64 * dev.last_run.commands) // 16
    touched = sum((row * n % 16 + n + 15) // 16 for m, n in (a.shape, b.shape) for row in range(m))
    assert (beats == touched) == whole_beats


@pytest.mark.parametrize("size", [1, 5, 8, 15, 16])
def test_an_assembled_block_shorter_than_a_beat_waits_for_no_product(int8, size):
    a, b = int8(3, 61), int8(61, 7)
    blocks = sy.Schedule(sy.Gemm(3, 7, 61)).split("k", size).assemble("a").keep("b", "run")
    with sy.Device(backend="model") as dev, dev.stream.recording() as program:
        np.testing.assert_array_equal(dev.matmul(a, b, schedule=blocks), a.astype(int) @ b)
    loads = [command for command in program if isinstance(command, sy.Load)]
    assert any(load.whole_beats for load in loads)
    assert all(load.waits[Engine.MATRIX] is None for load in loads)


def test_an_operand_is_assembled_from_any_view(dev, int8):
    a, b = int8(5, 140), int8(70, 50)
    blocks = sy.Schedule(sy.Gemm(5, 50, 70)).split("k", [16, 3, 20]).assemble("a")
    for columns in slice(3, 73), slice(None, None, 2):
        sums = dev.matmul(dev.buffer(a)[:, columns], b, schedule=blocks).numpy()
        np.testing.assert_array_equal(sums, a[:, columns].astype(int) @ b)


def test_pacing_keeps_products_out_of_the_bank_that_is_being_stored(int8):
    a, b, cycles = int8(24, 64), int8(64, 901), []
    strips = sy.Schedule(sy.Gemm(24, 901, 64)).split("n", 80).split("k", 32).keep("a", "run")
    strips = strips.buffer("b", 4).place("b", 2).buffer("c", 4).place("c", 0, 1)
    with sy.Device() as dev:
        for schedule in strips, strips.pace(480):
            np.testing.assert_array_equal(dev.matmul(a, b, schedule=schedule), a.astype(int) @ b)
            cycles.append(dev.last_run.cycles)
            assert sy.predict(schedule).cycles == pytest.approx(cycles[-1], rel=0.03)
    assert cycles[1] < 0.9 * cycles[0]


@pytest.mark.parametrize(
    ("operand", "at", "loads"),
    [("a", "step", 8), ("a", "m", 4), ("a", "run", 4), ("b", "m", 8), ("b", "run", 2)],
)
def test_what_is_kept_is_loaded_once(dev, int8, operand, at, loads):
    schedule = sy.Schedule(sy.Gemm(64, 32, 16)).split("m", 16).split("n", 16).keep(operand, at)
    dev.matmul(int8(64, 16), int8(16, 32), schedule=schedule)
    assert dev.last_run.commands == loads + 3 * 8
