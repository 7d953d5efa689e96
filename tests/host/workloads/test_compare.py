import json
from dataclasses import asdict

import ml_dtypes
import numpy as np
import pytest

import systolica as sy
from systolica.ops.reference import reference_matmul
from systolica.workloads import ConvLayer, Mismatch, Workload, parse_workload, run_workload
from systolica.workloads.compare import judge
from systolica_hw.spec.formats import FORMATS

BFLOAT = sy.Config(rows=4, cols=4, dtype="bfloat16")


def verdict(a, b, spoil=lambda dev, c: c, timed=False):
    """The mismatch, if any, of a product whose result `spoil` may change."""
    a, b = (np.asarray(each, np.float32).astype(ml_dtypes.bfloat16) for each in (a, b))
    device = sy.Device(BFLOAT, "model")
    device._timed = timed
    outcome = judge(
        device, lambda dev: spoil(dev, dev.matmul(a, b)), reference_matmul, (a, b), len(b)
    )
    return Mismatch.find(outcome.result, outcome.expected)


A, B = np.random.default_rng(0).standard_normal((2, 40, 40))


@pytest.mark.parametrize("dataflow", ["ws", "os"])
@pytest.mark.parametrize("dtype", FORMATS)
def test_random_layers_of_every_format_are_correct(dtype, dataflow):
    config = sy.Config(rows=4, cols=4, dtype=dtype, dataflow=dataflow)
    conv = Workload.of(ConvLayer("conv", sy.Conv2d(1, 4, 4, 3, 5, 3, padding=1)))
    for workload in parse_workload("5x7x33"), conv:
        report = run_workload(workload, config, "model")
        assert report.total.correct
        assert report.result.dtype == FORMATS[dtype].sum_name
        assert len(np.unique(report.result)) > report.result.size / 2


def test_hardware_that_is_off_by_one_bit_fails():
    def spoil(dev, c):
        c.view(np.uint32)[3, 4] ^= dev.timed
        return c

    assert verdict(A, B, timed=True) is None
    mismatch = verdict(A, B, spoil, timed=True)
    assert (mismatch.count, mismatch.index) == (1, (3, 4))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("error", [1e-3, np.nan, np.inf])
def test_an_error_that_the_model_shares_fails(timed, error):
    mismatch = verdict(A, B, lambda _, c: c + np.float32(error), timed)
    assert mismatch.count == 1600
    json.dumps(asdict(mismatch), allow_nan=False)


def test_overflow_underflow_and_nan_are_no_errors():
    a = [
        [3e38, 3e38, -3e38],
        [1e-30, 1e-39, 0],
        [np.inf, 1, 1],
        [np.inf, -np.inf, 0],
        [np.nan, 0, 0],
    ]
    b = [[1, 0, 1e-12, 3e38]] * 3
    assert verdict(a, b) is None
    assert verdict(a, b, lambda _, c: np.where(np.isnan(c), np.float32(1), c)).index == (2, 1)
