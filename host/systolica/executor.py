"""Jobs spread over this computer's cores, in worker processes.

The workers are not those of `multiprocessing`, whose pools can neither stop a job nor tell which
one crashed, and which import the caller's main script again.
"""

import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from systolica_sim.process import python_environment

from .errors import WorkerError

__all__ = ["cores", "execute"]

Job = TypeVar("Job", bound=Callable[[], Any])

_WORKER = f"from {__name__} import _serve; _serve()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def execute(jobs: Iterable[Job], workers: int) -> Generator[tuple[Job, Any], None, None]:
    """Start jobs in order, `workers` at a time, and yield each with its result as it ends.

    One worker is this process. With more, jobs and results are pickled. A job's exception is
    raised here, and a worker that dies raises `WorkerError`, which names the job by its `str`.
    No worker, nor any process that it starts, outlives the generator or this process.
    """
    if workers == 1:
        yield from ((job, job()) for job in jobs)
        return
    waiting = iter(jobs)
    busy: dict[_Worker, Job] = {}
    with ExitStack() as started:
        scratch = started.enter_context(TemporaryDirectory(prefix="systolica-"))
        for _, job in zip(range(workers), waiting, strict=False):
            worker = _Worker(scratch)
            started.callback(worker.stop)
            busy[worker] = job
        for worker, job in busy.items():
            worker.send(job)
        while busy:
            ready = wait([worker.connection for worker in busy])
            worker = next(worker for worker in busy if worker.connection in ready)
            job = busy.pop(worker)
            result = worker.receive(job)
            if (following := next(waiting, None)) is not None:
                busy[worker] = following
                worker.send(following)
            yield job, result


class _Worker:
    """A process that runs one job at a time, with its temporary files in `scratch`.

    It leads a process group, which Ctrl-C does not reach and which is killed as a whole.
    """

    def __init__(self, scratch: str) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _WORKER, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=python_environment() | _ONE_THREAD | {"TMPDIR": scratch},
                process_group=0,
            )

    def send(self, job: object) -> None:
        # If the process has died, `receive` tells how.
        with suppress(ConnectionError):
            self.connection.send(job)

    def receive(self, job: object) -> Any:
        try:
            result, error = self.connection.recv()
        except (EOFError, OSError):
            raise WorkerError(f"the process that ran {job} {self._fate()}") from None
        if error:
            raise error
        return result

    def stop(self) -> None:
        with self._process, self.connection, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _fate(self) -> str:
        status = self._process.wait()
        if status == -signal.SIGKILL:
            return "was killed. If memory ran out, fewer jobs at once need less."
        if status < 0:
            return f"crashed: {signal.strsignal(-status)}"
        return f"ended with status {status}"


def _serve() -> None:
    """Answer each job with its result and its exception, one of which is `None`."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with Connection(int(sys.argv[1])) as connection, suppress(EOFError, ConnectionError):
        while True:
            job = connection.recv()
            try:
                connection.send((job(), None))
            except Exception as error:
                error.add_note(f"In the worker:\n{traceback.format_exc()}")
                connection.send((None, error))


def _end_with_parent() -> None:
    # Nothing is ever written to this pipe, which closes however the parent ends.
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
