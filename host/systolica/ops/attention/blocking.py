"""Cutting attention into steps, and sharing them between cores."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import COMMAND_BYTES, LOOKUP_ENTRIES
from systolica_hw.spec.vector import TABLE_WORD_BYTES, latency_cycles

from ...compiler.cost.dataflows import dataflow
from .problem import Problem

__all__ = [
    "BYTE_BLOCK",
    "BYTE_KEYS",
    "Band",
    "Bands",
    "Blocking",
    "Form",
    "Step",
    "blockings",
    "steps",
]

BYTE_BLOCK, BYTE_KEYS = 32, range(129, 4097)
"""The keys in a block, and those in all, with which 8-bit weights keep the error near 4%.

Among fewer keys, the block of a dominant one is too large a part. With more, int32 leaves a block's
reference too little room below the best score.
"""

_MAX_QUERIES = 256
_LONGEST_LOAD = 1 << 16
"""The bytes in a run of one command."""
_USUAL_KEYS = 128
"""Where the number of keys is a parameter, blocks are chosen for so many as well as for all."""


class Form(NamedTuple):
    """What decides attention's blocks, besides its sizes. What is `None` is yet to be chosen."""

    weight_bits: int | None = None
    key_block: int | None = None
    query_bytes: int = 1
    wide_result: bool = False
    varying: bool = False
    """The number of keys is a parameter."""

    def score_rows(self, queries: int, config: Config) -> int:
        """The rows of scores for each of some queries.

        Where the array waits for the keys anyway, both bytes of a query meet them in one product.
        """
        return self.query_bytes if self.query_bytes * queries <= config.rows else 1


class Blocking(NamedTuple):
    """The size of a step."""

    heads: int
    """Of one group."""
    queries: int
    keys: int
    slots: int
    """The blocks of k, and of v, that are on chip at once."""
    weight_bytes: int


class Band(NamedTuple):
    """Queries that are loaded and stored together, and go through the keys side by side."""

    heads: range
    queries: range


class Step(NamedTuple):
    """One block of keys, against those queries of a band that see any of it."""

    band: Band
    queries: range
    keys: range
    last: bool
    """The band sees no further keys."""


