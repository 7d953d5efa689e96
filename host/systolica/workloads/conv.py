"""A convolution as a layer, of random operands."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler import Conv2d, check
from ..device import Device
from ..networks.graph import sides
from .judgement import judge
from .layer import Outcome
from .limit import conv_limit
from .operands import random_operand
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
        stride = f"/{sides(*dict.fromkeys(conv.stride))}" * (max(conv.stride) > 1)
        groups = " dw" if conv.groups == conv.channels else f" g{conv.groups}"
        window = f"{sides(*conv.kernel)}{stride}{groups * (conv.groups > 1)}"
        return f"{sides(*image)} {window} →{conv.filters}"

    def check(self, config: Config, memory: MemoryModel) -> None:
        check(self.operator, config, memory)

    def limit(self, config: Config) -> int:
        return conv_limit(self.operator, config)

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        conv = self.operator
        images = conv.batch, conv.height, conv.width, conv.channels
        filters = conv.filters, *conv.kernel, conv.channels // conv.groups
        x, w = (random_operand(device.config, random, shape) for shape in (images, filters))
        window = conv.stride, conv.padding, conv.dilation

        def compute(dev: Device) -> NDArray[Any]:
            return dev.conv2d(x, w, *window, conv.groups, tune=tune and dev is device)

        def reference(x: NDArray[Any], w: NDArray[Any], dtype: Any) -> tuple[NDArray[Any], int]:
            return reference_conv2d(x, w, *window, dtype)

        return judge(device, compute, reference, (x, w), math.prod(filters[1:]))
