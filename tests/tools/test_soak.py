import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from systolica.verify.jobs import Outcome, Run
from systolica.verify.report import Report
from systolica_hw.spec.config import KEYS


@pytest.fixture
def soak(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    return importlib.import_module("soak")


def test_drawn_configurations_vary_every_key_and_repeat(soak):
    drawn = [soak.draw(seed) for seed in range(24)]
    fixed = {key for key in KEYS if len({getattr(config, key) for config in drawn}) == 1}
    assert not fixed
    assert sum(config.has("depthwise") for config in drawn) >= 6
    assert max(config.pes for config in drawn) <= soak.MAX_PES
    assert soak.draw(7) == drawn[7]


def test_only_an_unfinished_soak_of_the_same_source_is_resumed(soak, monkeypatch, tmp_path):
    source = {"top.py": "a"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(soak, "checks", lambda: {"soak": SimpleNamespace(inputs=lambda: source)})

    def soaked(failing=None, edit=None):
        """The rows of each array that ran, and whether the soak passed."""
        ran = []

        def verify(config, simulator, *, seeds, **_):
            ran.append(config.rows)
            source.update(edit or {})
            failure = "wrong" if config.rows == failing else None
            bins = frozenset(Report(config, simulator, ()).missed)
            runs = (Run("random.program", seed) for seed in seeds)
            each = (Outcome(run, cycles=1, seconds=0, failure=failure, bins=bins) for run in runs)
            return Report(config, simulator, tuple(each))

        monkeypatch.setattr(soak, "verify", verify)
        try:
            soak.main(programs=60, ring_programs=0, drawn=0, icarus=0, only=["least", "3x5"])
        except typer.Exit:
            return ran, False
        return ran, True

    assert soaked(failing=1) == ([3, 1], False)
    assert soaked() == ([1], True)
    assert soaked(failing=1) == ([3, 1], False)
    source["top.py"] = "b"
    assert soaked() == ([3, 1], True)
    # Nor is a share of the source that was loaded kept for one that came later.
    assert soaked(failing=3, edit={"top.py": "d"}) == ([3, 1], False)
    assert soaked() == ([3, 1], True)
    source["top.py"] = "b"
    # A share counts for neither source if that changed while it ran.
    assert soaked(failing=1, edit={"top.py": "c"}) == ([3, 1], False)
    assert soaked(failing=1) == ([3, 1], False)
    source["top.py"] = "b"
    assert soaked() == ([3, 1], True)
