import numpy as np
import pytest

import systolica as sy
from systolica import compiler
from systolica.compiler.cost import replay
from systolica.compiler.cost.limit import nominal_limit
from systolica.compiler.schedule.actions import actions


def run(dev, operator, schedule=None):
    if isinstance(operator, sy.Gemm):
        a, b = np.ones((operator.m, operator.k), "i1"), np.ones((operator.k, operator.n), "i1")
        dev.matmul(a, np.asfortranarray(b) if operator.transpose_b else b, schedule=schedule)
    else:
        x = np.ones((operator.batch, operator.height, operator.width, operator.channels), "i1")
        w = np.ones((operator.filters, *operator.kernel, x.shape[-1] // operator.groups), "i1")
        window = operator.stride, operator.padding, operator.dilation, operator.groups
        dev.conv2d(x, w, *window, schedule=schedule)
    return dev.last_run


def assert_predicted(run, prediction, tolerance=0.03):
    assert prediction.cycles == pytest.approx(run.cycles, rel=tolerance)
    assert prediction.bytes_read == pytest.approx(run.bytes_read, rel=0.05)
    assert prediction.bytes_written == pytest.approx(run.bytes_written, rel=0.02)
    assert (prediction.commands, prediction.macs) == (run.commands, run.macs)


@pytest.mark.parametrize(
    "shape",
    [
        *[(1, 1, 1), (1, 700, 260), (600, 1, 300), (400, 130, 1), (11, 553, 193), (95, 814, 63)],
        # Two engines, or all three, are about equally busy with these.
        *[(17, 333, 77), (29, 184, 42), (39, 599, 59), (16, 1023, 64), (128, 128, 64)],
    ],
    ids=str,
)
def test_a_default_schedule_is_near_its_limit_as_predicted(shape):
    gemm = sy.Gemm(*shape)
    with sy.Device() as dev:
        measured = run(dev, gemm)
    assert measured.cycles <= 1.10 * nominal_limit(gemm, sy.Config()) + 800
    assert_predicted(measured, sy.predict(gemm))


@pytest.mark.parametrize(
    "blocks",
    [
        sy.Schedule(sy.Gemm(5, 19, 241)).split("k", 24).buffer("a", 8).buffer("b", 8),
        sy.Schedule(sy.Gemm(4, 188, 4))
        .split("n", 32)
        .keep("a", "run")
        .buffer("b", 4)
        .buffer("c", 4),
    ],
    ids=["along K", "along N"],
)
def test_a_load_of_short_bursts_goes_before_the_commands_fetched_after_it(blocks):
    blocks = blocks.place("b", 2, 3)
    with sy.Device() as dev:
        assert_predicted(run(dev, blocks.operator, blocks), sy.predict(blocks), tolerance=0.02)


def test_a_store_that_meets_a_product_in_its_bank_is_predicted():
    blocks = sy.Schedule(sy.Gemm(128, 128, 64)).split("m", 22).split("n", 16).keep("a", "m")
    blocks = blocks.keep("b", "run").buffer("a", 4).place("b", 2).buffer("c", 4).place("c", 0, 1)
    with sy.Device() as dev:
        assert_predicted(run(dev, blocks.operator, blocks), sy.predict(blocks), tolerance=0.01)


@pytest.mark.parametrize(
    ("operator", "device"),
    [
        (sy.Gemm(2, 256, 700, transpose_b=True), {}),
        (sy.Conv2d(1, 40, 40, 3, 32, 7, 2, 3), {}),
        (sy.Conv2d(1, 20, 20, 64, 64, 3, groups=64), {}),
        (sy.Conv2d(1, 28, 28, 64, 192, 1, 2, ((0, 1), (0, 1))), {}),
        (sy.Gemm(150, 150, 100), {"memory": sy.MemoryModel(latency=200)}),
        (sy.Gemm(100, 120, 130), {"serial": True}),
        (sy.Gemm(60, 50, 70), {"config": sy.Config(rows=3, cols=5)}),
    ],
    ids=str,
)
def test_other_operators_and_devices_are_predicted(operator, device):
    with sy.Device(**device) as dev:
        assert_predicted(run(dev, operator), sy.predict(operator, **device))


def test_a_small_device_is_predicted_roughly():
    gemm = sy.Gemm(40, 50, 60)
    with sy.Device("icebreaker") as dev:
        assert_predicted(run(dev, gemm), sy.predict(gemm, "icebreaker"), tolerance=0.1)


def test_a_shared_bank_and_a_single_buffer_are_predicted():
    schedule = sy.Schedule(sy.Gemm(96, 96, 160)).split("m", 32).split("n", 32).split("k", 80)
    with sy.Device() as dev:
        assert_predicted(run(dev, schedule.operator, schedule), sy.predict(schedule))


@pytest.mark.parametrize("shape", [(700, 900, 1100), (100_000, 49, 37), (4, 9, 900_000)], ids=str)
def test_sampling_long_loops_changes_little(monkeypatch, shape):
    arguments = sy.default_schedule(sy.Gemm(*shape)), sy.Config(), sy.MemoryModel()
    sampled = replay.Replay(*arguments)
    monkeypatch.setattr(replay, "sampled_actions", lambda *given: actions(*given[:-1]))
    full = replay.Replay(*arguments)
    assert sampled.prediction.cycles == pytest.approx(full.prediction.cycles, rel=0.01)
    assert sampled.effort < full.effort


@pytest.mark.parametrize(
    ("operator", "least"),
    [
        (sy.Gemm(256, 256, 256), 0.985),
        (sy.Gemm(512, 512, 512), 0.995),
        (sy.Conv2d(1, 7, 7, 512, 512, 3), 0.99),
        (sy.Conv2d(1, 512, 512, 4096, 16384), 0.999),
    ],
    ids=str,
)
def test_large_operators_are_predicted_to_fill_the_array(operator, least):
    assert least <= sy.predict(operator).utilization < 1


def test_a_product_of_one_tile_is_one_matrix_command():
    assert sy.predict(sy.Gemm(16, 16, 16)).commands == 4


def test_blocks_are_no_wider_than_the_tables():
    config = sy.Config(rescale_channels=128)
    widths = [
        max(loop.sizes[0] for loop in sy.default_schedule(gemm, config).loops if loop.axis == "n")
        for gemm in (sy.Gemm(4, 3000, 300, bias=True), sy.Gemm(4, 3000, 300))
    ]
    assert widths[0] <= 128 < widths[1]


def test_check_refuses_from_shapes_alone():
    compiler.check(sy.Gemm(300, 300, 300), "icebreaker")
    with pytest.raises(sy.CapacityError, match="needs 1,500,096 bytes"):
        compiler.check(sy.Gemm(500, 500, 500), "icebreaker")
    with pytest.raises(sy.InputError, match="dma_padding = false"):
        compiler.check(sy.Conv2d(1, 4, 4, 1, 1, padding=1), sy.Config(dma_padding=False))
    with pytest.raises(sy.InputError, match="is not a Gemm or a Conv2d"):
        sy.predict("4x4x4")


def test_an_operator_beyond_any_memory_is_refused():
    with pytest.raises(sy.CapacityError):
        sy.predict(sy.Gemm(2**40, 2**40, 2**40))


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        "rows=7 cols=2 cell_cols=2 bus_bits=512 max_burst_beats=1 max_bursts=1 windows=false "
        "transposer=false adder_latency=4 multiplier_latency=6 rescale_lanes=1 addr_bits=64 "
        "scratchpad_kib=100 scratchpad_banks=16 accumulator_banks=8 prefetch_depth=64 "
        "queue_depth=16 retiming=1 ram_latency=2",
        "rows=4 cols=4 max_bursts=8 vector_lanes=0",
        "rows=4 cols=4 max_bursts=4 vector_lanes=0 retiming=2 ram_latency=3",
    ],
    ids=["one burst", "eight", "four, retimed"],
)
def test_stores_that_wait_for_bursts_are_predicted(keys):
    gemm, config = sy.Gemm(1000, 3, 17), sy.load_config("default", keys.split())
    with sy.Device(config) as dev:
        assert_predicted(run(dev, gemm), sy.predict(gemm, config), tolerance=0.06)
