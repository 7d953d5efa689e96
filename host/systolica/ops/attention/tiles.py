"""Where attention keeps things on chip, so that neither engine waits for the other's banks."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ...compiler.builder import ProgramBuilder
from ...errors import CapacityError
from ...runtime.memory.views import Tile
from .blocking import Blocking, Form, blockings
from .problem import Problem

__all__ = ["LEAST_VARYING", "Rows", "Tiles", "fitting"]

LEAST_VARYING = 3
"""Commands for one key have another form, and patches are found from two lengths above that."""


class Rows(NamedTuple):
    """Tiles that end in the axes of a band's heads, its queries, and a row for each."""

    scores: Tile
    products: Tile
    """The scores, and along a first axis those of the queries' second bytes, if they are apart."""
    weights: Tile
    """This and the next three have a first axis for the bytes of a weight."""
    mixed: Tile
    """The running sums of weighted values."""
    total: Tile
    """The running sum of weights."""
    added: Tile
    """One block's part of that."""
    top: Tile
    """A block's best score, in points of the grid."""
    best: Tile
    """The best of those so far."""
    reference: Tile
    """The score that the sums and the total are relative to."""
    next_reference: Tile
    fade: Tile


class Tiles:
    """One core's tiles. `held` gets them, so that they can be freed if not all fit.

    With `apart`, the scores and the sums each have half of the accumulator's banks. A quarter of
    the scratchpad's holds numbers and tables, one weights, one queries and results, and the last
    keys and values.
    """

    def __init__(
        self,
        core: ProgramBuilder,
        held: ExitStack,
        problem: Problem,
        blocking: Blocking,
        form: Form,
        *,
        apart: bool,
    ) -> None:
        config, (heads, queries, keys, slots, size) = core.config, blocking
        dim, value_dim, band = problem.dim, problem.value_dim, (heads, queries)
        keys = max(keys, LEAST_VARYING) if form.varying else keys

        def banks(count: int, part: int, parts: int) -> range | None:
            first = part * count // parts
            return range(first, max((part + 1) * count // parts, first + 1)) if apart else None

        def scratch(quarter: int, *shape: int, dtype: DTypeLike = np.int8) -> Tile:
            place = banks(len(config.scratchpad.banks), quarter, 4)
            return held.enter_context(core.scratchpad(shape, dtype, place))

        def sums(half: int, *shape: int) -> Tile:
            place = banks(len(config.accumulator.banks), half, 2)
            return held.enter_context(core.accumulator(shape, place))

        products = sums(0, form.score_rows(heads * queries, config), *band, keys)
        mixed = sums(1, size, *band, value_dim)
        weights = scratch(1, min(slots, 2), size, *band, keys, dtype=np.uint8)
        totals = [scratch(0, size, *band, 1, dtype=np.int32) for _ in range(2)]
        numbers = [scratch(0, *band, 1, dtype=np.int32) for _ in range(5)]
        self.rows = [
            Rows(products[0], products, weights[n], mixed, *totals, *numbers)
            for n in range(weights.shape[0])
        ]
        """Steps take turns in these, which differ only in their weights."""
        self.exps = scratch(0, size, LOOKUP_ENTRIES, dtype=np.uint8)
        fading = blocking.keys < problem.keys
        self.fades = scratch(0, LOOKUP_ENTRIES, dtype=np.int32) if fading else None
        self.queries = scratch(2, min(slots, 2), form.query_bytes, *band, dim)
        self.results = None if form.wide_result else scratch(2, min(slots, 2), *band, value_dim)
        # Without a transposer, a load lays each key down a column.
        columns = scratch(3, slots, *((keys, dim) if config.transposer else (dim, keys)))
        self.keys = columns if config.transposer else columns.transpose(0, 2, 1)
        self.values = scratch(3, slots, keys, value_dim)


def fitting(
    cores: Sequence[ProgramBuilder], problem: Problem, form: Form
) -> tuple[Blocking, list[Tiles]]:
    """The best blocking for which every core has room, and their tiles."""
    ranked = blockings(problem, cores[0].config, form)
    for apart, blocking in itertools.product((True, False), ranked):
        with suppress(CapacityError), ExitStack() as attempt:
            tiles = [Tiles(core, attempt, problem, blocking, form, apart=apart) for core in cores]
            attempt.pop_all()
            return blocking, tiles
    block = form.key_block or 1
    advice = f"lower key_block from {block}" if block > 1 else "free some tiles"
    raise CapacityError(
        f"there is no room on chip for attention's tables, a query of dim {problem.dim:,} and "
        f"its sums of dim {problem.value_dim:,}: {advice}, or use larger memories"
    )
