import numpy as np
import pytest

import systolica as sy
from systolica.compiler.search.tuned import Tuned
from systolica.exploration import record, steps
from systolica.workloads import parse_workload

ROWS = {"rows": [2, 4, 8]}


def figures(found):
    return found.as_dict()["points"]


def test_an_interrupted_sweep_redoes_no_finished_point(explore, done, monkeypatch):
    measure = steps.Measure.__call__

    def interrupted(step):
        if done["Measure"]:
            raise KeyboardInterrupt
        return measure(step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(steps.Measure, "__call__", interrupted)
        explore(ROWS)
    resumed = explore(ROWS)
    assert (len(done["Predict"]), len(done["Measure"]), resumed.resumed) == (3, 3, 4)
    assert figures(resumed) == figures(explore(ROWS, fresh=True))
    assert len(done["Measure"]) == 6


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-20], lambda text: text.replace('"cycles": ', '"cycles": 1', 1)]
)
def test_a_torn_or_altered_line_loses_only_itself(explore, damage):
    whole = explore(ROWS, measure="none")
    whole.record.write_text(damage(whole.record.read_text()))
    mended = explore(ROWS, measure="none")
    assert (mended.resumed, figures(mended)) == (2, figures(whole))
    assert explore(ROWS, measure="none").resumed == 3


@pytest.mark.parametrize(
    "other",
    [
        {"workload": "32x32x16"},
        {"config": sy.Config(cols=8)},
        {"memory": sy.MemoryModel(stall=0.1)},
        {"serial": True},
    ],
)
def test_another_sweeps_results_are_kept_but_not_used(explore, other):
    explore(ROWS, measure="none")
    assert explore(ROWS, measure="none", **other).resumed == 0
    assert explore(ROWS, measure="none").resumed == 3


def test_other_source_data_or_tuning_is_another_sweep(explore, int8, monkeypatch, tmp_path):
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path))
    files = [str(tmp_path / name) for name in ("a.npy", "b.npy")]

    def resumed():
        return explore(ROWS, parse_workload(*files), measure="none", record=None).resumed

    for _ in range(2):
        for file in files:
            np.save(file, int8(8, 8))
        assert [resumed(), resumed()] == [0, 3]
    gemm, config = sy.Gemm(8, 8, 8), sy.Config(rows=2)
    Tuned(gemm, config, sy.MemoryModel(), False).write(sy.default_schedule(gemm, config))
    assert resumed() == 2
    monkeypatch.setattr(record, "source_id", lambda: "edited")
    assert resumed() == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("my notes\n", "not the record of a sweep"),
        ('{"format": "systolica sweep record", "format_version": 2}', "format_version 2"),
    ],
)
def test_a_file_that_cannot_be_read_as_a_record_is_left_alone(explore, tmp_path, text, cause):
    (tmp_path / "record").write_text(text)
    with pytest.raises(sy.InputError, match=cause):
        explore(ROWS, fresh=True)
    assert (tmp_path / "record").read_text() == text
