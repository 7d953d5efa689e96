"""What a workload would cost, from its shapes and without a simulator."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress

from ..analysis.energy import EnergyTableLike
from ..compiler import Executable, Operator, Prediction
from ..compiler.cost.usage import Usage
from ..compiler.pipeline import compile_graph
from ..compiler.program_cost import layer_usage
from ..compiler.search.predictor import MAX_PREDICTED_BYTES, check_capacity
from ..compiler.target import Target
from ..device import Device
from ..errors import CapacityError, naming
from ..ir import Graph
from ..ops.product import Product
from ..runtime.settings import as_config, as_memory
from .assessment import Assessment
from .layer import Layer, Predicting, is_fused
from .parse import WorkloadLike, as_workload
from .report import Estimate, LayerCost

if TYPE_CHECKING:
    from ..compiler.cost.command_graph import CommandGraph

__all__ = [
    "MAX_GRAPH_COMMANDS",
    "compile_workload",
    "estimate_workload",
    "graph_workload",
    "usage_of_layer",
]

MAX_GRAPH_COMMANDS = 20_000


_NOTHING = Prediction(cycles=0, macs=0, utilization=0.0, bytes_read=0, bytes_written=0, commands=0)


def estimate_workload(
    workload: WorkloadLike,
    config: Config | None = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
    *,
    clock_mhz: float | None = None,
    energy: EnergyTableLike = None,
) -> Estimate:
    """Predict what `run_workload` would measure.

    It refuses the same input, except that a layer too large for main memory only gets a warning.
    """
    workload = as_workload(workload)
    config, memory = as_config(config or workload.config), as_memory(memory)
    assessed = Assessment.of(config, memory, clock_mhz, energy, workload.chips.count)

    @functools.cache
    def predicted(operator: Operator | None) -> dict[str, Any]:
        if operator is None:
            return asdict(_NOTHING) | {"usage": Usage()}
        check_capacity(operator, config, MAX_PREDICTED_BYTES)
        executable = _product(operator, Target(config, memory, serial))
        (usage,) = layer_usage(executable, memory)
        return asdict(executable.predict(memory, serial)) | {"usage": usage}

    def costs_of(number: int, layer: Layer) -> Sequence[LayerCost]:
        if isinstance(layer, Predicting):
            parts = layer.predict(config, memory, serial)
            return assessed(parts if is_fused(layer) else [replace(parts[0], number=number)])
        names: dict[str, Any] = {"number": number, "name": layer.name, "shape": layer.shape}
        return assessed(
            [LayerCost(**names, limit=layer.limit(config), **predicted(layer.operator))]
        )

    costs: list[LayerCost] = []
    too_large = []
    with progress.task("Predicting", len(workload.layers)) as task:
        for number, layer in workload.layers.items():
            with naming(workload.describe(number)):
                try:
                    layer.check(config, memory)
                except CapacityError as error:
                    # Only a layer that lacks nothing but main memory can still be predicted.
                    try:
                        costs += costs_of(number, layer)
                    except CapacityError:
                        raise error from None
                    too_large.append(f"{workload.describe(number)} could not be run: {error}")
                else:
                    costs += costs_of(number, layer)
            task.advance()
    others = f". Nor could {len(too_large) - 1:,} more." if too_large[1:] else ""
    warnings = [first + others for first in too_large[:1]]
    return Estimate(
        config=config,
        layers=costs,
        warnings=warnings,
        clock_mhz=assessed.clock_mhz,
        chips=assessed.chips,
    )


def usage_of_layer(layer: Layer, target: Target) -> Usage | None:
    """That of the commands which a layer without parts runs."""
    if isinstance(layer, Predicting):
        return layer.predict(target.config, target.memory, target.serial)[0].usage
    if layer.operator is None:
        return Usage()
    return layer_usage(_product(layer.operator, target), target.memory)[0]


def compile_workload(
    workload: WorkloadLike, config: Config | None = None, memory: MemoryModel | None = None
) -> Executable:
    """The program of a model, or of a workload's only product, whose operands are its inputs."""
    workload = as_workload(workload)
    config, memory = as_config(config or workload.config), as_memory(memory)
    layer, *others = workload.layers.values()
    if workload.model:
        executable = workload.model._executable(config, memory, serial=False)
    elif layer.operator and not others and workload.chips.count == 1:
        layer.check(config, memory)
        executable = _product(layer.operator, Target(config, memory))
    else:
        raise InputError(f"{workload.name} is neither a model nor one product with work to do")
    executable.check(config, memory)
    return executable


def _product(operator: Operator, target: Target) -> Executable:
    return compile_graph(Graph.of(Product.of("product", operator, target.config)), target)


def graph_workload(
    workload: WorkloadLike,
    config: Config | None = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
) -> "CommandGraph":
    """The graph of the commands that a workload's only layer enqueues, on the NumPy model."""
    from ..compiler.cost.command_graph import CommandGraph

    workload = as_workload(workload)
    config, memory = as_config(config or workload.config), as_memory(memory)
    if len(workload.layers) != 1:
        raise InputError(
            f"a graph shows one layer, and {workload.name} has {len(workload.layers):,}: pick one"
        )
    if workload.chips.count > 1 or workload.pipeline:
        raise InputError("a graph shows one core's commands, and so no pipeline or split")
    ((number, layer),) = workload.layers.items()
    commands = estimate_workload(workload, config, memory, serial).total.commands
    with naming(workload.describe(number)):
        if commands > MAX_GRAPH_COMMANDS:
            raise InputError(
                f"about {commands:,} commands are too many to draw: a graph may have "
                f"{MAX_GRAPH_COMMANDS:,}"
            )
        layer.check(config, memory)
        with (
            Device(config, "model", memory, serial) as device,
            device.stream.recording() as program,
        ):
            layer.run(device, np.random.default_rng(0))
    return CommandGraph(program, config, memory)
