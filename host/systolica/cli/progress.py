"""Slow steps on standard error: as bars on a terminal, and as occasional lines in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from systolica_hw.support.progress import Reporter, Task

from .output import console

__all__ = ["BarReporter", "LineReporter", "stderr_reporter"]


def stderr_reporter() -> Reporter:
    """The reporter that suits wherever standard error leads."""
    stderr = console(stderr=True)
    return BarReporter(stderr) if stderr.is_interactive else LineReporter(stderr)


class BarReporter:
    """A bar for each open task, which leaves nothing on the screen."""

    def __init__(self, terminal: Console) -> None:
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=24),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=terminal,
            transient=True,
            # Results must reach standard output even when that is a file.
            redirect_stdout=False,
        )

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[Task]:
        bar = _Bar(self._bars, self._bars.add_task(description, total=total))
        try:
            self._bars.start()
            yield bar
        finally:
            self._bars.remove_task(bar.id)
            if not self._bars.tasks:
                self._bars.stop()


@dataclass(frozen=True)
class _Bar:
    display: bars.Progress
    id: bars.TaskID

    def advance(self, n: int = 1) -> None:
        self.display.advance(self.id, n)

    def update(self, *, completed: int | None = None, total: int | None = None) -> None:
        self.display.update(self.id, completed=completed, total=total)


class LineReporter:
    """A line for the innermost task once it has taken `first_seconds`, then every `seconds`."""

    def __init__(self, log: Console, first_seconds: float = 2, seconds: float = 15) -> None:
        self._log = log
        self._first_seconds, self._seconds = first_seconds, seconds
        self._open: list[_Count] = []

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[Task]:
        count, ended = _Count(description, total, time.monotonic()), threading.Event()
        # A thread, because a step such as elaboration has no moment at which to report.
        thread = threading.Thread(target=self._follow, args=(count, ended), daemon=True)
        self._open.append(count)
        try:
            thread.start()
            yield count
        finally:
            ended.set()
            self._open.remove(count)

    def _follow(self, count: "_Count", ended: threading.Event) -> None:
        pause = self._first_seconds
        while not ended.wait(pause):
            if self._open[-1:] == [count]:
                self._log.print(str(count))
            pause = self._seconds


@dataclass(eq=False)
class _Count:
    description: str
    total: int | None
    started: float
    completed: int = 0

    def advance(self, n: int = 1) -> None:
        self.completed += n

    def update(self, *, completed: int | None = None, total: int | None = None) -> None:
        self.completed = self.completed if completed is None else completed
        self.total = self.total if total is None else total

    def __str__(self) -> str:
        share = f"{self.completed * 100 // self.total}% after " if self.total else ""
        elapsed = timedelta(seconds=round(time.monotonic() - self.started))
        return f"{self.description}: {share}{elapsed}"
