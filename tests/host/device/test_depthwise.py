import random
from dataclasses import replace

import numpy as np
import pytest

import systolica as sy
from systolica.ops.reference import reference_conv2d

SMALL = {"scratchpad_kib": 32, "accumulator_kib": 16}
CONFIGS = {
    "default": sy.Config(),
    "7x5": sy.Config(rows=7, cols=5, **SMALL),
    "4x6_preloading": sy.Config(rows=4, cols=6, rescale_lanes=0, **SMALL),
    "8x8_two_cores": sy.Config(rows=8, cols=8, cores=2, **SMALL),
}


def convolve(dev, conv, *, unsigned=False, x_zero=0, w_zero=0, **options):
    """Check a convolution of random operands, and return its matrix commands on core 0."""
    rng, dtype = np.random.default_rng(0), np.uint8 if unsigned else np.int8
    shapes = (
        (conv.batch, conv.height, conv.width, conv.channels),
        (conv.filters, *conv.kernel, conv.channels // conv.groups),
    )
    x, w = (rng.integers(0, 256, shape).astype(dtype) for shape in shapes)
    bias = rng.integers(-999, 999, conv.filters) if conv.bias else None
    window = conv.stride, conv.padding, conv.dilation
    with dev.stream.recording() as commands:
        found = dev.conv2d(x, w, *window, conv.groups, x_zero, w_zero, bias, **options)
    centred = x.astype(np.int64) - x_zero, w.astype(np.int64) - np.reshape(w_zero, (-1, 1, 1, 1))
    sums, _ = reference_conv2d(*centred, *window, np.int64)
    np.testing.assert_array_equal(found, sums + (0 if bias is None else bias), str(conv))
    return [each for each in commands if isinstance(each, sy.Matmul)]


def random_conv(rng, channels, filters, groups):
    def pair(*choices):
        return rng.choice(choices), rng.choice(choices)

    while True:
        window = (
            pair(1, 2, 3, 3, 5, 7),
            pair(1, 1, 2, 3),
            (pair(0, 1, 3), pair(0, 1, 3)),
            pair(1, 1, 2, 3),
        )
        images = rng.choice([1, 1, 2]), rng.randint(1, 14), rng.randint(1, 14), channels
        try:
            return sy.Conv2d(*images, filters, *window, groups, bias=rng.random() < 0.5)
        except sy.InputError:
            continue


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.slow)])
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_any_window_and_multiplier_is_exact(config, seeds):
    with sy.Device(config, "model") as dev:
        for seed in seeds:
            rng = random.Random(f"{config} {seed}")
            channels, multiplier = rng.choice([2, 3, 8, 19]), rng.choice([1, 1, 1, 2, 3, 4])
            conv = random_conv(rng, channels, channels * multiplier, channels)
            unsigned = rng.random() < 0.3
            zeros = {name: rng.choice([0, 0, 100]) for name in ("x_zero", "w_zero")}
            commands = convolve(dev, conv, unsigned=unsigned, **zeros)
            # Weights with a zero point may be faster on the diagonal.
            assert unsigned or zeros["w_zero"] or all(each.sliding for each in commands)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 100), marks=pytest.mark.slow)])
def test_unfolded_windows_are_exact(seeds):
    with sy.Device(CONFIGS["default"], "model") as dev:
        for seed in seeds:
            rng = random.Random(seed)
            conv = random_conv(rng, rng.randint(1, 3), 5, 1)
            if ("x", "s") in [(dim.axis, dim.tap) for dim in sy.Schedule(conv)._nest.tensors["a"]]:
                schedule = sy.Schedule(conv).unfold().split("y", 3).split(rng.choice("xrs"), 2)
                convolve(dev, conv, x_zero=7, schedule=schedule)


@pytest.mark.parametrize("config", [CONFIGS["default"], sy.Config(rescale_lanes=0)])
def test_few_channels_are_packed_into_the_lanes(config):
    conv = sy.Conv2d(1, 24, 20, 3, 3, 3, padding=1, groups=3, bias=True)
    packed = sy.default_schedule(conv, config)
    assert packed.packed == 5
    with sy.Device(config, "model") as dev:
        assert {each.n for each in convolve(dev, conv, x_zero=-9)} == {15}
    assert (
        sy.predict(packed, config).cycles
        < sy.predict(sy.Schedule(conv).split("y", 4), config).cycles
    )


def test_pixels_with_gaps_between_them_are_not_packed():
    x, w = (
        np.arange(24 * 20 * 4).reshape(1, 24, 20, 4).astype(np.int8),
        np.ones((3, 3, 3, 1), np.int8),
    )
    with sy.Device(backend="model") as dev:
        found = dev.conv2d(dev.buffer(x)[..., :3], w, groups=3).numpy()
        np.testing.assert_array_equal(found, dev.conv2d(x[..., :3], w, groups=3))


def test_a_multiplier_beyond_the_columns_gives_them_all_one_channel():
    with sy.Device(backend="model") as dev:
        commands = convolve(dev, sy.Conv2d(1, 6, 6, 2, 64, 3, groups=2))
    assert {(each.n, each.repeat) for each in commands} == {(16, 16)}


