"""Working through wide rows in blocks of tokens."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Space

from ...compiler.builder import ProgramBuilder
from ...compiler.staging import no_room, sum_bytes
from ...ir import Shape
from ...runtime.memory.views import Tile

__all__ = ["Blocks", "cut_banks"]

_SPARE_ROWS = 16
"""Those of the scratchpad that tiles may lose to their alignment."""


class Blocks:
    """Tiles for as many tokens at a time as there is room for, in two slots if that is not all.

    Each token has int32 `rows`, beside which lie `constants`. The vector engine is fastest on the
    accumulator, so only what does not fit there goes to the scratchpad. `staged` is the bytes that
    each token takes in the scratchpad anyway.

    Loads and stores go before the vector engine at a bank, so each slot has half of the
    accumulator's banks, if it fits there.
    """

    def __init__(
        self,
        core: ProgramBuilder,
        tokens: int,
        rows: Sequence[Shape],
        constants: Sequence[Shape] = (),
        staged: int = 0,
    ) -> None:
        self._core, self._tokens = core, tokens
        scratch = core.available(Space.SCRATCHPAD) - _SPARE_ROWS * core.config.scratchpad.row_bytes
        each, once = (sum(sum_bytes(core, shape) for shape in of) for of in (rows, constants))
        count = min((core.available(Space.ACCUMULATOR) - once) // each, scratch // max(staged, 1))
        self._in_accumulator = count > 0
        if not self._in_accumulator:
            each, once = (4 * sum(map(math.prod, of)) for of in (rows, constants))
            count = (scratch - once) // (each + staged)
        if count < 1:
            raise no_room(f"the {each + once + staged:,} bytes that one token takes")
        slots = 2 if 1 < count < tokens else 1
        banks: Sequence[range | None] = [None] * slots
        most = count // slots
        if slots == 2 and self._in_accumulator:
            halves = cut_banks(len(core.config.accumulator.banks), 1, 1)
            free = min(core.available(Space.ACCUMULATOR, half) for half in halves)
            if free - once >= each:
                banks, most = halves, min(most, (free - once) // each)
        self._size = ceil_div(tokens, ceil_div(tokens, most))
        self.constants = [self._wide(shape, banks[0]) for shape in constants]
        self._slots = [[self._wide((self._size, *shape), bank) for shape in rows] for bank in banks]

    def stage(self, shape: Shape, dtype: Any) -> None:
        """Give each token a further tile, in the scratchpad."""
        staged = self._core.scratchpad((len(self._slots), self._size, *shape), dtype)
        for number, tiles in enumerate(self._slots):
            tiles.append(staged[number])

    def loaded(self, load: Callable[..., None]) -> Iterator[tuple[slice, list[Tile]]]:
        """Each block's tokens and tiles. `load` is given the same, a block early if that fits."""
        ahead: list[tuple[slice, list[Tile]]] = []
        starts = range(0, self._tokens, self._size)
        for start, slot in zip(starts, itertools.cycle(self._slots)):
            count = min(self._size, self._tokens - start)
            tiles = [tile[:count] for tile in slot]
            load(tokens := slice(start, start + count), *tiles)
            ahead.append((tokens, tiles))
            if len(ahead) == len(self._slots):
                yield ahead.pop(0)
        yield from ahead

    def _wide(self, shape: Shape, bank: range | None) -> Tile:
        if self._in_accumulator:
            return self._core.accumulator(shape, bank)
        return self._core.scratchpad(shape, np.int32)


def cut_banks(banks: int, *shares: int) -> list[range | None]:
    """Consecutive banks in some proportions, or `None` for each if there are too few."""
    if banks < sum(shares):
        return [None] * len(shares)
    edges = [banks * n // sum(shares) for n in itertools.accumulate(shares, initial=0)]
    return list(itertools.starmap(range, itertools.pairwise(edges)))
