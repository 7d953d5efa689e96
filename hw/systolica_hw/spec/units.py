"""Quantities: checking those that users give, and turning cycles into time."""

import numbers
import reprlib
from typing import Any

from .errors import InputError

__all__ = [
    "as_clock",
    "as_integer",
    "as_probability",
    "as_quantity",
    "bytes_a_cycle",
    "duration",
    "seconds",
    "square_millimetres",
]

MIN_CLOCK_MHZ = 0.001
MAX_CLOCK_MHZ = 100_000
"""Beyond any circuit, yet low enough to catch a clock that was given in hertz."""


def as_quantity(name: str, value: Any, unit: str, low: float, high: float) -> float:
    """A positive number of some unit, as a float."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        raise InputError(
            f"{name} = {reprlib.repr(value)} is not allowed: it must be a positive number of "
            f"{unit}, from {low:,} to {high:,}"
        )
    return float(value)


def as_integer(name: str, value: Any, low: int, high: int, step: int = 1) -> int:
    """An integer from `low` to `high`, both included, in steps of `step`."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    value = int(value) if is_integer else value
    if is_integer and value in range(low, high + 1, step):
        return int(value)
    kind = "an integer" if step == 1 else f"a multiple of {step}"
    raise InputError(f"{name} = {value!r} is not allowed: it must be {kind} from {low} to {high}")


def as_probability(name: str, value: Any) -> float:
    """A probability below 1, as a float."""
    is_number = isinstance(value, numbers.Real)
    if not (is_number and 0 <= value < 1):
        raise InputError(
            f"{name} = {value!r} is not allowed: it must be a probability, from 0 to below 1"
        )
    return float(value)


def as_clock(mhz: object) -> float | None:
    """A clock's frequency in MHz, or `None` if there is none."""
    return None if mhz is None else as_quantity("clock", mhz, "MHz", MIN_CLOCK_MHZ, MAX_CLOCK_MHZ)


def seconds(cycles: int | None, clock_mhz: float | None) -> float | None:
    """How long some cycles last, or `None` unless both they and the clock are known."""
    return None if cycles is None or clock_mhz is None else cycles / (clock_mhz * 1e6)


def duration(seconds: float | None) -> str:
    """A time with four digits, in the largest unit that it fills, or a dash if it is unknown."""
    if seconds is None:
        return "-"
    if seconds >= 999.95:
        return f"{seconds:,.0f} s"
    for unit, scale in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= 0.99995 * scale:
            return f"{seconds / scale:#.4g} {unit}"
    return f"{seconds * 1e9:#.4g} ns"


def bytes_a_cycle(rate: float) -> str:
    """A bandwidth in words."""
    return f"{rate:,g} {'byte' if rate == 1 else 'bytes'} a cycle"


def square_millimetres(um2: float) -> str:
    """An area in µm² as a number of mm², with four digits."""
    return f"{um2 / 1e6:#.4g}" if um2 < 999.95e6 else f"{um2 / 1e6:,.0f}"
