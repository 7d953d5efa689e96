"""A whole model as one layer, which reports each of its operators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress

from ..compiler import Executable, Prediction
from ..compiler.pipeline import compile_graph
from ..compiler.target import Target
from ..device import Device, Model, NodeCost
from ..errors import naming
from ..ir import Graph, Tensor, evaluate, sides
from ..ops import Op
from .layer import Outcome
from .npy import NpyFile
from .operands import random_array
from .report import LayerCost

__all__ = ["ModelLayer"]


@dataclass(frozen=True)
class ModelLayer:
    """The `Fused` layer for `Device.load_model`. Without `inputs`, they are random."""

    name: str
    graph: Graph | Executable
    inputs: Sequence[NDArray[Any]] = ()
    fuse: bool = True

    def fed(self, paths: Sequence[Path]) -> Self:
        """The same with a `.npy` file for each of the model's inputs."""
        tensors, arrays = self.input_tensors, []
        if len(paths) != len(tensors):
            names = ", ".join(repr(tensor.name) for tensor in tensors)
            raise InputError(
                f"{self.name} takes one file for each of its inputs ({names}), not {len(paths)}"
            )
        for tensor, file in zip(tensors, map(NpyFile, paths), strict=True):
            with naming(str(file.path)):
                tensor.check_array(file.shape, file.dtype)
                arrays.append(tensor.checked(file.array(tensor.dtype)))
        return replace(self, inputs=arrays)

    def unfused(self) -> Self:
        if self.compiled:
            raise InputError(f"{self.name} is compiled already: give --no-fuse to `compile`")
        return replace(self, fuse=False)

    @property
    def compiled(self) -> Executable | None:
        """The model, if it came without its source."""
        return self.graph if isinstance(self.graph, Executable) else None

    @property
    def input_tensors(self) -> list[Tensor]:
        """What the model takes."""
        return [each if isinstance(each, Tensor) else each.tensor for each in self.graph.inputs]

    @property
    def output_tensors(self) -> list[Tensor]:
        """What it gives."""
        return [each if isinstance(each, Tensor) else each.tensor for each in self.graph.outputs]

    @property
    def shape(self) -> str:
        return sides(*[*self.input_tensors, *self.output_tensors][0].shape)

    @property
    def operator(self) -> None:
        return None

    def check(self, config: Config, memory: MemoryModel) -> None:
        self._executable(config, memory, False).check(config, memory)

    def limit(self, config: Config) -> int:
        if isinstance(self.graph, Executable):
            return sum(layer.limit for layer in self.graph.layers)
        return sum(node.limit(config) for node in self.graph.nodes if isinstance(node, Op))

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        executable = self._executable(config, memory, serial)
        executable._check_config(config)
        return _parts(executable, executable.predict_layers(memory, serial))

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        tensors = self.input_tensors
        inputs = self.inputs or [random_array(t.dtype, random, t.shape) for t in tensors]
        if tune:
            model = device.load_model(self.graph, fuse=self.fuse, tune=True)
            self._executables.clear()
        else:
            model = device.load_model(self._executable(device.config, device.memory, device.serial))
        with model:
            results, parts = _outputs(model, inputs), _parts(model.executable, model.last_layers)
        if isinstance(self.graph, Graph):
            values = evaluate(self.graph, *inputs)
            expected = [values[tensor] for tensor in self.graph.outputs]
        elif device.timed:
            with Device(device.config, "model", device.memory) as modelled:
                expected = _outputs(modelled.load_model(self.graph), inputs)
        else:
            expected = results
        named = {tensor.name: x for tensor, x in zip(self.output_tensors, results, strict=True)}
        if results[1:]:
            results, expected = ([np.concat(each, axis=None)] for each in (results, expected))
        return Outcome(results[0], expected[0], 0, parts, outputs=named)

    def __getstate__(self) -> dict[str, Any]:
        """A worker compiles for itself, and a sweep's record names a layer by its pickle."""
        return {name: value for name, value in vars(self).items() if name != "_executables"}

    @cached_property
    def _executables(self) -> dict[object, Executable]:
        """The latest, since a run checks, predicts and then loads the same one."""
        return {}

    def _executable(self, config: Config, memory: MemoryModel, serial: bool) -> Executable:
        if isinstance(self.graph, Executable):
            return self.graph
        if not (found := self._executables.get(key := (config, memory, serial))):
            with progress.task("Compiling the model"):
                found = compile_graph(self.graph, Target(config, memory, serial, self.fuse))
            self._executables.clear()
            self._executables[key] = found
        return found


def _outputs(model: Model, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    results = model(*inputs)
    return list(results) if isinstance(results, tuple) else [results]


def _parts(executable: Executable, costs: Sequence[NodeCost | Prediction]) -> list[LayerCost]:
    pes = executable.config.pes
    return [
        LayerCost(
            number=number,
            name=layer.name,
            shape=layer.shape,
            cycles=cost.cycles,
            macs=layer.macs,
            # Work that overlaps the layer before is free, so a layer can seem to beat the array.
            utilization=None
            if cost.cycles is None
            else min(layer.macs / (pes * max(cost.cycles, 1)), 1.0),
            limit=layer.limit,
            bytes_read=cost.bytes_read,
            bytes_written=cost.bytes_written,
            commands=cost.commands,
        )
        for number, (layer, cost) in enumerate(zip(executable.layers, costs, strict=True), 1)
    ]
