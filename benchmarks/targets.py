"""What the benchmarks share: running and timing things, and showing figures beside targets."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

Row = tuple[str, str, str, bool]
"""A figure's name, its measured value, its target, and whether it meets that."""


def python(*arguments: str, interpreter: str = sys.executable) -> tuple[Any, float]:
    """Run a new interpreter, and return the JSON that it prints and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([interpreter, *arguments], stdout=subprocess.PIPE, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime


def systolica(*arguments: str, interpreter: str = sys.executable) -> tuple[dict[str, Any], float]:
    """Run a command as a user would, and return its JSON and its CPU seconds."""
    return python("-m", "systolica", *arguments, "--json", interpreter=interpreter)


class TimedLink:
    """A device's link, which adds up the CPU seconds in which the simulator behind it runs."""

    def __init__(self, link: Any) -> None:
        self._link, self.seconds = link, 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    def wait(self, cycles: int) -> bool:
        start = time.process_time()
        interrupted = self._link.wait(cycles)
        self.seconds += time.process_time() - start
        return interrupted


def show(rows: Sequence[Row]) -> int:
    """Print the table, and return the exit status: 1 if a target was missed."""
    table = Table("Figure", "Measured", "Target", "", box=None, pad_edge=False)
    table.columns[1].justify = "right"
    for *cells, met in rows:
        table.add_row(*cells, "[green]met" if met else "[bold red]MISSED")
    Console().print(table)
    return 0 if all(met for *_, met in rows) else 1
