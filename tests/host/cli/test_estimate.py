import csv
from pathlib import Path

import numpy as np
import pytest

from systolica.workloads import estimator

SMALL = ("--config", "icebreaker")


@pytest.fixture
def layers(cli):
    Path("a.csv").write_text("Layer,M,N,K,Sparsity\nfirst,20,24,28,2:4\nsecond,3,5,7\n")
    return "a.csv"


@pytest.mark.parametrize("options", ["", "--serial", "--latency 200"])
def test_it_predicts_what_run_measures_under_the_same_keys(cli, options):
    arguments = "37x53x71", *SMALL, "--json", *options.split()
    predicted, measured = cli("estimate", *arguments).json, cli("run", *arguments).json
    assert (predicted.pop("predicted"), measured["predicted"]) == (True, False)
    assert predicted.keys() >= {"cycles", "macs", "utilization", "layers"}
    assert predicted.keys() < measured.keys()
    assert predicted["layers"][0].keys() < measured["layers"][0].keys()
    assert (predicted["macs"], predicted["limit"]) == (measured["macs"], measured["limit"])
    assert predicted["cycles"] == pytest.approx(measured["cycles"], rel=0.1)


def test_it_needs_no_simulator_and_labels_every_figure(cli, layers, monkeypatch, tmp_path):
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SYSTOLICA_NO_INSTALL", "1")
    ended = cli("estimate", layers, *SMALL, "--csv", "out.csv")
    assert ended.out.startswith("Predicted, not measured")
    assert all(f"Predicted {each}" in ended.out for each in ("cycles", "utilization", "traffic"))
    assert "runs dense" in ended.err
    with Path("out.csv").open(encoding="utf-8") as file:
        assert [row["predicted"] for row in csv.DictReader(file)] == ["True"] * 2
    assert not (tmp_path / "cache").exists()


def test_files_are_predicted_by_their_shapes(cli, int8):
    np.save("a.npy", int8(2, 5, 9))
    np.save("b.npy", int8(9, 3))
    files, shape = (cli("estimate", *w, "--json").json for w in (["a.npy", "b.npy"], ["10x3x9"]))
    assert files["cycles"] == shape["cycles"] > 0


def test_an_empty_product_is_predicted_to_take_nothing(cli):
    assert cli("estimate", "4x0x4", "--json").json["cycles"] == 0


def test_what_main_memory_cannot_hold_is_predicted_with_a_warning(cli):
    ended = cli("estimate", "512x512x512", *SMALL, "--json")
    assert (ended.status, ended.json["cycles"] >= 512**3 // 16) == (0, True)
    assert "warning: 512x512x512 could not be run" in ended.err


def test_the_graph_has_the_commands_that_run_counts(cli, layers):
    options = layers, "--layers", "first", *SMALL
    assert cli("estimate", *options, "--dot", "g.dot").status == 0
    commands = cli("run", *options, "--backend", "model", "--json").json["commands"]
    assert Path("g.dot").read_text().count("tooltip=") == commands


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.csv --dot g.dot", "pick it with --layers"),
        ("64x64x64 --dot g.dot", "too many to draw"),
        ("absent.csv", "cannot read absent.csv"),
        (f"{10**12}x{10**12}x1", "bytes of main memory"),
        ("1x1x1 --latency -1", "latency = -1"),
    ],
)
def test_bad_input_is_refused(cli, layers, monkeypatch, arguments, cause):
    monkeypatch.setattr(estimator, "MAX_GRAPH_COMMANDS", 2)
    ended = cli("estimate", *arguments.split())
    assert (ended.status, ended.out, Path("g.dot").exists()) == (2, "", False)
    assert cause in ended.err


@pytest.mark.parametrize("outputs", ["--csv A.npy", "--csv z --dot ./z"])
def test_an_output_replaces_neither_an_input_nor_another_output(cli, outputs):
    np.save("A.npy", np.eye(3, dtype=np.int8))
    assert cli("estimate", "A.npy", "A.npy", *outputs.split()).status == 2
    assert np.load("A.npy").trace() == 3
    assert not Path("z").exists()
