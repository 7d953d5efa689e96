"""From a product to a result: divide by a power of two, round, add the zero point and clamp."""

from typing import Any

from amaranth import C, Cat, Mux, signed
from amaranth.lib import data

from ...spec.config import Config
from ..parts.lanes import below
from ..parts.stage import Stage

__all__ = ["ROUNDING", "rounded", "rounding_cycles"]

_SMALL = signed(9)
"""A zero point or a bound, of int8 or of uint8."""

ROUNDING = data.StructLayout(
    {"double_round": 1, "zero_point": _SMALL, "clamped": 1, "clamp": data.ArrayLayout(_SMALL, 2)}
)
"""What all lanes of a step share."""

_FINE_LEVELS = 3
"""Those of the shifter that come after its register, if it has one."""


def rounding_cycles(config: Config) -> int:
    """To shift, to add and to clamp. The first and the last each take `settle_cycles` more."""
    return 3 + 2 * config.settle_cycles


def rounded(config: Config, stage: Stage, product: Any, shift: Any, *, bits: int, name: str) -> Any:
    """`round(product / 2**shift) + zero_point`, `rounding_cycles` later, with ties rounded up.

    The result saturates to so many `bits`, and to `clamp` if the stage is `clamped`. Where the
    bounds are crossed, the highest holds. With fewer bits than a bound has, it must be `clamped`.
    """
    settle = config.settle_cycles
    # A quotient that needs two more bits than the result is beyond it, whatever the zero point.
    excess = _excess(product, bits + 1)
    excess = stage.keep(excess & ~below(shift, len(excess)), f"{name}_excess", settle)
    overflows = stage.after(settle).keep(excess.any(), f"{name}_overflows", 2)
    negative = stage.keep(product[-1], f"{name}_negative", settle + 2)

    # Shifting by one place less keeps the half that decides the rounding.
    halves = _shifted(Cat(C(0, 1), product).as_signed(), shift, bits + 2, _FINE_LEVELS)
    halves = stage.keep(halves, f"{name}_coarse", settle)
    fine, stage = stage.keep(shift[:_FINE_LEVELS], f"{name}_fine", settle), stage.after(settle)
    halves, stage = stage.keep(_shifted(halves, fine, bits + 2), f"{name}_halves"), stage.next

    total = halves.shift_right(1) + stage["zero_point"] + halves[0]
    total, stage = stage.keep(total[: bits + 2].as_signed(), f"{name}_total"), stage.next

    low, high = stage["clamp"][0], stage["clamp"][1]
    negative = Mux(overflows, negative, total[-1])
    small = total[: _SMALL.width].as_signed()
    beyond = overflows | _excess(total, _SMALL.width).any()
    above = Mux(beyond, ~negative, small > high) | (low > high)
    verdicts = negative, above, beyond | (small < low), overflows | _excess(total, bits).any()
    negative, above, outside, saturates = stage.keep_all(verdicts, f"{name}_verdict", settle)
    total, stage = stage.keep(total, f"{name}_judged", settle), stage.after(settle)

    low, high = stage["clamp"][0], stage["clamp"][1]
    result = Mux(above, high, Mux(outside, low, total[: _SMALL.width].as_signed()))
    if bits > _SMALL.width:
        extreme = Cat((~negative).replicate(bits - 1), negative)
        saturated = Mux(saturates, extreme, total[:bits]).as_signed()
        result = Mux(stage["clamped"], result, saturated)
    return stage.keep(result[:bits].as_signed(), f"{name}_result")


def _shifted(value: Any, shift: Any, bits: int, lowest: int = 0) -> Any:
    """The low `bits` of `value >> shift`, but for the levels of the shifter below the `lowest`.

    The longest shift comes first. Each level then keeps only the bits that the shorter shifts can
    still bring down, which halves the multiplexers of a plain `>>`.
    """
    for level in reversed(range(lowest, len(shift))):
        places = Cat(C(0, level), shift[level])
        value = (value >> places)[: bits + (1 << level) - 1].as_signed()
    return value


def _excess(value: Any, bits: int) -> Any:
    """A signed value's bits beyond so many, each set where it is not the sign."""
    return Mux(value[-1], ~value[bits - 1 : -1], value[bits - 1 : -1])
