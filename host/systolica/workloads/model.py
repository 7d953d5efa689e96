"""A whole quantised network as one layer, which reports each of its operators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel

from .. import networks
from ..compiler import Conv2d
from ..device import Device
from ..errors import naming
from ..networks.graph import sides
from ..networks.nodes import Product
from .layer import Outcome
from .limit import prepared_limit
from .npy import NpyFile
from .report import LayerCost

__all__ = ["ModelLayer"]


@dataclass(frozen=True)
class ModelLayer:
    """The `Fused` layer for `Device.load_model`. Without `inputs`, they are drawn from int8."""

    name: str
    graph: networks.Graph
    inputs: Sequence[NDArray[np.int8]] = ()
    fuse: bool = True

    def fed(self, paths: Sequence[Path]) -> Self:
        """The same with a `.npy` file for each of the graph's inputs."""
        tensors, arrays = self.graph.inputs, []
        if len(paths) != len(tensors):
            names = ", ".join(repr(tensor.name) for tensor in tensors)
            raise InputError(
                f"{self.name} takes one file for each of its inputs ({names}), not {len(paths)}"
            )
        for tensor, file in zip(tensors, map(NpyFile, paths), strict=True):
            with naming(str(file.path)):
                tensor.check_array(file.shape, file.dtype)
            arrays.append(file.read())
        return replace(self, inputs=arrays)

    def unfused(self) -> Self:
        return replace(self, fuse=False)

    @property
    def shape(self) -> str:
        return sides(*self.graph.inputs[0].shape)

    @property
    def operator(self) -> None:
        return None

    def check(self, config: Config, memory: MemoryModel) -> None:
        networks.check(self.graph, config, memory, fuse=self.fuse)

    def limit(self, config: Config) -> int:
        return sum(_limit(node, config) for node in self.graph.nodes)

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        return _parts(networks.predict(self.graph, config, memory, serial, fuse=self.fuse), config)

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        graph = self.graph
        inputs = self.inputs or [random.integers(-128, 128, t.shape, np.int8) for t in graph.inputs]
        with device.load_model(graph, fuse=self.fuse) as model:
            result, parts = model(*inputs), _parts(model.last_layers, device.config)
        values = networks.evaluate(graph, *inputs)
        expected = [values[tensor] for tensor in graph.outputs]
        if expected[1:]:
            return Outcome(np.concat(result, axis=None), np.concat(expected, axis=None), 0, parts)
        return Outcome(result, expected[0], 0, parts)


def _limit(node: networks.Node, config: Config) -> int:
    if not isinstance(node, Product):
        return 0
    product = node.operator
    if not isinstance(product, Conv2d):
        product = Conv2d(product.m, 1, 1, product.k, product.n)
    return prepared_limit(product, config)


def _parts(costs: Sequence[networks.NodeCost], config: Config) -> list[LayerCost]:
    return [
        LayerCost(
            number=number,
            name=cost.node.name,
            shape=cost.node.shape,
            cycles=cost.cycles,
            macs=cost.node.macs,
            utilization=None
            if cost.cycles is None
            else min(cost.node.macs / (config.pes * max(cost.cycles, 1)), 1.0),
            limit=_limit(cost.node, config),
            bytes_read=cost.bytes_read,
            bytes_written=cost.bytes_written,
            commands=cost.commands,
        )
        for number, cost in enumerate(costs, 1)
    ]
