"""What the benchmarks share: running the command line, and showing figures beside targets."""

import json
import resource
import subprocess
import sys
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


def show(rows: Sequence[Row]) -> int:
    """Print the table, and return the exit status: 1 if a target was missed."""
    table = Table("Figure", "Measured", "Target", "", box=None, pad_edge=False)
    table.columns[1].justify = "right"
    for *cells, met in rows:
        table.add_row(*cells, "[green]met" if met else "[bold red]MISSED")
    Console().print(table)
    return 0 if all(met for *_, met in rows) else 1
