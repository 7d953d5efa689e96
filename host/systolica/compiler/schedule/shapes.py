"""What is computed: shapes and layouts, with no data and no choice of how."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from systolica_hw.spec.errors import InputError

from ...runtime.arrays import as_flag, as_integer, as_shape

__all__ = ["Conv2d", "Gemm", "Operator", "Pair"]

Pair = tuple[int, int]

_MAX_SIZE = 2**40


@dataclass(frozen=True, kw_only=True, repr=False)
class _Operator:
    """The per-column parameters that an operator may take. Their values are no part of it."""

    bias: bool = False
    rescale: bool = False
    """The result is int8 rather than int32."""
    column_zeros: bool = False
    """The weights have a zero point for each column of the result."""

    def __repr__(self) -> str:
        keys = sorted(vars(self), key=lambda key: key in _Operator.__dataclass_fields__)
        given = (key for key in keys if getattr(self, key) != getattr(type(self), key, None))
        return f"{type(self).__name__}({', '.join(f'{k}={getattr(self, k)}' for k in given)})"

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check(self, sizes: list[str], flags: list[str]) -> None:
        for name in sizes:
            self._set(name, as_integer(name, getattr(self, name), 1, _MAX_SIZE))
        for name in [*flags, *_Operator.__dataclass_fields__]:
            self._set(name, as_flag(name, getattr(self, name)))


@dataclass(frozen=True, repr=False)
class Gemm(_Operator):
    """M×K times K×N, for each index to which `a_batch` and `b_batch` broadcast.

    The operands are row-major. With `transpose_b`, B lies in memory as N×K. Inner batch axes that
    share one B become part of `m`.
    """

    m: int
    n: int
    k: int
    a_batch: tuple[int, ...] = ()
    b_batch: tuple[int, ...] = ()
    transpose_b: bool = False

    def __post_init__(self) -> None:
        self._check(["m", "n", "k"], ["transpose_b"])
        a, b = as_shape(self.a_batch), as_shape(self.b_batch)
        a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
        if 0 in a + b or any(len({x, y} - {1}) > 1 for x, y in zip(a, b, strict=True)):
            raise InputError(f"batches {a} and {b} are not allowed: they must broadcast, and not 0")
        # Axes that are 1 in both say nothing, and would make equal operators differ.
        kept = [axis for axis, sizes in enumerate(zip(a, b, strict=True)) if sizes != (1, 1)]
        # The innermost axes that share one B are only more rows of A.
        while kept and b[kept[-1]] == 1:
            self._set("m", self.m * a[kept.pop()])
        self._set("a_batch", tuple(a[axis] for axis in kept))
        self._set("b_batch", tuple(b[axis] for axis in kept))

    @property
    def batch(self) -> tuple[int, ...]:
        """The result's batch axes."""
        return tuple(map(max, self.a_batch, self.b_batch))

    @property
    def macs(self) -> int:
        """The useful multiply-accumulates."""
        return math.prod(self.batch) * self.m * self.n * self.k


@dataclass(frozen=True, repr=False)
class Conv2d(_Operator):
    """NHWC images, and OHWI filters that each see `channels / groups` channels.

    `kernel`, `stride` and `dilation` are (vertical, horizontal), and `padding` is ((top, bottom),
    (left, right)). One integer stands for every side, and a pair of paddings for both ends.
    """

    batch: int
    height: int
    width: int
    channels: int
    filters: int
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))
    dilation: Pair = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        self._check(["batch", "height", "width", "channels", "filters", "groups"], [])
        for name in ("kernel", "stride", "dilation"):
            self._set(name, _pair(name, getattr(self, name), 1))
        sides = _two("padding", self.padding)
        self._set("padding", tuple(_pair("padding", side, 0) for side in sides))
        for name in ("channels", "filters"):
            if getattr(self, name) % self.groups:
                raise InputError(
                    f"groups = {self.groups} does not divide the {getattr(self, name)} {name}"
                )
        if min(self.output) < 1:
            raise InputError(
                f"a window of {'×'.join(map(str, self.window))} does not fit an image of "
                f"{self.height}×{self.width} with padding {self.padding}"
            )

    @property
    def window(self) -> Pair:
        """The height and width that a dilated filter spans."""
        high, wide = ((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation, strict=True))
        return high, wide

    @property
    def output(self) -> Pair:
        """The result's height and width."""
        axes = zip((self.height, self.width), self.padding, self.window, self.stride, strict=True)
        high, wide = ((size + sum(pad) - span) // step + 1 for size, pad, span, step in axes)
        return high, wide

    @property
    def macs(self) -> int:
        """The useful multiply-accumulates. Those on the image's padding count."""
        depth = math.prod(self.kernel) * self.channels // self.groups
        return self.batch * math.prod(self.output) * self.filters * depth


Operator = Gemm | Conv2d


def _two(name: str, value: Any) -> tuple[Any, ...]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    items = tuple(value) if isinstance(value, list | tuple) else (value, value)
    if len(items) != 2:
        raise InputError(f"{name} = {value!r} is not allowed: it must be an integer or a pair")
    return items


def _pair(name: str, value: object, low: int) -> Pair:
    first, second = (as_integer(name, item, low, _MAX_SIZE) for item in _two(name, value))
    return first, second
