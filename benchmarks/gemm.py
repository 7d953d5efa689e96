"""The compiler's default schedules on the default design, each figure beside its target.

Every result is checked against NumPy. The random shapes simulate some 40 million cycles. Times are
CPU seconds.
"""

import argparse
import io
import re
import sys
import time
import tracemalloc
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from targets import Row, show

import systolica as sy
from systolica.compiler.cost.limit import nominal_limit
from systolica.compiler.pipeline import compile_graph
from systolica.compiler.target import Target
from systolica.ops.product import Product
from systolica.ops.reference import reference_conv2d, reference_matmul

GUIDE = Path(__file__).parents[1] / "docs" / "schedules.md"
BALANCED = (17, 333, 77), (29, 184, 42), (39, 599, 59), (16, 1023, 64), (128, 128, 64)
"""Shapes that keep two engines, or all three, about equally busy."""
MAX_SIDE = 1024
LONG_CYCLES = 10_000
"""Predictions are judged apart for the runs that take more than this."""


class Result(NamedTuple):
    """One product, measured and predicted."""

    name: str
    cycles: int
    utilization: float
    limit: int
    error: float
    choosing_seconds: float

    @property
    def allowed(self) -> int:
        """The cycles that no product should exceed."""
        return int(1.10 * self.limit) + 800


def log_uniform(random: np.random.Generator) -> NDArray[np.int64]:
    """Three sides that are uniform in their logarithm."""
    return np.rint(MAX_SIDE ** random.random(3)).astype(np.int64)


def mixed(random: np.random.Generator) -> NDArray[np.int64]:
    """Three sides, each as likely to be uniform as log-uniform."""
    even, thin = random.integers(1, MAX_SIDE + 1, 3), log_uniform(random)
    return np.where(random.random(3) < 0.5, even, thin)


def short(random: np.random.Generator) -> NDArray[np.int64]:
    """Mixed sides, but with M under 64 and N odd."""
    _, n, k = mixed(random)
    return np.array([random.integers(1, 64), (n - 1) | 1, k])


def measure(dev: sy.Device, gemm: sy.Gemm) -> Result:
    """Run a product under its default schedule, whatever has been tuned."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, x, np.int8) for x in [(gemm.m, gemm.k), (gemm.k, gemm.n)])
    start = time.process_time()
    schedule = sy.default_schedule(gemm, dev.config, dev.memory)
    seconds = time.process_time() - start
    np.testing.assert_array_equal(dev.matmul(a, b, schedule=schedule), reference_matmul(a, b)[0])
    run, predicted = dev.last_run, sy.predict(schedule, dev.config, dev.memory)
    assert run.cycles and run.utilization
    limit = nominal_limit(gemm, dev.config)
    name = f"{gemm.m}x{gemm.n}x{gemm.k}"
    error = predicted.cycles / run.cycles - 1
    return Result(name, run.cycles, run.utilization, limit, error, seconds)


def cube(side: int, least: float, latency: int = 32) -> Row:
    """The utilization of a square product."""
    with sy.Device(memory=sy.MemoryModel(latency=latency)) as dev:
        result = measure(dev, sy.Gemm(side, side, side))
    label = f"{result.name}, latency {latency} ({result.cycles:,} cycles)"
    return label, f"{result.utilization:.2%}", f"at least {least:.1%}", result.utilization >= least


def depthwise() -> Row:
    """The rate of a 3×3 depthwise layer of 56×56×64, with rescale."""
    random = np.random.default_rng(0)
    x, w = (random.integers(-128, 128, s, np.int8) for s in [(1, 56, 56, 64), (64, 3, 3, 1)])
    conv = sy.Conv2d(*x.shape, 64, (3, 3), padding=1, groups=64, rescale=True)
    schedule, rescale = sy.default_schedule(conv), sy.Rescale(1 << 30, 38)
    with sy.Device() as dev:
        y = dev.conv2d(x, w, padding=1, groups=64, rescale=rescale, schedule=schedule)
        assert dev.last_run.cycles
        rate = dev.last_run.macs / dev.last_run.cycles
    sums, _ = reference_conv2d(x, w, (1, 1), ((1, 1), (1, 1)), (1, 1))
    np.testing.assert_array_equal(y, np.clip((sums + 128) >> 8, -128, 127))
    return "depthwise 56×56×64, MACs a cycle", f"{rate:.1f}", "at least 45", rate >= 45


def random_rows(count: int, large: int, seed: int) -> Iterator[Row]:
    """How near random shapes come to their limits, and how well they were predicted."""
    kinds = {short: count // 2, log_uniform: count - count // 2, mixed: large}
    randoms = np.random.default_rng(seed).spawn(len(kinds))
    with sy.Device() as dev:
        shorts, logs, larger = (
            [measure(dev, sy.Gemm(*draw(random))) for _ in range(kinds[draw])]
            for draw, random in zip(kinds, randoms, strict=True)
        )
    for name, results in ("shapes, half of them short,", shorts + logs), ("larger shapes", larger):
        if results:
            within, total = sum(each.cycles <= each.allowed for each in results), len(results)
            yield (
                f"{name} within 1.10 × limit + 800",
                f"{within:,}",
                f"all {total:,}",
                within == total,
            )
            yield bound_row(
                max(results, key=lambda each: each.cycles / each.allowed), "  the worst, "
            )
    if logs:
        near = sum(each.cycles <= 1.05 * each.limit + 400 for each in logs) / len(logs)
        label = f"{len(logs):,} log-uniform within 1.05 × limit + 400"
        yield label, f"{near:.1%}", "at least 90%", near >= 0.9
    yield from prediction_rows(shorts + logs + larger)


def bound_row(result: Result, prefix: str = "") -> Row:
    """One product's cycles, beside what none should exceed."""
    cycles, allowed = result.cycles, result.allowed
    return (
        f"{prefix}{result.name}, cycles",
        f"{cycles:,}",
        f"at most {allowed:,}",
        cycles <= allowed,
    )


