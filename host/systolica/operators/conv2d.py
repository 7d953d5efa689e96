"""A convolution on a device: from the user's arrays to an operator, and back."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.operators import Conv2d
from ..compiler.predictor import check_capacity
from ..compiler.schedule import Schedule
from ..runtime.rescale import Rescale
from ..runtime.runtime import Runtime
from .arguments import Arguments, Given, flags
from .launch import launch

__all__ = ["conv2d"]


def conv2d(
    dev: Runtime,
    x: Given,
    w: Given,
    window: dict[str, Any],
    bias: ArrayLike | None,
    rescale: Rescale | None,
    schedule: Schedule | None,
    tune: bool,
) -> NDArray[Any]:
    """The operator behind `Device.conv2d`. `window` has more keywords for `Conv2d`."""
    for operand, layout in (x, "NHWC"), (w, "OHWI"):
        if operand.values.ndim != len(layout) or not operand.values.size:
            raise InputError(
                f"{operand.name} has shape {operand.values.shape}: it must be {layout}, with no "
                "empty axis"
            )
    batch, height, width, channels = x.values.shape
    filters, high, wide, depth = w.values.shape
    keywords = window | flags(w, bias, rescale)
    conv = Conv2d(batch, height, width, channels, filters, (high, wide), **keywords)
    if depth * conv.groups != channels:
        raise InputError(
            f"w has {depth} channels, and each of the {conv.groups} groups of x has "
            f"{channels // conv.groups}"
        )
    check_capacity(conv, dev.config, dev.available())
    arguments = Arguments.of(dev.config, x, w, bias, rescale, filters)
    result = launch(dev, conv, arguments, schedule, tune, conv.macs)
    return result.reshape(batch, *conv.output, filters)