class Bands:
    """All bands, by number. Only those of the first heads are listed, as there may be millions."""

    def __init__(self, problem: Problem, blocking: Blocking) -> None:
        queries, self._heads = range(problem.queries), blocking.heads
        self._cuts = [queries[n : n + blocking.queries] for n in queries[:: blocking.queries]]
        scores = (len(queries) * problem.seen(queries[-1]) for queries in self._cuts)
        self._scores_before = list(itertools.accumulate(scores, initial=0))
        self.per_head = len(self._cuts)
        self._numbers = range(problem.heads // blocking.heads * self.per_head)

    def __getitem__(self, number: int) -> Band:
        head, cut = divmod(number, self.per_head)
        return Band(range(head * self._heads, (head + 1) * self._heads), self._cuts[cut])

    def work(self, numbers: range) -> int:
        """The scores that consecutive bands take in each of their heads."""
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


def steps(problem: Problem, keys: int, bands: Iterable[Band], *, varying: bool) -> Iterator[Step]:
    """Those of some bands. If the keys are `varying`, a band's second stands for all later ones."""
    for band in bands:
        seen = problem.seen(band.queries[-1])
        if varying:
            yield Step(band, band.queries, range(keys), last=seen <= keys)
            if seen > keys:
                yield Step(band, band.queries, range(keys, 2 * keys), last=True)
            continue
        for start in range(0, seen, keys):
            blind = max(start + 1 - problem.seen(band.queries[0]), 0)
            stop = min(start + keys, seen)
            yield Step(band, band.queries[blind:], range(start, stop), last=stop == seen)


def blockings(problem: Problem, config: Config, form: Form) -> list[Blocking]:
    """Those that an empty accumulator has room for, the fastest first by a rough count."""
    unit, most = max(config.rows, config.cols), min(problem.queries, _MAX_QUERIES)
    sizes = {_even(problem.queries, size, 1) for size in range(1, most + 1)}
    sizes |= {*range(config.rows, most + 1, config.rows)}
    bands = [(1, size) for size in sorted(sizes)]
    together = range(2, min(problem.group, _MAX_QUERIES // problem.queries) + 1)
    bands += [(heads, problem.queries) for heads in together if not problem.group % heads]
    longest = {_even(problem.keys, unit << power, unit) for power in range(17)}
    lengths = {min(n, problem.keys) for n in (*longest, *(unit >> n for n in range(7))) if n}
    if form.varying:
        dim = max(problem.dim, problem.value_dim)
        lengths = {n for n in lengths if n * dim <= _LONGEST_LOAD}
    options = {2: sorted(lengths), 1: sorted({min(n, BYTE_BLOCK) for n in lengths})}
    if form.weight_bits:
        size = form.weight_bits // 8
        options = {size: [form.key_block] if form.key_block else options[size]}
    elif problem.keys not in BYTE_KEYS or form.varying:
        del options[1]
    value_rows = ceil_div(problem.value_dim, config.cols)
    found = [
        Blocking(heads, m, n, slots, size)
        for size, keys in options.items()
        for (heads, m), n in itertools.product(bands, keys)
        if form.score_rows(heads * m, config) * ceil_div(n, config.cols) + size * value_rows
        <= config.accumulator.rows // (heads * m)
        for slots in sorted({2 if form.varying else ceil_div(problem.keys, n), 2, 1}, reverse=True)
    ]

    def price(blocking: Blocking) -> float:
        cycles = _cycles(problem, blocking, config, form)
        if not form.varying or problem.keys <= _USUAL_KEYS:
            return cycles
        usual = replace(problem, keys=_USUAL_KEYS)
        short = blocking._replace(keys=min(blocking.keys, _USUAL_KEYS))
        return cycles / problem.keys + _cycles(usual, short, config, form) / _USUAL_KEYS

    return sorted(found, key=price)


def _even(total: int, most: int, unit: int) -> int:
    """The least multiple of `unit` that cuts `total` into as few parts as `most` does."""
    return ceil_div(total, ceil_div(total, most) * unit) * unit


def _cycles(problem: Problem, blocking: Blocking, config: Config, form: Form) -> float:
    """Of the busiest core, with no mask. Commands and traffic cost a little even when hidden."""
    array, lanes = dataflow(config).least_cycles, min(config.vector_group, config.cols)
    dim, value_dim = problem.dim, problem.value_dim
    keys, size = blocking.keys, blocking.weight_bytes
    blocks = ceil_div(problem.keys, keys)
    # A query's passes over its scores and its sums, each with a read of the query's own factor.
    passes = (1 + 2 * size) * ceil_div(keys, lanes) + size * (ceil_div(value_dim, lanes) + 2) + 3
    commands, table_bytes = (9 + size, size) if blocks == 1 else (11 + size, 4 + size)
    fixed = table_bytes * LOOKUP_ENTRIES // TABLE_WORD_BYTES + commands * latency_cycles(config) / 3
    reloaded = keys * (dim + value_dim) if blocking.slots < blocks or form.varying else 0
    beats = reloaded * config.cores / config.bus_bytes
    fetching = commands * COMMAND_BYTES / config.bus_bytes

    def band(queries: int) -> float:
        rows = blocking.heads * queries
        products = form.query_bytes // form.score_rows(rows, config)
        matrix = products * array(max(rows, config.rows), keys, dim)
        matrix += array(max(size * rows, config.rows), value_dim, keys)
        vector = rows * passes + fixed
        busy = matrix + vector if form.varying else max(matrix, vector)
        overlapped = max(busy, beats) if blocking.slots > 1 else busy + beats
        return blocks * (overlapped + beats / 16 + 2 * fetching)

    full, rest = divmod(problem.queries, blocking.queries)
    heads = problem.heads // blocking.heads
    head = full * band(blocking.queries) + (band(rest) if rest else 0)
    bands = heads * ceil_div(problem.queries, blocking.queries)
    return heads * head * ceil_div(bands, config.cores) / bands
