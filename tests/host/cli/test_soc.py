import numpy as np
import pytest

from ..tflite_models.builder import litert
from ..tflite_models.zoo import graph_of, inputs_for, packed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["8x8x8"], "is not a model"),
        (["missing.tflite"], "missing.tflite"),
        (["--input", "x.npy"], "need a MODEL"),
        ([], "sudo apt install gcc-riscv64-unknown-elf"),
    ],
)
def test_what_is_lacking_is_named_before_anything_is_built(
    cli, arguments, message, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", str(tmp_path))
    ended = cli("soc", *arguments)
    assert ended.status == 2
    assert message in ended.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_model_on_the_soc_equals_litert(cli, tmp_path):
    inputs = inputs_for(graph_of("residual"))
    (tmp_path / "a model.tflite").write_bytes(packed("residual"))
    np.save("x.npy", *inputs)
    # The ring is short, so the firmware refills it through the caches after each interrupt.
    settings = "--set=rows=4", "--set=cols=4", "--set=ring_commands=16"
    ended = cli("soc", "a model.tflite", "--input", "x.npy", "-o", "the soc", *settings, "--json")
    assert ended.status == 0, ended.err
    report = ended.json
    assert report["outputs"] == [each.tolist() for each in litert(packed("residual"), *inputs)]
    assert report["interrupts"] > 2
    assert 0 < report["accelerator_cycles"] < report["cycles"]
    assert report["baseline"]["differences"] == 0
    assert report["baseline"]["plain_cycles"] > report["baseline"]["macs"]
