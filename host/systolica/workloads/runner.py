"""Running layers one after another on one device, and checking each."""

from collections.abc import Sequence

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.link import Link
from systolica_sim import progress
from systolica_sim.memory_model import MemoryModel

from ..device import Device
from .layer import Layer
from .mismatch import Mismatch
from .report import LayerReport, Report

__all__ = ["check_workload", "run_workload"]


def check_workload(layers: Sequence[Layer], config: Config, memory: MemoryModel) -> None:
    """Raise `InputError` unless every layer can run. No device is opened."""
    if not layers:
        raise InputError("a workload needs at least one layer")
    for layer in layers:
        layer.check(config, memory)


def run_workload(
    layers: Sequence[Layer],
    config: Config | None = None,
    backend: str | Link = "verilator",
    memory: MemoryModel | None = None,
    serial: bool = False,
) -> Report:
    """Run every layer on a new `Device` with these arguments, and compare it with NumPy.

    Bad input is refused before a simulator is built. A wrong result raises nothing: it is in the
    report. The memory's `seed` also decides the random operands.
    """
    config, memory = config or Config(), memory or MemoryModel()
    check_workload(layers, config, memory)
    # Builds announce themselves, but a wait for another process's build does not.
    with progress.task("Preparing the simulator"):
        device = Device(config, backend, memory, serial)
    random, reports = np.random.default_rng(memory.seed), []
    with device:
        for layer in layers:
            outcome = layer.run(device, random)
            reports.append(
                LayerReport(
                    name=layer.name,
                    run=device.last_run,
                    limit=layer.limit(config),
                    mismatch=Mismatch.find(outcome.result, outcome.expected),
                    wrapped=outcome.wrapped,
                )
            )
    return Report(config=config, layers=reports, result=outcome.result)
