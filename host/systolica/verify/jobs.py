"""Some runs of cases that share a simulator until one fails, and how each came out."""

import json
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from systolica_hw.spec.config import Config
from systolica_hw.support.cache import cached, digest
from systolica_sim.cocotb.runner import LOG, RESULTS, build_simulation, run_bench
from systolica_sim.errors import SimulationError, tail
from systolica_sim.trace import Trace
from systolica_sim.verilog import TOP

__all__ = ["JOB", "NOTES", "Job", "Outcome", "Run", "TravellingJob"]

JOB = "job.pickle"
NOTES = "notes.jsonl"
"""The files, in a simulator's directory, through which `testbench` is told and tells."""


class Run(NamedTuple):
    """A case's name and a seed, which together decide all of its stimulus."""

    case: str
    seed: int


@dataclass(frozen=True)
class Outcome:
    """How one run ended."""

    run: Run
    failure: str | None = None
    """What went wrong, if anything."""
    seconds: float = 0.0
    cycles: int = 0
    bins: frozenset[str] = frozenset()
    """The coverage of a run that passed."""
    program: str = ""
    """Of a run that failed: the commands announced since the last comparison, disassembled."""
    waveform: Path | None = None
    cut_short: bool = False
    """The simulator ended before the run did, so the failure is no finding of any check."""


@dataclass(frozen=True)
class Job:
    """Work for one core. It and its result can be pickled."""

    config: Config
    simulator: str
    runs: tuple[Run, ...]
    verilog: Path
    inputs: Mapping[str, int] = field(default_factory=dict)
    """Values for ports that the design has beyond the generated ones."""
    stop_at_failure: bool = False
    trace: Trace | None = None

    def __str__(self) -> str:
        first, *others = self.runs
        name = f"{first.case} (seed {first.seed})"
        return f"{name} and {len(others):,} more" if others else name

    def build(self) -> None:
        """Compile the design, unless it is cached."""
        build_simulation(self.verilog, TOP, self.simulator, self.trace)

    def __call__(self) -> list[Outcome]:
        """Return an outcome for each run, or for each up to a failure that stops the job.

        The run after a failure gets a new simulator. `rst` leaves data registers and memories as
        they are, so an X that failed one run would stay on the ports and fail the following ones.
        """
        outcomes: list[Outcome] = []
        while left := self.runs[len(outcomes) :]:
            outcomes += replace(self, runs=left)._simulate()
            if self.stop_at_failure:
                break
        return outcomes

    def _simulate(self) -> list[Outcome]:
        """Start one simulator, and return the outcomes up to and including the first failure."""
        outcomes = []
        with tempfile.TemporaryDirectory(prefix="systolica-") as scratch:
            directory = Path(scratch)
            (directory / JOB).write_bytes(pickle.dumps(self))
            # Failures are read from the results, run by run.
            with suppress(SimulationError):
                run_bench(
                    self.verilog,
                    TOP,
                    f"{__package__}.testbench",
                    self.simulator,
                    # The cases have no `assert` for pytest to rewrite, and it is slow to start.
                    env={"COCOTB_MAX_FAILURES": "1", "COCOTB_REWRITE_ASSERTION_FILES": ""},
                    directory=directory,
                    trace=self.trace,
                )
            for outcome in self._read(directory):
                outcomes.append(outcome)
                if outcome.failure:
                    break
        return outcomes

    def _read(self, directory: Path) -> Iterator[Outcome]:
        results, notes_file = directory / RESULTS, directory / NOTES
        tests = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        lines = notes_file.read_text().splitlines() if notes_file.exists() else []
        notes = {each["index"]: each for each in map(json.loads, lines)}
        for index, run in enumerate(self.runs):
            test, note = tests[index] if index < len(tests) else None, notes.get(index, {})
            problem = None if test is None else test.find("*[@message]")
            if problem is not None:
                failure = note.get("failure") or _message(problem)
                cut_short = problem.get("type", "").endswith("SimFailure")
            elif "bins" in note:
                failure, cut_short = None, False
            else:
                log = (directory / LOG).read_text(errors="replace")
                failure = f"the simulator stopped before the end of this test:{tail(log)}"
                cut_short = True
            yield Outcome(
                run,
                failure,
                seconds=0.0 if test is None else float(test.get("time", 0)),
                cycles=note.get("cycles", 0),
                bins=frozenset(note.get("bins", ())),
                program=note.get("program", ""),
                cut_short=cut_short,
            )


@dataclass(frozen=True)
class TravellingJob:
    """A job with the text of its design, for a computer that does not have the file."""

    job: Job
    design: bytes

    def __str__(self) -> str:
        return str(self.job)

    def __call__(self) -> list[Outcome]:
        name = f"{TOP}.v"
        folder = cached(
            "verilog", digest(self.design), lambda new: (new / name).write_bytes(self.design)
        )
        job = replace(self.job, verilog=folder / name)
        job.build()
        return job()


def _message(problem: ElementTree.Element) -> str:
    """One of our errors explains itself. Any other, such as a bus model's, needs its traceback."""
    message = problem.get("message") or "the test failed"
    ours = problem.get("type", "").endswith(("MismatchError", "FaultError", "DeviceTimeoutError"))
    return message if ours else f"{message}:{tail(problem.text or '')}"
