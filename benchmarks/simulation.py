"""The default design's cycles, and the speed of the tools, each beside its target.

Times are CPU seconds, those of child processes included, so a busy machine changes them little.
"""

import sys
import tempfile
import time

import numpy as np
from targets import show, systolica

import systolica as sy

SIDE = 256
SHAPE = f"{SIDE}x{SIDE}x{SIDE}"
REPEATS = 3
"""A short measurement is the best of this many."""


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
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
