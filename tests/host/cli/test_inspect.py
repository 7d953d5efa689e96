import shlex
from pathlib import Path

import numpy as np
import pytest

from ..onnx_models import builder as onnx_models
from ..tflite_models.builder import Builder, litert
from ..tflite_models.zoo import packed


@pytest.fixture(autouse=True)
def files(cli):
    """`odd.tflite` has two heads, each of which ends in operators that cannot run."""
    Path("residual.tflite").write_bytes(packed("residual"))
    b = Builder()
    x = b.conv(b.input(1, 4, 4, 2), 4)
    heads = b.add(x, x), b.conv(x, 3)
    b.main.tensors[heads[1]].name = "a name, with a comma"
    real = b.operator("DEQUANTIZE", [heads[1]], b.plain((1, 4, 4, 3), "FLOAT32"))
    Path("heads.tflite").write_bytes(b.pack(heads[0], real))
    normed = b.operator("L2_NORMALIZATION", [heads[0]], b.tensor((1, 4, 4, 4)))
    ends = (
        b.conv(normed, 2),
        b.operator("SOFTMAX", [real], b.plain((1, 4, 4, 3), "FLOAT32"), "SoftmaxOptions"),
    )
    Path("odd.tflite").write_bytes(b.pack(*ends))


def advice(out, label):
    (line,) = (line for line in out.splitlines() if line.startswith(label))
    return shlex.split(line.removeprefix(label))


def test_a_model_that_runs_has_a_line_for_each_operator(cli):
    report = cli("inspect", "residual.tflite", "--json").json
    assert report["supported"]
    assert [each["kind"] for each in report["operators"]][2:4] == ["CONV_2D", "ADD"]
    assert {(each["supported"], each["reason"]) for each in report["operators"]} == {(True, None)}
    assert "runs whole" in cli("inspect", "residual.tflite").out


def test_every_obstacle_is_named_at_once_and_a_refusal_has_the_same(cli):
    ended = cli("inspect", "odd.tflite", "--json")
    assert (ended.status, ended.json["supported"]) == (0, False)
    refused = [each for each in ended.json["operators"] if not each["supported"]]
    assert [each["kind"] for each in refused] == ["L2_NORMALIZATION", "SOFTMAX"]
    refusal = cli("run", "odd.tflite")
    assert refusal.status == 2
    for each in refused:
        assert f"operator {each['number']} ({each['kind']}): {each['reason']}" in refusal.err
    assert f"--outputs {','.join(ended.json['outputs'])}" in refusal.err


def test_the_outputs_that_it_gives_cut_the_obstacles_off(cli):
    cut = advice(cli("inspect", "odd.tflite").out, "To cut it off")
    assert cli("inspect", "odd.tflite", *cut, "--json").json["supported"]
    np.save("x.npy", x := Builder().values((1, 4, 4, 2)))
    ended = cli("run", "odd.tflite", *cut, "--input", "x.npy", "-o", "y.npz", "--backend", "model")
    assert "dequantised" in ended.out
    saved, wanted = np.load("y.npz"), litert(Path("heads.tflite").read_bytes(), x)
    assert list(saved) == cut[1].split(",")
    for result, each in zip(saved.values(), wanted, strict=True):
        np.testing.assert_array_equal(result, each, strict=True)
    assert cli("estimate", "odd.tflite", "--outputs", "a name, with a comma").status == 0


@pytest.mark.parametrize("config", ["--config icebreaker", "--config ulx3s", "--set dtype=int16"])
def test_the_keys_that_it_gives_let_a_model_run(cli, config):
    arguments = "inspect", "residual.tflite", *config.split()
    report = cli(*arguments, "--json").json
    assert sum(not each["supported"] for each in report["operators"]) >= 3
    assert cli(*arguments, *advice(cli(*arguments).out, "To add parts"), "--json").json["supported"]


def test_what_concerns_the_whole_model_is_said_once(cli):
    b = onnx_models.Builder()
    b.save(Path("float.onnx"), onnx_models.classifier(b))
    assert "--calibrate" in cli("inspect", "float.onnx", "--json").json["reason"]
    np.save("samples.npy", np.random.default_rng(0).normal(size=(4, 3, 12, 12)))
    assert cli("inspect", "float.onnx", "--calibrate", "samples.npy", "--json").json["supported"]
    Path("wide.tflite").write_bytes((b := Builder()).pack(b.dense(b.input(9000, 200), 9)))
    report = cli("inspect", "wide.tflite", "--set", "addr_bits=20", "--json").json
    assert (report["supported"], "main memory" in report["reason"]) == (False, True)


def test_a_compiled_model_is_judged_against_a_configuration(cli):
    cli("compile", "residual.tflite", "-o", "model.sy", "--set", "rows=8")
    assert cli("inspect", "model.sy", "--json").json["supported"]
    assert "another configuration" in cli("inspect", "model.sy", "--set", "rows=4").out


def test_a_file_that_is_no_model_is_bad_input(cli):
    Path("cut.tflite").write_bytes(packed("residual")[:999])
    assert cli("inspect", "cut.tflite").status == 2
    assert "did you mean 't1'" in cli("inspect", "odd.tflite", "--outputs", "t1_").err
