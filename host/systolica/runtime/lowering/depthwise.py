"""Depthwise products of tiles, as `sliding` commands."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Matmul

from ..memory.views import Tile
from .filters import Part, Pass, Slide, best_cover, most_columns, passes
from .loops import Loop, unroll
from .matmul import first_row, number_format

__all__ = ["correcting_taps", "lower_depthwise"]

_MAX_SIZE = 1 << fields(Matmul)["n"].width

_A, _B, _C = range(3)
_ONCE = Loop(1, (0, 0, 0))


class _Axis(NamedTuple):
    """A loop over outputs, and one over taps that moves through A in the same direction."""

    outputs: Loop
    taps: Loop

    def slide(self, row_bytes: int) -> Slide:
        """`row_bytes` is the distance between the rows of B."""
        (outputs, along_m, *_), (taps, along_k, *_) = self
        return Slide.of(outputs, taps, along_m[_A], along_k[_A], along_k[_B] // row_bytes)

    def start(self, part: Part, operand: int) -> int:
        """The offset of a part in an operand."""
        outputs, taps = (loop.strides[operand] for loop in self)
        return part.outputs.start * outputs + part.taps.start * taps

    def stream_stride(self, part: Part) -> int:
        """The bytes of A between a part's vectors."""
        loop = self.taps if part.taps[1:] else self.outputs
        return loop.strides[_A] if part.vectors > 1 else 0


