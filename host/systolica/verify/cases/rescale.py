"""Bias and rescale, where their arithmetic turns."""

import itertools
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.isa import Load, Space, Store, Vector

from ..arena import SOURCE_BYTES
from ..bench import Bench
from ..case import case
from ..commands import fill, transfer, whole_rows

__all__ = ["corners", "ties", "turns"]

_BATCH = 128
"""Entries that every table has."""

_INT32 = range(-(2**31), 2**31)


@case(needs=lambda config: config.rescale_group)
def corners(bench: Bench) -> None:
    """The ends of the ranges of sums, multipliers and shifts, crossed."""
    sums = (0, 1, -1, _INT32[0], _INT32[-1])
    multipliers = (0, 1, 2**30, 2**31 - 1)
    shifts = (0, 1, 2, 24, 30, 31, 32, 33, 54, 55, 62, 63)
    _rescale(bench, list(itertools.product(sums, multipliers, shifts)))


@case(needs=lambda config: config.rescale_group)
def ties(bench: Bench) -> None:
    """Products on or beside a half, where a rounding or a clamp changes its mind."""
    _rescale(bench, [_near_tie(bench.rng) for _ in range(3 * _BATCH)])


@case(needs=lambda config: config.rescale_group and config.vector_group)
def turns(bench: Bench) -> None:
    """Stores and the vector engine, which want the rescaler at once."""
    column: dict[str, Any] = {"m": (_BATCH, 1), "a_strides": (1, 0), "y_strides": (1, 0)}
    vector = Vector(y_address=_BATCH, b_constant=True, multiplier=3, shift=2, **column)
    store = partial(transfer, bench.config, Store, Space.ACCUMULATOR, 0, rescale=True)
    clamps = (-128, 127), (-127, 126), (bench.rng.randint(-128, 0), bench.rng.randint(0, 127))
    bench.prepare(vector)
    bench.prepare(store(bench.layout.arena.start, _BATCH))
    bench.check()
    bench.enqueue(vector, *(store(bench.target(_BATCH), _BATCH, clamp=clamp) for clamp in clamps))
    bench.reveal(Space.SCRATCHPAD, _BATCH, 2 * _BATCH)
    bench.check()


def _near_tie(rng: random.Random) -> tuple[int, int, int]:
    shift = rng.choice([rng.randint(1, 55), rng.randint(29, 36)])
    result = rng.choice(
        [rng.randint(-3, 3), *[rng.randint(-140, 140)] * 2, rng.randint(-2100, 2100)]
    )
    nudge = rng.choice([0, 0, 1 << 30, -1 << 30])
    product = (2 * result + 1 << shift - 1) + (nudge if shift > 31 else 0)
    # A multiplier that leaves the sum within int32, and at times divides the product exactly.
    fewest = min(max(product.bit_length() - 30, 1), 31)
    bits = rng.randint(fewest, max(fewest, min(shift, 31)))
    low_bits = rng.getrandbits(bits)
    multiplier = 1 << bits - 1 | (low_bits if rng.getrandbits(1) else 0)
    value = product // multiplier + rng.randint(-1, 1)
    return min(max(value, _INT32[0]), _INT32[-1]), multiplier, shift


def _rescale(bench: Bench, entries: Sequence[tuple[int, int, int]]) -> None:
    """Rescale each `(sum, multiplier, shift)` with both roundings. The sums are biases on zeros."""
    config, rng, address = bench.config, bench.rng, bench.layout.arena.start
    bench.write(address, bytes(SOURCE_BYTES))
    window = whole_rows(config, Space.ACCUMULATOR, 0, _BATCH * SUM_BYTES)
    bench.enqueue(*fill(config, Space.ACCUMULATOR, window, address))
    bench.check()
    for start in range(0, len(entries), _BATCH):
        batch = np.array(entries[start : start + _BATCH], "<i4")
        for space, column in zip((Space.BIAS, Space.MULTIPLIER, Space.SHIFT), batch.T, strict=True):
            bench.write(address, column.tobytes())
            bench.enqueue(transfer(config, Load, space, 0, address, column.nbytes))
            address += _BATCH * SUM_BYTES
        narrow = sorted(rng.randint(-128, 127) for _ in range(2))
        for double_round, zero_point, clamp in [
            (False, 0, (-128, 127)),
            (True, 0, (-128, 127)),
            (rng.random() < 0.5, rng.choice([-128, 127]), (-128, 127)),
            (rng.random() < 0.5, rng.randint(-128, 127), tuple(narrow)),
        ]:
            options: dict[str, Any] = {"bias": True, "rescale": True, "double_round": double_round}
            options |= {"zero_point": zero_point, "clamp": clamp}
            target = bench.target(len(batch))
            bench.enqueue(
                transfer(config, Store, Space.ACCUMULATOR, 0, target, len(batch), **options)
            )
    bench.check()
