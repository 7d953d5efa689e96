"""Working through views block by block, whether they are on chip or in main memory."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Space

from ..errors import CapacityError
from ..runtime.core import Core
from ..runtime.memory.views import Buffer, Tile
from ..runtime.sketch import Sketch

__all__ = ["Index", "Stage", "blocks", "fitted", "sum_bytes"]

Index = tuple[slice, ...]

_Axis = TypeVar("_Axis")


def fitted(
    sizes: Mapping[_Axis, int],
    cuts: Iterable[tuple[_Axis, int]],
    fits: Callable[[dict[_Axis, int]], bool],
) -> dict[_Axis, int]:
    """A block that `fits`, from halving each axis of `cuts` in turn, in multiples of its unit."""
    block = dict(sizes)
    for axis, unit in cuts:
        while block[axis] > unit and not fits(block):
            block[axis] = ceil_div(block[axis], 2 * unit) * unit
    if not fits(block):
        raise CapacityError("there is no room on chip for its smallest blocks: free some tiles")
    return block


def blocks(shape: Iterable[int], block: Iterable[int]) -> Iterator[Index]:
    """The index of each block of an array, in row-major order."""
    cuts = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, block, strict=True)
    )
    return itertools.product(*cuts)


def sum_bytes(dev: Core | Sketch, shape: Sequence[int]) -> int:
    """The room that a tile takes in the accumulator."""
    rows = math.prod(shape[:-1]) * ceil_div(shape[-1], dev.config.cols)
    return rows * dev.config.accumulator.row_bytes


class Stage:
    """Gives blocks of a view as tiles. Those of a buffer take turns in two slots of `elements`.

    Slots that are `apart` take the last bank if it has room, so that a result's stores do not
    contend with the reads of its operands. Make that stage last.
    """

    SLOTS = 2

    def __init__(
        self,
        dev: Core | Sketch,
        view: Buffer | Tile,
        elements: int,
        held: ExitStack,
        *,
        apart: bool = False,
    ) -> None:
        self._stream, self._view = dev.stream, view
        self._turns = itertools.cycle(range(self.SLOTS))
        if isinstance(view, Buffer):
            last = len(dev.config.scratchpad.banks) - 1
            fits = dev.available(Space.SCRATCHPAD, last) >= self.room(dev, view, elements)
            bank = last if apart and fits else None
            slots = dev.scratchpad((self.SLOTS, elements), view.dtype, bank)
            self._slots = held.enter_context(slots)

    @classmethod
    def room(cls, dev: Core | Sketch, view: Buffer | Tile, elements: int) -> int:
        """The bytes of the scratchpad that such a stage takes."""
        size = cls.SLOTS * elements * view.dtype.itemsize * isinstance(view, Buffer)
        return size + -size % dev.config.scratchpad.row_bytes

    def read(self, index: Index) -> Tile:
        """A block, which is loaded if it is not on chip."""
        part = self._view[index]
        if isinstance(part, Tile):
            return part
        tile = self._next(part)
        self._stream.load(tile, part)
        return tile

    @contextmanager
    def writing(self, index: Index) -> Iterator[Tile]:
        """A tile to fill with a block, which is then stored if its place is not on chip."""
        part = self._view[index]
        if isinstance(part, Tile):
            yield part
        else:
            yield (tile := self._next(part))
            self._stream.store(part, tile)

    def _next(self, part: Buffer) -> Tile:
        return self._slots[next(self._turns), : part.size].reshape(part.shape)
