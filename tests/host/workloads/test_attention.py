import tracemalloc

import numpy as np
import pytest

import systolica as sy
from systolica.ops.attention import kernel
from systolica.workloads import estimate_workload, parse_workload, run_workload

DEFAULT = sy.Config()


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["attention:4x256x64"], "attention:4x256x64"),
        (["Attention:", "2 × 07 X 3"], "attention:2x7x3"),
        (["attention:1x5x8:causal"], "attention:1x5x8:causal"),
    ],
)
def test_names(words, name):
    assert parse_workload(*words).name == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("attention", "give three whole numbers as attention:HEADSxSEQxDIM"),
        ("attention:4x256", "'4x256' is not a shape"),
        ("attention:4x256x64:casual", r"\[:causal\]"),
        ("attention:4x256x64:kv=3", "one head for each of several equal groups"),
        ("attention:4x0x64", "no empty axis"),
        ("attention:1x70000x64", "the most are 65,536 keys"),
        ("attention:999999999999x64x64", "too large for any main memory"),
    ],
)
def test_bad_workloads_are_refused(text, message):
    with pytest.raises(sy.InputError, match=message):
        estimate_workload(parse_workload(text), DEFAULT)


def test_unfused_gives_the_same_for_more_traffic():
    workload = parse_workload("attention:2x100x32")
    fused, unfused = (
        run_workload(each, DEFAULT, "model") for each in (workload, workload.unfused())
    )
    assert fused.total.correct
    assert np.array_equal(fused.result, unfused.result)
    assert abs(fused.result.astype(int)).max() >= 125
    assert 0.005 < fused.as_dict()["layers"][0]["rms_error"] < 0.03
    assert unfused.total.bytes_written >= fused.total.bytes_written + 5 * 2 * 100 * 100


def test_a_query_against_a_cache_reads_that_once():
    workload = parse_workload("attention:6x700x32 : Decode : kv = 2")
    total = run_workload(workload, DEFAULT, "model").total
    assert (workload.name, total.correct) == ("attention:6x700x32:decode:kv=2", True)
    assert total.macs == 6 * 700 * 2 * 32
    assert 1 < total.bytes_read / (2 * 700 * 2 * 32) < 1.1


def test_a_wrong_result_is_found(monkeypatch):
    attention = sy.Device.attention
    monkeypatch.setattr(sy.Device, "attention", lambda *x, **keys: attention(*x, **keys) ^ 1)
    assert not run_workload(parse_workload("attention:1x9x4"), DEFAULT, "model").total.correct


@pytest.mark.parametrize("shape", ["24x60x64", "1x700x64:causal"])
def test_a_sample_of_the_commands_stands_for_all(shape, monkeypatch):
    workload = parse_workload(f"attention:{shape}")
    whole = estimate_workload(workload, DEFAULT).total
    monkeypatch.setattr(kernel, "_TIMED_BLOCKS", 12)
    sampled = estimate_workload(workload, DEFAULT).total
    assert sampled != whole
    assert sampled.cycles == pytest.approx(whole.cycles, rel=0.1)


def test_scores_too_large_for_main_memory_are_still_predicted():
    estimate = estimate_workload(parse_workload("attention:32x4096x128").unfused(), DEFAULT)
    assert "could not be run" in estimate.warnings[0]
    assert estimate.total.bytes_written > 5 * 32 * 4096 * 4096


def test_many_heads_take_no_memory_to_predict():
    tracemalloc.start()
    try:
        total = estimate_workload(parse_workload("attention:10000000x4x4"), DEFAULT).total
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert total.macs == 10_000_000 * 2 * 4**3
