"""What is to be computed, the room for it, and one way of cutting it into blocks."""

from dataclasses import dataclass
from typing import NamedTuple

from .shapes import Shapes

__all__ = ["Job", "Plan", "Pool", "Room", "Span", "ceil_div", "round_up"]


def ceil_div(total: int, part: int) -> int:
    """The parts that it takes to cover `total`."""
    return -(-total // part)


def round_up(value: int, unit: int) -> int:
    """The least multiple of `unit` that is at least `value`."""
    return value + -value % unit


@dataclass(frozen=True)
class Job:
    """A product and its epilogue."""

    shapes: Shapes
    bias: bool = False
    rescale: bool = False

    @property
    def tables(self) -> int:
        """The per-channel tables that it uses."""
        return self.bias + 2 * self.rescale


class Span(NamedTuple):
    """The largest free block within some banks of a memory."""

    banks: range
    size: int
    """In bytes."""


@dataclass(frozen=True)
class Room:
    """The free on-chip memory. Each way of using a memory is one span, or two in distinct banks."""

    scratchpad: tuple[tuple[Span, ...], ...]
    accumulator: tuple[tuple[Span, ...], ...]
    channels: int
    """Entries in each table."""


class Pool(NamedTuple):
    """Places for blocks of one shape, side by side within some banks."""

    banks: range
    slots: int


@dataclass(frozen=True)
class Plan:
    """Blocks of `mb × kb` times `kb × nb`. K is the innermost loop, so C is stored only once."""

    mb: int
    nb: int
    kb: int
    m_outer: bool
    """The outermost loop is over M, not N."""
    a: Pool
    b: Pool
    c: tuple[Pool, ...]
    """Consecutive blocks of C take turns among these, which have equally many slots."""
    channel_slots: int
