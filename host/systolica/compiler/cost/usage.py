"""What commands ask of the on-chip memories and the engines, counted without running them.

Accesses have the sizes that a trace's probes give them, so both count the same bytes. Only a trace
shows the reads that are repeated while a vector waits.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.isa import Command, Element, Load, Lookup, Matmul, Space, Store, Vector
from systolica_hw.spec.vector import TABLE_WORD_BYTES, issue_cycles, reads

from .timing import Timing

__all__ = ["Usage", "side_by_side", "summed", "usage_of"]


class Usage(NamedTuple):
    """Counts are of all cores. Cycles are the busiest core's, if nothing is in its engine's way."""

    sram_bytes_read: int = 0
    sram_bytes_written: int = 0
    vector_elements: int = 0
    load_cycles: float = 0
    matrix_cycles: float = 0
    weight_cycles: float = 0
    """Those of `matrix_cycles` in which the array waits for its weights to enter."""
    vector_cycles: float = 0
    store_cycles: float = 0


def summed(parts: Iterable[Usage]) -> Usage:
    """That of parts that run one after another."""
    return Usage(*map(sum, zip(*parts, strict=True)))


def side_by_side(cores: Iterable[Iterable[float]]) -> Usage:
    """That of cores that run at once, from the fields of each, which need not be whole."""
    fields = zip(Usage._fields, zip(*cores, strict=True), strict=False)
    return Usage(*(round(max(of) if name.endswith("_cycles") else sum(of)) for name, of in fields))


def usage_of(command: Command, timing: Timing) -> Usage:
    """That of one command."""
    if isinstance(command, Load):
        return _load(command, timing)
    if isinstance(command, Matmul):
        return _product(command, timing)
    if isinstance(command, Vector):
        return _vector(command, timing.config)
    return _store(command, timing) if isinstance(command, Store) else Usage()


def _load(command: Load, timing: Timing) -> Usage:
    cost, size = timing.transfer(command), math.prod(command.shape)
    if command.whole_beats and command.space is Space.SCRATCHPAD:
        size = max(size, cost.beats * timing.config.bus_bytes)
    return Usage(sram_bytes_written=size, load_cycles=cost.cycles)


def _product(command: Matmul, timing: Timing) -> Usage:
    config, accesses = timing.config, timing.dataflow.accesses(command)
    size, depth, row_bytes = config.format.bytes, config.tile_depth, config.accumulator.row_bytes
    b_bytes = size(max(config.cols, depth) if config.transposer else config.cols)
    operands = accesses.a_vectors * size(depth) + accesses.b_vectors * b_bytes
    return Usage(
        sram_bytes_read=operands + accesses.sums_read * row_bytes,
        sram_bytes_written=accesses.sums_written * row_bytes,
        matrix_cycles=(cycles := timing.product(command).cycles),
        weight_cycles=max(cycles - accesses.wavefronts, 0),
    )


def _store(command: Store, timing: Timing) -> Usage:
    sides = zip(command.shape, command.before, command.after, strict=True)
    size = math.prod(max(side - before - after, 0) for side, before, after in sides)
    cost = (timing.on_chip if command.to_scratchpad else timing).transfer(command)
    return Usage(
        sram_bytes_read=size * SUM_BYTES if command.rescale else size,
        sram_bytes_written=cost.beats * timing.config.bus_bytes if command.to_scratchpad else 0,
        store_cycles=cost.cycles,
    )


def _vector(command: Vector, config: Config) -> Usage:
    def width(kind: Element) -> int:
        return config.accumulator.row_bytes if kind is Element.SUM else config.bus_bytes

    # A run alone takes a read for each step of A, and as many for B unless B is one value.
    alone = reads(replace(command, m=(1, 1), window=(1, 1), lookup=Lookup.NONE), config)
    steps = alone - 1 if command.b_constant or command.b_broadcast else alone // 2
    runs, window = math.prod(command.m), math.prod(command.window)
    a_reads = 0 if command.a_constant else runs * window * steps
    b_reads = 0 if command.b_constant else runs * (alone - steps)
    table_reads = command.lookup.bytes // TABLE_WORD_BYTES
    rows, n = command.m[0], command.n
    if command.masked:
        elements = sum(min(max(row + command.diagonal + 1, 0), n) for row in range(rows))
    else:
        elements = rows * n
    return Usage(
        sram_bytes_read=a_reads * width(command.a_type)
        + b_reads * width(command.b_type)
        + table_reads * config.bus_bytes,
        sram_bytes_written=runs * (1 if command.across else steps) * width(command.y_type),
        vector_elements=elements * command.m[1] * window,
        vector_cycles=issue_cycles(command, config),
    )
