"""The default design's cycles, and the speed of the tools, each beside its target.

Times are CPU seconds, those of child processes included, but a busy host can still halve the
simulator's speed, which is bound by instruction fetch. So another checkout is measured in turns
with this one, and each figure is the best of its turns.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from targets import Row, python, show, systolica

SHAPE = "256x256x256"
SPEED_SCRIPT = Path(__file__).with_name("simulator_speed.py")


class Speeds(NamedTuple):
    """What is timed of one checkout."""

    simulator: float
    """Cycles a second."""
    overall: float
    """The same, with the compiler's and the runtime's time."""
    warm_seconds: float


def measure(interpreter: str) -> Speeds:
    """One turn of a checkout, given its Python."""
    (simulator, overall), _ = python(str(SPEED_SCRIPT), interpreter=interpreter)
    return Speeds(simulator, overall, systolica("run", SHAPE, interpreter=interpreter)[1])


def best(turns: Sequence[Speeds]) -> Speeds:
    """Each figure of the turn that was least disturbed."""
    simulator, overall, warm_seconds = zip(*turns, strict=True)
    return Speeds(max(simulator), max(overall), min(warm_seconds))


def speed_rows(beside: Path | None, repeats: int) -> Iterator[Row]:
    """This checkout's speeds, and their ratios to those of another's Python."""
    interpreters = [sys.executable, *([str(beside)] if beside else [])]
    # The first turn builds each simulator and its bytecode.
    _, *turns = ([measure(each) for each in interpreters] for _ in range(repeats + 1))
    (speed, overall, warm), *others = map(best, zip(*turns, strict=True))
    yield "simulated cycles a second", f"{speed:,.0f}", "at least 150,000", speed >= 150_000
    yield "with compiler and runtime", f"{overall:,.0f}", "none", True
    yield f"warm run {SHAPE}, CPU", f"{warm:.2f} s", "under 1.6 s", warm < 1.6
    for other in others:
        faster, shorter = speed / other.simulator, warm / other.warm_seconds
        label = f"cycles a second, beside {other.simulator:,.0f}"
        yield label, f"{faster:.2f}×", "at least 1.3×", faster >= 1.3
        label = f"warm run, beside {other.warm_seconds:.2f} s"
        yield label, f"{shorter:.2f}×", "at most 0.6×", shorter <= 0.6


def cycle_rows() -> Iterator[Row]:
    """A square product, with the engines overlapped and in turn."""
    overlapped, _ = systolica("run", SHAPE)
    serial, _ = systolica("run", SHAPE, "--serial")
    cycles, busy = overlapped["cycles"], overlapped["utilization"]
    slower, less_busy = serial["cycles"], serial["utilization"]
    yield f"{SHAPE}, cycles", f"{cycles:,}", "at most 69,000", cycles <= 69_000
    yield f"{SHAPE}, utilization", f"{busy:.1%}", "at least 95%", busy >= 0.95
    yield "with --serial, cycles", f"{slower:,}", f"over {cycles:,}", slower > cycles
    yield "with --serial, utilization", f"{less_busy:.1%}", f"under {busy:.1%}", less_busy < busy


def generating_row(folder: str) -> Row:
    """The time to write a large design."""
    # Yosys compiles itself on its first use, which is no part of generating a design.
    systolica("generate", "-o", folder, "--config", "icebreaker")
    _, seconds = systolica("generate", "-o", folder, "--set", "rows=64", "--set", "cols=64")
    return "generate 64×64, CPU", f"{seconds:.1f} s", "under 60 s", seconds < 60


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beside", nargs="?", type=Path, help="another checkout, with its .venv")
    parser.add_argument("--repeats", type=int, default=7, help="turns of each checkout")
    parser.add_argument("--speed", action="store_true", help="time only the simulator and `run`")
    given = parser.parse_args()
    other = given.beside and given.beside.absolute() / ".venv" / "bin" / "python"
    if other and not other.exists():
        parser.error(f"there is no {other}: run `make` in that checkout first")
    if given.repeats < 1:
        parser.error("--repeats must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        # A warm run has its bytecode, whatever each checkout holds and this shell forbids.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        rows = list(speed_rows(other, given.repeats))
        if not given.speed:
            rows = [*cycle_rows(), *rows, generating_row(str(Path(folder, "design")))]
    return show(rows)


if __name__ == "__main__":
    sys.exit(main())
