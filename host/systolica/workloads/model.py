"""A whole model as one layer, which reports each of its operators."""

from collections.abc import Callable, Sequence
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
from ..compiler.conversions import Dequantise, Quantise
from ..compiler.op import Op
from ..compiler.pipeline import compile_graph
from ..compiler.program import PIPELINE
from ..compiler.program_cost import layer_usage
from ..compiler.search.tuned import tuned_id
from ..compiler.target import Target
from ..device import Device, Model, NodeCost
from ..errors import DeviceError
from ..frontends.images import Normalisation
from ..frontends.model_file import ModelFile, relative_error
from ..ir import Graph, Tensor, evaluate, sides
from .inputs import InputFiles
from .layer import Outcome
from .operands import random_array
from .rate import Rate, measure_rate
from .report import LayerCost

__all__ = ["ModelLayer", "call_model"]


@dataclass(frozen=True)
class ModelLayer:
    """The `Fused` layer for `Device.load_model`. Without `inputs`, they are random."""

    name: str
    graph: Graph | Executable
    inputs: Sequence[NDArray[Any]] = ()
    fuse: bool = True
    float_model: Callable[..., list[NDArray[Any]]] | None = None
    """What it was before it was calibrated. A run gives its error against that."""
    pictures: Sequence[Path] = ()
    """The inputs that the host has decoded and resized."""
    repeat: int = 0
    """Further inferences on the same inputs, which are timed."""

    @classmethod
    def of(cls, name: str, model: Graph | Executable | ModelFile, files: InputFiles) -> Self:
        """That of a model whose open sizes, and whose inputs, are those of some files."""
        if isinstance(model, ModelFile):
            return cls(name, model.graph(files.shapes(model)), float_model=model.float_model)._fed(
                files
            )
        return cls(name, model)._fed(files)

    def fed(self, paths: Sequence[Path]) -> Self:
        """The same with a `.npy` file or an image for each of the model's inputs."""
        return self._fed(InputFiles(paths, Normalisation()))

    def _fed(self, files: InputFiles) -> Self:
        return replace(self, inputs=files.arrays(self.input_tensors), pictures=files.pictures)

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
    def conversions(self) -> list[tuple[str, Tensor]]:
        """The float inputs that the host has "quantised", and the outputs it has "dequantised"."""
        if isinstance(self.graph, Executable):
            ends = ("quantised", self.graph.inputs), ("dequantised", self.graph.outputs)
            return [(verb, port.tensor) for verb, ports in ends for port in ports if port.quantised]
        return [
            ("quantised", node.x) if isinstance(node, Quantise) else ("dequantised", node.output)
            for node in self.graph.nodes
            if isinstance(node, Quantise | Dequantise)
        ]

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
        return _parts(executable, executable.predict_layers(memory, serial), memory)

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        tensors = self.input_tensors
        inputs = self.inputs or [random_array(t.dtype, random, t.shape) for t in tensors]
        if tune:
            model = device.load_model(self.graph, fuse=self.fuse, tune=True)
            self._executables.clear()
        else:
            model = device.load_model(self._executable(device.config, device.memory, device.serial))
        with model:
            results = call_model(model, inputs, by_layer=True)
            parts = _parts(model.executable, model.last_layers, device.memory)
            rate = self._repeated(device, model, inputs, results) if self.repeat else None
        if isinstance(self.graph, Graph):
            values = evaluate(self.graph, *inputs)
            expected = [values[tensor] for tensor in self.graph.outputs]
        elif device.timed:
            with Device(device.config, "model", device.memory) as modelled:
                expected = call_model(modelled.load_model(self.graph), inputs)
        else:
            expected = results
        error = relative_error(results, self.float_model(*inputs)) if self.float_model else None
        return self._outcome(results, expected, parts=parts, rms_error=error, rate=rate)

    def _outcome(
        self, results: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], **others: Any
    ) -> Outcome:
        named: dict[str, NDArray[Any]] = {}
        for number, (tensor, result) in enumerate(
            zip(self.output_tensors, results, strict=True), 1
        ):
            named[f"{tensor.name} ({number})" if tensor.name in named else tensor.name] = result
        if results[1:]:
            results, expected = ([np.concat(each, axis=None)] for each in (results, expected))
        return Outcome(results[0], expected[0], 0, outputs=named, **others)

    def _repeated(
        self, device: Device, model: Model, inputs: Sequence[NDArray[Any]], first: Sequence[Any]
    ) -> Rate:
        """Without state, every inference must give what the first did."""
        stateless = all(each.role != "state" for each in model.executable.segments)

        def infer() -> None:
            results = call_model(model, inputs)
            if stateless and not all(map(np.array_equal, results, first)):
                raise DeviceError("a later inference differs from the first, on the same inputs")

        return measure_rate(device, infer, self.repeat, _inferences(model.executable))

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
        if not (found := self._executables.get(key := (config, memory, serial, tuned_id()))):
            with progress.task("Compiling the model"):
                found = compile_graph(self.graph, Target(config, memory, serial, self.fuse))
            self._executables.clear()
            self._executables[key] = found
        return found


def call_model(
    model: Model, inputs: Sequence[NDArray[Any]], *, by_layer: bool = False
) -> list[NDArray[Any]]:
    """Its outputs, however many it has."""
    results = model(*inputs, by_layer=by_layer)
    return list(results) if isinstance(results, tuple) else [results]


def _inferences(executable: Executable) -> int:
    """Those of one call. A pipeline's lie along the first axis of its outputs."""
    streams = [each.kind for each in executable.layers] == [PIPELINE]
    return executable.outputs[0].tensor.shape[0] if streams else 1


def _parts(
    executable: Executable, costs: Sequence[NodeCost | Prediction], memory: MemoryModel
) -> list[LayerCost]:
    pes = executable.config.pes
    layers = zip(executable.layers, costs, layer_usage(executable, memory), strict=True)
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
            usage=usage,
            inferences=_inferences(executable),
        )
        for number, (layer, cost, usage) in enumerate(layers, 1)
    ]
