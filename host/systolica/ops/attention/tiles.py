"""Where attention keeps things on chip, so that neither engine waits for the other's banks."""

import itertools
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ...compiler.builder import ProgramBuilder
from ...errors import CapacityError
from ...runtime.calls import Calls
from ...runtime.memory.views import Buffer, Tile
from .blocking import SIDES, Blocking, blockings
from .problem import Problem

__all__ = ["Side", "Slots", "Tiles", "fitting"]


class Side(NamedTuple):
    """The tiles of one side, with a row for each of its queries."""

    scores: Tile
    mixed: Tile
    """The running sums of weighted values."""
    weights: Tile
    top: Tile
    """The running maximum."""
    total: Tile
    """The running sum of weights."""
    fade: Tile
    spare: Tile


class Slots:
    """Keeps the latest blocks of an operand on chip."""

    def __init__(self, stream: Calls, tiles: Tile) -> None:
        self._stream, self._tiles = stream, tiles
        self._turns = itertools.cycle(range(tiles.shape[0]))
        self._held: dict[Hashable, int] = {}

    def get(self, name: Hashable, block: Buffer) -> Tile:
        """The matrix `block`, which replaces the oldest unless one of that name is there."""
        if missing := name not in self._held:
            slot = next(self._turns)
            self._held = {old: at for old, at in self._held.items() if at != slot} | {name: slot}
        tile = self._tiles[self._held[name], : block.shape[0], : block.shape[1]]
        if missing:
            self._stream.load(tile, block)
        return tile


class Tiles:
    """One core's tiles. `held` gets them, so that they can be freed if not all fit.

    With `apart`, each side has half of the accumulator's banks and a quarter of the scratchpad's.
    Another quarter holds queries and results, and the last holds keys and values.
    """

    def __init__(
        self,
        core: ProgramBuilder,
        held: ExitStack,
        problem: Problem,
        blocking: Blocking,
        *,
        apart: bool,
    ) -> None:
        config, (rows, keys, slots) = core.config, blocking
        dim, value_dim = problem.dim, problem.value_dim

        def banks(count: int, part: int, parts: int) -> range | None:
            first = part * count // parts
            return range(first, max((part + 1) * count // parts, first + 1)) if apart else None

        def scratch(quarter: int, *shape: int, dtype: DTypeLike = np.int8) -> Tile:
            # Of two banks, the second is left to keys and values.
            count = len(config.scratchpad.banks)
            place = banks(count, quarter if count > 2 or quarter == 3 else 0, 4)
            return held.enter_context(core.scratchpad(shape, dtype, place))

        def side(number: int) -> Side:
            half = banks(len(config.accumulator.banks), number, SIDES)
            sums = (
                held.enter_context(core.accumulator((rows, n), half)) for n in (keys, value_dim)
            )
            weights = scratch(number, rows, keys, dtype=np.uint8)
            scores, mixed = sums
            numbers = scratch(number, 4, rows, 1, dtype=np.int32)
            return Side(scores, mixed, weights, *(numbers[index] for index in range(4)))

        self.sides = [side(number) for number in range(SIDES)]
        self.exps = [scratch(n, LOOKUP_ENTRIES, dtype=np.uint8) for n in range(SIDES)]
        fading = range(SIDES if keys < problem.keys else 0)
        self.fades = [scratch(n, LOOKUP_ENTRIES, dtype=np.int32) for n in fading]
        bands = min(slots, 2), SIDES * rows
        self.queries = scratch(2, *bands, dim)
        self.results = scratch(2, *bands, value_dim)
        # Without a transposer, a load lays each key down a column.
        columns = scratch(3, slots, *((keys, dim) if config.transposer else (dim, keys)))
        self.keys = columns.transpose(0, 2, 1) if config.transposer else columns
        self.values = scratch(3, slots, keys, value_dim)


def fitting(
    cores: Sequence[ProgramBuilder], problem: Problem, key_block: int | None = None
) -> tuple[Blocking, list[Tiles]]:
    """The best blocking for which every core has room, and their tiles."""
    ranked = blockings(problem, cores[0].config, key_block)
    for apart, blocking in itertools.product((True, False), ranked):
        with suppress(CapacityError), ExitStack() as attempt:
            tiles = [Tiles(core, attempt, problem, blocking, apart=apart) for core in cores]
            attempt.pop_all()
            return blocking, tiles
    advice = f"lower key_block from {key_block}" if (key_block or 1) > 1 else "free some tiles"
    raise CapacityError(
        f"there is no room on chip for attention's tables, two queries of dim {problem.dim:,} and "
        f"their sums of dim {problem.value_dim:,}: {advice}, or use larger memories"
    )
