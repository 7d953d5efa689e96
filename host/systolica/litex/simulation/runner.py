"""From a model to firmware, and from the SoC's console to a checked report."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.support.files import as_path, make_folder
from systolica_sim.errors import SimulationError

from ...compiler import Executable
from ...device import Device
from ...errors import CapacityError
from ...ir import Graph, evaluate
from ...workloads import Mismatch, ModelLayer, Workload, compile_workload
from ...workloads.operands import random_array
from .compiler import Compiler
from .simulator import Simulator
from .soc import SimulatedSoC
from .sources import Job, PlainLayer, from_console, write_sources

__all__ = ["Baseline", "SocReport", "run_on_soc"]

_CODE_BYTES = 1 << 15
"""More than the firmware takes without its data."""


@dataclass(frozen=True)
class Baseline:
    """One layer on its own. Both times are the CPU's, from the call to the return."""

    name: str
    shape: str
    macs: int
    accelerated_cycles: int
    plain_cycles: int
    """Of a loop in C."""
    differences: int
    """The elements in which the two results differ."""


@dataclass(frozen=True)
class SocReport:
    """What the firmware printed, and whether that is right."""

    config: Config
    outputs: Sequence[NDArray[Any]]
    mismatch: Mismatch | None
    """That of the first wrong output."""
    cycles: int
    """Of one call, with its copies and its flushes of the caches."""
    accelerator_cycles: int
    """From the first doorbell to the last write."""
    interrupts: int
    baseline: Baseline | None

    @property
    def correct(self) -> bool:
        """Whether every output is right, and the plain loop agrees with the accelerator."""
        return not (self.mismatch or (self.baseline and self.baseline.differences))


def run_on_soc(
    model: ModelLayer,
    config: Config | None,
    directory: str | PathLike[str],
    *,
    make_soc: Callable[[Config], Any] = SimulatedSoC,
) -> SocReport:
    """Build an SoC and its firmware in a folder, and simulate one inference.

    The inputs are random, unless the model has been given some.
    """
    folder = as_path(directory).absolute()
    executable = compile_workload(Workload.of(model), config)
    random = np.random.default_rng(0)
    inputs = model.inputs or [random_array(t.dtype, random, t.shape) for t in model.input_tensors]
    expected, layer = _reference(model.graph, executable.config, inputs)
    jobs = [Job("model", executable, inputs), *([layer.job] if layer else [])]

    soc = make_soc(executable.config)
    _check_room(jobs, soc.bus.regions)
    compiler = Compiler()
    make_folder(folder)
    sources = write_sources(folder / "firmware", jobs, layer)
    simulator = Simulator(soc, folder)
    elf = folder / "firmware" / "firmware.elf"
    image = compiler.link(soc.cpu, simulator.include, sources, elf)
    console = simulator.run(image, _max_cycles(jobs, layer))
    (folder / "console.txt").write_text(console)
    return _report(console, executable, expected, layer)


def _reference(
    source: Graph | Executable, config: Config, inputs: Sequence[NDArray[Any]]
) -> tuple[list[NDArray[Any]], PlainLayer | None]:
    """The right outputs and a layer for the plain loop, which a compiled model does not keep."""
    if isinstance(source, Graph):
        values = evaluate(source, *inputs)
        return [values[each] for each in source.outputs], PlainLayer.choose(source, values, config)
    with Device(config, "model") as device:
        results = device.load_model(source)(*inputs)
    return list(results) if isinstance(results, tuple) else [results], None


def _check_room(jobs: Sequence[Job], regions: Mapping[str, Any]) -> None:
    needs = {
        "rom": sum(job.rom_bytes for job in jobs) + _CODE_BYTES,
        "main_ram": max(job.executable.memory_bytes for job in jobs),
    }
    for name, needed in needs.items():
        if needed > regions[name].size:
            raise CapacityError(
                f"the firmware needs {needed:,} bytes of the simulated SoC's {name}, which has "
                f"{regions[name].size:,}"
            )


def _max_cycles(jobs: Sequence[Job], layer: PlainLayer | None) -> int:
    """Several times what the firmware could need, so that a hang ends."""
    work = sum(job.executable.predict().cycles + job.rom_bytes for job in jobs)
    printed = sum(port.stored.size for port in jobs[0].executable.outputs)
    return 10**6 + 100 * (work + (layer.node.macs if layer else 0)) + 5000 * printed


def _report(
    console: str, executable: Executable, expected: Sequence[NDArray[Any]], layer: PlainLayer | None
) -> SocReport:
    """Each line of the console is a label, a colon and some integers."""
    lines = re.findall(r"(?m)^(.*):((?: -?\d+)*)$", console)
    printed = {label: list(map(int, numbers.split())) for label, numbers in lines}
    if "done" not in printed:
        raise SimulationError(f"the firmware stopped: {console.strip().splitlines()[-1]}")
    outputs = [
        port.from_stored(from_console(printed[f"output {number}"], port.stored))
        for number, port in enumerate(executable.outputs)
    ]
    baseline = layer and Baseline(
        layer.node.name,
        layer.node.shape,
        layer.node.macs,
        accelerated_cycles=printed["layer cycles"][0],
        plain_cycles=printed["plain cycles"][0],
        differences=printed["plain differences"][0],
    )
    return SocReport(
        executable.config,
        outputs,
        next(filter(None, map(Mismatch.find, outputs, expected)), None),
        cycles=printed["model cycles"][0],
        accelerator_cycles=printed["model accelerator cycles"][0],
        interrupts=printed["model interrupts"][0],
        baseline=baseline,
    )
