"""Jobs spread over this computer's cores."""

import os
from collections.abc import Generator, Iterable
from itertools import islice
from typing import Any

from .interface import Attempt, Executor, Job

__all__ = ["LocalExecutor", "cores", "execute"]


def cores() -> int:
    """How many CPU cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def execute(jobs: Iterable[Job], workers: int) -> Generator[tuple[Job, Any], None, None]:
    """`Executor.run` on this computer, `workers` jobs at a time."""
    return LocalExecutor(workers).run(jobs)


class LocalExecutor(Executor):
    """A single worker runs jobs in this process. Several are child processes, replaced on death."""

    def __init__(self, workers: int) -> None:
        self._workers = max(workers, 1)

    @property
    def workers(self) -> int:
        return self._workers

    def attempt(self, jobs: Iterable[Job]) -> Generator[Attempt[Job], None, None]:
        if self._workers == 1:
            yield from map(_attempt_in_process, jobs)
            return
        from multiprocessing.connection import wait

        from .process import WorkerProcess

        waiting = iter(jobs)
        busy: dict[WorkerProcess, Job] = {}
        try:
            for job in islice(waiting, self._workers):
                busy[WorkerProcess()] = job
            for worker, job in busy.items():
                worker.send(job)
            while busy:
                ready = wait([worker.connection for worker in busy])
                worker = next(worker for worker in busy if worker.connection in ready)
                ended = Attempt(busy[worker], *worker.receive(busy[worker]))
                following = next(waiting, None)
                if following is None or not worker.alive:
                    del busy[worker]
                    worker.stop()
                if following is not None:
                    worker = worker if worker in busy else WorkerProcess()
                    busy[worker] = following
                    worker.send(following)
                yield ended
        finally:
            for worker in busy:
                worker.stop()


def _attempt_in_process(job: Job) -> Attempt[Job]:
    try:
        return Attempt(job, job(), None)
    except Exception as error:
        return Attempt(job, None, error)
