"""Cutting attention into steps, and sharing them between cores."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import COMMAND_BYTES, LOOKUP_ENTRIES
from systolica_hw.spec.vector import TABLE_WORD_BYTES, latency_cycles

from ...compiler.prediction.dataflows import dataflow
from .problem import Attention

__all__ = ["SIDES", "Band", "Blocking", "Step", "blockings", "shares", "steps"]

SIDES = 2
"""The array works for one side while the vector engine works for the other."""

_MAX_QUERIES = 256


class Blocking(NamedTuple):
    """The size of a step."""

    queries: int
    keys: int
    slots: int
    """The blocks of k, and of v, that are on chip at once."""


class Band(NamedTuple):
    """Queries that are loaded and stored together, and go through the keys side by side."""

    head: int
    queries: range

    def work(self, problem: Attention) -> int:
        """The scores that it takes."""
        return len(self.queries) * problem.seen(self.queries[-1])


class Step(NamedTuple):
    """One side's queries against one block of keys, or as much of it as they see."""

    band: Band
    side: int
    queries: range
    keys: range
    last: bool
    """These queries see no further keys."""


def shares(problem: Attention, blocking: Blocking, cores: int) -> list[list[Band]]:
    """Consecutive bands for each core, of about equal work."""
    cuts = _cut(range(problem.queries), SIDES * blocking.queries)
    bands = [Band(*place) for place in itertools.product(range(problem.heads), cuts)]
    works = [band.work(problem) for band in bands]
    found: list[list[Band]] = [[] for _ in range(cores)]
    whole = sum(works)
    for band, work, end in zip(bands, works, itertools.accumulate(works), strict=True):
        found[(2 * end - work) * cores // (2 * whole)].append(band)
    return list(filter(None, found))


def steps(
    problem: Attention, blocking: Blocking, config: Config, bands: Iterable[Band]
) -> Iterator[Step | None]:
    """A step for each side in turn, or `None` where that side has nothing to do."""
    for band in bands:
        parts = _sides(band.queries, blocking, config)
        for start in range(0, problem.seen(band.queries[-1]), blocking.keys):
            for side, queries in enumerate(parts):
                seen = problem.seen(queries[-1]) if queries else 0
                keys = range(start, min(start + blocking.keys, seen))
                yield Step(band, side, queries, keys, keys.stop == seen) if keys else None


def blockings(problem: Attention, config: Config) -> list[Blocking]:
    """Those that an empty accumulator has room for, the fastest first by a rough count."""
    unit, room = max(config.rows, config.cols), config.accumulator.rows // SIDES
    most = range(1, min(problem.queries, _MAX_QUERIES) + 1)
    queries = {_even(problem.queries, SIDES * size, SIDES) // SIDES for size in most}
    queries |= {*most[config.rows - 1 :: config.rows], min(most[-1], config.rows)}
    longest = {_even(problem.keys, unit << power, unit) for power in range(17)}
    keys = {min(size, problem.keys) for size in (*longest, *(unit >> n for n in range(7))) if size}
    found = [
        Blocking(m, n, slots)
        for m, n in itertools.product(sorted(queries), sorted(keys))
        if m * (ceil_div(n, config.cols) + ceil_div(problem.value_dim, config.cols)) <= room
        for slots in sorted({ceil_div(problem.keys, n), 2, 1}, reverse=True)
    ]
    return sorted(found, key=lambda blocking: _cycles(problem, blocking, config))


def _cut(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _even(total: int, most: int, unit: int) -> int:
    """The least multiple of `unit` that cuts `total` into as few parts as `most` does."""
    return ceil_div(total, ceil_div(total, most) * unit) * unit


def _sides(queries: range, blocking: Blocking, config: Config) -> tuple[range, range]:
    """Halves, unless the array would take as long for each as for all."""
    few = len(queries) <= min(blocking.queries, config.rows)
    middle = len(queries) if few else ceil_div(len(queries), SIDES)
    return queries[:middle], queries[middle:]


def _cycles(problem: Attention, blocking: Blocking, config: Config) -> float:
    """Of the busiest core, with no mask. Commands and traffic cost a little even when hidden."""
    array, lanes = dataflow(config).least_cycles, min(config.vector_group, config.cols)
    dim, value_dim, keys = problem.dim, problem.value_dim, blocking.keys
    blocks = ceil_div(problem.keys, keys)
    commands, table_bytes = (7, 1) if blocks == 1 else (12, 5)
    fixed = table_bytes * LOOKUP_ENTRIES // TABLE_WORD_BYTES + commands * latency_cycles(config) / 2
    beats = keys * (dim + value_dim) * config.cores / config.bus_bytes * (blocking.slots < blocks)
    fetching = commands * COMMAND_BYTES / config.bus_bytes

    def band(count: int) -> float:
        sizes = [len(part) for part in _sides(range(count), blocking, config) if part]
        padded = (max(size, config.rows) for size in sizes)
        matrix = sum(array(m, keys, dim) + array(m, value_dim, keys) for m in padded)
        vector = (
            count * (3 * ceil_div(keys, lanes) + ceil_div(value_dim, lanes) + 4)
            + len(sizes) * fixed
        )
        busy = max(matrix, vector) if len(sizes) == SIDES else matrix + vector
        overlapped = max(busy, beats) if blocking.slots > 1 else busy + beats
        return blocks * (overlapped + beats / 16 + 2 * len(sizes) * fetching)

    full, rest = divmod(problem.queries, SIDES * blocking.queries)
    head = full * band(SIDES * blocking.queries) + (band(rest) if rest else 0)
    bands = problem.heads * (full + bool(rest))
    return problem.heads * head * ceil_div(bands, config.cores) / bands
