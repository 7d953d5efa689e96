"""What several operators share: a fused activation, and a window that slides over images."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from systolica_hw.spec.errors import InputError

from ..compiler.op import Op
from ..compiler.schedule import Conv2d
from ..ir import Tensor, sides
from ..runtime.rescale import Rescale

__all__ = [
    "Clamped",
    "Pair",
    "Windowed",
    "check_images",
    "check_same_numbers",
    "describe_conv",
    "describe_window",
]

Pair = tuple[int, int]

_MAX_WINDOW = 2**15 - 1


@dataclass(frozen=True, eq=False)
class Clamped(Op):
    """A node with a fused activation."""

    clamp: Pair = field(default=(-128, 127), kw_only=True)
    """The lowest and the highest element of the output, as stored."""

    @property
    def _range(self) -> dict[str, Any]:
        """The keywords of `Stream.vector` that take steps to the output's stored values."""
        return {"zero_point": self.output.zero_point, "clamp": self.clamp}

    def _check_clamp(self) -> None:
        vars(self).update(clamp=Rescale(0, 2, clamp=self.clamp).clamp)


@dataclass(frozen=True, eq=False)
class Windowed(Clamped):
    """A node that slides a window over NHWC images. The fields are those of `Conv2d`."""

    stride: Pair = field(default=(1, 1), kw_only=True)
    padding: tuple[Pair, Pair] = field(default=((0, 0), (0, 0)), kw_only=True)

    def _slide(self, filters: int, kernel: Pair, dilation: Pair, groups: int) -> Conv2d:
        batch, height, width, channels = self.x.shape
        window = kernel, self.stride, self.padding, dilation, groups
        conv = Conv2d(batch, height, width, channels, filters, *window, bias=True, rescale=True)
        if max(*conv.window, *conv.stride) > _MAX_WINDOW:
            raise InputError(f"its window and its stride must be at most {_MAX_WINDOW:,} a side")
        vars(self).update(stride=conv.stride, padding=conv.padding)
        return conv


def check_images(x: Tensor) -> None:
    """Raise unless a tensor has the four axes of images."""
    if len(x.shape) != 4:
        raise InputError(f"{x.name!r} has shape {x.shape}: it must be NHWC")


def describe_window(images: tuple[int, ...], kernel: Pair, stride: Pair) -> str:
    """Such as `56×56×64 3×3/2`."""
    steps = f"/{sides(*dict.fromkeys(stride))}" if max(stride) > 1 else ""
    return f"{sides(*(images[1:] if images[0] == 1 else images))} {sides(*kernel)}{steps}"


def describe_conv(conv: Conv2d) -> str:
    """Such as `56×56×64 3×3/2 dw →64`."""
    images = conv.batch, conv.height, conv.width, conv.channels
    groups = (
        "" if conv.groups == 1 else " dw" if conv.groups == conv.channels else f" g{conv.groups}"
    )
    return f"{describe_window(images, conv.kernel, conv.stride)}{groups} →{conv.filters}"


def check_same_numbers(x: Tensor, y: Tensor) -> None:
    """Raise unless equal elements of two tensors stand for the same real numbers."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        raise InputError("it takes one tensor, and not a list")
    if x.dtype != y.dtype:
        raise InputError(f"{x.name!r} is {x.dtype}, so {y.name!r} cannot be {y.dtype}")
    if x.dtype == np.int32:
        # Sums stand for what their last reader says, which may differ from channel to channel.
        return
    if x.axis is not None or y.axis is not None:
        raise InputError(f"{x.name!r} and {y.name!r} must have one scale each, not one a channel")
    if x.zero_point != y.zero_point or not math.isclose(x.scale, y.scale, rel_tol=1e-4):
        raise InputError(f"{x.name!r} and {y.name!r} must have the same scale and zero point")
