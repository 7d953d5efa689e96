"""SCALE-Sim's layer lists on the default design, measured and predicted, beside their targets.

Running them all simulates 24 million cycles. Times are CPU seconds.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from targets import Row, show, systolica

from systolica import Config
from systolica.compiler.cost.limit import nominal_limit
from systolica.workloads import parse_workload

UTILIZATION = {"Resnet50.csv": 0.94, "Resnet18.csv": 0.92}
NEAR_THE_LIMIT = ("vit_s.csv", "NCF.csv")
MEASURED = (*NEAR_THE_LIMIT, *UTILIZATION)

LONG_LAYER_CYCLES = 10_000
"""Predictions are judged on the layers that take more than this."""


def overall(name: str, run: dict[str, Any]) -> Row:
    """The utilization of a whole network."""
    busy, least = run["utilization"], UTILIZATION[name]
    return (
        f"{name} ({run['cycles']:,} cycles)",
        f"{busy:.1%}",
        f"at least {least:.0%}",
        busy >= least,
    )


def worst_layer(path: Path, run: dict[str, Any]) -> Row:
    """The layer that comes nearest to 1.10 × its nominal limit + 800 cycles, or exceeds it most."""
    allowed = {
        number: int(1.10 * nominal_limit(layer.operator, Config())) + 800
        for number, layer in parse_workload(str(path)).layers.items()
        if layer.operator
    }
    layer = max(run["layers"], key=lambda layer: layer["cycles"] / allowed[layer["number"]])
    cycles, most = layer["cycles"], allowed[layer["number"]]
    label = f"{path.name}, cycles of the worst layer ({layer['name']})"
    return label, f"{cycles:,}", f"at most {most:,}", cycles <= most


def worst_prediction(name: str, run: dict[str, Any], estimate: dict[str, Any]) -> Row:
    """The largest error of `estimate` among the long layers."""
    errors = [
        (predicted["cycles"] / measured["cycles"] - 1, measured["name"])
        for measured, predicted in zip(run["layers"], estimate["layers"], strict=True)
        if measured["cycles"] > LONG_LAYER_CYCLES
    ]
    error, layer = max(errors, key=lambda each: abs(each[0]))
    return f"{name}, worst estimate ({layer})", f"{error:+.1%}", "within 3%", abs(error) <= 0.03


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds the lists, at any depth")
    parser.add_argument(
        "--run", nargs="*", choices=MEASURED, default=MEASURED, help="simulate only these lists"
    )
    arguments = parser.parse_args()
    paths = sorted(arguments.directory.rglob("*.csv"))
    if missing := set(arguments.run) - {path.name for path in paths}:
        parser.error(f"{arguments.directory} lacks {', '.join(sorted(missing))}")
    if not paths:
        parser.error(f"{arguments.directory} holds no lists")

    measured, timed = [], []
    for path in paths:
        estimate, seconds = systolica("estimate", str(path))
        label = f"estimate {path.relative_to(arguments.directory)}, CPU"
        timed.append((label, f"{seconds:.1f} s", "under 10 s", seconds < 10))
        if path.name in arguments.run:
            run, _ = systolica("run", str(path))
            judged = overall(path.name, run) if path.name in UTILIZATION else worst_layer(path, run)
            measured += judged, worst_prediction(path.name, run, estimate)
    return show(measured + timed)


if __name__ == "__main__":
    sys.exit(main())
