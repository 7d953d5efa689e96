import os
import re
import signal
import socket
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import systolica as sy
from systolica.compiler.search.tuned import Tuned, export_tuned
from systolica.errors import ClusterError, WorkerError
from systolica.executor import cluster as client
from systolica.executor import open_executor
from systolica.exploration import explore, record
from systolica.verify import verify
from systolica.workloads import parse_workload, run_workload


@pytest.fixture(scope="module")
def address(cluster):
    cluster.add_worker("steady")
    return cluster.address


def test_a_job_that_fails_or_crashes_is_reported_and_the_rest_run(address):
    jobs = [partial(sy.MemoryModel, latency=-1), partial(os._exit, 3), os.getpid]
    with open_executor(scheduler=address) as executor:
        ended = {attempt.job: attempt for attempt in executor.attempt(jobs)}
    refused, crashed, last = map(ended.get, jobs)
    assert isinstance(refused.error, sy.InputError)
    assert "In the worker" in refused.error.__notes__[0]
    assert isinstance(crashed.error, WorkerError)
    assert "ended with status 3" in str(crashed.error)
    assert last.result not in (None, os.getpid())


def test_operands_travel_to_a_worker_and_the_result_back(address, int8, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    a, b = int8(5, 7), int8(7, 3)
    np.save("a.npy", a)
    np.save("b.npy", b)
    report = run_workload(parse_workload("a.npy", "b.npy"), backend="model", scheduler=address)
    assert np.array_equal(report.result, a.astype(np.int32) @ b)


def test_a_list_has_the_same_figures_as_here(address):
    layers = parse_workload(str(Path(__file__).parents[3] / "examples/layers/separable.csv"))
    run = partial(run_workload, layers.select("1-2"), backend="model")
    assert run(scheduler=address) == run()


def test_workers_use_the_clients_tuned_schedules_and_return_new_ones(
    address, monkeypatch, tmp_path
):
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path))
    gemm = sy.Gemm(64, 64, 64)
    tuned = sy.default_schedule(gemm).buffer("a", 1).split("m", 3)
    Tuned(gemm, sy.Config(), sy.MemoryModel(), False).write(tuned)
    assert sy.predict(gemm) == sy.predict(tuned) != sy.predict(sy.default_schedule(gemm))

    jobs = [partial(sy.predict, gemm), partial(client.import_tuned, {"new.json": b"{}"})]
    with open_executor(scheduler=address) as executor:
        assert dict(executor.run(jobs))[jobs[0]] == sy.predict(tuned)
    assert export_tuned()["new.json"] == b"{}"


@pytest.mark.slow
def test_seeds_have_the_same_outcomes_as_here(address):
    run = partial(verify, sy.load_config("icebreaker"), "icarus", seeds=range(2), only=["random"])
    there, here = run(scheduler=address, jobs=1), run(jobs=1)
    assert not there.failures
    assert (there.cycles, there.coverage) == (here.cycles, here.coverage)


def test_a_sweep_survives_the_death_of_one_of_two_workers(cluster, address, monkeypatch, tmp_path):
    sweep = partial(explore, "64x64x64", {"rows": range(1, 13)}, measure="none")
    here = sweep(jobs=1, record=tmp_path / "here")
    doomed, add = cluster.add_worker("doomed"), record.Record.add

    def add_and_kill(*arguments):
        add(*arguments)
        doomed.kill()

    # By the first result, each worker has been given two points.
    monkeypatch.setattr(record.Record, "add", add_and_kill)
    there = sweep(scheduler=address, record=tmp_path / "there")
    assert there.as_dict()["points"] == here.as_dict()["points"]
    assert doomed.poll() == -signal.SIGKILL
    assert re.search("Remove worker.*doomed", cluster.scheduler.log.read_text())


@pytest.mark.slow
def test_a_sweep_measures_the_same_cycles_here_there_and_in_a_run(address, tmp_path):
    workload = parse_workload("128x128x128")
    sweep = partial(explore, workload, {"rows": [4, 8], "cols": [4, 8]}, fresh=True)
    there, here = (sweep(scheduler=where, record=tmp_path / "record") for where in (address, None))
    cycles = [run_workload(workload, point.config).total.cycles for point in here.points]
    for found in here, there:
        assert [point.measurement.cycles for point in found.points] == cycles


def test_a_worker_with_other_source_is_refused(cluster, address):
    odd = cluster.add_worker("odd", edited=True)
    try:
        with (
            pytest.raises(ClusterError, match="the worker odd does not have this Systolica"),
            open_executor(scheduler=address) as executor,
        ):
            list(executor.attempt([os.getpid] * 1000))
    finally:
        odd.kill()


def test_a_cluster_that_loses_its_workers_or_its_scheduler_says_so(cluster, monkeypatch, capsys):
    monkeypatch.setattr(client, "_POLL_SECONDS", 0.1)
    monkeypatch.setattr(client, "_NO_WORKER_SECONDS", 0)
    monkeypatch.setattr(client, "_CONNECT_SECONDS", 2)
    with closing(cluster.another()) as empty, open_executor(scheduler=empty.address) as executor:
        with pytest.raises(ClusterError, match="has had no worker"):
            list(executor.run([os.getpid]))
        assert "Waiting for a worker" in capsys.readouterr().err
        empty.scheduler.kill()
        with pytest.raises(ClusterError, match="is gone"):
            list(executor.run([os.getpid]))


def test_a_scheduler_that_does_not_answer_is_bad_input(monkeypatch):
    monkeypatch.setattr(client, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for nowhere in f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "tcp://127.0.0.1:port", " ":
            with pytest.raises(sy.InputError, match="scheduler"), open_executor(scheduler=nowhere):
                pass


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sy.InputError, match=r"\.\[cluster\]"), open_executor(scheduler=""):
        pass
