"""The default design's cycles, and the speed of the tools, each beside its target.

Times are CPU seconds, those of child processes included, but a busy host can still halve the
simulator's speed, which is bound by instruction fetch.
"""

import sys
import tempfile
import time

import numpy as np
from targets import show, systolica

import systolica as sy
from systolica_sim.verilator import VerilatorLink

SIDE = 256
SHAPE = f"{SIDE}x{SIDE}x{SIDE}"
REPEATS = 3
"""A short measurement is the best of this many."""


class TimedLink(VerilatorLink):
    """Counts the cycles that pass while the host waits, and the time that they take."""

    cycles, seconds = 0, 0.0

    def wait(self, cycles: int) -> bool:
        first, start = self.cycle, time.process_time()
        interrupted = super().wait(cycles)
        self.seconds += time.process_time() - start
        self.cycles += self.cycle - first
        return interrupted


def cycles_a_second() -> tuple[float, float]:
    """The speed of a product of random data: in the simulator, and with the host's time too."""
    a, b = np.random.default_rng(0).integers(-128, 128, (2, SIDE, SIDE), np.int8)
    with TimedLink(sy.Config(), sy.MemoryModel()) as link, sy.Device(backend=link) as device:
        start = time.process_time()
        device.matmul(a, b)
        return link.cycles / link.seconds, link.cycle / (time.process_time() - start)


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    # The first run also builds the simulator, which leaves the later ones warm.
    overlapped, _ = systolica("run", SHAPE)
    serial, _ = systolica("run", SHAPE, "--serial")
    warm = min(systolica("run", SHAPE)[1] for _ in range(REPEATS))
    speed, overall = max(cycles_a_second() for _ in range(REPEATS))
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
        ("with compiler and runtime", f"{overall:,.0f}", "none", True),
        (f"warm run {SHAPE}, CPU", f"{warm:.2f} s", "under 1.6 s", warm < 1.6),
        ("generate 64×64, CPU", f"{generating:.1f} s", "under 60 s", generating < 60),
    ]
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
