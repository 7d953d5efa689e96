"""Element-wise operations and reductions on tiles, as the fewest commands."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Reduction, Space, Vector
from systolica_hw.spec.limits import missing

from ..arrays import as_integer, as_integers
from ..memory.views import Tile
from .loops import Loop, merge, split, unroll
from .vector_stages import Stages, choice, stage_fields

__all__ = ["lower_vector"]

_BITS = fields(Vector)
_MAX_SIZE = 1 << _BITS["n"].width
_FACTORS = len(Vector().m)

# The operands of the loops. The mask's "address" is the diagonal: it falls along a row and rises
# down a column.
_A, _B, _Y, _MASK = range(4)
_NAMES = "aby"
_ONCE = Loop(1, (0, 0, 0, 0))

_Tiles = Sequence[Tile | None]


def lower_vector(
    config: Config,
    y: Tile,
    a: Tile | int,
    b: Tile | int,
    stages: Stages,
    *,
    tril: int | None,
    reduce: str | None,
    axis: int | Sequence[int],
) -> list[Vector]:
    """The commands for `y = reduce(tril(stages(a, b)), axis)`."""
    if reason := missing(config, Vector):
        raise InputError(f"no vector engine is built: {reason}")
    options = stage_fields(y, a, b, stages)
    tiles = [each if isinstance(each, Tile) else None for each in (a, b, y)]
    shape, axes = y.shape, list[int]()
    if reduce is not None:
        options["reduction"] = choice("reduce", reduce, Reduction)
        if options["reduction"] is Reduction.SUM and y.dtype != np.int32:
            raise InputError(f"a sum is int32, and y holds {y.dtype}")
        shape, axes = _reduced_axes(tiles, axis)
    loops = _loops(tiles, shape, axes, masked=tril is not None)
    diagonal = 0 if tril is None else as_integer("tril", tril, -(1 << 31), (1 << 31) - 1)
    if not y.size:
        return []
    if not math.prod(shape):
        raise InputError(f"shape {shape} leaves nothing to reduce")
    _check_overlap(tiles, stages.table, loops)

    units = [_unit(config, tile) for tile in tiles]
    run, window, m, unrolled = _assign(tiles, units, loops, masked=tril is not None)
    options |= {
        "masked": tril is not None,
        "across": _reduces(run),
        "a_broadcast": bool(tiles[_A]) and run.size > 1 and not run.strides[_A],
        "b_broadcast": bool(tiles[_B]) and run.size > 1 and not run.strides[_B],
        "window": tuple(loop.size for loop in window),
        "window_strides": tuple(loop.strides[_A] // units[_A] for loop in window),
    }
    longest = _MAX_SIZE if _reduces(run) else _MAX_SIZE - _MAX_SIZE % config.cols
    base = (*(tile.address if tile else 0 for tile in tiles), diagonal)
    return [
        Vector(**options, **_places(units, start, n, rows))
        for corner, _ in unroll(unrolled, base)
        for start, (n, *rows) in split([run, *m], corner, [longest, *[_MAX_SIZE] * _FACTORS])
    ]


def _reduced_axes(tiles: _Tiles, axis: int | Sequence[int]) -> tuple[tuple[int, ...], list[int]]:
    """The shape that is reduced, and along which axes."""
    shapes = [tile.shape for tile in tiles[:_Y] if tile]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"shapes {shapes[0]} and {shapes[1]} do not broadcast together") from None
    if not shape:
        raise InputError("a reduction needs an operand with at least one axis")
    given = as_integers("axis", axis, int, (-len(shape), len(shape) - 1)).ravel() % len(shape)
    if len(set(given)) != given.size:
        raise InputError(f"axis = {axis} names an axis twice")
    return shape, sorted(given.tolist())


def _loops(tiles: _Tiles, shape: tuple[int, ...], axes: list[int], *, masked: bool) -> list[Loop]:
    """A loop for each axis that has more than one index. Y stands still along a reduced one."""
    a, b, y = tiles
    assert y
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    dropped = tuple(size for axis, size in enumerate(shape) if axis not in axes)
    if y.shape not in (kept, dropped):
        raise InputError(
            f"reducing shape {shape} along {tuple(axes)} gives {dropped} or {kept}, and y has "
            f"shape {y.shape}"
        )
    if y.shape != kept:
        y = y[tuple(None if axis in axes else slice(None) for axis in range(len(shape)))]
    if masked and len(shape) < 2:
        raise InputError(f"tril needs rows and columns, and the shape is {shape}")
    still = [0] * len(shape)
    strides = [
        [axis.stride for axis in tile._layout.broadcast(shape).axes] if tile else still
        for tile in (a, b, y)
    ]
    strides.append([*still[2:], 1, -1] if masked else still)
    steps = zip(*strides, strict=True)
    return [Loop(size, step) for size, step in zip(shape, steps, strict=True) if size > 1]


def _check_overlap(tiles: _Tiles, table: Tile | None, loops: list[Loop]) -> None:
    y = tiles[_Y]
    assert y
    written = y._region(writes=True)
    if table and written.overlaps(table._region(writes=False)):
        raise InputError("y and the table overlap")
    for operand, tile in enumerate(tiles[:_Y]):
        if tile and written.overlaps(tile._region(writes=False)):
            same = (tile.address, tile.dtype.itemsize) == (y.address, y.dtype.itemsize)
            if not (same and all(0 < loop.strides[_Y] == loop.strides[operand] for loop in loops)):
                raise InputError(
                    f"y and {_NAMES[operand]} overlap, and are not the same elements in the "
                    "same order"
                )


def _unit(config: Config, tile: Tile | None) -> int:
    """The bytes that an address counts."""
    return config.accumulator.row_bytes if tile and tile.space is Space.ACCUMULATOR else 1


def _reduces(loop: Loop) -> bool:
    return loop.size > 1 and not loop.strides[_Y]


def _assign(
    tiles: _Tiles, units: list[int], loops: list[Loop], *, masked: bool
) -> tuple[Loop, list[Loop], list[Loop], list[Loop]]:
    """The loop along the lanes, those of the window and of `m`, and those left to the host."""
    run, outer = _choose_run(tiles, units, loops, masked=masked)
    for loop, (name, unit) in itertools.product(outer, zip(_NAMES, units, strict=True)):
        if loop.strides[_NAMES.index(name)] % unit:
            raise InputError(
                f"{name} is in the accumulator, so its last axis must be contiguous there and in "
                "the other tiles, or else broadcast in them: keep it in the scratchpad"
            )
    window = [loop for loop in outer if _reduces(loop)]
    if len(window) > _FACTORS or any(_reduces(x) and x.size > _MAX_SIZE for x in (run, *window)):
        raise InputError(
            f"a reduction runs along one contiguous axis and {_FACTORS} others at most, of up to "
            f"{_MAX_SIZE:,} elements each: reduce in two steps"
        )
    if any(loop.strides[_B] or loop.strides[_MASK] for loop in window):
        raise InputError("b and tril may vary along a reduced axis only if it is contiguous")

    others = sorted((loop for loop in outer if not _reduces(loop)), key=lambda loop: -loop.size)
    # The mask moves with `m[0]`, and with nothing else that a command walks.
    m = ([loop for loop in others if loop.strides[_MASK] > 0] or [_ONCE]) if masked else []
    free = [loop for loop in others if not loop.strides[_MASK]]
    m, unrolled = [*m, *free][:_FACTORS], [*m, *free][_FACTORS:]
    unrolled += [loop for loop in others if loop.strides[_MASK] < 0]
    return run, [*window, _ONCE, _ONCE][:_FACTORS], [*m, _ONCE, _ONCE][:_FACTORS], unrolled


def _choose_run(
    tiles: _Tiles, units: list[int], loops: list[Loop], *, masked: bool
) -> tuple[Loop, list[Loop]]:
    """The best loop along which every operand is contiguous or still, and the others."""
    sizes = [tile.dtype.itemsize if tile else 0 for tile in tiles]

    def fits(loop: Loop) -> bool:
        steps = zip(loop.strides, sizes, strict=False)
        along_mask = loop.strides[_MASK] == (-1 if masked else 0)
        return along_mask and all(step in (0, size) for step, size in steps)

    def merit(loop: Loop) -> tuple[bool, bool, int]:
        # Only the lanes can walk along an accumulator row, or reduce while b moves.
        within_row = any(step % unit for step, unit in zip(loop.strides, units, strict=False))
        return within_row, _reduces(loop) and bool(loop.strides[_B]), loop.size

    ordered = sorted(loops, key=lambda loop: (loop.strides[_Y], loop.strides))
    nest = merge(ordered)
    if any(_reduces(loop) and loop.size > _MAX_SIZE for loop in nest):
        nest = ordered
    run = max(filter(fits, nest), key=merit, default=_ONCE)
    return run, [loop for loop in nest if loop is not run]


def _places(units: list[int], start: Sequence[int], run: Loop, m: list[Loop]) -> dict[str, Any]:
    """The fields that say where one command's operands lie."""
    # A diagonal beyond the box masks the same as one at its edge.
    diagonal = min(max(start[_MASK], -m[0].size), run.size - 1)
    found = {"n": run.size, "m": tuple(loop.size for loop in m), "diagonal": diagonal}
    for operand, (name, unit) in enumerate(zip(_NAMES, units, strict=True)):
        found[f"{name}_address"], offset = divmod(start[operand], unit)
        found[f"{name}_strides"] = tuple(loop.strides[operand] // unit for loop in m)
        if offset:
            raise InputError(
                f"{name} starts in column {offset // SUM_BYTES} of the accumulator: slice its "
                f"last axis from a multiple of cols ({unit // SUM_BYTES})"
            )
    return found
