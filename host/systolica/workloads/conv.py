"""A convolution as a layer, of random operands."""

from dataclasses import dataclass

import numpy as np

from systolica_hw.spec.config import Config
from systolica_sim.memory_model import MemoryModel

from ..compiler import Conv2d, check
from ..device import Device
from .layer import Outcome
from .limit import conv_limit
from .reference import reference_conv2d

__all__ = ["ConvLayer"]


@dataclass(frozen=True)
class ConvLayer:
    """The `Layer` for `Device.conv2d`."""

    name: str
    operator: Conv2d

    @property
    def shape(self) -> str:
        conv = self.operator
        image = [conv.batch] * (conv.batch > 1) + [conv.height, conv.width, conv.channels]
        stride = f"/{_sides(*dict.fromkeys(conv.stride))}" * (max(conv.stride) > 1)
        groups = " dw" if conv.groups == conv.channels else f" g{conv.groups}"
        window = f"{_sides(*conv.kernel)}{stride}{groups * (conv.groups > 1)}"
        return f"{_sides(*image)} {window} →{conv.filters}"

    def check(self, config: Config, memory: MemoryModel) -> None:
        check(self.operator, config, memory)

    def limit(self, config: Config) -> int:
        return conv_limit(self.operator, config)

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        conv = self.operator
        images = conv.batch, conv.height, conv.width, conv.channels
        filters = conv.filters, *conv.kernel, conv.channels // conv.groups
        x, w = (random.integers(-128, 128, shape, np.int8) for shape in (images, filters))
        y = device.conv2d(x, w, conv.stride, conv.padding, conv.dilation, conv.groups, tune=tune)
        return Outcome(y, *reference_conv2d(x, w, conv.stride, conv.padding, conv.dilation))


def _sides(*sizes: int) -> str:
    return "×".join(map(str, sizes))
