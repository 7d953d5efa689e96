"""Products over four chips and, given a folder of MLPerf Tiny's models, pipelines on four cores."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from targets import Row, show, systolica

LINKS = "--set", "links=true"
SMALL = "--set", "rows=8", "--set", "cols=8", *LINKS
INPUTS = 64
PIPELINE = *SMALL, "--set", "cores=4", "--mapping", "pipeline", "--repeat", str(INPUTS)
PRODUCT = "512x512x1024"
LEAST_GAINS = {"k": 3.3, "m": 3.8}


def run(*arguments: str) -> dict[str, Any]:
    """The figures of a run. The command fails unless it is exact."""
    return systolica("run", *arguments)[0]


def estimated(report: dict[str, Any], *arguments: str) -> Row:
    """The error of `estimate` for a run."""
    error = systolica("estimate", *arguments)[0]["cycles"] / report["cycles"] - 1
    label = f"  estimate, for {report['cycles']:,} cycles"
    return label, f"{error:+.1%}", "within 5%", abs(error) <= 0.05


def products() -> Iterator[Row]:
    """Each split, against one chip."""
    one = run(PRODUCT, *LINKS)["cycles"]
    for split, least in LEAST_GAINS.items():
        words = PRODUCT, *LINKS, "--chips", "4", "--split", split
        gain = one / (report := run(*words))["cycles"]
        label = f"{PRODUCT} on 4 chips along {split.upper()}, against {one:,} cycles"
        yield label, f"{gain:.2f}×", f"at least {least}×", gain >= least
        yield estimated(report, *words)


def sweep() -> Row:
    """Rings of up to 64 chips, which `explore` can only predict."""
    options = "--sweep", "chips=1,2,4,8,16,32,64", "--predict", "--fresh"
    points = systolica("explore", PRODUCT, *LINKS, *options)[0]["points"]
    most = max(each["chips"] for each in points)
    label = f"explore, chips ({points[-1]['cycles']:,} cycles)"
    return label, str(most), "64, all predicted", most == 64 and all(x["predicted"] for x in points)


def pipelines(folder: Path) -> Iterator[Row]:
    """Each against as many separate inferences on one such core."""
    model = str(folder / "ad01_int8.tflite")
    one, report = run(model, *SMALL), run(model, *PIPELINE)
    alone, piped = (each["bytes_read"] + each["bytes_written"] for each in (one, report))
    share, stages = piped / (INPUTS * alone), report["stages"]
    label = f"Anomaly detector: {piped:,} bytes, against {INPUTS} × {alone:,}"
    yield label, f"{share:.1%}", "at most 10%", share <= 0.1
    busy, spilled = sum(bool(x["macs"]) for x in stages), sum(x["spilled_bytes"] for x in stages)
    yield "  cores with layers", str(busy), "4", busy == 4
    yield "  bytes of intermediates in main memory", str(spilled), "0", not spilled
    yield estimated(report, model, *PIPELINE)

    model = str(folder / "pretrainedResnet_quant.tflite")
    one, report = run(model, *SMALL), run(model, *PIPELINE)
    gain = INPUTS * one["cycles"] / report["cycles"]
    label = f"ResNet: throughput, against {one['cycles']:,} cycles an input"
    yield label, f"{gain:.2f}×", "at least 3.0×", gain >= 3
    yield estimated(report, model, *PIPELINE)


if __name__ == "__main__":
    piped = (row for folder in sys.argv[1:] for row in pipelines(Path(folder)))
    sys.exit(show([*products(), sweep(), *piped]))
