"""Attention on the default design's RTL: fused beside unfused, and beside its targets.

It simulates about 3.5 million cycles, of which the 2,048 tokens take 2.3.
"""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from targets import Row, show, systolica

import systolica as sy
from systolica.compiler.target import Target
from systolica.device.vectors import attention_node
from systolica.ops.attention import Problem
from systolica.workloads.attention import real_attention, with_sink

MAIN = "attention:4x256x64"
MAIN_BYTES = 4 * (4 * 256 * 64)
"""Those of Q, K, V and the output."""
OTHERS = (
    "attention:4x256x64:causal",
    "attention:3x197x50",
    "attention:1x2048x64",
    "attention:8x1024x64:decode:kv=2",
)
SPREADS = (0.25, 1, 2, 3, 5, 10)
"""Standard deviations of the scaled scores."""
DRAWS = 500


def traced(*options: str) -> tuple[dict[str, Any], float]:
    """A run of the main workload, and the matrix engine's bubble ratio."""
    with tempfile.TemporaryDirectory() as directory:
        trace = str(Path(directory, "attention.fst"))
        run, _ = systolica("run", MAIN, *options, "--trace", trace)
        analysis, _ = systolica("analyze", trace)
    return run, analysis["engines"]["matrix"]["bubble_ratio"]


def traffic(run: dict[str, Any]) -> int:
    """The bytes that crossed the bus, commands included."""
    return int(run["bytes_read"] + run["bytes_written"])


def estimate_row(run: dict[str, Any], workload: str, *options: str) -> Row:
    """How well a run was predicted."""
    error = systolica("estimate", workload, *options)[0]["cycles"] / run["cycles"] - 1
    return " ".join(["  estimate", *options]), f"{error:+.1%}", "none", True


def main_rows() -> list[Row]:
    """The targets, and what fusion gains."""
    (fused, bubbles), (unfused, unfused_bubbles) = traced(), traced("--no-fuse")
    busy, ratio = fused["utilization"], traffic(fused) / MAIN_BYTES
    error = fused["layers"][0]["rms_error"]
    pairs = [
        ("cycles", ",", fused["cycles"], unfused["cycles"]),
        ("bytes moved", ",", traffic(fused), traffic(unfused)),
        ("the array's bubble ratio", ".1%", bubbles, unfused_bubbles),
    ]
    return [
        (f"{MAIN}, utilization", f"{busy:.1%}", "at least 85%", busy >= 0.85),
        ("  traffic ÷ Q, K, V and output", f"{ratio:.3f}", "at most 1.25", ratio <= 1.25),
        ("  RMS error against float64", f"{error:.2%}", "at most 3%", error <= 0.03),
        ("  utilization unfused", f"{unfused['utilization']:.1%}", "none", True),
        estimate_row(fused, MAIN),
        estimate_row(unfused, MAIN, "--no-fuse"),
        *(
            (f"  {name}", f"{ours:{form}}", f"under {theirs:{form}} unfused", ours < theirs)
            for name, form, ours, theirs in pairs
        ),
    ]


def other_rows(workload: str) -> list[Row]:
    """A run that only has to be right."""
    run, _ = systolica("run", workload)
    figures = (
        f"{run['cycles']:,} cycles, {run['utilization']:.1%} utilization, {traffic(run):,} bytes, "
        f"{run['layers'][0]['rms_error']:.1%} error"
    )
    return [(workload, figures, "equal to NumPy", run["correct"]), estimate_row(run, workload)]


def rms_error(q: Any, k: Any, v: Any, score_scale: float, dev: sy.Device | None = None) -> float:
    """That of a device, or else of the NumPy reference, with the largest result at 127."""
    real = real_attention(q, k, v, score_scale)
    out_scale = 127 / np.abs(real).max()
    if dev:
        result = dev.attention(q, k, v, score_scale, out_scale)
    else:
        node = attention_node(Problem.of(q.shape, k.shape, v.shape, False), score_scale, out_scale)
        (result,) = node.fastest(Target(sy.Config())).evaluate(q, k, v)
    return float(np.linalg.norm(result / out_scale - real) / np.linalg.norm(real))


def sink_rows() -> Iterator[Row]:
    """The reference finds the worst sink among each number of keys, which then runs on the RTL."""
    with sy.Device() as dev:
        for keys in 64, 129, 256, 1024, 4096:
            sinks = itertools.product((6, 6.5, 7, 7.5, 8), (0, keys // 2, keys - 1))
            worst = max(sinks, key=lambda sink: rms_error(*with_sink(128, keys, *sink)))
            error = rms_error(*with_sink(128, keys, *worst), dev)
            label = f"error with {keys:,} keys and a sink {worst[0]} above them"
            yield label, f"{error:.1%}", "at most 6%", error <= 0.06


def drawn_sink_row() -> Row:
    """The reference's errors with 8-bit weights, for random operands, lengths and sinks."""
    random, errors = np.random.default_rng(0), []
    for seed in range(DRAWS):
        keys = round(np.exp(random.uniform(np.log(129), np.log(4096))))
        sink = random.uniform(6, 8), int(random.integers(keys))
        errors.append(rms_error(*with_sink(128, keys, *sink, seed)))
    above = sum(error > 0.06 for error in errors)
    figures = f"mean {np.mean(errors):.1%}, worst {max(errors):.1%}, {above} above 6%"
    return f"error with {DRAWS} random sinks", figures, "none", True


def accuracy_rows() -> Iterator[Row]:
    """The NumPy reference's RMS error against float64, for 128 Gaussian queries of dim 64."""
    random, sigma = np.random.default_rng(0), 32
    for keys in 256, 2048:
        shapes = (1, 128, 64), (1, keys, 64), (1, keys, 64)
        q, k, v = (
            np.rint(random.normal(0, sigma, s)).clip(-128, 127).astype(np.int8) for s in shapes
        )
        errors = []
        for spread in SPREADS:
            score_scale = spread / (sigma**2 * 8)
            errors.append(rms_error(q, k, v, score_scale))
        label = f"error with {keys:,} keys, at spreads of {', '.join(map(str, SPREADS))}"
        yield label, " ".join(f"{error:.1%}" for error in errors), "none", True


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", nargs="*", default=OTHERS, help="run these further workloads")
    others = parser.parse_args().others
    rows = [row for workload in others for row in other_rows(workload)]
    return show([*main_rows(), *sink_rows(), drawn_sink_row(), *rows, *accuracy_rows()])


if __name__ == "__main__":
    sys.exit(main())
