"""The default design on main memories of limited bandwidth, measured and predicted."""

import sys
from collections.abc import Iterator

from targets import Row, show

import systolica as sy
from systolica.workloads import Cost, estimate_workload, parse_workload, run_workload

BANDWIDTHS = 2, 4, 8
BUS_BOUND = "1x1024x1024", "256x256x16", "96x80x112"
OTHERS = ("256x256x256", 8), ("96x80x112", 20), ("attention:2x128x64", 2)
"""The array and the memory each hold these up at times."""


def measure(name: str, bandwidth: float) -> tuple[Cost, float]:
    """A checked run, and the error of its prediction."""
    workload, memory = parse_workload(name), sy.MemoryModel(bandwidth=bandwidth)
    run = run_workload(workload, memory=memory).total
    predicted = estimate_workload(workload, memory=memory).total
    assert run.correct and run.cycles and predicted.cycles
    return run, predicted.cycles / run.cycles - 1


def rows() -> Iterator[Row]:
    """Each figure beside its target."""
    for name in BUS_BOUND:
        for bandwidth in BANDWIDTHS:
            run, error = measure(name, bandwidth)
            ratio = (run.cycles or 0) * bandwidth / (run.bytes_read + run.bytes_written)
            label = f"{name} at {bandwidth}, over bytes ÷ bandwidth"
            yield label, f"{ratio - 1:+.1%}", "within 10%", 1 <= ratio <= 1.1
            yield "  estimate", f"{error:+.1%}", "within 3%", abs(error) <= 0.03
    for name, bandwidth in OTHERS:
        _, error = measure(name, bandwidth)
        yield f"{name} at {bandwidth}, estimate", f"{error:+.1%}", "none", True


if __name__ == "__main__":
    sys.exit(show(list(rows())))
