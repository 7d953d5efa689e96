"""How a projection is cut: into chunks of sums, each of which takes some blocks of weights."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import COMMAND_BYTES

from ...compiler.cost.dataflows import dataflow

__all__ = ["SLOTS", "Blocking", "FreeSpace", "Sizes", "best_blocking"]

SLOTS = 3
"""The blocks of weights on chip. With two, the bus would rest while the array changes over."""

_CHUNK_BLOCKS = 24
"""The last chunk's epilogue overlaps nothing, so a chunk has about this many blocks at most."""
_CHUNK_CYCLES = 100
"""Roughly what fetching a chunk's commands takes."""


class Sizes(NamedTuple):
    """Those of one core's share."""

    tokens: int
    digits: int
    terms: int
    halves: int
    columns: int
    spares: int
    """The further tiles of sums that the epilogue needs."""
    constants: int
    """The int32 that it needs for each row of weights."""


class FreeSpace(NamedTuple):
    """What is free on chip."""

    sum_rows: int
    """In each half of the accumulator."""
    weight_bytes: int
    digit_bytes: int
    result_bytes: int | None
    """For both chunks of an int8 result."""


class Blocking(NamedTuple):
    """The sizes of a chunk, and of a block."""

    tokens: int
    width: int
    columns: int
    terms: int
    held_terms: int
    """Those of the digits in a slot: all, or else a block's, which are loaded for every chunk."""
    digit_slots: int


def best_blocking(sizes: Sizes, free: FreeSpace, config: Config) -> Blocking | None:
    """The fastest by a rough count, if any fits."""

    def cycles(blocking: Blocking) -> float:
        bands, rows = ceil_div(sizes.tokens, blocking.tokens), blocking.tokens * sizes.digits
        chunks, columns = ceil_div(sizes.columns, blocking.width), sizes.halves * sizes.columns
        array = dataflow(config).least_cycles(max(rows, config.rows), columns, sizes.terms)
        loads = 1 if blocking.held_terms == sizes.terms else chunks
        beats = config.cores * (columns + loads * rows) * sizes.terms / config.bus_bytes
        first = rows * blocking.held_terms / config.bus_bytes
        return first + bands * (max(array, beats) + beats / 32 + chunks * _CHUNK_CYCLES)

    return min(_blockings(sizes, free, config), key=cycles, default=None)


def _blockings(sizes: Sizes, free: FreeSpace, config: Config) -> Iterator[Blocking]:
    cols, terms = config.cols, sizes.terms
    # The array lags the bus by one block, and the two commands of every block take the bus too.
    # Their sum is least at the geometric mean. With many tokens, the bus has time to spare.
    weights = sizes.halves * sizes.columns * terms
    best = math.isqrt(2 * COMMAND_BYTES * weights) * ceil_div(sizes.tokens, config.rows) * 3 // 2
    slot = min(free.weight_bytes // SLOTS, max(best, 4 * config.rows * cols))
    widest = round_up(ceil_div(_CHUNK_BLOCKS * slot, sizes.halves * terms), cols)
    counts = {ceil_div(sizes.tokens, 1 << power) for power in range(sizes.tokens.bit_length() + 1)}
    for tokens in sorted(counts, reverse=True):
        sums = tokens * (sizes.digits * sizes.halves + sizes.spares)
        most = min(free.sum_rows // (sums + sizes.halves * sizes.constants) * cols, widest)
        if free.result_bytes is not None:
            most = min(most, free.result_bytes // (2 * tokens))
        if most < cols or slot < cols:
            continue
        width = _even(sizes.columns, most, cols)
        slots, rows = 1 if tokens == sizes.tokens else SLOTS, tokens * sizes.digits
        if slots * rows * terms <= free.digit_bytes:
            depth = _even(terms, slot // cols, config.rows)
            yield Blocking(tokens, width, _even(width, slot // depth, cols), depth, terms, slots)
        elif (deepest := min(slot // width, free.digit_bytes // (SLOTS * rows))) > 0:
            depth = _even(terms, deepest, config.rows)
            yield Blocking(tokens, width, width, depth, depth, SLOTS)


def _even(total: int, most: int, unit: int) -> int:
    """A size of at most `most` for nearly equal parts: a multiple of `unit`, if that can be."""
    unit = unit if most >= unit else 1
    return min(round_up(ceil_div(total, ceil_div(total, most - most % unit)), unit), total)
