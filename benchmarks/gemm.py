"""The compiler's default schedules on the default design, each figure beside its target.

Every result is checked against NumPy. The random shapes simulate some 23 million cycles. Times are
CPU seconds.
"""

import argparse
import io
import re
import sys
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from targets import Row, show

import systolica as sy
from systolica.compiler.cost.limit import nominal_limit
from systolica.compiler.pipeline import compile_graph
from systolica.compiler.target import Target
from systolica.ops.product import Product
from systolica.ops.reference import reference_conv2d, reference_matmul

GUIDE = Path(__file__).parents[1] / "docs" / "schedules.md"
AWKWARD = sy.Gemm(39, 599, 59)
"""Its stores are as busy as the array, and two accumulator banks cannot be handed over in time."""
MAX_SIDE = 1024
LONG_CYCLES = 10_000
"""Predictions are judged on the runs that take more than this."""


class Result(NamedTuple):
    """One product, measured and predicted."""

    name: str
    cycles: int
    utilization: float
    allowed: int
    error: float
    choosing_seconds: float


def random_shapes(count: int) -> Iterator[sy.Gemm]:
    """Half of the sides are uniform, and half uniform in their logarithm, so many are thin."""
    random = np.random.default_rng(0)
    for number in range(count):
        even = random.integers(1, MAX_SIDE + 1, 3)
        thin = np.rint(MAX_SIDE ** random.random(3)).astype(int)
        sides = np.where(random.random(3) < 0.5, even, thin)
        if number % 10 == 0:
            sides[number % 3] = 1
        yield sy.Gemm(*sides)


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
    allowed = int(1.10 * nominal_limit(gemm, dev.config)) + 800
    name = f"{gemm.m}x{gemm.n}x{gemm.k}"
    error = predicted.cycles / run.cycles - 1
    return Result(name, run.cycles, run.utilization, allowed, error, seconds)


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


def random_rows(count: int) -> Iterator[Row]:
    """How near random shapes come to their limits, and how well they were predicted."""
    with sy.Device() as dev:
        results = [measure(dev, gemm) for gemm in random_shapes(count)]
    within = sum(result.cycles <= result.allowed for result in results)
    yield "shapes within 1.10 × limit + 800", f"{within}", f"all {count}", within == count
    name, cycles, _, allowed, *_ = max(results, key=lambda result: result.cycles / result.allowed)
    yield f"the worst ({name}), cycles", f"{cycles:,}", f"at most {allowed:,}", cycles <= allowed
    if long := [result for result in results if result.cycles > LONG_CYCLES]:
        name, *_, error, _ = max(long, key=lambda result: abs(result.error))
        label = f"worst of {len(long)} long predictions ({name})"
        yield label, f"{error:+.1%}", "within 3%", abs(error) <= 0.03
    seconds = [result.choosing_seconds for result in results]
    for name, figure in ("median", np.median(seconds)), ("longest", max(seconds)):
        yield f"choosing a schedule, {name}", f"{figure * 1000:.0f} ms", "none", True


def awkward_rows() -> Iterator[Row]:
    """A shape that is known to exceed the bound, and its prediction with more banks."""
    with sy.Device() as dev:
        name, cycles, _, allowed, *_ = measure(dev, AWKWARD)
    predicted = sy.predict(AWKWARD, sy.Config(accumulator_banks=4)).cycles
    yield f"{name}, against 1.10 × limit + 800", f"{cycles / allowed - 1:+.1%}", "none", True
    yield "  predicted with 4 accumulator banks", f"{predicted / allowed - 1:+.1%}", "none", True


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
    parser.add_argument("--shapes", type=int, default=200, help="random shapes to run")
    count = parser.parse_args().shapes
    rows = [cube(256, 0.985), cube(512, 0.995), cube(256, 0.95, latency=200), depthwise()]
    rows += random_rows(count) if count > 0 else ()
    return show([*rows, *awkward_rows(), *compile_rows(), *guide_rows()])


if __name__ == "__main__":
    sys.exit(main())
