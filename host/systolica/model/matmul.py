"""What a `Matmul` does to the accumulator. `docs/formats.md` gives the order of float sums."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Matmul, Space

from . import arithmetic
from .addressing import every_run, offsets, reach, require, spread

__all__ = ["run_matmul"]

_Chip = Mapping[Space, NDArray[np.uint8]]
_Update = tuple[NDArray[np.int64], NDArray[Any]]
"""Places in the accumulator, and what is added to each."""


def run_matmul(config: Config, chip: _Chip, command: Matmul) -> int:
    """Carry out a command on the bytes of the on-chip memories, and return its useful MACs."""
    accumulator = chip[Space.ACCUMULATOR].view(np.dtype(config.format.sum_name).newbyteorder("<"))
    if command.sliding:
        return _slide(config, chip[Space.SCRATCHPAD], accumulator, command)
    m, k, n, cols = math.prod(command.m), math.prod(command.k), command.n, config.cols
    require((command.c_row + (m - 1) * command.c_stride) * cols + n <= accumulator.size)
    places = spread((command.c_row + offsets([m], [command.c_stride])) * cols, n)
    a, b = _operands(config, chip, command)

    used = np.ones((k, n), bool)
    if command.diagonal:
        used = np.equal.outer(np.arange(k) % command.k[0] % config.rows, np.arange(n) % cols)

    if not config.format.is_float:
        if not command.accumulate:
            accumulator[places] = 0
        sums = arithmetic.product(a, np.where(used, b, 0), accumulator.dtype)
        np.add.at(accumulator, places.ravel(), sums.ravel())
        return m * int(used.sum())

    if not command.accumulate:
        accumulator[places] = arithmetic.NOTHING
    with np.errstate(all="ignore"):
        for where, part in _FLOAT_UPDATES[config.dataflow](config, command, a, b, used, places):
            np.add.at(accumulator, where.ravel(), part.ravel())
    accumulator[places] = arithmetic.canonical(accumulator[places])
    return m * int(used.sum())


def _slide(
    config: Config, scratchpad: NDArray[np.uint8], accumulator: NDArray[Any], command: Matmul
) -> int:
    (inner, outer), k, n = command.window, command.k[0], command.n
    line = (command.m[0] - 1) * command.steps[0] + inner
    require(math.prod(command.k) == k <= config.rows and (outer - 1) * line + inner <= config.rows)
    require(reach(command.window, command.tap_strides) < k)
    outputs, c_strides = (*command.m, command.strips), (command.c_stride, *command.c_strides)
    require((command.c_row + reach(outputs, c_strides)) * config.cols + n <= accumulator.size)
    places = spread((command.c_row + offsets(outputs, c_strides)) * config.cols, n)

    b_strides = (command.b_stride, 1) if command.transpose_b else (1, command.b_stride)
    require(command.b_address + reach((n, k), b_strides) < scratchpad.size)
    b: NDArray[Any] = scratchpad[command.b_address + offsets((n, k), b_strides)].reshape(k, n)
    b = b[offsets(command.window, command.tap_strides)]
    b = b.astype(np.int64) - 128 if command.b_unsigned else b.view(np.int8)
    if command.b_constant:
        b = np.full(b.shape, np.uint8(command.b_zero).view(np.int8))

    lanes = np.arange(n) % config.cols
    columns = np.flatnonzero(lanes < config.rows)
    elements = columns - lanes[columns] + lanes[columns] // command.repeat
    steps = (step * stride for step, stride in zip(command.steps, command.m_strides, strict=True))
    sizes, strides = (*command.window, *outputs), (*command.m_strides, *steps, command.strip_stride)
    require(command.a_address + reach(sizes, strides) + int(elements[-1]) < scratchpad.size)
    runs = scratchpad[np.add.outer(command.a_address + offsets(sizes, strides), elements)]
    a = arithmetic.centred(runs.view(np.int8), command.a_zero, unsigned=command.a_unsigned)

    sums = np.zeros(places.shape, np.int64)
    sums[:, columns] = (a.reshape(len(places), len(b), -1) * b[:, columns].astype(np.int64)).sum(1)
    if not command.accumulate:
        accumulator[places] = 0
    np.add.at(accumulator, places.ravel(), sums.astype(accumulator.dtype).ravel())
    return a.size


def _operands(config: Config, chip: _Chip, command: Matmul) -> tuple[NDArray[Any], NDArray[Any]]:
    """A and B as matrices of numbers, less their zero points."""
    scratchpad, (k0, *window) = chip[Space.SCRATCHPAD], command.k
    k, n, run_bytes = math.prod(command.k), command.n, config.format.bytes(k0)

    def runs(address: int, length: int, sizes: Sequence[int], strides: Sequence[int]) -> Any:
        size = config.format.bytes(length)
        require(address + reach(sizes, strides) + size <= scratchpad.size)
        data = every_run(scratchpad, size)[address + offsets(sizes, strides)]
        return arithmetic.numbers(data, config.dtype)[:, :length]

    a_strides = (*command.k_strides, *command.m_strides)
    a = runs(command.a_address, k0, (*window, *command.m), a_strides).reshape(-1, k)
    if command.transpose_b:
        b = runs(command.b_address, k0, (k // k0, n), (run_bytes, command.b_stride))
        b = b.reshape(n, k).T
    else:
        b = runs(command.b_address, n, [k], [command.b_stride])
    if not config.zero_points:
        return a, b
    return (
        arithmetic.centred(a, command.a_zero, unsigned=command.a_unsigned),
        arithmetic.centred(b, _b_zero(config, chip, command), unsigned=command.b_unsigned),
    )


def _b_zero(config: Config, chip: _Chip, command: Matmul) -> NDArray[np.int32] | int:
    if not command.b_zero_table:
        return command.b_zero
    table, first = chip[Space.B_ZERO].view("<i4"), command.table_row * config.cols
    require(first + command.n <= table.size)
    return table[first : first + command.n]


def _weight_stationary(
    config: Config, command: Matmul, a: Any, b: Any, used: Any, places: NDArray[np.int64]
) -> Iterator[_Update]:
    """Each tile of K is summed down the array, and then added to the accumulator."""
    k0, n = command.k[0], command.n
    # Float sums depend on their order, so where rows of C overlap in the accumulator, the tiles of
    # columns are added one after another. Otherwise all columns can go at once.
    width = config.cols if command.c_stride * config.cols < n else n
    for left in range(0, n, width):
        columns = np.s_[:, left : left + width]
        for run in range(0, len(b), k0):
            for top in range(run, run + k0, config.rows):
                terms = range(top, min(top + config.rows, run + k0))
                yield places[columns], arithmetic.float_sum(a, b[columns], used[columns], terms)


def _output_stationary(
    config: Config, command: Matmul, a: Any, b: Any, used: Any, places: NDArray[np.int64]
) -> Iterator[_Update]:
    """All of K is summed in the PEs, in interleaved parts that are added as they finish."""
    k, ways = len(b), config.adder_latency
    sums = np.full(places.shape, arithmetic.NOTHING)
    for final in range(max(k - ways, 0), k):
        sums += arithmetic.float_sum(a, b, used, range(final % ways, k, ways))
    # Where elements of C share a place, they reach it tile by tile.
    row, column = np.indices(places.shape).reshape(2, -1)
    order = np.lexsort((column // config.cols, row // config.rows))
    yield places.ravel()[order], sums.ravel()[order]


_FLOAT_UPDATES = {"ws": _weight_stationary, "os": _output_stationary}
