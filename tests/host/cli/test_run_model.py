from pathlib import Path

import numpy as np
import pytest

import systolica as sy

from ..tflite_models.builder import litert
from ..tflite_models.zoo import graph_of, inputs_for, packed


@pytest.fixture
def x(cli):
    for name in "residual", "sums":
        Path(f"{name}.tflite").write_bytes(packed(name))
    (values,) = inputs_for(graph_of("residual"))
    np.save("x.npy", values)
    return values


def test_a_model_runs_on_the_rtl_with_a_line_for_each_operator(cli, x):
    report = cli("run", "residual.tflite", "--input", "x.npy", "-o", "y.npy", "--json").json
    np.testing.assert_array_equal(np.load("y.npy"), *litert(packed("residual"), x), strict=True)
    nodes = graph_of("residual").nodes
    assert report["correct"]
    assert [(each["name"], each["macs"]) for each in report["layers"]] == [
        (node.name, node.macs) for node in nodes
    ]
    estimate = cli("estimate", "residual.tflite", "--json").json
    assert estimate["cycles"] == pytest.approx(report["cycles"], rel=0.08)
    for key in "macs", "commands", "bytes_read", "bytes_written":
        assert estimate[key] == report[key]


@pytest.mark.parametrize("command", [["run", "--backend", "model"], ["estimate"]])
def test_without_fusion_intermediates_are_written(cli, x, command):
    assert "AVERAGE_POOL_2D" in cli(*command, "residual.tflite").out
    fused, apart = (
        cli(*command, "residual.tflite", "--json", *f).json for f in ([], ["--no-fuse"])
    )
    assert fused["bytes_written"] == 16
    assert apart["bytes_written"] > 4 * 12 * 12 * 16


def test_a_wrong_result_fails_and_is_not_saved(cli, x, monkeypatch):
    call = sy.Model.__call__
    monkeypatch.setattr(sy.Model, "__call__", lambda *given, **keys: ~call(*given, **keys))
    ended = cli("run", "residual.tflite", "--backend", "model", "-o", "y.npy")
    assert ended.status == 1
    assert "residual.tflite: wrong in 10 of 10 elements" in ended.err
    assert not Path("y.npy").exists()


def test_every_output_of_several_is_checked(cli, x):
    assert cli("run", "sums.tflite", "--backend", "model", "--json").json["correct"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("residual.tflite --input flat.npy", "has shape (1, 12, 12, 3), not (432,)"),
        ("residual.tflite --input real.npy", "not float32: quantise real values as round("),
        ("residual.tflite --input unsigned.npy", "takes int8, not uint8"),
        ("residual.tflite --input x.npy -o x.npy", "it is an input"),
        ("residual.tflite x.npy", "MODEL.tflite"),
        ("residual.tflite --layers 2", "runs as a whole"),
        ("residual.tflite --tune", "tuning measures cycles"),
        ("residual.tflite --config icebreaker", "layers 4, 8 (Add): it needs"),
        ("sums.tflite --input x.npy", "one file for each of its inputs"),
        ("sums.tflite -o y.npy", "has 2 outputs"),
        ("cut.tflite", "damaged or truncated"),
        ("8x8x8 --input x.npy", "is for one model"),
    ],
)
def test_bad_input_is_refused(cli, x, arguments, message):
    for name, values in {"flat": x.ravel(), "real": np.float32(x), "unsigned": np.uint8(x)}.items():
        np.save(name, values)
    Path("cut.tflite").write_bytes(packed("residual")[:2000])
    ended = cli("run", *arguments.split(), "--backend", "model")
    assert (ended.status, ended.out) == (2, "")
    assert message in " ".join(ended.err.split())
