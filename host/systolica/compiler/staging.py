"""Working through views block by block, whether they are on chip or in main memory."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import Space

from ..errors import CapacityError, naming
from ..runtime.arrays import as_integer
from ..runtime.lowering.transfer import packed_destination
from ..runtime.memory.views import Buffer, Tile
from .builder import ProgramBuilder
from .needs import COPIES, check_needs

__all__ = [
    "Index",
    "Slots",
    "Stage",
    "along",
    "as_axis",
    "at_origin",
    "blocks",
    "blockwise",
    "copy",
    "fill",
    "fitted",
    "length_of",
    "no_room",
    "staged_block",
    "staged_blocks",
    "sum_bytes",
]

Index = tuple[slice, ...]

_BLOCK_ELEMENTS = 4096
"""Enough to hide an engine's latency, and few enough for the next operator to start early."""


def as_axis(axis: object, shape: Sequence[int]) -> int:
    """An axis of a shape, counted from the first."""
    if not shape:
        raise InputError("its input has no axis")
    return as_integer("axis", axis, -len(shape), len(shape) - 1) % len(shape)


def along(axis: int, index: slice | int) -> tuple[slice | int, ...]:
    """The index that picks along one axis, and keeps all of the others."""
    return *[slice(None)] * axis, index


def length_of(part: slice) -> int:
    """That of a slice that has both its ends, as those of `blocks` do."""
    return int(part.stop - part.start)


def at_origin(index: Index) -> Index:
    """The part of a whole block's tile that a block fills, which is less if it is ragged."""
    return tuple(slice(length_of(part)) for part in index)


def no_room(what: str = "its smallest blocks") -> CapacityError:
    """The error of an operator that cannot make do with the free memory on chip."""
    return CapacityError(
        f"there is no room on chip for {what}: free some tiles, or use larger memories"
    )


def fitted(
    shape: Iterable[int],
    fits: Callable[[list[int]], bool],
    cuts: Iterable[tuple[int, int]] | None = None,
) -> list[int]:
    """A block that `fits`, from halving each axis of `cuts` in turn, in multiples of its unit.

    By default it cuts every axis, from the first, down to single elements.
    """
    block = list(shape)
    for axis, unit in ((axis, 1) for axis in range(len(block))) if cuts is None else cuts:
        while block[axis] > unit and not fits(block):
            block[axis] = ceil_div(block[axis], 2 * unit) * unit
    if not fits(block):
        raise no_room()
    return block


def blocks(shape: Iterable[int], block: Iterable[int]) -> Iterator[Index]:
    """The index of each block of an array, in row-major order."""
    cuts = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, block, strict=True)
    )
    return itertools.product(*cuts)


def sum_bytes(core: ProgramBuilder, shape: Sequence[int]) -> int:
    """The room that a tile takes in the accumulator."""
    rows = math.prod(shape[:-1]) * ceil_div(shape[-1], core.config.cols)
    return rows * core.config.accumulator.row_bytes


class Slots:
    """Keeps the latest blocks of an operand on chip, along the first axis of `tiles`."""

    def __init__(self, tiles: Tile) -> None:
        self._tiles = tiles
        self._held: dict[object, Tile] = {}

    def get(self, name: object, load: Callable[[Tile], None]) -> Tile:
        """The slot of that name. If there is none, `load` fills a new one or else the oldest."""
        held = self._held
        if name not in held:
            full = len(held) == self._tiles.shape[0]
            held[name] = held.pop(next(iter(held))) if full else self._tiles[len(held)]
            load(held[name])
        return held[name]


class Stage:
    """Gives blocks of a view as tiles. Those of a buffer take turns in two slots of `elements`.

    Slots that are `apart` take the last bank if it has room, so that a result's stores do not
    contend with the reads of its operands. Make that stage last.
    """

    SLOTS = 2

    def __init__(
        self,
        core: ProgramBuilder,
        view: Buffer | Tile,
        elements: int,
        *,
        apart: bool = False,
    ) -> None:
        self._stream, self._view = core.stream, view
        self._turns = itertools.cycle(range(self.SLOTS))
        if isinstance(view, Buffer):
            last = len(core.config.scratchpad.banks) - 1
            fits = core.available(Space.SCRATCHPAD, last) >= self.room(core, view, elements)
            bank = last if apart and fits else None
            self._slots = core.scratchpad((self.SLOTS, elements), view.dtype, bank)

    @classmethod
    def room(cls, core: ProgramBuilder, view: Buffer | Tile, elements: int) -> int:
        """The bytes of the scratchpad that such a stage takes."""
        size = cls.SLOTS * elements * view.dtype.itemsize if isinstance(view, Buffer) else 0
        return round_up(size, core.config.scratchpad.row_bytes)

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

    @property
    def tiles(self) -> list[Tile]:
        """Those that it holds."""
        return [self._slots] if isinstance(self._view, Buffer) else []

    def _next(self, part: Buffer) -> Tile:
        return self._slots[next(self._turns), : part.size].reshape(part.shape)


