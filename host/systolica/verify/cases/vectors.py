"""The vector engine, where the bytes of a random program do not take it."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Element, Load, Lookup, Operation, Reduction, Space, Vector

from ..bench import Bench
from ..case import case
from ..commands import transfer

__all__ = ["bounds", "inverses", "long_loops", "lookups", "masks", "operations", "reductions"]

_COUNT = 48
"""The int32 in each of A, B and Y, which together fit the smallest scratchpad."""

_BYTES = _COUNT * Element.INT32.bytes

_WORDS = Vector(
    n=_COUNT,
    multiplier=1,
    a_type=Element.INT32,
    b_type=Element.INT32,
    y_type=Element.INT32,
    b_address=_BYTES,
    y_address=2 * _BYTES,
)

_ENDS = (0, 1, -1, 2**31 - 1, -(2**31))


def _built(config: Config) -> bool:
    return bool(config.vector_group)


@case(needs=_built)
def operations(bench: Bench) -> None:
    """Each operation on int32 of every size, with shifts that bring out each part of a product."""
    rng = bench.rng
    for operation in range(Operation.RECIPROCAL):
        a = [_any_size(rng) for _ in range(_COUNT)]
        # Only values that differ in one bit show each stage of a comparison.
        b = [rng.choice([_any_size(rng), value ^ 1 << rng.randrange(31)]) for value in a]
        command = replace(_WORDS, operation=Operation(operation))
        scaled = (
            replace(
                command,
                multiplier=_any_size(rng, least_bits=24),
                shift=rng.choice(shifts),
                double_round=rng.random() < 0.7,
                a_shift=rng.choice([0, rng.randrange(32)]),
                a_offset=rng.randrange(-(2**15), 2**15),
                zero_point=rng.randrange(-256, 256),
            )
            for shifts in (range(1, 16), range(16, 32), range(32, 40), range(40, 64))
        )
        _run(bench, a + b, command, *scaled)


@case(needs=_built)
def bounds(bench: Bench) -> None:
    """Results beside a clamp's bounds or the ends of int32, and a power of two beyond them."""
    rng = bench.rng
    for _ in range(3):
        low, high = sorted(rng.randrange(-256, 256) for _ in range(2))
        near = [bound + step for bound in (low, high) for step in (-1, 0, 1)]
        far = [rng.randint(low, high) + rng.choice([-1, 1]) * 2**bit for bit in range(8, 31)]
        values = [*near, *far, *_ENDS, *(rng.randrange(-600, 600) for _ in range(_COUNT))]
        command = replace(_WORDS, b_constant=True)
        _run(
            bench,
            rng.sample(values[:_COUNT], _COUNT),
            replace(command, clamped=True, clamp=(low, high)),
            replace(command, clamped=True, clamp=(high, low), zero_point=rng.randrange(-9, 9)),
            replace(command, zero_point=rng.randrange(-256, 256)),
            replace(command, multiplier=rng.choice([-1, 1]) << rng.randrange(1, 31)),
        )


