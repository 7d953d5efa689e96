"""`tools/graphs.py`: a short run, and compilers with each kind of fault that it must find."""

import importlib
import re
from pathlib import Path
from random import Random

import pytest
import typer

import systolica as sy
from systolica.compiler.passes import waits


@pytest.fixture
def graphs(monkeypatch):
    """The tool, with one quick configuration and small graphs."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    trial = importlib.import_module("random_graphs.trial")
    config = sy.Config(rows=4, cols=4, cores=2, scratchpad_kib=8)
    monkeypatch.setattr(trial, "configuration", lambda *_, **__: config)
    monkeypatch.setattr(trial, "_ELEMENTS", {30: 100})
    return importlib.import_module("graphs")


def failing(graphs, capsys, **options):
    with pytest.raises(typer.Exit) as end:
        graphs.main(jobs=1, **{"graphs": 1, "seed": 3} | options)
    assert end.value.exit_code == 1
    return capsys.readouterr().out


def test_every_operator_has_a_generator_and_a_seed_repeats(graphs):
    from random_graphs.draft import Draft
    from random_graphs.operators import GENERATORS, draw_graph

    assert sorted(kind.__name__ for kind in GENERATORS) == graphs.operators()
    first, other, again = (str(draw_graph(Draft(Random(n), sy.Config(), 30))) for n in (1, 2, 1))
    assert first == again != other


def test_a_short_run_has_no_failure(graphs, capsys):
    graphs.main(graphs=6, jobs=1)
    assert "6 graphs on 1 configurations, on model: 0 failed" in capsys.readouterr().out


def test_an_operator_that_never_ran_fails_a_whole_run(graphs, capsys):
    printed = failing(graphs, capsys, every_operator=True)
    assert "0 failed" in printed and re.search("never ran: .*Rotary", printed)


def test_a_wrong_result_fails_with_its_seed(graphs, monkeypatch, capsys):
    right = sy.Model.__call__
    monkeypatch.setattr(sy.Model, "__call__", lambda model, *xs: right(model, *(0 * x for x in xs)))
    printed = failing(graphs, capsys)
    assert "FAILED --backend model --seed 3 --graphs 1" in printed and "not equal" in printed


def test_a_missing_wait_fails(graphs, monkeypatch, capsys):
    monkeypatch.setattr(waits, "with_waits", lambda data, _: data)
    assert "race on bytes" in failing(graphs, capsys)


def test_a_refusal_without_a_cause_fails(graphs, monkeypatch, capsys):
    monkeypatch.setattr(waits, "run", lambda _: sy.Tensor("t", (-1,)))
    assert "refused for no cause" in failing(graphs, capsys)


def test_a_refusal_after_inspect_has_accepted_fails(graphs, monkeypatch, capsys):
    def refuse(*_, **__):
        raise sy.InputError("too late")

    monkeypatch.setattr(sy.Device, "load_model", refuse)
    assert "InputError: too late" in failing(graphs, capsys)
