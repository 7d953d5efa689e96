import numpy as np
import pytest

import systolica as sy
from systolica.compiler.search import tuned
from systolica.device.loaded import Loaded
from systolica.workloads import estimate_workload, map_workload, parse_workload

from ..tflite_models.zoo import graph_of, inputs_for, packed

GEMM = sy.Gemm(40, 70, 50)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tuned, "cache_root", lambda: tmp_path)
    return tmp_path


@pytest.fixture
def runs(monkeypatch):
    """The schedule and the cycles of everything that is run."""
    seen, run = [], Loaded.run

    def noted(loaded, *arguments):
        ends = run(loaded, *arguments)
        seen.append((loaded.executable.sections[0].kernel.schedule, ends[0]))
        return ends

    monkeypatch.setattr(Loaded, "run", noted)
    return seen


def test_tuning_keeps_the_fastest_for_later_runs(cache, runs, int8):
    a, b = int8(40, 50), int8(50, 70)
    with sy.Device() as dev:
        np.testing.assert_array_equal(dev.matmul(a, b, tune=True), a.astype(np.int32) @ b)
    *trials, winner = runs
    assert len(dict(trials)) > 3 and trials[0][0] == sy.default_schedule(GEMM)
    assert winner[0] == min(trials, key=lambda trial: trial[1])[0]
    (entry,) = cache.rglob("*.json")
    assert sy.Schedule.load(entry) == winner[0]


def test_a_cached_schedule_is_used_where_it_was_measured_and_fits(cache, runs, int8):
    a, b, naive = int8(40, 50), int8(50, 70), sy.Schedule(GEMM)
    tuned.Tuned(GEMM, sy.Config(), sy.MemoryModel(), False).write(naive)
    assert sy.predict(GEMM) == sy.predict(naive)

    dev, slow = sy.Device(backend="model"), sy.MemoryModel(latency=99)
    dev.matmul(a, b)
    sy.Device(backend="model", memory=slow).matmul(a, b)
    with dev.accumulator((900, 16)):
        dev.matmul(a, b)
    assert [schedule == naive for schedule, _ in runs] == [True, False, False]


@pytest.mark.parametrize("split", "mn")
def test_a_split_that_was_predicted_before_uses_a_new_entry(cache, split):
    config, share = sy.Config(links=True), sy.Gemm(64, 64, 64)
    shape = "128x64x64" if split == "m" else "64x128x64"
    workload = map_workload(parse_workload(shape), 2, split=split)
    before = estimate_workload(workload, config).layers[0].cycles
    tuned.Tuned(share, config, sy.MemoryModel(), False).write(naive := sy.Schedule(share))
    after = estimate_workload(workload, config).layers[0].cycles
    assert before < after == sy.predict(naive, config).cycles


def test_a_damaged_entry_is_ignored(cache):
    tuned.Tuned(GEMM, sy.Config(), sy.MemoryModel(), False).write(sy.Schedule(GEMM))
    (entry,) = cache.rglob("*.json")
    entry.write_text(entry.read_text()[:99])
    assert sy.predict(GEMM) == sy.predict(sy.default_schedule(GEMM))


def test_a_schedule_that_does_not_fit_leaves_nothing_allocated(dev, int8):
    free = [dev.available(space) for space in (None, sy.Space.SCRATCHPAD, sy.Space.ACCUMULATOR)]
    with pytest.raises(sy.CapacityError, match="holds too much of c"):
        dev.matmul(int8(256, 8), int8(8, 256), schedule=sy.Schedule(sy.Gemm(256, 256, 8)))
    assert free == [dev.available(s) for s in (None, sy.Space.SCRATCHPAD, sy.Space.ACCUMULATOR)]


def test_tuning_beside_the_users_tiles_is_not_kept(cache, int8):
    with sy.Device() as dev, dev.accumulator((1008, 16)):
        dev.matmul(int8(20, 20), int8(20, 20), tune=True)
    assert not list(cache.rglob("*.json"))


def test_a_cached_schedule_that_does_not_suit_is_not_predicted(cache):
    tuned.Tuned(GEMM, sy.Config(), sy.MemoryModel(), False).write(sy.Schedule(GEMM).place("a", 9))
    assert sy.predict(GEMM) == sy.predict(sy.default_schedule(GEMM))


def test_tuning_without_a_cache_is_refused_before_any_trial(cache, runs, int8):
    (cache / "schedules").write_text("not a folder")
    with sy.Device() as dev, pytest.raises(sy.InputError, match="SYSTOLICA_CACHE"):
        dev.matmul(int8(20, 20), int8(20, 20), tune=True)
    assert not runs


def test_a_tuned_model_is_faster_and_later_compilations_use_its_schedules(cache):
    graph = graph_of("dense")
    (x,) = inputs_for(graph)
    (cache / "dense.tflite").write_bytes(packed("dense"))
    before = estimate_workload(workload := parse_workload(str(cache / "dense.tflite")))
    with sy.Device() as dev:
        expected, default = dev.load_model(graph)(x), dev.last_run.cycles
        model = dev.load_model(graph, tune=True)
        assert (model(x) == expected).all()
        assert dev.last_run.cycles < default
    assert sy.compile(graph).commands() == model.executable.commands()
    assert estimate_workload(workload).layers != before.layers


@pytest.mark.parametrize("built", [True, False])
def test_an_entry_is_for_the_parts_that_were_built(cache, built):
    def entry(**keys):
        return tuned.Tuned(GEMM, sy.Config(**keys), sy.MemoryModel(), False)

    entry(depthwise=built).write(naive := sy.Schedule(GEMM))
    assert (entry(depthwise=built).read(), entry(depthwise=not built).read()) == (naive, None)
    assert entry().read() == (naive if built else None)

    entry(depthwise=False, whole_beats=False).write(plain := sy.default_schedule(GEMM))
    assert (entry(depthwise=built).read(), entry(depthwise=not built).read()) == (naive, plain)
