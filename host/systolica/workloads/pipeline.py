"""A model as a pipeline: one layer, in which many inputs stream through its stages."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.chips import ONE_CHIP, Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress

from ..compiler import Executable
from ..compiler.linked.streaming import Pipeline, StageSummary
from ..compiler.search.tuned import tuned_id
from ..compiler.target import Target
from ..device import Device
from ..frontends.model_file import relative_error
from ..ir import Graph, evaluate
from .layer import Outcome
from .model import ModelLayer, call_model
from .operands import random_array
from .report import LayerCost

__all__ = ["PipelineLayer"]

_MEASURED = "cycles", "macs", "utilization", "bytes_read", "bytes_written", "commands"


@dataclass(frozen=True)
class PipelineLayer(ModelLayer):
    """The `Fused` layer for `mapping="pipeline"`, whose figures are those of `count` inferences.

    An input that is given holds one inference's values, for all of them, or each one's along a
    further first axis. Without any, each inference has random ones of its own.
    """

    chips: Chips = ONE_CHIP

    @classmethod
    def like(cls, model: ModelLayer, chips: Chips) -> Self:
        """That of a model, which must have come with its source."""
        if model.compiled:
            raise InputError(f"{model.name} is compiled already: give --mapping to `compile`")
        return cls(
            **{each.name: getattr(model, each.name) for each in fields(ModelLayer)}, chips=chips
        )

    @property
    def count(self) -> int:
        """The inferences: `repeat`, or as many as the inputs hold, or else one."""
        pairs = zip(self.inputs, self.input_tensors, strict=False)
        counts = {len(array) for array, tensor in pairs if array.shape != tensor.shape}
        if len(counts := counts | {self.repeat} - {0}) > 1:
            raise InputError(
                f"the inputs and --repeat differ in their number of inferences: {sorted(counts)}"
            )
        return max(counts, default=1)

    @property
    def shape(self) -> str:
        return f"{self.count:,} × {super().shape}"

    def stages(self, config: Config, memory: MemoryModel) -> Sequence[StageSummary]:
        """What each core that has a stage does."""
        return self._pipeline(config, memory).stages

    def check(self, config: Config, memory: MemoryModel) -> None:
        self.chips.check(config, predicted=True)
        super().check(config, memory)

    def limit(self, config: Config) -> int:
        known = (each for each in self._pipelines.values() if each.target.config == config)
        pipeline = next(known, None) or self._pipeline(config, MemoryModel())
        return pipeline.executable(self.count).layers[0].limit

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        (cost,) = super().predict(config, memory, serial)
        utilization = cost.macs / (self.chips.count * config.pes * max(cost.cycles or 0, 1))
        return [replace(cost, name=self.name, shape=self.shape, utilization=utilization)]

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        if tune:
            raise InputError("a pipeline cannot be tuned")
        graph, shapes = self._source, [(self.count, *x.shape) for x in self.input_tensors]
        inputs = list(map(np.broadcast_to, self.inputs, shapes)) or [
            random_array(tensor.dtype, random, shape)
            for tensor, shape in zip(self.input_tensors, shapes, strict=True)
        ]
        with device.load_model(self._executable(device.config, device.memory, False)) as model:
            results = call_model(model, inputs)
        singles = [[each[number] for each in inputs] for number in range(self.count)]
        values = (evaluate(graph, *each) for each in singles)
        expected = _stacked([[each[tensor] for tensor in graph.outputs] for each in values])
        error = None
        if self.float_model:
            error = relative_error(results, _stacked([self.float_model(*x) for x in singles]))
        run, (predicted,) = device.last_run, self.predict(device.config, device.memory, False)
        measured = {name: getattr(run, name) for name in _MEASURED}
        return self._outcome(
            results, expected, parts=[replace(predicted, **measured)], rms_error=error
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_pipelines"}

    @property
    def _source(self) -> Graph:
        assert isinstance(self.graph, Graph)
        return self.graph

    @cached_property
    def _pipelines(self) -> dict[object, Pipeline]:
        """The latest, since a run checks, predicts and then loads the same one."""
        return {}

    def _pipeline(self, config: Config, memory: MemoryModel) -> Pipeline:
        if (key := (config, memory, tuned_id())) not in self._pipelines:
            with progress.task("Compiling the pipeline"):
                found = Pipeline(self._source, Target(config, memory, fuse=self.fuse), self.chips)
            self._pipelines.clear()
            self._pipelines[key] = found
        return self._pipelines[key]

    def _executable(self, config: Config, memory: MemoryModel, serial: bool) -> Executable:
        if (key := (config, memory, tuned_id())) not in self._executables:
            self._executables.clear()
            self._executables[key] = self._pipeline(config, memory).executable(self.count)
        return self._executables[key]


def _stacked(inferences: Sequence[Sequence[NDArray[Any]]]) -> list[NDArray[Any]]:
    """Each output of all inferences, from each inference's outputs."""
    return [np.stack(each) for each in zip(*inferences, strict=True)]
