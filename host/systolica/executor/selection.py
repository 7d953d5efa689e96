"""Choosing where jobs run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from systolica_hw.support.extras import require_extra

from ..runtime.arrays import as_integer
from .interface import Executor
from .local import LocalExecutor, cores

__all__ = ["checked_jobs", "open_executor"]

_MAX_JOBS = 65_536


def checked_jobs(jobs: object) -> int | None:
    """How many jobs a user wants at once, or `None` for as many as there are cores."""
    return None if jobs is None else as_integer("jobs", jobs, 1, _MAX_JOBS)


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """The Dask cluster of the scheduler at an address, or else this computer.

    `jobs` run at once: by default one for each core here, or for each of the cluster's threads.
    """
    jobs = checked_jobs(jobs)
    if scheduler is None:
        yield LocalExecutor(jobs or cores())
        return
    require_extra("a Dask scheduler", "cluster", "distributed")
    from .cluster import ClusterExecutor

    with closing(ClusterExecutor(scheduler, jobs)) as cluster:
        yield cluster
