"""From a product to a result: divide by a power of two, round, add the zero point and clamp."""

from typing import Any

from amaranth import C, Cat, Module, Mux, signed
from amaranth.lib import data

from ..parts.pipeline import wire
from ..parts.stage import Stage

__all__ = ["ROUNDING", "ROUNDING_CYCLES", "rounded"]

_SMALL = signed(9)
"""A zero point or a bound, of int8 or of uint8."""

ROUNDING = data.StructLayout(
    {"double_round": 1, "zero_point": _SMALL, "clamped": 1, "clamp": data.ArrayLayout(_SMALL, 2)}
)
"""What all lanes of a step share."""

ROUNDING_CYCLES = 3


def rounded(m: Module, stage: Stage, product: Any, shift: Any, *, bits: int, name: str) -> Any:
    """`round(product / 2**shift) + zero_point`, `ROUNDING_CYCLES` later, with ties rounded up.

    The result saturates to so many `bits`, and to `clamp` if the stage is `clamped`. Where the
    bounds are crossed, the highest holds. With fewer bits than a bound has, it must be `clamped`.
    """
    # A quotient that needs two more bits than the result is beyond it, whatever the zero point.
    quotient, half, overflows = _divided(m, product, shift, bits + 1, name)
    quotient, half = stage.keep(quotient, f"{name}_quotient"), stage.keep(half, f"{name}_half")
    overflows = stage.keep(overflows, f"{name}_overflows", 2)
    negative, stage = stage.keep(product[-1], f"{name}_negative", 2), stage.next

    total = stage.keep(quotient + half + stage["zero_point"], f"{name}_total")
    stage = stage.next

    low, high = stage["clamp"][0], stage["clamp"][1]
    negative = Mux(overflows, negative, total[-1])
    small = total[: _SMALL.width].as_signed()
    beyond = overflows | _exceeds(total, _SMALL.width)
    above = Mux(beyond, ~negative, small > high) | (low > high)
    result = Mux(above, high, Mux(beyond | (small < low), low, small))
    if bits > _SMALL.width:
        extreme = Cat((~negative).replicate(bits - 1), negative)
        saturated = Mux(overflows | _exceeds(total, bits), extreme, total[:bits]).as_signed()
        result = Mux(stage["clamped"], result, saturated)
    return stage.keep(result[:bits].as_signed(), f"{name}_result")


def _divided(m: Module, value: Any, shift: Any, bits: int, name: str) -> tuple[Any, Any, Any]:
    """The low `bits` of `value >> shift`, the last bit to fall out, and whether more were needed.

    The longest shift comes first. Each level then keeps only the bits that the shorter shifts can
    still bring down, which halves the multiplexers of a plain `>>`.
    """
    sign, half, lost = value[-1], C(0, 1), []
    for level in reversed(range(len(shift))):
        places, moves = 1 << level, shift[level]
        width = min(bits + places - 1, len(value))
        choices = value.shift_right(places), value
        lost.append(Mux(moves, *(_differs(each[width - 1 :], sign) for each in choices)))
        half = Mux(moves, value[places - 1], half)
        value = wire(m, Mux(moves, *choices)[:width].as_signed(), f"{name}_by{places}")
    return value, half, Cat(*lost).any()


def _differs(bits: Any, sign: Any) -> Any:
    """Whether any of some bits is not the sign."""
    return Mux(sign, ~bits.all(), bits.any()) if len(bits) else C(0, 1)


def _exceeds(value: Any, bits: int) -> Any:
    """Whether a signed value needs more than so many bits."""
    return _differs(value[bits - 1 : -1], value[-1])