@case(needs=_built)
def inverses(bench: Bench) -> None:
    """Reciprocals and roots of every exponent, with shifts that keep all their bits, or none."""
    rng, exponents = bench.rng, range(31)
    for band in exponents[:8], exponents[8:16], exponents[16:24], exponents[24:]:
        values = [rng.randrange(2**e, 2 ** (e + 1)) for e in rng.choices(band, k=_COUNT)]
        values[: len(_ENDS) + 1] = *_ENDS, _any_size(rng)
        commands = [
            replace(_WORDS, operation=operation, b_constant=True, shift=shift)
            for operation, root in ((Operation.RECIPROCAL, 1), (Operation.RSQRT, 2))
            for shift in (band.start // root + 30, rng.choice([0, 63, rng.randrange(64)]))
        ]
        _run(bench, values, *commands)


@case(needs=_built)
def reductions(bench: Bench) -> None:
    """Sums that wrap and maxima of either sign, along runs and over windows, back to back."""
    rng, word = bench.rng, Element.INT32.bytes
    for sign in 0, -(2**31):
        first = _any_size(rng) | sign
        values = [rng.choice([_any_size(rng) | sign, first ^ 1 << n % 31]) for n in range(_COUNT)]
        commands = []
        for reduction, n in itertools.product(Reduction, (2, 4, 12)):
            command = replace(_WORDS, reduction=reduction, b_constant=True, n=n)
            runs: dict[str, Any] = {"m": (_COUNT // n, 1), "a_strides": (n * word, 0)}
            commands += [
                replace(command, across=True, y_strides=(word, 0), **runs),
                replace(command, window=(_COUNT // n, 1), window_strides=(n * word, 0)),
            ]
        _run(bench, values, *commands)


@case(needs=_built)
def lookups(bench: Bench) -> None:
    """Each kind of table in every lane, with one command's table loading behind another's."""
    config, rng = bench.config, bench.rng
    row_bytes = config.accumulator.row_bytes
    rows = 1024 // row_bytes // 3
    commands = [
        Vector(
            lookup=lookup,
            table_address=rng.randint(0, config.scratchpad.size - lookup.bytes),
            n=config.cols,
            m=(rows, 1),
            a_strides=(config.cols, 0),
            b_constant=True,
            multiplier=1,
            y_type=Element.SUM,
            y_address=number * rows,
            y_strides=(1, 0),
        )
        for number, lookup in enumerate(rng.sample(list(Lookup)[1:], 3))
    ]
    bench.fill(Space.ACCUMULATOR, 0, 3 * rows * row_bytes)
    bench.fill(Space.SCRATCHPAD, 0, rows * config.cols)
    for each in commands:
        bench.fill(Space.SCRATCHPAD, each.table_address, each.table_address + each.lookup.bytes)
    bench.enqueue(*commands)
    bench.reveal(Space.ACCUMULATOR, 0, 3 * rows * row_bytes)
    bench.check()


@case(needs=_built)
def masks(bench: Bench) -> None:
    """Each bit of `diagonal`, with both signs, on runs that are longer than a step."""
    word = Element.INT32.bytes
    diagonals = [sign * 2**bit + step for bit in range(16) for sign, step in ((1, 0), (-1, 1))]
    command = Vector(
        n=bench.config.vector_group + 5,
        m=(3, 1),
        b_constant=True,
        multiplier=1,
        masked=True,
        across=True,
        y_type=Element.INT32,
        y_strides=(word, 0),
    )
    bench.fill(Space.SCRATCHPAD, 0, _WORDS.y_address + 3 * word * len(diagonals))
    for number, diagonal in enumerate(diagonals):
        place = _WORDS.y_address + 3 * word * number
        bench.enqueue(replace(command, diagonal=diagonal, y_address=place))
    bench.reveal(Space.SCRATCHPAD, _WORDS.y_address, place + 3 * word)
    bench.check()


@case(needs=_built)
def long_loops(bench: Bench) -> None:
    """Each loop counts into its tenth bit, and moves its operands as far."""
    count, y = bench.rng.randint(513, 600), 608
    total = Vector(multiplier=1, y_address=y, y_type=Element.INT32)
    in_place = replace(total, y_address=0, y_type=Element.INT8, b_address=y, masked=True)
    for command in [
        replace(total, n=count, across=True, masked=True, diagonal=count - 3),
        replace(total, window=(count, 1), window_strides=(1, 0)),
        replace(total, window=(1, count), window_strides=(0, 1)),
        replace(in_place, m=(count, 1), a_strides=(1, 0), y_strides=(1, 0), diagonal=3 - count),
        replace(in_place, m=(1, count), a_strides=(0, 1), y_strides=(0, 1)),
    ]:
        bench.exercise(command)
    bench.check()


def _any_size(rng: random.Random, least_bits: int = 1) -> int:
    """An int32 whose length in bits is uniform, or at times an end of the range."""
    if rng.random() < 0.1:
        return rng.choice(_ENDS)
    half = 1 << rng.randint(least_bits, 32) - 1
    return rng.randrange(-half, half)


def _run(bench: Bench, words: Sequence[int], *commands: Vector) -> None:
    """Put int32 at the start of the scratchpad, and compare what each command makes of them."""
    data, address = np.array(words, "<i4").tobytes(), bench.layout.arena.start
    bench.fill(Space.SCRATCHPAD, 0, 3 * _BYTES)
    bench.check()
    bench.write(address, data)
    bench.enqueue(transfer(bench.config, Load, Space.SCRATCHPAD, 0, address, len(data)))
    for command in commands:
        bench.enqueue(command)
        bench.reveal(Space.SCRATCHPAD, 2 * _BYTES, 3 * _BYTES)
    bench.check()
