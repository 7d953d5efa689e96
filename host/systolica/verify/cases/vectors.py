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

_WORD = Element.INT32.bytes
_B, _Y, _END = 256, 512, 768
"""Where B and Y start after A, and where Y ends: within the smallest scratchpad."""

_ENDS = (0, 1, -1, 2**31 - 1, -(2**31))


def _built(config: Config) -> bool:
    return bool(config.vector_group)


@case(needs=_built)
def operations(bench: Bench) -> None:
    """Each operation on int32 of every size, with shifts that bring out each part of a product."""
    config, rng = bench.config, bench.rng
    for operation in map(Operation, range(Operation.RECIPROCAL)):
        a = [_any_size(rng) for _ in range(_count(config))]
        # Only values that differ in one bit show each stage of a comparison.
        b = [rng.choice([_any_size(rng), value ^ 1 << rng.randrange(31)]) for value in a]
        plain = [replace(each(config), operation=operation) for each in (_words, _sums)]
        scaled = (
            replace(
                plain[-1],
                multiplier=_any_size(rng, least_bits=24),
                shift=rng.choice(shifts),
                double_round=rng.random() < 0.7,
                a_shift=rng.choice([0, rng.randrange(32)]),
                a_offset=rng.randrange(-(2**15), 2**15),
                zero_point=rng.randrange(-256, 256),
            )
            for shifts in (range(1, 16), range(16, 32), range(32, 40), range(40, 64))
        )
        _run(bench, a, b, *plain, *scaled)


@case(needs=_built)
def bounds(bench: Bench) -> None:
    """Results beside a clamp's bounds or the ends of int32, and a power of two beyond them."""
    rng, command = bench.rng, replace(_sums(bench.config), b_constant=True)
    for _ in range(4):
        low, high = sorted(rng.randrange(-256, 256) for _ in range(2))
        near = [bound + step for bound in (low, high) for step in (-1, 0, 1)]
        far = [rng.randint(low, high) + rng.choice([-1, 1]) * 2**bit for bit in range(8, 31)]
        values = [*near, *far, *_ENDS]
        values += (rng.randrange(-600, 600) for _ in range(len(values), command.n))
        _run(
            bench,
            rng.sample(values, command.n),
            [],
            replace(command, clamped=True, clamp=(low, high)),
            replace(command, clamped=True, clamp=(high, low), zero_point=rng.randrange(-9, 9)),
            replace(command, zero_point=rng.randrange(-256, 256)),
            replace(command, multiplier=rng.choice([-1, 1]) << rng.randrange(1, 31)),
        )


@case(needs=_built)
def inverses(bench: Bench) -> None:
    """Reciprocals and roots of every exponent, with shifts that keep all their bits, or none."""
    rng, exponents = bench.rng, range(31)
    command = replace(_words(bench.config), b_constant=True)
    for band in exponents[:8], exponents[8:16], exponents[16:24], exponents[24:]:
        values = [rng.randrange(2**e, 2 ** (e + 1)) for e in rng.choices(band, k=command.n)]
        values[: len(_ENDS) + 1] = *_ENDS, _any_size(rng)
        commands = [
            replace(command, operation=operation, shift=shift)
            for operation, root in ((Operation.RECIPROCAL, 1), (Operation.RSQRT, 2))
            for shift in (band.start // root + 30, rng.choice([0, 63, rng.randrange(64)]))
        ]
        _run(bench, values, [], *commands)


@case(needs=_built)
def reductions(bench: Bench) -> None:
    """Sums that wrap and maxima of either sign, along runs and over windows."""
    config, rng, count = bench.config, bench.rng, _count(bench.config)
    shapes = [(_words(config), 3, 3 * _WORD), (_sums(config), config.cols, 1)]
    for sign in 0, -(2**31), 0:
        first = _any_size(rng) | sign
        values = [rng.choice([_any_size(rng) | sign, first ^ 1 << n % 31]) for n in range(count)]
        commands = []
        for reduction, (plain, n, stride) in itertools.product(Reduction, shapes):
            command, runs = replace(plain, reduction=reduction, b_constant=True, n=n), count // n
            along: dict[str, Any] = {"a_strides": (stride, 0), "y_strides": (stride, 0)}
            commands += [
                replace(command, across=True, m=(runs, 1), **along),
                replace(command, window=(runs, 1), window_strides=(stride, 0)),
            ]
        _run(bench, values, [], *commands)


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
    diagonals = [sign * 2**bit + step for bit in range(16) for sign, step in ((1, 0), (-1, 1))]
    command = Vector(
        n=bench.config.vector_group + 5,
        m=(3, 1),
        b_constant=True,
        multiplier=1,
        masked=True,
        across=True,
        y_type=Element.INT32,
        y_strides=(_WORD, 0),
    )
    bench.fill(Space.SCRATCHPAD, 0, _Y + 3 * _WORD * len(diagonals))
    for number, diagonal in enumerate(diagonals):
        place = _Y + 3 * _WORD * number
        bench.enqueue(replace(command, diagonal=diagonal, y_address=place))
    bench.reveal(Space.SCRATCHPAD, _Y, place + 3 * _WORD)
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


def _count(config: Config) -> int:
    """The int32 in each of A, B and Y. They are whole rows of the accumulator."""
    return max(48 // config.cols, 1) * config.cols


def _words(config: Config) -> Vector:
    """Adds int32 of the scratchpad, in as many lanes as a bus beat fills."""
    types: dict[str, Any] = dict.fromkeys(["a_type", "b_type", "y_type"], Element.INT32)
    return Vector(n=_count(config), multiplier=1, b_address=_B, y_address=_Y, **types)


def _sums(config: Config) -> Vector:
    """Adds the same in the accumulator, in every lane."""
    types: dict[str, Any] = dict.fromkeys(["a_type", "b_type", "y_type"], Element.SUM)
    rows = _count(config) // config.cols
    return replace(_words(config), b_address=rows, y_address=2 * rows, **types)


def _run(bench: Bench, a: Sequence[int], b: Sequence[int], *commands: Vector) -> None:
    """Put A and B in both memories, and compare the Y that each command makes of them."""
    config, address = bench.config, bench.layout.arena.start
    words, sums, size = _words(config), _sums(config), _count(config) * _WORD
    bench.fill(Space.ACCUMULATOR, 0, 3 * size)
    bench.fill(Space.SCRATCHPAD, 0, _END)
    bench.check()
    for place, values in (0, a), (_B, b):
        bench.write(address + place, np.array(values, "<i4").tobytes())
    bench.enqueue(transfer(config, Load, Space.SCRATCHPAD, 0, address, _Y))
    copy = replace(words, b_constant=True, y_type=Element.SUM)
    copies = replace(copy, y_address=0), replace(copy, a_address=_B, y_address=sums.b_address)
    for command in commands:
        # Revealing the scratchpad may overwrite the accumulator.
        if command is commands[0] or not config.scratchpad_stores:
            bench.enqueue(*copies)
        bench.enqueue(command)
        start = 2 * size if command.y_type is Element.SUM else _Y
        bench.reveal(command.y_type.space, start, start + size)
    bench.check()
