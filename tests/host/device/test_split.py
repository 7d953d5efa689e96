"""Products that several chips share."""

from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import systolica as sy
from systolica.workloads import estimate_workload, map_workload, parse_workload, run_workload

SPLITS = st.sampled_from(["m", "n", "k", None])


def random(*shape):
    return np.random.default_rng(sum(shape)).integers(-128, 128, shape, dtype=np.int8)


@settings(max_examples=10)
@given(
    sides=st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(5, 20)),
    batches=st.sampled_from([((), ()), ((3,), ()), ((2,), (2,)), ((), (2,))]),
    split=SPLITS,
    chips=st.integers(2, 5),
    cores=st.integers(1, 2),
)
def test_any_matrices(linked, sides, batches, split, chips, cores):
    m, n, k = sides
    a, b = random(*batches[0], m, k), random(*batches[1], k, n)
    with sy.Device(linked.replace(cores=cores), "model", chips=chips) as dev, ExitStack() as stack:
        programs = [stack.enter_context(core.stream.recording()) for core in dev.cores]
        np.testing.assert_array_equal(dev.matmul(a, b, split=split), a.astype(np.int32) @ b)
        assert not sy.find_races(programs, dev.config, chips)


@settings(max_examples=25)
@given(data=st.data(), split=SPLITS, chips=st.integers(2, 4))
def test_any_convolution(convolutions, convolve, data, split, chips):
    conv = data.draw(convolutions)
    assume(split != "k" or (conv.groups == 1 and conv.channels >= chips))
    x = random(conv.batch, conv.height, conv.width, conv.channels)
    w = random(conv.filters, *conv.kernel, conv.channels // conv.groups)
    with sy.Device(sy.Config(rows=4, cols=4, links=True), "model", chips=chips) as dev:
        y = dev.conv2d(x, w, conv.stride, conv.padding, conv.dilation, conv.groups, split=split)
    np.testing.assert_array_equal(y, convolve(conv, x, w))


@pytest.mark.parametrize("split", "mn")
def test_tables_and_zero_points_follow_their_columns(split):
    a, b, columns = random(9, 20), random(70, 20).T, np.arange(70)
    options = {"bias": 50 * columns, "rescale": sy.Rescale(1 + columns, 14), "b_zero": columns}
    with (
        sy.Device(backend="model") as one,
        sy.Device(sy.Config(links=True), "model", chips=3) as all,
    ):
        expected = one.matmul(a, b, a_zero=3, **options)
        np.testing.assert_array_equal(all.matmul(a, b, a_zero=3, split=split, **options), expected)


@pytest.mark.parametrize(("split", "least_gain"), [("m", 2.8), ("n", 2.8), ("k", 2.2)])
def test_three_chips_are_faster_than_one_and_as_predicted(linked, split, least_gain):
    workload = parse_workload("24x24x288")
    spread = map_workload(workload, sy.Chips(3, latency=40), split=split)
    one, report = (run_workload(each, linked).total for each in (workload, spread))
    assert report.correct
    assert one.cycles / report.cycles > least_gain
    assert report.utilization == pytest.approx(24 * 24 * 288 / (3 * linked.pes * report.cycles))
    assert estimate_workload(spread, linked).total.cycles == pytest.approx(report.cycles, rel=0.08)


def test_every_chip_gets_the_whole_result_only_along_k(linked):
    with sy.Device(linked, "model", chips=4) as dev:
        for split, copies in ("m", 1), ("n", 1), ("k", 4):
            dev.matmul(random(32, 16), random(16, 32), split=split)
            # An all-reduce stores a piece again where a block has too few to go round.
            assert copies <= dev.last_run.bytes_written / (32 * 32 * 4) < 1.5 * copies


def test_more_chips_than_can_run_are_predicted():
    config, workload = sy.Config(links=True), parse_workload("1024x64x1024")
    cycles = [
        estimate_workload(map_workload(workload, chips, split="m"), config).total.cycles
        for chips in (8, 64)
    ]
    assert 5 < cycles[0] / cycles[1] < 8
    with pytest.raises(sy.InputError, match="at most 8"):
        run_workload(map_workload(workload, 9), config, "model")


def test_what_cannot_be_split_is_refused(linked):
    a, b = random(4, 3), random(3, 4)
    with sy.Device(linked, "model", chips=4) as dev:
        for call, message in [
            (lambda: dev.matmul(a, b, split="k"), "3 terms are too few"),
            (lambda: dev.matmul(b, a, 1, split="k"), "no bias or rescale: split along M or N"),
            (lambda: dev.matmul(a, b, split="rows"), "must be m, n or k"),
            (lambda: dev.matmul(dev.buffer(a), b, split="m"), "arrays as operands"),
            (lambda: dev.matmul(dev.cores[2].buffer(a), b), "lies in chip 1"),
        ]:
            with pytest.raises(sy.InputError, match=message):
                call()
    with sy.Device(linked.replace(vector_lanes=0), "model", chips=2) as dev:
        with pytest.raises(sy.InputError, match="needs the vector engine"):
            dev.matmul(b, a, split="k")
