"""The transposed convolution, as one convolution that gives all the pixels of a stride at once."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div

from ..compiler.needs import COPIES, Needs
from ..compiler.op import register
from ..compiler.schedule import Conv2d
from ..compiler.schedule.shapes import Pair
from ..ir import Node, Shape, Tensor
from ..runtime.arrays import as_integers
from .layers import Conv, Weighted
from .movement import Slice, shuffled
from .windows import check_images, describe_window

__all__ = ["TransposedConv"]

_MAX_SIDE = 2**15 - 1


@register
@dataclass(frozen=True, eq=False)
class TransposedConv(Weighted):
    """Each pixel adds its OHWI weights to the output, `stride` apart. `padding` is cut off that.

    If the weights have fewer channels than `x`, it has groups. Negative padding adds pixels that
    have only the bias.
    """

    stride: Pair = field(default=(1, 1), kw_only=True)
    padding: tuple[Pair, Pair] = field(default=((0, 0), (0, 0)), kw_only=True)

    @cached_property
    def operator(self) -> Conv2d:
        """The plain convolution that it is, of the input with zeros between its pixels."""
        (filters, *kernel, depth), (batch, *_, channels) = self.weights.shape, self.x.shape
        height, width = (size + taps - 1 for size, taps in zip(self._sizes, kernel, strict=True))
        return Conv2d(batch, height, width, channels, filters, kernel, groups=channels // depth)

    @property
    def macs(self) -> int:
        return int(math.prod(self.x.shape[:3]) * self.weights.size)

    @property
    def shape(self) -> str:
        window = describe_window(self.x.shape, self.weights.shape[1:3], self.stride)
        return f"{window} up →{len(self.weights)}"

    @property
    def needs(self) -> Needs:
        return {**super().needs, **COPIES}

    def limit(self, config: Config) -> int:
        return ceil_div(self.macs, config.pes)

    def check(self) -> Shape:
        check_images(self.x)
        self._check_weights("OHWI")
        self.expect(np.int8, self.output)
        stride = as_integers("stride", self.stride, np.int64, (1, _MAX_SIDE))
        padding = as_integers("padding", self.padding, np.int64, (-_MAX_SIDE, _MAX_SIDE))
        if stride.shape not in ((), (2,)) or padding.shape not in ((), (2, 2)):
            raise InputError("stride must be a number or a pair, and padding one or two pairs")
        vars(self).update(
            stride=tuple(np.broadcast_to(stride, 2).tolist()),
            padding=tuple(map(tuple, np.broadcast_to(padding, (2, 2)).tolist())),
        )
        if min(self._sizes) < 1:
            raise InputError(f"padding = {self.padding} leaves no output")
        self._check_depth()
        return self.operator.batch, *self._sizes, self.operator.filters

    def reference(self, *inputs: Any) -> NDArray[Any]:
        (x,), conv = inputs, self.operator
        spread = np.full((len(x), conv.height, conv.width, conv.channels), self.x.zero_point)
        places, inside = [], []
        for axis, length in enumerate(spread.shape[1:3]):
            first = conv.kernel[axis] - 1 - self.padding[axis][0]
            positions = first + self.stride[axis] * np.arange(x.shape[axis + 1])
            inside.append((positions >= 0) & (positions < length))
            places.append(positions[inside[-1]])
        spread[:, *np.ix_(*places)] = x[:, *np.ix_(*inside)]
        return self._computed(spread, self.weights[:, ::-1, ::-1])

    def lower(self, config: Config) -> list[Node]:
        """Output `stride * q + p` sums `x[q - j] * weights[p + stride * j]` over j."""
        (filters, *kernel, depth), groups = self.weights.shape, self.operator.groups
        (down, across), output = self.stride, self.output
        high, wide = (ceil_div(size, step) for size, step in zip(kernel, self.stride, strict=True))
        whole = np.empty((filters, high * down, wide * across, depth), np.int8)
        whole[...] = self.weight_zero_points.reshape(-1, 1, 1, 1)
        whole[:, : kernel[0], : kernel[1]] = self.weights
        phases = whole.reshape(groups, -1, high, down, wide, across, depth)[:, :, ::-1, :, ::-1]
        weights = phases.transpose(0, 3, 5, 1, 2, 4, 6).reshape(-1, high, wide, depth)

        def each_phase(entries: NDArray[Any]) -> NDArray[Any]:
            return np.repeat(entries.reshape(groups, 1, -1), down * across, axis=1).ravel()

        padding, kept = [], [slice(None)]
        axes = self.x.shape[1:3], (high, wide), self.stride, self.padding, self._sizes
        for size, taps, step, (cut, _), wanted in zip(*axes, strict=True):
            first, last = min(cut // step, taps - 1), max((cut + wanted - 1) // step, size - 1)
            padding.append((taps - 1 - first, last - size + 1))
            kept.append(slice(cut - first * step, cut - first * step + wanted))
        conv = Conv(
            self.name,
            self.x,
            Tensor.unshaped(f"{self.name}.phases", output.scale, output.zero_point),
            weights,
            each_phase(self.weight_scales),
            each_phase(self.bias),
            weight_zero_points=each_phase(self.weight_zero_points),
            padding=(padding[0], padding[1]),
            clamp=self.clamp,
            double_round=self.double_round,
        )
        batch, height, width, _ = conv.output.shape
        split = batch, height, width, groups, down, across, filters // groups
        image = conv.output.like(
            f"{self.name}.whole", (batch, height * down, width * across, filters)
        )
        spreading = shuffled(self.name, conv.output, split, (0, 1, 4, 2, 5, 3, 6), image)
        return [conv, *spreading, Slice(self.name, image, output, kept)]

    @property
    def _sizes(self) -> list[int]:
        """The output's height and width."""
        axes = zip(
            self.x.shape[1:3], self.weights.shape[1:3], self.stride, self.padding, strict=True
        )
        return [(size - 1) * step + taps - sum(cuts) for size, taps, step, cuts in axes]
