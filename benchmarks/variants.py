"""Output-stationary arrays, number formats and several cores, each figure beside its target.

Every result is checked by `systolica run`. From a cold cache, this builds 18 simulators.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from targets import Row, show, systolica

from systolica_hw.spec.formats import FORMATS

EIGHT = {"rows": 8, "cols": 8}
HARD = {
    "16x512x300 on four cores of 8×8": "16x512x300 --set=rows=8 --set=cols=8 --set=cores=4",
    "128x128x64": "128x128x64",
    "64x64x64 on icebreaker": "64x64x64 --config=icebreaker",
    "128x128x128 with --stall 0.3": "128x128x128 --stall=0.3",
}
LONG_CYCLES = 10_000
"""Predictions are judged on the runs that take more than this."""


class Runs:
    """Runs products, and remembers how far `estimate` was from each long one."""

    def __init__(self) -> None:
        self.errors: dict[str, float] = {}

    def __call__(self, shape: str, *options: str, **keys: object) -> dict[str, Any]:
        """What `run --json` prints for a shape, on the configuration with these keys."""
        settings = [f"--set={key}={value}" for key, value in keys.items()]
        run, _ = systolica("run", shape, *settings, *options)
        if run["cycles"] > LONG_CYCLES:
            estimate, _ = systolica("estimate", shape, *settings)
            name = " ".join([shape, *(f"{key}={value}" for key, value in keys.items())])
            self.errors[name] = estimate["cycles"] / run["cycles"] - 1
        return run


def utilization(name: str, run: dict[str, Any], least: float) -> Row:
    """A run's utilization, beside the least that it should reach."""
    busy = run["utilization"]
    return f"{name} ({run['cycles']:,} cycles)", f"{busy:.1%}", f"{least:.0%}", busy >= least


def output_stationary(run: Runs) -> Iterator[Row]:
    """One row of PEs on a vector and on a batch, and the default size on a large product."""
    row = {"dataflow": "os", "rows": 1, "cols": 8}
    with TemporaryDirectory() as folder:
        trace = str(Path(folder) / "vector.fst")
        run("1x8x8", "--trace", trace, **row)
        found, _ = systolica("analyze", trace)
    counts = found["span"], found["macs"]
    yield (
        "os 1×8, 1x8x8: span and MACs",
        "{} and {}".format(*counts),
        "15 and 64",
        counts == (15, 64),
    )
    yield utilization("os 1×8, 4096x8x8", run("4096x8x8", **row), 0.95)
    yield utilization("os 16×16, 256x256x256", run("256x256x256", dataflow="os"), 0.97)


def formats(run: Runs) -> Iterator[Row]:
    """Every format in both dataflows."""
    for dtype in FORMATS:
        for dataflow in "ws", "os":
            figures = run("128x128x128", **EIGHT, dataflow=dataflow, dtype=dtype)
            yield utilization(f"{dataflow} 8×8 {dtype}, 128x128x128", figures, 0.90)


def cores(run: Runs) -> Iterator[Row]:
    """The speed of several cores, against one."""
    for shape, count, least in ("256x256x256", 4, 3.8), ("250x250x250", 3, 2.7):
        one, several = (run(shape, **EIGHT, cores=each)["cycles"] for each in (1, count))
        name, gain = f"{count} cores of 8×8, {shape} ({several:,} against {one:,})", one / several
        yield name, f"{gain:.2f}×", f"{least}×", gain >= least


def hard_estimates(_: Runs) -> Iterator[Row]:
    """Where the predictor is known to be weakest. These do not count towards the worst estimate."""
    for name, arguments in HARD.items():
        run, estimate = (systolica(verb, *arguments.split())[0] for verb in ("run", "estimate"))
        error = estimate["cycles"] / run["cycles"] - 1
        yield f"estimate of {name} ({run['cycles']:,} cycles)", f"{error:+.1%}", "none", True


PARTS = {"os": output_stationary, "formats": formats, "cores": cores, "hard": hard_estimates}


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    run = Runs()
    rows = [row for part in parser.parse_args().only for row in PARTS[part](run)]
    if run.errors:
        name, error = max(run.errors.items(), key=lambda entry: abs(entry[1]))
        rows.append((f"worst estimate ({name})", f"{error:+.1%}", "within 3%", abs(error) <= 0.03))
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
