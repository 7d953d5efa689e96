"""Every operator as one form: named axes, and the tensors that they index.

The result `c` is the sum of `a × b` over the depth axes. A GEMM is the case with no window.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div

from .shapes import Conv2d, Gemm, Operator

__all__ = ["Block", "Dim", "Nest", "nest_of"]

Block = dict[str, range]
"""A part of each axis. Never changed once it is made."""


class Dim(NamedTuple):
    """A dimension of a tensor, at index `axis*stride + tap*dilation - padding[0]`."""

    axis: str
    size: int
    tap: str | None = None
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (0, 0)
    run: int = 1
    """The neighbouring indices that each tap reads."""
    share: int = 1
    """Without a tap: the indices of `axis` for each one of its own."""

    def touched(self, block: Block) -> range:
        """Evenly spaced indices, padding included, that hold all that a block reads."""
        outputs = block[self.axis]
        if self.tap is None:
            share = self.share
            return (
                outputs
                if share == 1
                else range(outputs.start // share, ceil_div(outputs.stop, share))
            )
        taps = block[self.tap]
        step = math.gcd(self.stride if outputs[1:] else 0, self.dilation if taps[1:] else 0)
        first, last = (outputs[i] * self.stride + taps[i] * self.dilation for i in (0, -1))
        return range(first, last + self.run, step if step and self.run == 1 else 1)


@dataclass(frozen=True)
class Nest:
    """Axes by the part that they play in a product, and the tensors `a`, `b`, `c` and `tables`."""

    sizes: Mapping[str, int]
    separate: tuple[str, ...]
    """Axes along which both the weights and the result change, so no product spans two indices."""
    rows: tuple[str, ...]
    column: str
    depth: tuple[str, ...]
    tensors: Mapping[str, tuple[Dim, ...]]
    """The dimensions of each, as it lies in main memory."""
    packed: int = 1
    """The neighbouring pixels of a depthwise convolution whose channels lie side by side in `g`."""
    unfolded: bool = False
    """On chip, `a` has a copy of its pixels for each `x`, in which a window is one run."""

    @cached_property
    def depthwise(self) -> bool:
        """Whether each column reads its own channel of `a`."""
        return self.column in self.axes["a"]

    @property
    def repeat(self) -> int:
        """The neighbouring columns that read one channel, if it is depthwise."""
        return self.tensors["a"][-1].share // self.packed

    @property
    def terms(self) -> int:
        """The number of terms in each sum."""
        return math.prod(self.sizes[axis] for axis in self.depth)

    @cached_property
    def axes(self) -> Mapping[str, tuple[str, ...]]:
        """The axes that index each tensor."""
        return {
            name: tuple(axis for dim in dims for axis in (dim.axis, dim.tap) if axis)
            for name, dims in self.tensors.items()
        }

    @property
    def whole(self) -> Block:
        """All of every axis."""
        return {axis: range(size) for axis, size in self.sizes.items()}

    def shape(self, tensor: str) -> tuple[int, ...]:
        """A tensor's shape in main memory."""
        return tuple(dim.size for dim in self.tensors[tensor])

    def on_chip(self, tensor: str) -> tuple[Dim, ...]:
        """The dimensions of a block of a tensor, once it is loaded."""
        dims = self.tensors[tensor]
        if tensor == "a" and self.unfolded:
            batch, y, x, channels = dims
            return batch, Dim("x", self.sizes["x"]), y, Dim("s", x.size), channels
        if tensor != "a" and self.packed > 1:
            return tuple(Dim(dim.axis, self.sizes[dim.axis]) for dim in dims)
        return dims

    def pack(self, pixels: int) -> Self:
        """Make one output of so many neighbours along `x`, with the channels of all."""
        x = next((dim for dim in self.tensors["a"] if dim.axis == "x"), None)
        if self.column != "g" or x is None or x.stride > 1 or self.sizes["x"] % pixels:
            raise InputError(
                f"{pixels} pixels cannot be packed: that needs a depthwise convolution with a "
                "horizontal stride of 1, and a multiple of so many along an unfused x"
            )
        channels = Dim("g", self.sizes["g"], share=pixels)
        sizes = {**self.sizes, "x": self.sizes["x"] // pixels, "g": channels.size * pixels}
        packed = {"x": x._replace(tap="s", stride=pixels, run=pixels), "g": channels}
        tensors = {
            name: tuple(packed.get(dim.axis, dim) for dim in dims)
            for name, dims in self.tensors.items()
        }
        tensors["c"] = tuple(Dim(axis, sizes[axis]) for axis in self.axes["c"])
        return replace(self, sizes=sizes, tensors=tensors, packed=pixels)

    def unfold(self) -> Self:
        """Have `a` lie on chip as `unfolded` says."""
        dims = self.tensors["a"]
        if [(dim.axis, dim.tap) for dim in dims[2:]] != [("x", "s"), ("c", None)]:
            raise InputError(
                "a cannot be unfolded: that needs a convolution without groups, whose window "
                "slides along an unfused x"
            )
        return replace(self, unfolded=True)

    def fuse(self, outer: str, inner: str) -> Self:
        """Make one axis of two that follow each other in memory, wherever either appears."""
        if (outer, inner) == ("g", "n") and self.separate == ("g",) and self.sizes.get("c") == 1:
            return self._multiplied()
        name, pair = outer + inner, {outer, inner}
        if not (pair <= set(self.rows) or pair <= set(self.depth)) or outer == inner:
            raise InputError(
                f"{outer} and {inner} cannot be fused: they must be two of {', '.join(self.rows)}, "
                f"or two of {', '.join(self.depth)}"
            )
        size = self.sizes[outer] * self.sizes[inner]
        tensors = dict(self.tensors)
        for tensor, dims in self.tensors.items():
            if pair.isdisjoint(self.axes[tensor]):
                continue
            plain = [None if dim.tap else dim.axis for dim in dims]
            at = plain.index(outer) if outer in plain else len(dims)
            if plain[at : at + 2] != [outer, inner]:
                raise InputError(
                    f"{outer} and {inner} cannot be fused: in {tensor}, one step of {outer} is "
                    f"not a whole pass over {inner}"
                )
            tensors[tensor] = (*dims[:at], Dim(name, size), *dims[at + 2 :])

        def renamed(axes: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(name if axis == outer else axis for axis in axes if axis != inner)

        sizes = {axis: self.sizes.get(axis, size) for axis in renamed(tuple(self.sizes))}
        return replace(
            self, sizes=sizes, rows=renamed(self.rows), depth=renamed(self.depth), tensors=tensors
        )

    def _multiplied(self) -> Self:
        """As a depthwise convolution, in which a channel has several filters."""
        channels, repeat = self.sizes["g"], self.sizes["n"]
        column = Dim("gn", channels * repeat)
        tensors = {
            name: tuple(
                (Dim("gn", channels, share=repeat) if name == "a" else column)
                if dim.axis == "g"
                else dim
                for dim in dims
                if dim.axis not in ("n", "c")
            )
            for name, dims in self.tensors.items()
        }
        kept = {axis: size for axis, size in self.sizes.items() if axis not in ("g", "n", "c")}
        sizes, depth = kept | {"gn": column.size}, self.depth[:-1]
        return replace(self, sizes=sizes, separate=(), column="gn", depth=depth, tensors=tensors)


@lru_cache(maxsize=512)
def nest_of(operator: Operator, fused: tuple[tuple[str, str], ...] = ()) -> Nest:
    """An operator's axes and tensors, after fusing pairs of axes in turn."""
    if fused:
        return nest_of(operator, fused[:-1]).fuse(*fused[-1])
    return _gemm(operator) if isinstance(operator, Gemm) else _conv2d(operator)


def _gemm(gemm: Gemm) -> Nest:
    batch = {f"b{number}": size for number, size in enumerate(gemm.batch)}
    in_a, in_b = (
        tuple(axis for axis, size in zip(batch, sizes, strict=True) if size > 1)
        for sizes in (gemm.a_batch, gemm.b_batch)
    )
    sizes = batch | {"m": gemm.m, "n": gemm.n, "k": gemm.k}
    axes = {
        "a": (*in_a, "m", "k"),
        "b": (*in_b, *("nk" if gemm.transpose_b else "kn")),
        "c": (*batch, "m", "n"),
        "tables": ("n",),
    }
    tensors = {name: tuple(Dim(axis, sizes[axis]) for axis in axes[name]) for name in axes}
    rows = (*(axis for axis in batch if axis not in in_b), "m")
    return Nest(sizes, in_b, rows, "n", ("k",), tensors)


def _conv2d(conv: Conv2d) -> Nest:
    groups = conv.groups
    depthwise = 1 < groups == conv.channels == conv.filters
    sizes = {"b": conv.batch, "y": conv.output[0], "x": conv.output[1], "g": groups}
    sizes |= {"n": conv.filters // groups, "r": conv.kernel[0], "s": conv.kernel[1]}
    sizes |= {"c": conv.channels // groups}
    for axis in "nc" if depthwise else "g" if groups == 1 else "":
        del sizes[axis]

    def plain(axes: str) -> tuple[Dim, ...]:
        return tuple(Dim(axis, sizes[axis]) for axis in axes if axis in sizes)

    def spatial(number: int, axis: str, tap: str, size: int) -> Dim:
        stride, padding = conv.stride[number], conv.padding[number]
        if not any(padding) and sizes[tap] == size:
            return Dim(tap, size)
        if not any(padding) and sizes[tap] == stride == 1:
            return Dim(axis, size)
        return Dim(axis, size, tap, stride, conv.dilation[number], padding)

    image = spatial(0, "y", "r", conv.height), spatial(1, "x", "s", conv.width)
    tensors = {
        "a": (*plain("b"), *image, *plain("gc")),
        "b": plain("gnrsc"),
        "c": plain("byxgn"),
        "tables": plain("gn"),
    }
    if depthwise:
        return Nest(sizes, (), tuple("byx"), "g", tuple("rs"), tensors)
    return Nest(sizes, ("g",) if groups > 1 else (), tuple("byx"), "n", tuple("rsc"), tensors)