def prediction_rows(results: Sequence[Result]) -> Iterator[Row]:
    """The predictor's worst errors, and the time to choose a schedule."""
    for kind, tolerance in ("long", 0.03), ("short", 0.06):
        if runs := [each for each in results if (each.cycles > LONG_CYCLES) == (kind == "long")]:
            worst = max(runs, key=lambda each: abs(each.error))
            label = f"worst of {len(runs):,} {kind} predictions ({worst.name})"
            target = f"within {tolerance:.0%}"
            yield label, f"{worst.error:+.1%}", target, abs(worst.error) <= tolerance
    if seconds := [each.choosing_seconds for each in results]:
        for name, figure in ("median", np.median(seconds)), ("longest", max(seconds)):
            yield f"choosing a schedule, {name}", f"{figure * 1000:.0f} ms", "none", True


def balanced_rows() -> Iterator[Row]:
    """The shapes for which it is hardest to overlap the engines."""
    with sy.Device() as dev:
        yield from (bound_row(measure(dev, sy.Gemm(*shape))) for shape in BALANCED)


def guide_rows() -> Iterator[Row]:
    """The steps of the manual's guide to schedules, from running its examples."""
    names: dict[str, Any] = {}
    with redirect_stdout(io.StringIO()):
        exec("\n".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.S)), names)
    for step, run in enumerate(names["runs"], 1):
        label = f"{GUIDE.name}, step {step} ({run.cycles:,} cycles)"
        yield label, f"{run.utilization:.1%}", "none", True
        counts = f"{run.bytes_read:,}, {run.bytes_written:,}, {run.commands:,}"
        yield "  bytes read and written, commands", counts, "none", True


def compile_only(schedule: sy.Schedule) -> int:
    """Lower a product, derive its waits and encode it, without running it. Count the commands."""
    target = Target(sy.Config())
    node = Product.of("matmul", schedule.operator, target.config, chosen=schedule)
    return sum(
        batch.cores[0].length for batch in compile_graph(sy.Graph.of(node), target).batches()
    )


def compile_rows() -> Iterator[Row]:
    """The compiler's time beside the simulator's, and how it grows."""
    gemm = sy.Gemm(384, 384, 384)
    start = time.process_time()
    schedule = sy.default_schedule(gemm)
    chosen = time.process_time()
    compile_only(schedule)
    compiled = time.process_time()
    with sy.Device() as dev:
        ones, opened = np.ones((gemm.m, gemm.k), np.int8), time.process_time()
        dev.matmul(ones, ones, schedule=schedule)
        simulating = time.process_time() - opened - (compiled - chosen)
    choosing, compiling = chosen - start, compiled - start
    yield "choosing for 384x384x384", f"{choosing * 1000:.0f} ms", "under 100 ms", choosing < 0.1
    target = f"under {simulating:.2f} s of simulating"
    yield "choosing and compiling", f"{compiling:.2f} s", target, compiling < simulating

    costs = []
    for m in (1024, 10240):
        blocks = sy.Schedule(sy.Gemm(m, 64, 64)).split("m", 32).split("n", 16)
        start = time.process_time()
        commands = compile_only(blocks.keep("a", "m").keep("b", "run").buffer("c", 2))
        seconds = time.process_time() - start
        tracemalloc.start()
        compile_only(blocks.keep("a", "m").keep("b", "run").buffer("c", 2))
        costs.append((commands, seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    more, *ratios = np.divide(costs[1], costs[0])
    for name, ratio in zip(("time", "memory"), ratios, strict=True):
        yield f"{more:.1f}× the commands, {name}", f"{ratio:.1f}×", "at most 12×", ratio <= 12


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=1000, help="short and log-uniform shapes")
    parser.add_argument("--large", type=int, default=200, help="shapes with many uniform sides")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    given = parser.parse_args()
    rows = [cube(256, 0.985), cube(512, 0.995), cube(256, 0.95, latency=200), depthwise()]
    rows += random_rows(given.shapes, given.large, given.seed)
    return show([*rows, *balanced_rows(), *compile_rows(), *guide_rows()])


if __name__ == "__main__":
    sys.exit(main())