def lower_depthwise(
    config: Config, c: Tile, a: Tile, b: Tile, zeros: tuple[int, int], accumulate: bool
) -> list[Matmul]:
    """The commands for shapes `(*M, N)`, `(*M, *K, channels)` and `(*K, N)`."""
    if not config.has("depthwise"):
        raise InputError("filters are not built, with depthwise = false: use matmul's diagonal")
    m_loops, k_loops = _nests(c, a, b)
    options = number_format(config, "a", a, zeros[0]) | number_format(config, "b", b, zeros[1])
    if not c.size or (not a.size and accumulate):
        return []
    if not a.size:
        raise InputError("the matrix engine cannot clear c with K = 0: load it with zeros")

    n, channels = c.shape[-1], a.shape[-1]
    if (n > 1 and c.strides[-1] != c.dtype.itemsize) or (channels > 1 and a.strides[-1] != 1):
        raise InputError("the last axes of a and c must be contiguous")
    transposed = n > 1 and b.strides[-1] != 1
    row_bytes = 1 if transposed else math.gcd(*(loop.strides[_B] for loop in k_loops)) or 1
    options["b_zero"] = 0
    template = Matmul(
        sliding=True,
        transpose_b=transposed,
        b_stride=b.strides[-1] if transposed else row_bytes,
        **options,
    )
    constants = correcting_taps(zeros[1], unsigned=template.b_unsigned)

    commands = []
    for columns, repeat in _columns(config, n, n // channels):
        skipped = (
            columns.start * channels // n,
            columns.start * b.strides[-1],
            columns.start * c.dtype.itemsize,
        )
        base = tuple(tile.address + bytes for tile, bytes in zip((a, b, c), skipped, strict=True))
        tile = replace(template, n=len(columns), repeat=repeat)
        for command in _commands(config, tile, _axes(m_loops, k_loops), base, row_bytes):
            commands.append(replace(command, accumulate=True) if accumulate else command)
            commands += (
                replace(command, accumulate=True, b_constant=True, b_zero=each % 256)
                for each in constants
            )
    return commands


def correcting_taps(b_zero: int, *, unsigned: bool) -> list[int]:
    """The constant taps of the further passes that take the weights' zero point off.

    A filter's weights are signed and have no zero point. A tap is an int8, so 128 takes two.
    """
    excess = (128 if unsigned else 0) - b_zero
    if not excess:
        return []
    return [excess] if excess < 128 else [64, 64]


def _nests(c: Tile, a: Tile, b: Tile) -> tuple[list[Loop], list[Loop]]:
    """The loops over the axes of M and of K."""
    m_shape, k_shape = a.shape[: c.ndim - 1], a.shape[c.ndim - 1 : -1]
    agree = 0 < c.ndim <= a.ndim and (*m_shape, *k_shape) == (*c.shape[:-1], *b.shape[:-1])
    if not agree or b.shape[-1:] != c.shape[-1:] or c.shape[-1] % (a.shape[-1] or c.shape[-1] + 1):
        raise InputError(
            f"shapes {a.shape} and {b.shape} do not give {c.shape}: a must be (*M, *K, channels), "
            "b (*K, N) and c (*M, N), with N a multiple of the channels"
        )
    m_axes = zip(m_shape, a.strides, c.strides, strict=False)
    k_axes = zip(k_shape, a.strides[len(m_shape) :], b.strides, strict=False)
    return (
        [Loop(size, (in_a, 0, in_c)) for size, in_a, in_c in m_axes if size > 1],
        [Loop(size, (in_a, in_b, 0)) for size, in_a, in_b in k_axes if size > 1],
    )


def _columns(config: Config, n: int, repeat: int) -> list[tuple[range, int]]:
    """Those of each command, and how many of them share a channel."""
    if n <= min(config.rows, config.cols):
        return [(range(n), repeat)]
    if (most := most_columns(config, repeat)) is not None:
        remedy = f"take at most {most} at a time" if most else "use matmul for each channel"
        raise InputError(
            f"{n} columns, {repeat} for each channel, are too many for one depthwise product on a "
            f"{config.rows}×{config.cols} array: {remedy}"
        )
    size = config.cols if repeat > 1 else _MAX_SIZE - _MAX_SIZE % config.cols
    return [(range(n)[at : at + size], min(repeat, config.cols)) for at in range(0, n, size)]


def _axes(m_loops: Sequence[Loop], k_loops: Sequence[Loop]) -> list[_Axis]:
    """Join each loop over taps to the loop over outputs with which it shares most inputs."""

    def unshared(pair: tuple[int, ...]) -> int:
        strides = m_loops[pair[0]].strides[_A], k_loops[pair[1]].strides[_A]
        return math.lcm(*strides) // math.gcd(*strides)

    outputs, taps = dict(enumerate(m_loops)), dict(enumerate(k_loops))
    moving = ([n for n, loop in each.items() if loop.strides[_A]] for each in (outputs, taps))
    axes = []
    for m, k in sorted(itertools.product(*moving), key=unshared):
        if m in outputs and k in taps:
            axes.append(_Axis(outputs.pop(m), taps.pop(k)))
    axes += (_Axis(loop, _ONCE) for loop in outputs.values())
    axes += (_Axis(_ONCE, loop) for loop in taps.values())
    return axes + [_Axis(_ONCE, _ONCE)] * (2 - len(axes))


def _commands(
    config: Config, tile: Matmul, axes: list[_Axis], base: tuple[int, ...], row_bytes: int
) -> Iterator[Matmul]:
    """Those for some columns, which overwrite C. `row_bytes` lie between the rows of B."""
    slides = tuple(axis.slide(row_bytes) for axis in axes)
    cover = best_cover(slides, config.rows)
    pair = [axes[number] for number in cover.axes]
    others = [axis for number, axis in enumerate(axes) if number not in cover.axes]
    inner, outer = (slides[number] for number in cover.axes)
    tap_rows = inner.tap_rows, outer.tap_rows
    for corner, _ in unroll([axis.outputs for axis in others], base):
        for number, (start, _) in enumerate(unroll([axis.taps for axis in others], corner)):
            for each in passes(inner, outer, cover.window, config.rows):
                later = bool(number or each.inner.taps.start or each.outer.taps.start)
                yield _command(config, replace(tile, accumulate=later), pair, each, start, tap_rows)


def _command(
    config: Config,
    tile: Matmul,
    axes: Sequence[_Axis],
    chosen: Pass,
    base: tuple[int, ...],
    tap_rows: Sequence[int],
) -> Matmul:
    parts, strips = (chosen.inner, chosen.outer), chosen.strips
    pairs = list(zip(axes, parts, strict=True))
    start = [at + sum(x.start(part, n) for x, part in pairs) for n, at in enumerate(base)]
    tap_strides = tuple(rows if x.taps[1:] else 0 for rows, x in zip(tap_rows, parts, strict=True))
    last_tap = sum((len(x.taps) - 1) * rows for rows, x in zip(tap_strides, parts, strict=True))

    strip = len(parts[0].outputs) * parts[0].outputs.step if strips > 1 else 0
    c_bytes = [x.outputs.strides[_C] * p.outputs.step if p.outputs[1:] else 0 for x, p in pairs]
    c_bytes.append(strip * axes[0].outputs.strides[_C])
    c_stride, *c_strides = (first_row(config, each) for each in c_bytes)
    return replace(
        tile,
        a_address=start[_A],
        b_address=start[_B],
        c_row=first_row(config, start[_C]),
        m=tuple(len(part.outputs) for part in parts),
        m_strides=tuple(axis.stream_stride(part) for axis, part in pairs),
        window=tuple(len(part.taps) for part in parts),
        steps=tuple(part.step for part in parts),
        k=(last_tap + 1, 1, 1),
        tap_strides=tap_strides,
        strips=strips,
        strip_stride=strip * axes[0].outputs.strides[_A],
        c_stride=c_stride,
        c_strides=tuple(c_strides),
    )
