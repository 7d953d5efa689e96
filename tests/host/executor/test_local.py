import os
import signal
import subprocess
import sys
from functools import partial

import pytest

import systolica as sy
from systolica.errors import WorkerError
from systolica.executor import execute, open_executor

FOREVER = signal.pause


def test_one_worker_is_this_process_and_keeps_the_order():
    jobs = [os.getpid, lambda: "not pickled"]
    assert list(execute(jobs, 1)) == [(jobs[0], os.getpid()), (jobs[1], "not pickled")]


def test_workers_are_reused_and_do_not_outlive_the_results():
    pids = [pid for _, pid in execute([os.getpid] * 5, 2)]
    assert (len(pids), len(set(pids) - {os.getpid()})) == (5, 2)
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_jobs_error_is_raised_without_waiting_for_the_others():
    with pytest.raises(sy.InputError, match="latency = -1"):
        list(execute([FOREVER, partial(sy.MemoryModel, latency=-1)], 2))


@pytest.mark.parametrize(
    ("job", "fate"),
    [
        (partial(signal.raise_signal, signal.SIGKILL), "raise_signal.* was killed. If memory"),
        (partial(signal.raise_signal, signal.SIGTERM), "raise_signal.* crashed: Terminated"),
        (partial(os._exit, 3), "_exit.* ended with status 3"),
    ],
)
def test_a_worker_that_dies_is_reported_with_its_job(job, fate):
    with pytest.raises(WorkerError, match=fate):
        list(execute([FOREVER, job], 2))


def test_an_error_of_the_users_own_class_comes_back():
    class Plain(Exception):
        pass

    class Unpicklable(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def fail(kind, *words):
        raise kind(*words)

    jobs = [partial(fail, Plain, "a"), partial(fail, Unpicklable, "b", "c")]
    with open_executor(2) as executor:
        errors = {type(each.error): str(each.error) for each in executor.attempt(jobs)}
    assert errors == {Plain: "a", WorkerError: "a job raised Unpicklable: bc"}


def test_no_job_is_dropped_for_want_of_workers():
    assert list(execute([int], 0)) == [(int, 0)]


UNGUARDED = """
import os
from systolica.executor import execute
print("started", flush=True)
list(execute([os.getpid] * 2, 2))
"""


def test_workers_do_not_import_the_main_script_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED)
    ended = subprocess.run([sys.executable, script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"started\n", b"")


PARENT = """
import functools, subprocess, sys
from systolica.executor import execute
wait = functools.partial(subprocess.run, "echo busy; exec sleep 600", shell=True)
try:
    list(execute([wait, wait], 2))
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize(
    ("send", "number", "status"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)]
)
def test_workers_and_what_they_started_end_quietly_with_their_parent(send, number, status):
    parent = subprocess.Popen(
        [sys.executable, "-c", PARENT],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    assert [parent.stdout.readline() for _ in range(2)] == [b"busy\n"] * 2
    send(parent.pid, number)
    # The workers' own children share these pipes, which therefore end only when all have gone.
    assert parent.communicate(timeout=60) == (b"", b"")
    assert parent.returncode == status


@pytest.mark.parametrize("jobs", [1, 2])
def test_attempts_go_on_after_a_failure(jobs):
    crash = partial(os._exit, 3) if jobs > 1 else partial(int, "x")
    with open_executor(jobs) as executor:
        attempts = list(executor.attempt([crash, crash, crash, partial(abs, -4)]))
    assert [each.result for each in attempts if not each.error] == [4]
    assert [each.job for each in attempts if each.error] == [crash] * 3
