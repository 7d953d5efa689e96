"""The default design's cycles, and the speed of the tools, each beside its target.

Times are CPU seconds, those of child processes included, so a busy machine changes them little.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

import systolica as sy

SIDE = 256
SHAPE = f"{SIDE}x{SIDE}x{SIDE}"
REPEATS = 3
"""A short measurement is the best of this many."""


def systolica(*arguments: str) -> tuple[dict[str, Any], float]:
    """Run a command as a user would, and return its JSON and its CPU seconds."""
    command = [sys.executable, "-m", "systolica", *arguments, "--json"]
    before = os.times()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    after = os.times()
    user = after.children_user - before.children_user
    return json.loads(output), user + after.children_system - before.children_system


def cycles_a_second() -> float:
    """The speed of `Device.matmul` on random data, with the runtime's share of the time."""
    a, b = np.random.default_rng(0).integers(-128, 128, (2, SIDE, SIDE), np.int8)
    with sy.Device() as device:
        start = time.process_time()
        device.matmul(a, b)
        seconds = time.process_time() - start
        assert device.last_run.cycles is not None
        return device.last_run.cycles / seconds


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    # The first run also builds the simulator, which leaves the later ones warm.
    overlapped, _ = systolica("run", SHAPE)
    serial, _ = systolica("run", SHAPE, "--serial")
    warm = min(systolica("run", SHAPE)[1] for _ in range(REPEATS))
    speed = max(cycles_a_second() for _ in range(REPEATS))
    with tempfile.TemporaryDirectory() as folder:
        # Yosys compiles itself on its first use, which is no part of generating a design.
        systolica("generate", "-o", folder, "--config", "icebreaker")
        _, generating = systolica("generate", "-o", folder, "--set", "rows=64", "--set", "cols=64")

    cycles, busy = overlapped["cycles"], overlapped["utilization"]
    slower, less_busy = serial["cycles"], serial["utilization"]
    rows = [
        (f"{SHAPE}, cycles", f"{cycles:,}", "at most 69,000", cycles <= 69_000),
        (f"{SHAPE}, utilization", f"{busy:.1%}", "at least 95%", busy >= 0.95),
        ("with --serial, cycles", f"{slower:,}", f"over {cycles:,}", slower > cycles),
        ("with --serial, utilization", f"{less_busy:.1%}", f"under {busy:.1%}", less_busy < busy),
        ("simulated cycles a second", f"{speed:,.0f}", "at least 150,000", speed >= 150_000),
        (f"warm run {SHAPE}, CPU", f"{warm:.2f} s", "under 1.6 s", warm < 1.6),
        ("generate 64×64, CPU", f"{generating:.1f} s", "under 60 s", generating < 60),
    ]
    table = Table("Figure", "Measured", "Target", "", box=None, pad_edge=False)
    table.columns[1].justify = "right"
    for *cells, met in rows:
        table.add_row(*cells, "[green]met" if met else "[bold red]MISSED")
    Console().print(table)
    return 0 if all(met for *_, met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
