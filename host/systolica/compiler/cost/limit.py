"""The limit of an operator: the cycles that the array or the bus needs, whichever needs more."""

import math
from collections.abc import Callable
from functools import partial

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div, round_up

from ..schedule import Conv2d, Gemm
from ..schedule.nest import Nest
from ..schedule.plan import can_slide, lanes
from .dataflows import dataflow
from .filters import block_cover

__all__ = [
    "array_cycles",
    "array_limit",
    "conv_limit",
    "gemm_limit",
    "nominal_limit",
    "prepared_limit",
]

_Cycles = Callable[[int, int, int], int]


def array_limit(m: int, n: int, k: int, config: Config) -> int:
    """What one array needs for a product. Each row of B enters it in a cycle of its own."""
    return max(dataflow(config).least_cycles(m, n, k), k * ceil_div(n, config.cols))


def gemm_limit(gemm: Gemm, config: Config) -> int:
    """The largest of the arrays' cycles, the beats of A and B, and those of the result."""
    products, b_count = math.prod(gemm.batch), math.prod(gemm.b_batch)
    # Products that share a B may share each of its tiles.
    cycles = b_count * array_limit(products // b_count * gemm.m, gemm.n, gemm.k, config)
    return max(ceil_div(cycles, config.cores), _gemm_beats(gemm, config, _dense_beats))


def conv_limit(conv: Conv2d, config: Config) -> int:
    """That of the GEMM with a row for each output pixel, but with no input byte read twice."""
    return max(_array_cycles(conv, config), _conv_beats(conv, config))


def prepared_limit(layer: Gemm | Conv2d, config: Config) -> int:
    """That of a layer within a model, of which only the weights have to cross the bus."""
    conv = layer if isinstance(layer, Conv2d) else Conv2d(layer.m, 1, 1, layer.k, layer.n)
    return max(_array_cycles(conv, config), _dense_beats(config, 1, conv.filters * _terms(conv)))


def nominal_limit(operator: Gemm | Conv2d, config: Config) -> int:
    """The simpler limit against which the benchmarks' targets are set.

    Weights take no time to enter the array, and each row of a matrix has beats of its own.
    """
    least = dataflow(config).least_cycles
    if isinstance(operator, Conv2d):
        return max(_array_cycles(operator, config, least), _conv_beats(operator, config))
    cycles = math.prod(operator.batch) * least(operator.m, operator.n, operator.k)
    return max(ceil_div(cycles, config.cores), _gemm_beats(operator, config, _row_beats))


def array_cycles(nest: Nest, config: Config) -> int:
    """What one core's array needs, if it waits for nothing but each tile's weights to enter."""
    products, m = (math.prod(nest.sizes[a] for a in axes) for axes in (nest.separate, nest.rows))
    n, k = nest.sizes[nest.column], nest.terms
    if nest.depthwise and config.has("depthwise"):
        return ceil_div(n, lanes(config)) * block_cover(nest, nest.sizes, config).cycles
    if nest.depthwise:
        products, n, k = ceil_div(n, lanes(config)), lanes(config), k * lanes(config)
    return products * dataflow(config).least_cycles(max(m, config.rows), n, k)


def _terms(conv: Conv2d) -> int:
    return math.prod(conv.kernel) * conv.channels // conv.groups


def _array_cycles(conv: Conv2d, config: Config, cycles: _Cycles | None = None) -> int:
    """Groups may share a tile, each on terms and columns of its own.

    Filters give a row of sums a cycle at best, and each MAC still takes a PE for a cycle.
    """
    pixels, groups = conv.batch * math.prod(conv.output), conv.groups
    k, n = _terms(conv), conv.filters // groups
    if not cycles and can_slide(conv, config):
        sums = ceil_div(pixels * conv.filters, config.cols * config.cores)
        return max(sums, ceil_div(conv.macs, config.pes))
    cycles = cycles or partial(array_limit, config=config)
    return ceil_div(max(cycles(pixels, n, groups * k), cycles(pixels, groups * n, k)), config.cores)


def _gemm_beats(gemm: Gemm, config: Config, beats: Callable[[Config, int, int], int]) -> int:
    """Those of the busier direction, given the beats of so many rows of so many bytes."""
    m, n, k, numbers = gemm.m, gemm.n, gemm.k, config.format
    return max(
        beats(config, math.prod(gemm.a_batch) * m, numbers.bytes(k))
        + beats(config, math.prod(gemm.b_batch) * k, numbers.bytes(n)),
        beats(config, math.prod(gemm.batch) * m, n * numbers.sum_bytes),
    )


def _conv_beats(conv: Conv2d, config: Config) -> int:
    """Each array is one run of bytes, of which the pixels that no window spans are left out."""
    spanned = conv.batch * _spanned(conv, 0) * _spanned(conv, 1) * conv.channels
    operands, numbers = (spanned, conv.filters * _terms(conv)), config.format
    sums = conv.batch * math.prod(conv.output) * conv.filters
    return max(
        sum(_dense_beats(config, 1, numbers.bytes(size)) for size in operands),
        _dense_beats(config, 1, sums * numbers.sum_bytes),
    )


def _dense_beats(config: Config, rows: int, row_bytes: int) -> int:
    """The bus beats that consecutive rows touch, if neighbours share a beat."""
    return ceil_div(rows * round_up(row_bytes, config.alignment), config.bus_bytes)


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
