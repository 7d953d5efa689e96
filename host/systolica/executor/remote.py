"""What a Dask worker does with a job.

Each of its threads hands jobs to a process of its own. So threads do not share an interpreter, a
simulator that crashes does not take the worker with it, and a job can be stopped.
"""

import pickle
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle

from ..compiler.search.tuned import borrowing_tuned, export_tuned
from .process import WorkerProcess
from .source import source_id

__all__ = ["release", "serve"]


@dataclass(frozen=True)
class _ThreadProcess:
    """A thread's process. It serves one batch of jobs, so it never runs code that is stale."""

    batch: str
    process: WorkerProcess
    source: str


_processes: dict[int, _ThreadProcess] = {}


def serve(batch: str, source: str, name: str, pickled: bytes) -> bytes | str:
    """Run a job that was pickled together with the client's tuned schedules.

    Return a pickled pair: the job's result with any schedules that it tuned, and its error. If the
    worker's `source_id` is not the client's `source`, run nothing and return the worker's id.
    """
    child = _process_for(batch)
    if child.source != source:
        return child.source
    child.process.send(_PickledJob(pickled))
    return bytes(cloudpickle.dumps(child.process.receive(name)))


def release(batch: str) -> None:
    """End the processes of a batch, whether or not they are busy."""
    for child in list(_processes.values()):
        if child.batch == batch and child.process.alive:
            child.process.kill()


def _process_for(batch: str) -> _ThreadProcess:
    thread = threading.get_ident()
    with suppress(KeyError):
        if (child := _processes[thread]).batch == batch and child.process.alive:
            return child
        _processes.pop(thread).process.stop()
    process = WorkerProcess()
    process.send(source_id)
    source, error = process.receive("Systolica")
    _processes[thread] = _ThreadProcess(
        batch, process, source or f"one that does not start ({error})"
    )
    return _processes[thread]


@dataclass(frozen=True)
class _PickledJob:
    data: bytes

    def __call__(self) -> tuple[Any, dict[str, bytes]]:
        job, tuned = pickle.loads(self.data)
        with borrowing_tuned(tuned):
            result = job()
            return result, dict(export_tuned().items() - tuned.items())
