import sys
from pathlib import Path

import numpy as np
import pytest

from ..tflite_models.builder import litert
from ..tflite_models.zoo import graph_of, inputs_for, packed


@pytest.fixture(autouse=True)
def files(cli):
    Path("model.tflite").write_bytes(packed("residual"))
    np.save("x.npy", *inputs_for(graph_of("residual")))


def test_a_compiled_model_runs_on_the_rtl_without_its_source_or_the_extra(cli, monkeypatch):
    assert cli("compile", "model.tflite", "-o", "model.sy").status == 0
    source = cli("estimate", "model.tflite", "--json").json
    Path("model.tflite").unlink()
    monkeypatch.setitem(sys.modules, "tflite", None)
    monkeypatch.setitem(sys.modules, "tflite", None)
    ended = cli("run", "model.sy", "--input", "x.npy", "-o", "y.npy")
    assert "equals the model backend's" in ended.out
    np.testing.assert_array_equal(np.load("y.npy"), *litert(packed("residual"), np.load("x.npy")))
    assert cli("estimate", "model.sy", "--json").json == source


def test_a_compiled_model_brings_its_configuration(cli):
    compiled = cli("compile", "model.tflite", "-o", "M.SY", "--set", "rows=8", "--json").json
    ended = cli("run", "M.SY", "--backend", "model", "--json")
    assert (ended.json["config"]["rows"], ended.json["commands"]) == (8, compiled["commands"])
    assert "not checked" in ended.err
    assert cli("estimate", "M.SY", "--set", "rows=8").status == 0


def test_passes_are_printed_in_the_order_asked(cli):
    out = cli("compile", "model.tflite", "--print", "Schedule", "--print", "memory").out
    assert out.index("c += a @ b") < out.index("After memory:") < out.index("scratchpad + 0x")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile model.tflite", "give -o NAME.sy"),
        ("compile model.tflite -o model.tflite", "must end in .sy"),
        ("compile model.tflite -o absent/model.sy", "absent"),
        ("compile model.tflite --print tiling", "choose edges, fold"),
        ("compile model.tflite -o model.sy --config icebreaker", "layers 4, 8 (Add): it needs"),
        ("compile model.sy -o again.sy", "compiled already"),
        ("run model.sy --set rows=8", "compiled for another configuration"),
        ("estimate model.sy --set rows=8", "compiled for another configuration"),
        ("run model.sy --no-fuse", "give --no-fuse to `compile`"),
        ("run model.sy --tune", "cannot be tuned"),
        ("run cut.sy", "cut short"),
        ("explore model.sy --sweep rows=4,8", "compiled"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(cli, arguments, message):
    cli("compile", "model.tflite", "-o", "model.sy")
    data = Path("model.sy").read_bytes()
    Path("cut.sy").write_bytes(data[:-100])
    ended = cli(*arguments.split())
    assert (ended.status, ended.out) == (2, "")
    assert message in " ".join(ended.err.split())
    assert Path("model.sy").read_bytes() == data
