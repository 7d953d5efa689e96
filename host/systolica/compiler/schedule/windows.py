"""The views through which a convolution's blocks of pixels are loaded and read."""

from collections.abc import Iterator
from typing import TypeVar

from systolica_hw.spec.geometry import ceil_div

from ...runtime.memory.views import Buffer, Tile, View
from .nest import Block, Dim

__all__ = ["side_by_side", "unfolded", "windows"]

_View = TypeVar("_View", bound=View)


def windows(view: _View, position: int, dim: Dim, block: Block) -> _View:
    """With outputs at `position`, in place of the indices that they touch, and their taps last."""
    stride, dilation, span = _steps(dim, block)
    outputs = *[slice(None)] * position, slice(None, None, stride)
    return view.windows(span, position)[(*outputs, ..., slice(None, None, dilation))]


def side_by_side(images: Tile, pixels: int) -> Tile:
    """NHWC images in which each pixel also has the channels of its next neighbours."""
    sets = images.windows(pixels, 2).transpose(0, 1, 2, 4, 3)
    return sets.reshape((*sets.shape[:3], pixels * images.shape[3]))


def unfolded(tile: Tile, images: Buffer, dim: Dim, block: Block) -> Iterator[tuple[Tile, Buffer]]:
    """The loads that fill a tile `[b, x, y, s, c]` from the NHWC pixels that a block touches.

    Padding is at the ends of an axis, so each `x` whose window has some takes a load of its own.
    """
    (stride, dilation, span), width = _steps(dim, block), images._layout.axes[2]
    outputs = range(tile.shape[1])
    stop = (width.size - width.after - span) // stride + 1
    inside = outputs[ceil_div(width.before, stride) : max(stop, 0)]
    if inside:
        pixels = images[:, :, inside.start * stride : inside[-1] * stride + span]
        each = windows(pixels, 2, dim, block).transpose(0, 2, 1, 4, 3)
        yield tile[:, inside.start : inside.stop], each
    for x in outputs:
        if x not in inside:
            yield tile[:, x], images[:, :, x * stride : x * stride + span : dilation]


def _steps(dim: Dim, block: Block) -> tuple[int, int, int]:
    """The stride, the dilation and the window, in the indices that a block touches."""
    assert dim.tap
    spacing = dim.touched(block).step
    stride, dilation = (max(step // spacing, 1) for step in (dim.stride, dim.dilation))
    return stride, dilation, (len(block[dim.tap]) - 1) * dilation + 1
