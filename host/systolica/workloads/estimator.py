"""What a workload would cost, from its shapes and without a simulator."""

import functools

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress

from ..compiler import Operator, Prediction, predict
from ..compiler.graph import CommandGraph
from ..compiler.predictor import MAX_PREDICTED_BYTES, check_capacity
from ..device import Device
from ..errors import CapacityError, naming
from .layer import Fused
from .report import Estimate, LayerCost
from .workload import Workload

__all__ = ["MAX_GRAPH_COMMANDS", "estimate_workload", "graph_workload"]

MAX_GRAPH_COMMANDS = 20_000


_NOTHING = Prediction(cycles=0, macs=0, utilization=0.0, bytes_read=0, bytes_written=0, commands=0)


def estimate_workload(
    workload: Workload,
    config: Config | None = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
) -> Estimate:
    """Predict what `run_workload` would measure.

    It refuses the same input, except that a layer too large for main memory only gets a warning.
    """
    config, memory = config or Config(), memory or MemoryModel()

    @functools.cache
    def predicted(operator: Operator | None) -> Prediction:
        return predict(operator, config, memory, serial) if operator else _NOTHING

    costs: list[LayerCost] = []
    too_large = []
    with progress.task("Predicting", len(workload.layers)) as task:
        for number, layer in workload.layers.items():
            with naming(workload.describe(number)):
                if isinstance(layer, Fused):
                    costs += layer.predict(config, memory, serial)
                    task.advance()
                    continue
                try:
                    layer.check(config, memory)
                except CapacityError as error:
                    if not _predictable(layer.operator, config):
                        raise
                    too_large.append(f"{workload.describe(number)} could not be run: {error}")
                prediction = predicted(layer.operator)
            costs.append(
                LayerCost(
                    number=number,
                    name=layer.name,
                    shape=layer.shape,
                    cycles=prediction.cycles,
                    macs=prediction.macs,
                    utilization=prediction.utilization,
                    limit=layer.limit(config),
                    bytes_read=prediction.bytes_read,
                    bytes_written=prediction.bytes_written,
                    commands=prediction.commands,
                )
            )
            task.advance()
    others = f". Nor could {len(too_large) - 1:,} more." if too_large[1:] else ""
    return Estimate(config=config, layers=costs, warnings=[w + others for w in too_large[:1]])


def graph_workload(
    workload: Workload,
    config: Config | None = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
) -> CommandGraph:
    """The graph of the commands that a workload's only layer enqueues, on the NumPy model."""
    config, memory = config or Config(), memory or MemoryModel()
    if len(workload.layers) != 1:
        raise InputError(
            f"a graph shows one layer, and {workload.name} has {len(workload.layers):,}: pick one"
        )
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


def _predictable(operator: Operator | None, config: Config) -> bool:
    try:
        if operator:
            check_capacity(operator, config, MAX_PREDICTED_BYTES)
    except CapacityError:
        return False
    return True
