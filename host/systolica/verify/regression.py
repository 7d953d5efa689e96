"""Planning a regression, running it, and tracing what failed."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from systolica_hw.export.cells import CellFile, CellsLike, as_cells
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import Error, InputError
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.support import progress
from systolica_sim.cocotb.runner import SIMULATORS
from systolica_sim.trace import Trace
from systolica_sim.verilog import cached_verilog

from ..executor import Executor, open_executor
from .arena import check_reach
from .cases import CASES, RANDOM
from .jobs import Job, Outcome, Run, TravellingJob
from .report import Report
from .ring import RING, RingJob, check_ring

__all__ = ["DEFAULT_SEEDS", "plan", "verify"]

DEFAULT_SEEDS = range(24)

_JOBS_PER_CORE = 3
_RUNS_PER_JOB = 100
"""Starting a simulator costs as much as several runs, but a long job would leave cores idle."""

_TRACED_FAILURES = 3


def plan(
    config: Config, seeds: range = DEFAULT_SEEDS, only: Sequence[str] = (), chips: int = 1
) -> list[Run]:
    """The directed cases that apply, with the first seed, then a random program for each seed.

    `only` keeps the cases that it names: by name, by group or by a shell pattern. Several
    `chips` have only random programs.
    """
    names = [RING] if chips > 1 else [name for name, case in CASES.items() if case.needs(config)]
    for pattern in only:
        if not any(_matches(name, pattern) for name in names):
            raise InputError(
                f"no test of this configuration matches {pattern!r}: there are {', '.join(names)}"
            )
    runs = [
        Run(name, seed)
        for name in names
        if not only or any(_matches(name, pattern) for pattern in only)
        for seed in (seeds if name in (RANDOM, RING) else [seeds.start])
    ]
    if not runs:
        raise InputError("there is nothing to run: random programs need at least one seed")
    return runs


def verify(
    config: Config,
    simulator: str,
    *,
    seeds: range = DEFAULT_SEEDS,
    only: Sequence[str] = (),
    jobs: int | None = None,
    waveforms: Path | None = None,
    verilog: Path | None = None,
    scheduler: str | None = None,
    target: str = "portable",
    cells: CellsLike | None = None,
    chips: int = 1,
) -> Report:
    """Run the regression in `"icarus"` or `"verilator"`. Failures are reported, not raised.

    `seeds` and `only` are those of `plan`. `jobs` simulators run at once, by default one a core,
    here or on the Dask cluster at the address `scheduler`. With `waveforms`, the first few failures
    are run again here, and traced into that folder. `verilog` replaces the generated design with
    one that has the same ports and probes. `target` may be "asic", which in Icarus starts as all X.
    It and `cells` are those of `generate`. With several `chips`, it runs random programs across a
    ring of so many, in Verilator, in place of the tests of one.
    """
    if simulator not in SIMULATORS:
        raise InputError(f"no simulator is called {simulator!r}: choose {' or '.join(SIMULATORS)}")
    if target not in ("portable", "asic"):
        raise InputError(
            f"target = {target!r} cannot be verified: choose portable or asic, since the "
            "simulators have no models of vendors' primitives"
        )
    check_ring(config, chips, simulator)
    check_reach(config)
    mapper = as_cells(cells)
    runs = plan(config, seeds, only, chips)
    with open_executor(jobs, scheduler) as executor:
        needed = simulator if scheduler is None else None
        verilog = verilog or cached_verilog(config, needed, asic=target == "asic", cells=mapper)
        kind = partial(RingJob, chips=chips) if chips > 1 else Job
        whole = kind(config, simulator, tuple(runs), verilog)
        if scheduler is None:
            whole.build()
            outcomes = _spread(whole, executor, lambda part: part)
        else:
            design = whole.verilog.read_bytes()
            outcomes = _spread(whole, executor, lambda part: TravellingJob(part, design))

    if waveforms:
        for run in [run for run in runs if outcomes[run].failure][:_TRACED_FAILURES]:
            outcomes[run] = _traced(whole, outcomes[run], waveforms)
    file = mapper.path if isinstance(mapper, CellFile) else None
    return Report(config, simulator, tuple(outcomes[run] for run in runs), target, file, chips)


def _spread(
    whole: Job, executor: Executor, pack: Callable[[Job], Callable[[], list[Outcome]]]
) -> dict[Run, Outcome]:
    # Dealing the runs out like cards gives each job some long ones and some short.
    size = len(whole.runs)
    count = max(min(ceil_div(size, 4), executor.workers * _JOBS_PER_CORE), size // _RUNS_PER_JOB)
    parts = [pack(replace(whole, runs=whole.runs[start::count])) for start in range(count)]
    outcomes: dict[Run, Outcome] = {}
    with (
        progress.task(f"Running {size:,} tests", size) as task,
        closing(executor.run(parts)) as ended,
    ):
        for _, results in ended:
            outcomes |= {outcome.run: outcome for outcome in results}
            task.advance(len(results))
    return outcomes


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or name.partition(".")[0] == pattern


def _traced(job: Job, failed: Outcome, folder: Path) -> Outcome:
    path = folder / f"{failed.run.case}-{failed.run.seed}.fst"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with progress.task(f"Tracing {failed.run.case}"):
            (again,) = replace(job, runs=(failed.run,), trace=Trace(path, signals="all"))()
    except (Error, OSError) as error:
        return replace(failed, failure=f"{failed.failure}\nIt could not be traced: {error}")
    if again.failure:
        # Its times are those of the waveform.
        return replace(again, waveform=path if path.exists() else None)
    if failed.cut_short:
        cause = "its simulator was probably killed, for instance for want of memory"
    else:
        cause = "it depends on state that an earlier test left on chip"
    remark = f"It passes when run alone, so {cause}."
    return replace(failed, failure=f"{failed.failure}\n{remark}", waveform=path)
