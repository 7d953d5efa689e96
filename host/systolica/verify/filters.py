"""Random legal `sliding` products."""

import math
from dataclasses import replace
from typing import Any

from systolica_hw.spec.geometry import ceil_div, ceil_pow2
from systolica_hw.spec.isa import Matmul, Space
from systolica_hw.spec.sliding import filter_fits, stream_shape

from .windows import Windows

__all__ = ["random_filter"]

_MOST_VECTORS = 96


def random_filter(within: Windows, options: dict[str, Any]) -> Matmul:
    """One that fits a program's windows. `options` are flags and zero points of its operands."""
    while True:
        if command := _placed(within, _shaped(within, options)):
            return command


def _shaped(within: Windows, options: dict[str, Any]) -> Matmul:
    config, rng = within.config, within.rng

    def pair(most: int) -> tuple[int, int]:
        return rng.randint(1, most), rng.randint(1, most)

    while True:
        window = pair(min(config.rows, 4))
        dense = rng.choice([(1, window[0]), (window[1], 1), (rng.randint(0, 2), rng.randint(0, 2))])
        command = Matmul(
            sliding=True,
            accumulate=within.chance(0.5),
            b_constant=within.chance(0.15),
            repeat=rng.randint(1, ceil_pow2(config.rows)) if within.chance(0.3) else 1,
            m=pair(3),
            strips=rng.choice([1, 1, 2, 3]),
            window=window,
            steps=pair(min(config.rows, 3)) if within.chance(0.5) else (1, 1),
            tap_strides=tuple(min(stride, config.rows - 1) for stride in dense),
            k=(rng.choice([config.rows, min(math.prod(window), config.rows)]), 1, 1),
            n=within.size(2 * config.cols + 1, config.cols),
            **options,
        )
        vectors = math.prod(stream_shape(command)) * command.strips
        if filter_fits(command, config) and vectors <= _MOST_VECTORS // _tiles(within, command):
            return command


def _placed(within: Windows, command: Matmul) -> Matmul | None:
    """With addresses and strides, unless it is too large. No two of its sums share a place."""
    scratchpad, n, k = within.windows[Space.SCRATCHPAD], command.n, command.k[0]
    counts = [*stream_shape(command), command.strips]
    a_strides = [within.stride(n, 1, count) for count in counts]
    lines, line = (n, k) if command.transpose_b else (k, n)
    b_stride = within.stride(line, 1, lines)

    outputs, c_strides, pitch = [*command.m, command.strips], [0, 0, 0], _tiles(within, command)
    for axis in within.rng.sample(range(3), 3):
        c_strides[axis] = pitch if outputs[axis] > 1 else 0
        pitch *= outputs[axis]
    a = within.place(scratchpad, n, counts, a_strides)
    b = within.place(scratchpad, line, [lines], [b_stride])
    c = within.place(within.sum_rows, pitch, [], [], step=1)
    if a is None or b is None or c is None:
        return None
    return replace(
        command,
        a_address=a,
        m_strides=tuple(a_strides[:2]),
        strip_stride=a_strides[2],
        b_address=b,
        b_stride=b_stride,
        c_row=c,
        c_stride=c_strides[0],
        c_strides=tuple(c_strides[1:]),
    )


def _tiles(within: Windows, command: Matmul) -> int:
    return ceil_div(command.n, within.config.cols)
