"""The sum of two quantised int8 views, on the vector engine, bit for bit as LiteRT's ADD."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Space

from ..runtime.memory.views import Buffer, Tile
from ..runtime.runtime import Runtime
from ..runtime.sketch import Sketch
from .fixed_point import fixed_point
from .staging import Index, Stage, blocks, fitted, sum_bytes

__all__ = ["HEADROOM_BITS", "Quantised", "add"]

HEADROOM_BITS = 20
"""The terms are shifted left by this much before they are brought to one scale."""

_BLOCK_ELEMENTS = 4096
"""Enough to hide the engine's latency, and few enough for the next operator to start early."""


class Quantised(NamedTuple):
    """An int8 view, each element `q` of which stands for `scale * (q - zero_point)`."""

    view: Buffer | Tile
    scale: float = 1.0
    zero_point: int = 0


def add(
    dev: Runtime | Sketch,
    held: ExitStack,
    y: Quantised,
    a: Quantised,
    b: Quantised,
    clamp: tuple[int, int] = (-128, 127),
) -> None:
    """Enqueue `y = a + b`, where `a` and `b` broadcast. `held` gets the tiles that this takes."""
    fine, coarse = sorted((a, b), key=lambda term: term.scale)
    # The common step is two of the coarser term's, which so needs no multiplier.
    step = 2 * coarse.scale
    factors = fine.scale / step, step / (y.scale * 2**HEADROOM_BITS)
    (term_multiplier, multiplier), (term_shift, shift) = (x.tolist() for x in fixed_point(factors))

    views = _aligned([y.view, fine.view, coarse.view])
    shape = views[0].shape
    scratch, sums = dev.available(Space.SCRATCHPAD), dev.available(Space.ACCUMULATOR)

    def fits(block: dict[int, int]) -> bool:
        sizes = list(block.values())
        staged = sum(Stage.room(dev, view, math.prod(sizes)) for view in views)
        small = math.prod(sizes) <= _BLOCK_ELEMENTS
        return small and staged <= scratch and sum_bytes(dev, sizes) <= sums

    *outer, last = range(len(shape))
    cuts = *((axis, 1) for axis in outer), (last, dev.config.cols), (last, 1)
    block = list(fitted(dict(enumerate(shape)), cuts, fits).values())
    fine_term, coarse_term = (Stage(dev, view, math.prod(block), held) for view in views[1:])
    result = Stage(dev, views[0], math.prod(block), held, apart=True)
    terms = held.enter_context(dev.accumulator(block))

    for index in blocks(shape, block):
        term = terms[tuple(slice(part.stop - part.start) for part in index)]
        first = fine_term.read(_broadcast(index, views[1]))
        second = coarse_term.read(_broadcast(index, views[2]))
        dev.stream.vector(
            term,
            first,
            a_zero=fine.zero_point,
            a_shift=HEADROOM_BITS,
            multiplier=term_multiplier,
            shift=term_shift,
            double_round=True,
        )
        with result.writing(index) as tile:
            dev.stream.vector(
                tile,
                second,
                term,
                a_zero=coarse.zero_point,
                a_shift=HEADROOM_BITS - 1,
                multiplier=multiplier,
                shift=shift,
                double_round=True,
                zero_point=y.zero_point,
                clamp=clamp,
            )


def _aligned(views: Sequence[Buffer | Tile]) -> list[Buffer | Tile]:
    """The views with equally many axes: one, if their layouts allow, which fills every lane."""
    size, axes = views[0].size, max(views[0].ndim, 1)
    if all(view.size in (1, size) for view in views):
        with suppress(InputError):
            flat = [view.reshape(view.size) for view in views]
            if all(view.size == 1 or view.strides == (1,) for view in flat):
                return flat
    return [view[(None,) * (axes - view.ndim)] for view in views]


def _broadcast(index: Index, view: Buffer | Tile) -> Index:
    pairs = zip(index, view.shape, strict=True)
    return tuple(part if size > 1 else slice(1) for part, size in pairs)
