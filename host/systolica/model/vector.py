"""What a `Vector` command does to the on-chip memories."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Element, Reduction, Space, Vector
from systolica_hw.spec.vector import Operand, operands

from . import vector_arithmetic
from .addressing import require

__all__ = ["run_vector"]

_BATCH_ELEMENTS = 1 << 18
"""How much of a box is handled at once, so that a box of any size needs little host memory."""

_TYPES = {Element.INT8: "i1", Element.UINT8: "u1", Element.INT32: "<i4", Element.SUM: "<i4"}
_REDUCTIONS: dict[Reduction, tuple[np.ufunc, int]] = {
    Reduction.SUM: (np.add, 0),
    Reduction.MAX: (np.maximum, -(1 << 31)),
}

_Chip = Mapping[Space, NDArray[np.uint8]]
_Numbers = NDArray[np.int64]


def run_vector(config: Config, chip: _Chip, command: Vector) -> None:
    """Carry out a command, or raise `EngineFault`."""
    places, table_stop = operands(command, config), command.table_address + command.lookup.bytes
    require(not command.lookup or table_stop <= chip[Space.SCRATCHPAD].size)
    require(all(each.stop <= chip[each.type.space].size for each in places.values()))
    combine, identity = _REDUCTIONS[command.reduction]
    window = math.prod(command.window)
    for outputs in _batches(math.prod(command.m), command.n * window):
        result = np.full((outputs.size, command.n), identity, np.int64)
        for members in _batches(window, command.n):
            runs = np.add.outer(outputs * window, members)
            a, b = (_read(chip, places.get(name), runs) for name in "ab")
            values = _look_up(command, chip, vector_arithmetic.evaluate(command, a, b))
            values = np.broadcast_to(values, (*runs.shape, command.n))
            if command.masked:
                last = outputs[:, None, None] % command.m[0] + command.diagonal
                values = np.where(np.arange(command.n) > last, identity, values)
            result = combine(result, combine.reduce(values, axis=1))
        if command.across:
            result = combine.reduce(result, axis=1, keepdims=True)
        y = places["y"]
        chip[y.type.space][_bytes(y, outputs * window)] = result.astype(_TYPES[y.type]).view("u1")


def _batches(count: int, elements_each: int) -> Iterator[_Numbers]:
    size = max(_BATCH_ELEMENTS // elements_each, 1)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def _bytes(operand: Operand, runs: _Numbers) -> _Numbers:
    """Where each byte of some runs lies. Runs are numbered in index order."""
    indices = np.unravel_index(runs, operand.sizes, order="F")
    starts = sum(index * stride for index, stride in zip(indices, operand.strides, strict=True))
    return np.add.outer(starts, operand.start + np.arange(operand.run * operand.type.bytes))


def _read(chip: _Chip, operand: Operand | None, runs: _Numbers) -> _Numbers:
    if operand is None:
        return np.zeros(1, np.int64)
    data = chip[operand.type.space][_bytes(operand, runs)]
    return data.view(_TYPES[operand.type]).astype(np.int64)


def _look_up(command: Vector, chip: _Chip, values: _Numbers) -> _Numbers:
    if not command.lookup:
        return values
    data = chip[Space.SCRATCHPAD][command.table_address :][: command.lookup.bytes]
    table = data.view(_TYPES[Element[command.lookup.name]]).astype(np.int64)
    return table[values % table.size]
