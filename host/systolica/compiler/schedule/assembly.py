"""An operand that lies on chip as one tile, although it is loaded block by block.

A cut through unaligned rows falls within a bus beat of each, which both neighbours would load. With
`whole_beats`, the block before the cut keeps all of that beat. The block after it then starts a
beat less one byte later: that byte always lies in the first beat that is still missing.
"""

import math
from typing import NamedTuple

from .nest import Block

__all__ = ["Assembly"]


class Assembly(NamedTuple):
    """Sizes are in elements, which are bytes wherever there is a `margin`."""

    axis: str
    """Along which its rows run."""
    shape: tuple[int, ...]
    pitch: int
    margin: int
    """The beat before and after each row into which loads spill, or 0 if they do not."""

    @property
    def elements(self) -> int:
        """The room that it takes."""
        return self.margin + math.prod(self.shape[:-1]) * self.pitch

    def missing(self, block: Block) -> Block | None:
        """What to load for a block, once those before it along the rows have been loaded."""
        indices, length, beat = block[self.axis], self.shape[-1], self.margin
        if not beat:
            return block
        # A rest of less than a beat comes with the block before it.
        if indices.start and length - indices.start < beat:
            return None
        stop = length if length - indices.stop < beat else indices.stop
        start = indices.start + beat - 1 if indices.start else 0
        # A block that ends before that byte loads it all the same. The beat of an earlier one
        # could reach back into the block before, and so wait for the product that reads it.
        return block | {self.axis: range(start, max(stop, start + 1))}

    def spills(self, loaded: Block) -> bool:
        """Whether the load of what was `missing` must keep its whole beats."""
        return bool(self.margin) and len(loaded[self.axis]) < self.shape[-1]

    def unspilled(self, loaded: Block) -> Block:
        """What to load instead, from a view whose beats hold other bytes than its rows'."""
        indices = loaded[self.axis]
        return loaded | {self.axis: range(max(indices.start - self.margin + 1, 0), indices.stop)}
