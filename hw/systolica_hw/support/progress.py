"""How slow steps announce themselves, without knowing what displays them.

A library wraps each slow step in `task`. Nothing shows until an application installs a
`Reporter` with `reporting`.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol

__all__ = ["Reporter", "Task", "notice", "reporting", "task"]

_log = logging.getLogger("systolica")


class Task(Protocol):
    """One slow step in progress."""

    def advance(self, n: int = 1) -> None:
        """Count `n` more units as done."""

    def update(self, *, completed: int | None = None, total: int | None = None) -> None:
        """Set the units done, the units in all, or both. `None` leaves one as it is."""


class Reporter(Protocol):
    """A display of tasks. They may nest."""

    def task(self, description: str, total: int | None) -> AbstractContextManager[Task]:
        """Show a task while the context is open. `total` is `None` while it is unknown."""


class _Unwatched:
    def advance(self, n: int = 1) -> None:
        pass

    def update(self, *, completed: int | None = None, total: int | None = None) -> None:
        pass


_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Task]:
    """Announce a slow step to the installed reporter, and to the `systolica` logger at INFO."""
    _log.info("%s", description)
    reporter = _reporter.get()
    return nullcontext(_Unwatched()) if reporter is None else reporter.task(description, total)


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send the tasks that start within this context to `reporter`."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def notice(message: str) -> None:
    """Print a line that the user must see, with or without a reporter, to standard error."""
    print(message, file=sys.stderr, flush=True)
