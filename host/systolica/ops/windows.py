"""What convolutions and pooling share: a window that slides over images."""

from dataclasses import dataclass, field

from systolica_hw.spec.errors import InputError

from ..compiler.schedule import Conv2d
from ..compiler.schedule.shapes import Pair
from ..ir import Tensor, sides
from .clamped import Clamped

__all__ = ["Windowed", "check_images", "describe_conv", "describe_window"]

_MAX_WINDOW = 2**15 - 1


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
