"""What every executor offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

__all__ = ["Attempt", "Executor", "Job"]

Job = TypeVar("Job", bound=Callable[[], Any])
"""A job and its result must be picklable. Its `str` names it in messages."""


@dataclass(frozen=True)
class Attempt(Generic[Job]):
    """How a job ended: with a result, or with an error."""

    job: Job
    result: Any
    error: Exception | None
    """What the job raised, or a `WorkerError` if its process died."""


class Executor(ABC):
    """Runs jobs somewhere. Closing one of its generators stops the jobs that are unfinished."""

    @property
    @abstractmethod
    def workers(self) -> int:
        """How many jobs run at once."""

    @abstractmethod
    def attempt(self, jobs: Iterable[Job]) -> Generator[Attempt[Job], None, None]:
        """Start jobs in order, and yield each as it ends. One that fails does not stop the rest."""

    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Any], None, None]:
        """Yield each job with its result as it ends, or raise the first error."""
        with closing(self.attempt(jobs)) as attempts:
            for attempt in attempts:
                if attempt.error:
                    raise attempt.error
                yield attempt.job, attempt.result
