"""A product as a layer that several chips share."""

from dataclasses import asdict, dataclass

import numpy as np

from systolica_hw.spec.chips import Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler import Executable, Operator
from ..compiler.linked.shares import shares_of
from ..compiler.linked.split import compile_split
from ..compiler.program_cost import layer_usage
from ..compiler.search.predictor import MAX_PREDICTED_BYTES, check_capacity
from ..compiler.target import Target
from ..device import Device
from ..ops.product import ProductOf
from .conv import ConvLayer
from .gemm import GemmLayer
from .layer import Outcome
from .report import LayerCost

__all__ = ["SplitLayer"]


@dataclass(frozen=True)
class SplitLayer:
    """The `Predicting` layer for a `split` of `Device.matmul` or of `Device.conv2d`."""

    layer: GemmLayer | ConvLayer
    chips: Chips
    split: str | None
    operator: Operator

    @property
    def name(self) -> str:
        return self.layer.name

    @property
    def shape(self) -> str:
        return self.layer.shape

    def axis(self, config: Config, memory: MemoryModel, serial: bool) -> str:
        """The one that is split: that given, or else M or N."""
        return self._compiled(config, memory, serial)[0]

    def check(self, config: Config, memory: MemoryModel) -> None:
        self.chips.check(config, predicted=True)
        check_capacity(self.operator, config, MAX_PREDICTED_BYTES)
        _, executable = self._compiled(config, memory, False)
        executable.check(config, memory)
        if isinstance(self.layer, GemmLayer):
            self.layer.check_files(config)

    def limit(self, config: Config) -> int:
        """That of the largest share, along the better axis if the split is left open."""

        def along(axis: str) -> int:
            shares = shares_of(self.operator, axis, self.chips.count, config)
            return max(ProductOf(config)(each.operator, None).limit(config) for each in shares)

        return min(map(along, self.split or "mn"))

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        _, executable = self._compiled(config, memory, serial)
        (usage,), cost = layer_usage(executable, memory), executable.predict(memory, serial)
        limit = self.limit(config)
        return [
            LayerCost(
                number=1, name=self.name, shape=self.shape, limit=limit, usage=usage, **asdict(cost)
            )
        ]

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        axis = self.axis(device.config, device.memory, device.serial)
        return self.layer.run(device, random, tune, split=axis)

    def _compiled(
        self, config: Config, memory: MemoryModel, serial: bool
    ) -> tuple[str, Executable]:
        target = Target(config, memory, serial)
        found = compile_split(self.operator, ProductOf(config), target, self.chips, self.split)
        return found[0], found[2]