def blockwise(
    core: ProgramBuilder, y: Buffer | Tile, *inputs: Buffer | Tile, sums: int = 0
) -> Iterator[list[Tile]]:
    """Tiles for each block of an element-wise operation, whose inputs broadcast to `y`.

    Each list has the block of `y` to fill, that of each input, and `sums` int32 tiles of the same
    shape in the accumulator. Blocks are loaded before, and stored after, where they have to be.
    """
    y, *views = _aligned([y, *inputs])
    scratch, room = core.available(Space.SCRATCHPAD), core.available(Space.ACCUMULATOR)

    def fits(block: list[int]) -> bool:
        staged = sum(Stage.room(core, view, math.prod(block)) for view in (y, *views))
        small = math.prod(block) <= _BLOCK_ELEMENTS
        return small and staged <= scratch and sums * sum_bytes(core, block) <= room

    *outer, last = range(y.ndim)
    cuts = *((axis, 1) for axis in outer), (last, core.config.cols), (last, 1)
    block = fitted(y.shape, fits, cuts)
    sources = [Stage(core, view, math.prod(block)) for view in views]
    result = Stage(core, y, math.prod(block), apart=True)
    spares = [core.accumulator(block) for _ in range(sums)]
    for index in blocks(y.shape, block):
        tiles = [s.read(_broadcast(index, view)) for s, view in zip(sources, views, strict=True)]
        with result.writing(index) as tile:
            yield [tile, *tiles, *(spare[at_origin(index)] for spare in spares)]
    core.spend(*spares, *(tile for stage in (*sources, result) for tile in stage.tiles))


def copy(core: ProgramBuilder, y: Buffer | Tile, x: Buffer | Tile) -> None:
    """Enqueue `y[...] = x`, where `x` broadcasts. A view that is `y` already moves nothing."""
    if y._is(x):
        return
    with naming("its elements have to be copied"):
        check_needs(COPIES, core.config)
    if isinstance(x, Tile):
        core.stream.store(y, x._with(x._layout.broadcast(y.shape)))
    elif isinstance(y, Tile):
        core.stream.load(y, x)
    else:
        # As bytes, since a row of int4 in a dense tile might not start at one.
        _through_tiles(core, packed_destination(y), x._with(x._layout.broadcast(y.shape)).packed())


def fill(core: ProgramBuilder, y: Buffer | Tile, value: int) -> None:
    """Enqueue `y[...] = value`, whose bytes must all be equal. This reads no main memory."""
    if not y.size:
        return
    y = y if y.ndim else y[None]
    nothing = core.empty((0, *y.shape[1:]), y.dtype)
    blank = nothing.pad([(y.shape[0], 0), *[(0, 0)] * (y.ndim - 1)])
    if isinstance(y, Tile):
        core.stream.load(y, blank, value)
    else:
        _through_tiles(core, y, blank, value)


def staged_blocks(core: ProgramBuilder, x: Buffer | Tile) -> Iterator[tuple[Index, Tile]]:
    """A tile whole, or each block of a buffer once it has been loaded, with its index."""
    block = staged_block(core, x) if isinstance(x, Buffer) else x.shape
    stage = Stage(core, x, math.prod(block))
    for index in blocks(x.shape, block):
        yield index, stage.read(index)
    core.spend(*stage.tiles)


def staged_block(
    core: ProgramBuilder, *views: Buffer | Tile, most_elements: int = _BLOCK_ELEMENTS
) -> list[int]:
    """The shape of a block of some views of one shape, with room for a `Stage` of each."""
    scratch = core.available(Space.SCRATCHPAD)

    def fits(block: list[int]) -> bool:
        elements = math.prod(block)
        staged = sum(Stage.room(core, view, elements) for view in views)
        return elements <= most_elements and staged <= scratch

    return fitted(views[0].shape, fits)


def _through_tiles(core: ProgramBuilder, y: Buffer, x: Buffer, value: int = 0) -> None:
    block = staged_block(core, y)
    stage = Stage(core, y, math.prod(block))
    for index in blocks(y.shape, block):
        with stage.writing(index) as tile:
            core.stream.load(tile, x[index], value)
    core.spend(*stage.tiles)


def _aligned(views: Sequence[Buffer | Tile]) -> list[Buffer | Tile]:
    """The views with equally many axes: one, if their layouts allow, which fills every lane."""
    size, axes = views[0].size, max(views[0].ndim, 1)
    if all(view.size in (1, size) for view in views):
        with suppress(InputError):
            flat = [view.reshape(view.size) for view in views]
            if all(view.size == 1 or view.strides == (view.dtype.itemsize,) for view in flat):
                return flat
    return [view[(None,) * (axes - view.ndim)] for view in views]


def _broadcast(index: Index, view: Buffer | Tile) -> Index:
    pairs = zip(index, view.shape, strict=True)
    return tuple(part if size > 1 else slice(1) for part, size in pairs)
