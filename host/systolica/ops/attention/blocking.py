"""Cutting attention into steps, and sharing them between cores."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import COMMAND_BYTES, LOOKUP_ENTRIES
from systolica_hw.spec.vector import TABLE_WORD_BYTES, latency_cycles

from ...compiler.cost.dataflows import dataflow
from .problem import Problem

__all__ = ["SIDES", "Band", "Bands", "Blocking", "Step", "blockings", "steps"]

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


class Step(NamedTuple):
    """One side's queries against one block of keys, or as much of it as they see."""

    band: Band
    side: int
    queries: range
    keys: range
    last: bool
    """These queries see no further keys."""


class Bands:
    """Every head's bands, by number. Only one head's are listed, as there may be millions."""

    def __init__(self, problem: Problem, blocking: Blocking) -> None:
        self._cuts = _cut(range(problem.queries), SIDES * blocking.queries)
        scores = (len(queries) * problem.seen(queries[-1]) for queries in self._cuts)
        self._scores_before = list(itertools.accumulate(scores, initial=0))
        self.per_head = len(self._cuts)
        self._numbers = range(problem.heads * self.per_head)

    def __getitem__(self, number: int) -> Band:
        head, cut = divmod(number, self.per_head)
        return Band(head, self._cuts[cut])

    def work(self, numbers: range) -> int:
        """The scores that consecutive bands take."""
        return self._before(numbers.stop) - self._before(numbers.start)

    def shares(self, cores: int) -> list[range]:
        """Consecutive bands of about equal work, for each core that gets any."""
        whole = self.work(self._numbers)

        def core_of(number: int) -> int:
            """That into whose share of the work the middle of a band falls."""
            return (self._before(number) + self._before(number + 1)) * cores // (2 * whole)

        edges = [bisect.bisect_left(self._numbers, n, key=core_of) for n in range(cores + 1)]
        return list(filter(None, itertools.starmap(range, itertools.pairwise(edges))))

    def _before(self, number: int) -> int:
        head, cut = divmod(number, self.per_head)
        return head * self._scores_before[-1] + self._scores_before[cut]


def steps(
    problem: Problem, blocking: Blocking, config: Config, bands: Iterable[Band]
) -> Iterator[Step | None]:
    """A step for each side in turn, or `None` where that side has nothing to do."""
    for band in bands:
        parts = _sides(band.queries, blocking, config)
        for start in range(0, problem.seen(band.queries[-1]), blocking.keys):
            for side, queries in enumerate(parts):
                seen = problem.seen(queries[-1]) if queries else 0
                keys = range(start, min(start + blocking.keys, seen))
                yield Step(band, side, queries, keys, keys.stop == seen) if keys else None


def blockings(problem: Problem, config: Config, key_block: int | None = None) -> list[Blocking]:
    """Those that an empty accumulator has room for, the fastest first by a rough count."""
    unit, room = max(config.rows, config.cols), config.accumulator.rows // SIDES
    most = range(1, min(problem.queries, _MAX_QUERIES) + 1)
    queries = {_even(problem.queries, SIDES * size, SIDES) // SIDES for size in most}
    queries |= {*most[config.rows - 1 :: config.rows], min(most[-1], config.rows)}
    longest = {_even(problem.keys, unit << power, unit) for power in range(17)}
    keys = {min(size, problem.keys) for size in (*longest, *(unit >> n for n in range(7))) if size}
    found = [
        Blocking(m, n, slots)
        for m, n in itertools.product(sorted(queries), [key_block] if key_block else sorted(keys))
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


def _cycles(problem: Problem, blocking: Blocking, config: Config) -> float:
    """Of the busiest core, with no mask. Commands and traffic cost a little even when hidden."""
    array, lanes = dataflow(config).least_cycles, min(config.vector_group, config.cols)
    dim, value_dim, keys = problem.dim, problem.value_dim, blocking.keys
    blocks = ceil_div(problem.keys, keys)
    commands, table_bytes = (7, 1) if blocks == 1 else (12, 5)
    fixed = table_bytes * LOOKUP_ENTRIES // TABLE_WORD_BYTES + commands * latency_cycles(config) / 2
    reloaded = keys * (dim + value_dim) if blocking.slots < blocks else 0
    beats = reloaded * config.cores / config.bus_bytes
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
    bands = problem.heads * ceil_div(problem.queries, SIDES * blocking.queries)
    return problem.heads * head * ceil_div(bands, config.cores) / bands
