"""The vector engine's arithmetic, from its operands to the clamp, on whole arrays."""

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import Operation, Vector
from systolica_hw.spec.knots import FRACTION_BITS, KNOT_BITS, KNOTS, SEGMENT_BITS

from .arithmetic import rounding_shift

__all__ = ["evaluate", "inverse"]

_Numbers = NDArray[np.int64]

_SCALED = {
    Operation.ADD: np.add,
    Operation.SUB: np.subtract,
    Operation.MIN: np.minimum,
    Operation.MAX: np.maximum,
}
_INT32 = np.iinfo(np.int32)


def evaluate(command: Vector, a: _Numbers, b: _Numbers) -> _Numbers:
    """The values that a command makes of elements of A and B, before its table."""
    a, b = _wrapped((a + command.a_offset) << command.a_shift), _wrapped(b + command.b_offset)
    if command.operation in (Operation.RECIPROCAL, Operation.RSQRT):
        values = inverse(a, command.shift, root=command.operation is Operation.RSQRT)
    else:
        product = _product(command, a, b)
        values = rounding_shift(product, command.shift, double_round=command.double_round)
    low, high = command.clamp if command.clamped else (_INT32.min, _INT32.max)
    return np.minimum(np.maximum(values + command.zero_point, low), high)


def _wrapped(values: _Numbers) -> _Numbers:
    return values.astype(np.int32).astype(np.int64)


def _product(command: Vector, a: _Numbers, b: _Numbers) -> _Numbers:
    if command.operation is Operation.MUL:
        return a * b
    if command.operation is Operation.SQUARED_DIFFERENCE:
        return _wrapped(a - b) ** 2
    return _wrapped(_SCALED[command.operation](a, b)) * command.multiplier


def inverse(a: _Numbers, shift: int, *, root: bool) -> _Numbers:
    """About `2**shift / a`, or `2**shift / sqrt(a)`. Every step in float64 is exact."""
    half, exponent = np.frexp(np.maximum(a, 1))
    exponent = exponent.astype(np.int64) - 1
    place = np.ldexp(2 * half - 1, SEGMENT_BITS + FRACTION_BITS).astype(np.int64)
    segment, fraction = np.divmod(place, 1 << FRACTION_BITS)
    exponent, curve = np.divmod(exponent, 2) if root else (exponent, 2)
    left, right = (np.array(KNOTS, np.int64)[curve, segment + side] for side in (0, 1))
    height = left - ((left - right) * fraction >> FRACTION_BITS)
    exact = np.ldexp(height, shift - KNOT_BITS - exponent)
    return np.asarray(np.floor(np.minimum(exact, 2.0**40) + 0.5), np.int64)
