"""Running a workload's layers, several at once, and checking each."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.link import Link
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress
from systolica_sim.backends import BACKENDS
from systolica_sim.trace import Trace

from ..analysis.energy import EnergyTableLike
from ..boards.backends import advising, is_board, settings_for
from ..device import Device
from ..device.loaded import target_of
from ..errors import naming
from ..executor import Executor, checked_jobs, cores, open_executor
from ..runtime.arrays import as_integer
from .assessment import Assessment
from .estimator import usage_of_layer
from .layer import Layer, Outcome
from .mismatch import Mismatch
from .model import ModelLayer
from .parse import WorkloadLike, as_workload
from .report import LayerCost, LayerReport, Report
from .workload import Workload, model_to_repeat

__all__ = ["check_workload", "run_workload"]

_MOST_REPEATS = 10**9


def check_workload(workload: WorkloadLike, config: Config, memory: MemoryModel) -> None:
    """Raise `InputError` unless every layer can run. No device is opened."""
    workload = as_workload(workload)
    if not workload.layers:
        raise InputError("a workload needs at least one layer")
    for number, layer in workload.layers.items():
        with advising(memory), naming(workload.describe(number)):
            layer.check(config, memory)


def run_workload(
    workload: WorkloadLike,
    config: Config | None = None,
    backend: str | Link = "verilator",
    memory: MemoryModel | None = None,
    serial: bool = False,
    trace: Trace | None = None,
    *,
    tune: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
    clock_mhz: float | None = None,
    energy: EnergyTableLike = None,
    repeat: int = 0,
) -> Report:
    """Run each layer on a new `Device` with these arguments, and compare it with NumPy.

    `jobs` layers run at once, here or on the Dask cluster at the address `scheduler`, which
    changes no figure; `None` is as many as there are cores. With a `trace`, a board or a `Link`,
    all run in order on one device instead. The memory's `seed` and a layer's number decide its
    random data. `tune` is that of `Device.matmul`. `clock_mhz` turns cycles into seconds, and
    `energy` is a table of costs or its TOML file. A model is then run `repeat` times more, for the
    report's `rate`, but a pipeline takes that many inputs.

    Bad input is refused before a simulator is built. A wrong result raises nothing: it is in the
    report.
    """
    workload = as_workload(workload)
    config, memory = settings_for(backend, config or workload.config, memory)
    jobs = checked_jobs(jobs)
    assessed = Assessment.of(config, memory, clock_mhz, energy, workload.chips.count)
    workload.chips.check(config)
    tunable = workload.model and not (workload.model.compiled or workload.pipeline)
    if tune and (workload.chips.count > 1 or (workload.fused and not tunable)):
        raise InputError(f"{workload.name} has schedules of its own, which cannot be tuned")
    repeat = as_integer("repeat", repeat, 0, _MOST_REPEATS)
    if repeat and repeat != (model := model_to_repeat(workload)).repeat:
        repeated = replace(model, repeat=repeat)
        workload = replace(workload, layers=dict.fromkeys(workload.layers, repeated))
    check_workload(workload, config, memory)
    open_device = partial(Device, config, backend, memory, serial, trace, chips=workload.chips)
    runs = [
        _LayerRun(number, layer, workload.describe(number), open_device, assessed, tune)
        for number, layer in workload.layers.items()
    ]
    if scheduler is not None:
        if trace or backend not in (*BACKENDS, "model"):
            raise InputError("a trace or a board is on this computer, so it cannot use a scheduler")
        with open_executor(jobs, scheduler) as cluster:
            return _spread([replace(run, alone=len(runs) == 1) for run in runs], assessed, cluster)
    # Builds announce themselves, but a wait for another process's build does not.
    with progress.task("Preparing the simulator"):
        device = open_device()
    with device:
        if len(runs) == 1:
            return _report(assessed, *runs[0].on(device))
        if trace or is_board(backend) or not isinstance(backend, str):
            return _report(assessed, [report for run in runs for report in run.on(device)[0]])
    with open_executor(min(jobs or cores(), len(runs))) as executor:
        return _spread(runs, assessed, executor)


@dataclass(frozen=True)
class _LayerRun:
    """A job for the executor."""

    number: int
    layer: Layer
    description: str
    open_device: Callable[[], Device]
    assessed: Assessment
    tune: bool
    alone: bool = False
    """It is the only layer, so its result is wanted too."""

    def __str__(self) -> str:
        return self.description

    def __call__(self) -> tuple[list[LayerReport], Outcome | None]:
        with naming(self.description), self.open_device() as device:
            reports, outcome = self.on(device)
        return reports, outcome if self.alone else None

    def on(self, device: Device) -> tuple[list[LayerReport], Outcome]:
        random = np.random.default_rng([self.number, device.memory.seed])
        # A model names its own layers.
        is_model = isinstance(self.layer, ModelLayer) or Workload.of(self.layer).transformer
        with nullcontext() if is_model else device.layer(self.layer.name, self.number):
            outcome = self.layer.run(device, random, self.tune)
        run, mismatch = device.last_run, Mismatch.find(outcome.result, outcome.expected)
        whole = LayerCost(
            number=self.number,
            name=self.layer.name,
            shape=self.layer.shape,
            cycles=run.cycles,
            macs=run.macs,
            utilization=run.utilization,
            limit=self.layer.limit(device.config),
            bytes_read=run.bytes_read,
            bytes_written=run.bytes_written,
            commands=run.commands,
            usage=None if outcome.parts else usage_of_layer(self.layer, target_of(device)),
        )
        # Only the last part's result can be seen, so its verdict stands for all.
        *earlier, last = (
            LayerReport(**vars(part), correct=not mismatch, wrapped=0, mismatch=None)
            for part in self.assessed(outcome.parts or [whole])
        )
        last = replace(
            last, wrapped=outcome.wrapped, mismatch=mismatch, rms_error=outcome.rms_error
        )
        return [*earlier, last], outcome


def _spread(runs: list[_LayerRun], assessed: Assessment, executor: Executor) -> Report:
    """Start the longest first, so that no core is left with a long one at the end."""
    lengths = {run.number: run.layer.limit(assessed.config) for run in runs}
    longest_first = sorted(runs, key=lambda run: -lengths[run.number])
    reports: dict[int, list[LayerReport]] = {}
    name = f"{len(runs):,} layers" if runs[1:] else runs[0]
    with (
        progress.task(f"Running {name}", sum(lengths.values())) as task,
        closing(executor.run(longest_first)) as results,
    ):
        for run, ended in results:
            reports[run.number], outcome = ended
            task.advance(lengths[run.number])
    return _report(assessed, [report for run in runs for report in reports[run.number]], outcome)


def _report(assessed: Assessment, layers: list[LayerReport], only: Outcome | None = None) -> Report:
    """`only` is the outcome of a workload that has one layer."""
    return Report(
        config=assessed.config,
        layers=layers,
        result=only.result if only else None,
        outputs=only.outputs if only else {},
        clock_mhz=assessed.clock_mhz,
        chips=assessed.chips,
        rate=only.rate.clocked(assessed.clock_mhz) if only and only.rate else None,
    )
