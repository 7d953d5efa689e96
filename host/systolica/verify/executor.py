"""Where jobs run: on this machine's cores."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from .jobs import Job, Outcome

__all__ = ["cores", "execute"]


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def execute(jobs: Iterable[Job], workers: int) -> Iterator[tuple[Job, list[Outcome]]]:
    """Run jobs, `workers` at a time, and yield each with its result as it ends."""
    # Threads suffice, because each only waits for a simulator's process.
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)
