"""What the benchmarks share: running the command line, and showing figures beside targets."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

Row = tuple[str, str, str, bool]
"""A figure's name, its measured value, its target, and whether it meets that."""


def systolica(*arguments: str) -> tuple[dict[str, Any], float]:
    """Run a command as a user would, and return its JSON and its CPU seconds."""
    command = [sys.executable, "-m", "systolica", *arguments, "--json"]
    before = os.times()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    after = os.times()
    user = after.children_user - before.children_user
    return json.loads(output), user + after.children_system - before.children_system


def show(rows: Sequence[Row]) -> int:
    """Print the table, and return the exit status: 1 if a target was missed."""
    table = Table("Figure", "Measured", "Target", "", box=None, pad_edge=False)
    table.columns[1].justify = "right"
    for *cells, met in rows:
        table.add_row(*cells, "[green]met" if met else "[bold red]MISSED")
    Console().print(table)
    return 0 if all(met for *_, met in rows) else 1
