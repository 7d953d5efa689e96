"""Combinational functions of vectors and their lanes."""

from collections.abc import Sequence
from typing import Any

from amaranth import C, Cat, Module, Mux, Value
from amaranth.utils import exact_log2

from ...spec.geometry import ceil_div
from .pipeline import wire

__all__ = ["aligned", "below", "repeated", "rotate_bytes", "select", "split", "through", "window"]


def split(vector: Any, lane_bits: int) -> list[Any]:
    """A vector's lanes."""
    bits = Value.cast(vector)
    return [bits[start : start + lane_bits] for start in range(0, len(bits), lane_bits)]


def repeated(vector: Any, width: int) -> Any:
    """`width` bits of a vector laid end to end."""
    bits = Value.cast(vector)
    return bits.replicate(ceil_div(width, len(bits)))[:width]


def select(index: Any, choices: Sequence[Any]) -> Any:
    """`choices[index]`. An index past the end gives one of them."""
    level = list(choices)
    for bit in index:
        pairs = (level[start : start + 2] for start in range(0, len(level), 2))
        level = [Mux(bit, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return level[0]


def below(count: Any, lanes: int) -> Any:
    """A bit for each lane, set in the first `count`."""
    return ~(C(-1, lanes) << count)[:lanes]


def through(span: Any, lanes: int) -> Any:
    """A bit for each lane, set from lane 0 through lane `span`."""
    return Cat(C(1, 1), below(span, lanes))[:lanes]


def aligned(address: Any, alignment: int) -> Any:
    """An address known to be a multiple of `alignment`, with its low bits tied to zero."""
    low = min(exact_log2(alignment), len(address))
    return Cat(C(0, low), address[low:])


def rotate_bytes(
    m: Module, vector: Any, amount: Any, *, alignment: int, name: str, up: bool = False
) -> Any:
    """Bring byte `amount`, a multiple of `alignment`, down to byte 0, or byte 0 `up` to there."""
    bits, amount = vector, wire(m, amount, f"{name}_rotation")
    for stage in reversed(range(exact_log2(alignment), exact_log2(len(bits) // 8))):
        bits = wire(
            m,
            Mux(amount[stage], bits.rotate_right((-8 if up else 8) << stage), bits),
            f"{name}_by{1 << stage}",
        )
    return bits


def window(m: Module, first: Any, span: Any, lanes: int) -> tuple[Any, Any]:
    """Bits for `span + 1` lanes from `first` on: those in this vector, and those in the next."""
    both = wire(m, through(span, lanes) << first, "window")
    return both[:lanes], Cat(both[lanes:], C(0, lanes))[:lanes]
