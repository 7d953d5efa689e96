"""Loop nests over several operands at once, and the steps that fit them to a command."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

__all__ = ["Loop", "merge", "split", "unroll"]

Offsets = tuple[int, ...]


class Loop(NamedTuple):
    """One dimension that operands walk together. `before` and `after` count its padding."""

    size: int
    strides: tuple[int, ...]
    """In bytes, for each operand."""
    before: int = 0
    after: int = 0

    def part(self, start: int, stop: int) -> "Loop":
        """The iterations from `start` up to `stop`."""
        size = stop - start
        before = min(max(self.before - start, 0), size)
        after = min(max(stop - (self.size - self.after), 0), size - before)
        return Loop(size, self.strides if size > 1 else (0,) * len(self.strides), before, after)


def merge(loops: Iterable[Loop], max_padding: int = 0) -> list[Loop]:
    """Join each loop to the one inside it, where it continues that one in every operand."""
    merged: list[Loop] = []
    for loop in loops:
        if merged:
            size, strides, before, after = merged[-1]
            continues = loop.strides == tuple(stride * size for stride in strides)
            fits = max(loop.before, loop.after) * size <= max_padding
            if continues and fits and not (before or after):
                merged[-1] = Loop(size * loop.size, strides, size * loop.before, size * loop.after)
                continue
        merged.append(loop)
    return merged


def unroll(loops: Sequence[Loop], base: Offsets) -> Iterator[tuple[Offsets, bool]]:
    """Each operand's offset at every index of a nest, and whether that index is padding."""
    if not loops:
        yield base, False
        return
    for index in itertools.product(*(range(loop.size) for loop in reversed(loops))):
        steps = list(zip(loops, reversed(index), strict=True))
        padding = any(not loop.before <= i < loop.size - loop.after for loop, i in steps)
        yield _advance(base, steps), padding


def split(
    loops: Sequence[Loop], base: Offsets, max_sizes: Sequence[int], max_padding: int = 0
) -> Iterator[tuple[Offsets, list[Loop]]]:
    """Cut a nest into nests within the limits, and give each one's offsets."""
    limits = zip(loops, max_sizes, strict=True)
    if all(0 < loop.size <= most and not (loop.before or loop.after) for loop, most in limits):
        yield base, [loop if loop.size > 1 else loop.part(0, 1) for loop in loops]
        return
    cuts = [_cuts(loop, size, max_padding) for loop, size in zip(loops, max_sizes, strict=True)]
    for parts in itertools.product(*cuts):
        pairs = list(zip(loops, parts, strict=True))
        offsets = _advance(base, [(loop, start) for loop, (start, _) in pairs])
        yield offsets, [loop.part(*part) for loop, part in pairs]


def _cuts(loop: Loop, max_size: int, max_padding: int) -> list[tuple[int, int]]:
    cuts, start = [], 0
    while start < loop.size:
        data_is_near = loop.before - start <= max_padding and loop.before + loop.after < loop.size
        data_stop = max(loop.size - loop.after, start) if data_is_near else start
        stop = min(loop.size, start + max_size, data_stop + max_padding)
        cuts.append((start, stop))
        start = stop
    return cuts


def _advance(base: Offsets, steps: Sequence[tuple[Loop, int]]) -> Offsets:
    offsets = list(base)
    for loop, index in steps:
        if index:
            offsets = [at + index * step for at, step in zip(offsets, loop.strides, strict=True)]
    return tuple(offsets)
