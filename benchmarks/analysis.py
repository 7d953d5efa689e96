"""What a trace costs to record and to analyse, on the default design, each beside its target.

Times are CPU seconds, so a busy machine changes them little.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from targets import Row, show, systolica

import systolica as sy

Shape = tuple[int, int, int]

SHORT: Shape = 256, 256, 256
REPEATS = 3
"""A short measurement is the best of this many."""

# A full array's probes seldom change, and a nearly empty one's change in every row and cycle.
MILLION: dict[str, Shape] = {"full array": (640, 640, 640), "M = 3": (3, 4096, 4096)}

LAYERED = str(Path(__file__).parents[1] / "examples/layers/encoder.csv"), "attention:4x256x64"


@dataclass(frozen=True)
class Cost:
    """Of one `systolica analyze --html`."""

    cycles: int
    seconds: float
    memory_mb: float
    page_mb: float


def simulate(shape: Shape, trace: Path | None) -> float:
    """The seconds that a product of random data takes, with the closing of its trace."""
    m, n, k = shape
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, each, np.int8) for each in [(m, k), (k, n)])
    with sy.Device(trace=trace) as device:
        start = time.process_time()
        device.matmul(a, b)
    return time.process_time() - start


def analyse(trace: Path) -> Cost:
    """Run the command as a user would."""
    page = trace.with_suffix(".html")
    command = [sys.executable, "-m", "systolica", "analyze", trace, "--html", page, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        report = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = usage.ru_utime + usage.ru_stime
    return Cost(report["cycles"], seconds, memory / 1e6, page.stat().st_size / 1e6)


def recording(trace: Path) -> Row:
    """The slowdown from a default trace."""
    pairs = [(simulate(SHORT, None), simulate(SHORT, trace)) for _ in range(REPEATS)]
    plain, traced = map(min, zip(*pairs, strict=True))
    return f"{trace.suffix}, slowdown", f"{traced / plain:.2f}×", "at most 3×", traced <= 3 * plain


def analysis(trace: Path, name: str, shape: Shape) -> list[Row]:
    """The cost of about a million cycles, and how it compares with that of a quarter as many."""
    m, n, k = shape
    simulate((m, n // 4, k), trace)
    quarter = analyse(trace)
    simulate(shape, trace)
    whole = analyse(trace)
    growth = whole.seconds / whole.cycles / (quarter.seconds / quarter.cycles)
    label = f"{trace.suffix}, {name}, {whole.cycles:,} cycles"
    return [
        (f"{label}: CPU", f"{whole.seconds:.1f} s", "under 20 s", whole.seconds < 20),
        ("  memory", f"{whole.memory_mb:.0f} MB", "under 1,000 MB", whole.memory_mb < 1000),
        ("  page", f"{whole.page_mb:.1f} MB", "under 15 MB", whole.page_mb < 15),
        (
            "  CPU a cycle, against a quarter the length",
            f"{growth:.2f}×",
            "under 1.25×",
            growth < 1.25,
        ),
    ]


def layers(trace: Path, workload: str) -> list[Row]:
    """A trace's layers, beside those that the run which made it reports."""
    run, _ = systolica("run", workload, "--trace", str(trace))
    found, _ = systolica("analyze", str(trace))
    ours, theirs = ([(x["number"], x["name"]) for x in each["layers"]] for each in (found, run))
    total, whole = sum(each["cycles"] for each in found["layers"]), found["cycles"]
    pairs = zip(found["layers"], run["layers"], strict=False)
    apart = max(abs(traced["cycles"] - ran["cycles"]) for traced, ran in pairs)
    return [
        (f"{Path(workload).name}, layers", str(len(ours)), "named as by run", ours == theirs),
        ("  their cycles", f"{total:,}", f"{whole:,}", total == whole),
        ("  furthest from run's", str(apart), "within 100", apart <= 100),
    ]


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="whose layers are also compared with run's")
    workloads, rows = [*parser.parse_args().models, *LAYERED], []
    with tempfile.TemporaryDirectory() as folder:
        for workload in workloads:
            rows += layers(Path(folder, "layers.fst"), workload)
        for trace in Path(folder, "trace.fst"), Path(folder, "trace.vcd"):
            rows.append(recording(trace))
            for name, shape in MILLION.items():
                rows += analysis(trace, name, shape)
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
