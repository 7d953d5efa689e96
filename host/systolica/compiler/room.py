"""The on-chip memory that an operator may use, and the ways to share it out by banks."""

from typing import NamedTuple, Self

from systolica_hw.spec.isa import Space

from ..runtime.memories import Memories

__all__ = ["Room", "Span"]


class Span(NamedTuple):
    """A range of banks, and the bytes in its largest free block."""

    banks: range
    size: int


class Room(NamedTuple):
    """What is free: in all, and where a memory is parted so that two engines never share a bank."""

    scratchpad: int
    operands: tuple[tuple[Span, Span], ...]
    """Ways to give A some banks and B the others."""
    accumulator: int
    halves: tuple[Span, ...]
    """The accumulator's halves, if it has banks."""

    @classmethod
    def of(cls, dev: Memories) -> Self:
        """What is free now."""

        def parted(space: Space, banks: int, cut: int) -> tuple[Span, Span]:
            low, high = range(cut), range(cut, banks)
            return Span(low, dev.available(space, low)), Span(high, dev.available(space, high))

        operands, sums = len(dev.config.scratchpad.banks), len(dev.config.accumulator.banks)
        cuts = dict.fromkeys(operands * quarters // 4 for quarters in (2, 1, 3))
        return cls(
            scratchpad=dev.available(Space.SCRATCHPAD),
            operands=tuple(parted(Space.SCRATCHPAD, operands, cut) for cut in cuts if cut),
            accumulator=dev.available(Space.ACCUMULATOR),
            halves=parted(Space.ACCUMULATOR, sums, sums // 2) if sums > 1 else (),
        )
