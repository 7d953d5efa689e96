"""The limit of an operator: the cycles that the array or the bus needs, whichever needs more."""

import math

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div, round_up

from ..schedule import Conv2d, Gemm
from ..schedule.nest import Nest
from ..schedule.plan import lanes
from .dataflows import dataflow

__all__ = ["array_cycles", "conv_limit", "gemm_limit", "prepared_limit"]


def gemm_limit(gemm: Gemm, config: Config) -> int:
    """The largest of the arrays' cycles, the beats of A's and B's rows, and the result's."""
    products, m, n, k = math.prod(gemm.batch), gemm.m, gemm.n, gemm.k
    numbers = config.format
    return max(
        ceil_div(products * dataflow(config).least_cycles(m, n, k), config.cores),
        _row_beats(config, math.prod(gemm.a_batch) * m, numbers.bytes(k))
        + _row_beats(config, math.prod(gemm.b_batch) * k, numbers.bytes(n)),
        _row_beats(config, products * m, n * numbers.sum_bytes),
    )


def conv_limit(conv: Conv2d, config: Config) -> int:
    """That of the GEMM with a row for each output pixel, but with no input byte read twice.

    Groups may share a tile, each on terms and columns of its own. An array in main memory is one
    run of bytes, of which the pixels that no window spans are left out.
    """
    pixels, k = conv.batch * math.prod(conv.output), _terms(conv)
    spanned = conv.batch * _spanned(conv, 0) * _spanned(conv, 1) * conv.channels
    numbers = config.format
    return max(
        _array_cycles(conv, config),
        sum(_row_beats(config, 1, numbers.bytes(size)) for size in (spanned, conv.filters * k)),
        _row_beats(config, 1, pixels * conv.filters * numbers.sum_bytes),
    )


def prepared_limit(layer: Gemm | Conv2d, config: Config) -> int:
    """That of a layer within a model, of which only the weights have to cross the bus."""
    conv = layer if isinstance(layer, Conv2d) else Conv2d(layer.m, 1, 1, layer.k, layer.n)
    return max(_array_cycles(conv, config), _row_beats(config, 1, conv.filters * _terms(conv)))


def array_cycles(nest: Nest, config: Config) -> int:
    """What one core's array needs, if it waits for nothing but each tile's weights to enter."""
    products, m = (math.prod(nest.sizes[a] for a in axes) for axes in (nest.separate, nest.rows))
    n, k = nest.sizes[nest.column], nest.terms
    if nest.depthwise:
        products, n, k = ceil_div(n, lanes(config)), lanes(config), k * lanes(config)
    return products * dataflow(config).least_cycles(max(m, config.rows), n, k)


def _terms(conv: Conv2d) -> int:
    return math.prod(conv.kernel) * conv.channels // conv.groups


def _array_cycles(conv: Conv2d, config: Config) -> int:
    pixels, groups = conv.batch * math.prod(conv.output), conv.groups
    k, n, cycles = _terms(conv), conv.filters // groups, dataflow(config).least_cycles
    return ceil_div(max(cycles(pixels, n, groups * k), cycles(pixels, groups * n, k)), config.cores)


def _row_beats(config: Config, rows: int, row_bytes: int) -> int:
    """The bus beats that consecutive rows touch, each row counted separately."""
    beat, pitch = config.bus_bytes, round_up(row_bytes, config.alignment)
    # Where a row starts within a beat repeats after `beat` rows.
    touched = [ceil_div(row * pitch % beat + row_bytes, beat) for row in range(beat)]
    return rows // beat * sum(touched) + sum(touched[: rows % beat])


def _spanned(conv: Conv2d, axis: int) -> int:
    """The image's rows, or its columns, that lie within some window."""
    window, stride, before = conv.window[axis], conv.stride[axis], conv.padding[axis][0]
    end = (conv.output[axis] - 1) * stride + window

    def below(position: int) -> int:
        steps, rest = divmod(min(position, end), stride)
        return steps * min(window, stride) + min(window, rest)

    return below(before + (conv.height, conv.width)[axis]) - below(before)