def test_a_zero_point_for_each_channel_uses_the_diagonal():
    with sy.Device(backend="model") as dev:
        commands = convolve(dev, sy.Conv2d(1, 6, 6, 4, 4, 3, groups=4), w_zero=[1, 2, 3, 4])
    assert all(each.diagonal and not each.sliding for each in commands)


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "w_zero", "slides"),
    [
        (32, 3, 1, 3, True),
        (32, 3, 2, 0, True),
        (32, 3, 2, 3, False),
        (32, 1, 1, 3, False),
        (2, 1, 1, 3, True),
    ],
)
def test_filters_give_way_where_a_zero_point_makes_them_slower(
    channels, kernel, stride, w_zero, slides
):
    conv = sy.Conv2d(1, 20, 20, channels, channels, kernel, stride, kernel // 2, groups=channels)
    with sy.Device(backend="model") as dev:
        assert {each.sliding for each in convolve(dev, conv, w_zero=w_zero)} == {slides}
        given = sy.Schedule(conv).split("y", 5)
        assert all(each.sliding for each in convolve(dev, conv, w_zero=w_zero, schedule=given))


def test_too_many_columns_for_a_filter_are_refused_with_the_remedy():
    with sy.Device(sy.Config(rows=4, cols=8), "model") as dev:
        c, b = dev.accumulator((2, 6)), dev.scratchpad((3, 6))
        for channels, remedy in (3, "take at most 4 at a time"), (1, "use matmul for each channel"):
            with pytest.raises(sy.InputError, match=remedy):
                dev.stream.depthwise(c, dev.scratchpad((2, 3, channels)), b)


def test_a_one_channel_filter_fills_its_tiles():
    conv = sy.Conv2d(1, 49, 10, 1, 64, (10, 4), 2, ((4, 5), (1, 1)))
    assert sy.default_schedule(replace(conv, rescale=True)).unfolded
    with sy.Device(backend="model") as dev:
        commands = convolve(dev, conv, x_zero=83, schedule=sy.Schedule(conv).unfold())
    assert {each.k for each in commands} == {(40, 1, 1)}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: sy.Schedule(sy.Gemm(4, 4, 4)).unfold(), "needs a convolution without groups"),
        (lambda: sy.Schedule(sy.Gemm(4, 4, 4)).pack(2), "needs a depthwise convolution"),
        (lambda: sy.Schedule(sy.Conv2d(1, 5, 5, 2, 2, groups=2)).pack(2), "a multiple of so many"),
        (lambda: sy.Schedule(sy.Conv2d(1, 4, 4, 4, 8, groups=2)).fuse("g", "n"), "cannot be fused"),
    ],
)
def test_a_form_that_does_not_suit_is_refused(step, message):
    with pytest.raises(sy.ScheduleError, match=message):
        step()


def test_forms_survive_a_file_and_need_their_hardware(tmp_path):
    schedule = sy.Schedule(sy.Conv2d(1, 4, 4, 2, 2, 3, groups=2)).pack(2)
    schedule.save(tmp_path / "s.json")
    assert sy.Schedule.load(tmp_path / "s.json") == schedule
    with pytest.raises(sy.ScheduleError, match="need the key depthwise"):
        sy.predict(schedule, sy.Config(depthwise=False))


def test_the_stream_call_takes_any_views():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in ((2, 40, 4), (5, 8)))
    with sy.Device(backend="model") as dev:
        a, b = dev.scratchpad(x.shape, np.int8), dev.scratchpad(w.shape, np.int8)
        c, y = dev.accumulator((2, 36, 8)), dev.empty((2, 36, 8), np.int32)
        dev.stream.load(a, dev.buffer(x))
        dev.stream.load(b, dev.buffer(w))
        dev.stream.depthwise(c, a.windows(5, 1).transpose(0, 1, 3, 2), b, a_zero=3)
        dev.stream.store(y, c)
        windows = np.lib.stride_tricks.sliding_window_view(x.repeat(2, 2) - np.int64(3), 5, 1)
        np.testing.assert_array_equal(y.numpy(), (windows * w.T).sum(-1))
        with pytest.raises(sy.InputError, match="N a multiple of the channels"):
            dev.stream.depthwise(c, a[:, :36, :3], b[0])
        with pytest.raises(sy.InputError, match="a filter must fit"):
            dev.stream.enqueue(sy.Matmul(sliding=True, window=(9, 2)))


def test_an_unfolded_image_loads_beside_the_stores_of_its_result():
    random = np.random.default_rng(0)
    x, y, z = (
        sy.Tensor(name, (1, 32, 32, channels), 0.5)
        for name, channels in {"x": 3, "y": 16, "z": 1}.items()
    )
    first, second = (random.integers(-128, 128, s, np.int8) for s in [(16, 3, 3, 3), (1, 1, 1, 16)])
    layers = [
        sy.ops.Conv("first", x, y, first, 0.002, padding=1),
        sy.ops.Conv("second", y, z, second, 0.002),
    ]
    with sy.Device() as dev:
        model = dev.load_model(sy.Graph([x], layers, [z]))
        model(np.zeros(x.shape, np.int8))
        # The predictor leaves out a bank's write port, so it is right only if none is shared.
        assert model.executable.predict().cycles == pytest.approx(dev.last_run.cycles, rel=0.03)
