"""A process that runs one job at a time.

It is not one of `multiprocessing`, whose pools can neither stop a job nor tell which one crashed,
and which import the caller's main script again. Pebble 5.2 imports that script too, and a crash
breaks a whole pool of loky 3.7; a loky pool for each worker saves only 4 lines of 117, and prints
a warning of leaked semaphores when the parent is killed.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle

from systolica_sim.process import python_environment

from ..errors import WorkerError

__all__ = ["WorkerProcess"]

_WORKER = f"from {__name__} import _serve; _serve()"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class WorkerProcess:
    """A child that leads its own process group, which Ctrl-C does not reach.

    The group is killed as a whole, so no process of a job outlives `stop` or the parent.
    """

    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="systolica-", ignore_cleanup_errors=True)
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _WORKER, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=python_environment() | _ONE_THREAD | {"TMPDIR": self._scratch.name},
                process_group=0,
            )

    def send(self, job: object) -> None:
        # If the process has died, `receive` tells how.
        with suppress(ConnectionError):
            # By value, for a graph whose operators or functions are in the user's own script.
            self.connection.send_bytes(cloudpickle.dumps(job))

    def receive(self, job: object) -> tuple[Any, Exception | None]:
        """The result and the error of the job that was sent, one of which is `None`."""
        try:
            result, error = self.connection.recv()
        except (EOFError, OSError):
            return None, WorkerError(f"the process that ran {job} {self._describe_exit()}")
        return result, error

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """End the job, from any thread."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        with self._scratch, self._process, self.connection:
            self.kill()

    def _describe_exit(self) -> str:
        status = self._process.wait()
        if status == -signal.SIGKILL:
            return "was killed. If memory ran out, fewer jobs at once need less."
        if status < 0:
            return f"crashed: {signal.strsignal(-status)}"
        return f"ended with status {status}"


def _serve() -> None:
    """Answer each job with its result and its exception, one of which is `None`."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Jobs make many objects and few cycles among them, so look for garbage less often.
    gc.set_threshold(100_000)
    with Connection(int(sys.argv[1])) as connection, suppress(EOFError, ConnectionError):
        while True:
            job = connection.recv()
            try:
                answer = cloudpickle.dumps((job(), None))
            except Exception as error:
                answer = _pickled_failure(error)
            connection.send_bytes(answer)


def _pickled_failure(error: Exception) -> bytes:
    """The answer for an error. One that would not survive pickling becomes a `WorkerError`."""
    note = f"In the worker:\n{''.join(traceback.format_exception(error))}"
    error.add_note(note)
    with suppress(Exception):
        pickle.loads(answer := bytes(cloudpickle.dumps((None, error))))
        return answer
    stand_in = WorkerError(f"a job raised {type(error).__name__}: {error}")
    stand_in.add_note(note)
    return pickle.dumps((None, stand_in))


def _end_with_parent() -> None:
    # Nothing is ever written to this pipe, which closes however the parent ends.
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
