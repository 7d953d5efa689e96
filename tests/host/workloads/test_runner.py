import numpy as np
import pytest

import systolica as sy
from systolica.workloads import (
    GemmLayer,
    Workload,
    estimate_workload,
    expected_seconds,
    parse_workload,
    run_workload,
)


def gemms(*shapes):
    layers = [GemmLayer.random(shape, *map(int, shape.split("x"))) for shape in shapes]
    return Workload("list", dict(enumerate(layers, 1)), listed=True)


def test_layers_add_up():
    layers = gemms("8x8x8", "3x20x5")
    report = run_workload(layers, sy.load_config("icebreaker"))
    whole = report.as_dict()
    assert [layer["name"] for layer in whole["layers"]] == ["8x8x8", "3x20x5"]
    for key in "cycles", "macs", "limit", "bytes_read", "bytes_written", "commands":
        assert whole[key] == sum(layer[key] for layer in whole["layers"]) > 0
    assert whole["utilization"] == (512 + 300) / (16 * whole["cycles"])
    assert (whole["correct"], report.result) == (True, None)


def test_random_operands_cover_int8_and_follow_the_seed(monkeypatch):
    seen = []

    def matmul(device, a, b, real=sy.Device.matmul, **keywords):
        seen.append(np.concatenate([a, b]))
        return real(device, a, b, **keywords)

    monkeypatch.setattr(sy.Device, "matmul", matmul)
    for seed in 1, 1, 2:
        run_workload(parse_workload("64x64x64"), backend="model", memory=sy.MemoryModel(seed=seed))
    assert np.unique(seen[0]).tolist() == list(range(-128, 128))
    assert [np.array_equal(seen[0], other) for other in seen[1:]] == [True, False]


@pytest.mark.parametrize(
    ("shape", "result"),
    [("0x3x4", (0, 3)), ("2x0x4", (2, 0)), ("2x3x0", (2, 3)), (f"0x0x{'9' * 15}", (0, 0))],
)
def test_empty_sides_behave_as_in_numpy(shape, result):
    report = run_workload(parse_workload(shape), backend="model")
    assert report.total.correct
    np.testing.assert_array_equal(report.result, np.zeros(result, np.int32), strict=True)


def test_every_layer_is_checked_before_a_device_is_opened():
    layers = gemms("1x1x1", "99999x99999x1")
    with pytest.raises(sy.CapacityError, match="99999x99999x1"):
        run_workload(layers, backend="one that would be refused")


def test_no_layers_is_bad_input():
    with pytest.raises(sy.InputError, match="at least one layer"):
        run_workload(gemms(), backend="model")


def test_a_layers_data_depends_on_its_number_and_not_on_the_others():
    whole = gemms("4x4x4", "4x4x4")
    alone = Workload.of(whole.layers[2])
    first, second, moved = (
        run_workload(workload, backend="model").result.tolist()
        for workload in (whole.select("1"), whole.select("2"), alone)
    )
    assert moved == first != second


def test_the_longest_layer_starts_first_and_a_fault_names_its_layer(monkeypatch):
    def matmul(*_, **__):
        raise sy.FaultError("a bus error")

    monkeypatch.setattr(sy.Device, "matmul", matmul)
    with pytest.raises(sy.FaultError, match=r"^layer 2 \(64x64x64\): a bus error"):
        run_workload(gemms("1x1x1", "64x64x64", "8x8x8"), backend="model")


def test_the_expected_time_follows_the_work_the_backend_and_the_jobs():
    estimate = estimate_workload(gemms("256x256x256", "256x256x256"))
    alone = expected_seconds(estimate, "verilator")
    assert 0.1 < alone < 10
    assert expected_seconds(estimate, "verilator", jobs=8) == pytest.approx(alone / 2)
    assert expected_seconds(estimate, "verilator", tune=True) > 2 * alone
    assert expected_seconds(estimate, "cocotb-icarus") > 100 * alone
    assert all(expected_seconds(estimate, backend) > 0 for backend in sy.BACKENDS)
