"""What the nodes around a product mean for its schedule."""

from typing import Any, NamedTuple

import numpy as np

__all__ = ["ALONE", "Neighbours"]

_LEAST_BANDS = 3
"""A band of a convolution also reads the next one, so with fewer it waits for all of its input."""

_HANDOVER_CYCLES = 80
"""About as long as a last block takes to drain from the array and to be stored on chip."""

_PREFETCH_CYCLES = 256
"""About as long as the last commands of the node before keep the array busy."""


class Neighbours(NamedTuple):
    """By default a product runs on its own, from main memory to main memory."""

    a_on_chip: bool = False
    """All of A is in the scratchpad already, with its padding."""
    c_on_chip: bool = False
    """The result goes to the scratchpad."""
    dense: bool = True
    """No border or gap parts the rows of A or of the result, so their axes can be fused."""
    follows: bool = False
    """Its first weights load while the node before is still running."""
    precedes: bool = False
    """The node after starts on its first rows while it stores its last."""
    pixels_adjoin: bool = True
    """No gap parts the pixels in a row of A or of the result, so they can be packed."""

    def hidden(self, head: Any, tail: Any, row_blocks: Any, bands: Any) -> Any:
        """The cycles before its first product and after its last that overlap other nodes.

        Its first weights load early, but it waits for the node before to end unless its first block
        needs only some rows of A. Likewise the next node waits unless this one completes its result
        in `bands` of whole rows. Each argument may be an array.
        """
        waiting = np.where(row_blocks < _LEAST_BANDS, _HANDOVER_CYCLES, 0)
        early = np.minimum(head, _PREFETCH_CYCLES) - waiting if self.follows else 0
        return early + (np.where(bands < _LEAST_BANDS, 0, tail) if self.precedes else 0)

    @property
    def overlapped(self) -> bool:
        """Whether it runs beside another node."""
        return self.follows or self.precedes


ALONE = Neighbours()
