"""Jobs spread over a Dask cluster, whose workers need Systolica but none of the client's files."""

import asyncio
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import distributed

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress

from ..compiler.search.tuned import export_tuned, import_tuned
from ..errors import ClusterError, WorkerError
from .interface import Attempt, Executor, Job
from .source import source_id

__all__ = ["ClusterExecutor"]

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2
_NO_WORKER_SECONDS = 300
"""The timeout for a cluster without workers. A batch system needs time to start some."""


class ClusterExecutor(Executor):
    """Dask gives the jobs of a worker that dies to another. `jobs` limits how many run at once."""

    def __init__(self, address: str, jobs: int | None) -> None:
        self._address, self._jobs = address, jobs
        if not isinstance(address, str) or not address.strip():
            raise InputError(f"{address!r} is not a scheduler's address, such as tcp://HOST:8786")
        try:
            with progress.task(f"Connecting to {address}"):
                self._client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                    address.strip(), timeout=_CONNECT_SECONDS, set_as_default=False
                )
        except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def close(self) -> None:
        self._client.close()

    @property
    def workers(self) -> int:
        return self._jobs or max(self._threads(), 1)

    def attempt(self, jobs: Iterable[Job]) -> Generator[Attempt[Job], None, None]:
        batch, tuned, call = uuid.uuid4().hex, export_tuned(), _caller()
        waiting, running = enumerate(jobs), dict[Any, Job]()
        ended: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                # Spare jobs wait at the scheduler so that no worker idles. They are few, because
                # each one holds its operands in the scheduler's memory.
                limit = self._jobs or 2 * self.workers
                while len(running) < limit and (following := next(waiting, None)):
                    number, job = following
                    arguments = batch, source_id(), str(job), cloudpickle.dumps((job, tuned))
                    with self._scheduler_errors():
                        key = f"systolica-{batch}-{number}"
                        future = self._client.submit(
                            call, "serve", *arguments, key=key, priority=-number
                        )
                    running[future] = job
                    future.add_done_callback(ended.put)
                if not running:
                    return
                future = self._next(ended)
                yield self._collect(running.pop(future), future)
        finally:
            with suppress(ClusterError), self._scheduler_errors():
                self._client.cancel(list(running))
                self._client.run(call, "release", batch, on_error="ignore")

    def _next(self, ended: SimpleQueue[Any]) -> Any:
        empty_since = None
        while True:
            with suppress(Empty):
                return ended.get(timeout=_POLL_SECONDS)
            if self._threads():
                empty_since = None
            elif empty_since is None:
                empty_since = time.monotonic()
                progress.notice(f"Waiting for a worker: {self._address} has none.")
            elif time.monotonic() - empty_since > _NO_WORKER_SECONDS:
                raise ClusterError(f"{self._address} has had no worker for {_NO_WORKER_SECONDS} s")

    def _collect(self, job: Job, future: Any) -> Attempt[Job]:
        try:
            with self._scheduler_errors():
                worker, answer = future.result()
        except distributed.KilledWorker:
            return Attempt(job, None, WorkerError(f"every worker that started {job} died"))
        finally:
            future.release()
        if isinstance(answer, str):
            raise ClusterError(
                f"the worker {worker} does not have this Systolica, {source_id()}, but {answer}. "
                "Its results could differ: install the same version and source on every worker."
            )
        returned, error = pickle.loads(answer)
        result, tuned = returned or (None, {})
        import_tuned(tuned)
        return Attempt(job, result, error)

    def _threads(self) -> int:
        with self._scheduler_errors():
            return sum(self._client.nthreads().values())

    @contextmanager
    def _scheduler_errors(self) -> Iterator[None]:
        lost = ClusterError(f"the Dask scheduler at {self._address} is gone")
        if self._client.status != "running":
            raise lost
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except (OSError, CancelledError, asyncio.CancelledError) as error:
            raise lost from error


def _caller() -> Callable[..., tuple[str, Any]]:
    """A function that is pickled whole, so that it runs where Systolica is missing or differs."""

    def call(function: str, *arguments: object) -> tuple[str, Any]:
        from importlib import import_module

        from distributed import get_worker

        worker = str(get_worker().name) if function == "serve" else ""
        try:
            found = getattr(import_module("systolica.executor.remote"), function)
        except (ImportError, AttributeError) as error:
            return worker, f"none that can serve ({error})"
        return worker, found(*arguments)

    return call
