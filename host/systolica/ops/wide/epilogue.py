"""From a projection's sums to its result: scales, bias, activation, gate and residual."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...runtime.calls import Calls
from ...runtime.memory.views import Tile
from ..fixed_point import fixed_point
from ..lookup import ACTIVATIONS, every_value
from .arithmetic import MOST_SHIFT, Factors, byte, in_steps, plus, times

__all__ = ["BYTE_BITS", "GATES", "Epilogue", "Gate", "Sums", "Table"]

BYTE_BITS = 16
"""The fraction bits that an int8 result has until its last step."""


class Gate(NamedTuple):
    """An activation is `x * function(x)`, and the function is as good as 0 or 1 beyond `reach`."""

    function: Callable[[Any], Any]
    reach: float


def _normal(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)


GATES = {
    "silu": Gate(ACTIVATIONS["sigmoid"], 8),
    "gelu": Gate(_normal, 4),
    "gelu_tanh": Gate(lambda x: (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2, 4),
    "relu": Gate(lambda x: (1 + np.sign(x)) / 2, 1 / 16),
}


class Table(NamedTuple):
    """A gate's function in integers. `x * multiplier / 2**shift` indexes its entries."""

    entries: Factors
    multiplier: int
    shift: int
    product_shift: int | None
    """That of a second row times the first, if the activation gates a second."""

    @classmethod
    def of(cls, name: str, scale: float, result_scale: float, *, gated: bool) -> Self:
        """That for operands and a result of some scales."""
        if not isinstance(name, str) or name not in GATES:
            raise InputError(f"activation = {name!r} is not allowed: choose {', '.join(GATES)}")
        function, reach = GATES[name]
        shares = function(every_value(np.dtype(np.int8)) * reach / 128)
        shares[127], shares[-128] = 1, 0
        factor, product_shift = scale / result_scale, None
        if gated:
            product_shift = min(max(-math.frexp(factor * scale)[1], 0), MOST_SHIFT)
            factor *= scale * 2**product_shift
        multiplier, shift = map(int, fixed_point(scale * 128 / reach))
        return cls(Factors.of(shares * factor), multiplier, shift, product_shift)


class Sums(NamedTuple):
    """The tiles of some columns for some tokens. A gated projection has two *halves* of columns."""

    products: Tile
    """`[tokens, digits, halves, columns]`, in which the result is formed."""
    constants: Tile
    """`[1 or 2, halves, columns]`: the factors, and then any bias."""
    shares: Tile | None
    """For an activation that gates no second half."""
    residual: Tile | None
    bytes: Tile | None
    """For an int8 result."""


class Epilogue(NamedTuple):
    """The constants, whose rows are `[halves, columns]`."""

    constants: NDArray[np.int32]
    """The factors, and then any bias."""
    factor_shift: int
    token_shift: int
    table: Table | None

    @classmethod
    def of(
        cls,
        factors: NDArray[Any],
        bias: NDArray[Any],
        scale: float,
        terms: int,
        table: Table | None,
    ) -> Self:
        """That for `sums * token's scale * factors + bias`, in steps of `scale`.

        A token's scale may have any size, so the sums first fill int32 by their factors alone.
        """
        factor_shift = (128 * 128 * terms).bit_length() - 1
        values, shift = Factors.of(
            factors / scale, range(factor_shift, factor_shift + MOST_SHIFT + 1)
        )
        constants = [values, in_steps("bias", bias, scale)] if bias.any() else [values]
        return cls(np.stack(constants), factor_shift, shift - factor_shift, table)

    def emit(self, stream: Calls, tiles: Sums, scales: Tile, entries: Tile | None) -> Tile:
        """Enqueue it, and return the tile with the result."""
        vector, rows, table = stream.vector, tiles.products[:, 0], self.table
        if tiles.products.shape[1] > 1:
            vector(low := tiles.products[:, 1], low, shift=8)
            vector(rows, rows, low)
        vector(rows, rows, tiles.constants[0], "mul", shift=self.factor_shift)
        vector(rows, rows, scales[:, None], "mul", shift=self.token_shift)
        if len(self.constants) > 1:
            vector(rows, rows, tiles.constants[1])
        x, result = rows[:, 0], rows[:, -1]
        if table:
            if table.product_shift is not None:
                vector(result, result, x, "mul", shift=table.product_shift)
            shares = tiles.shares or x
            vector(shares, x, multiplier=table.multiplier, shift=table.shift, table=entries)
            vector(result, result, shares, "mul", shift=table.entries.shift)
        if tiles.residual:
            vector(result, result, tiles.residual)
        if tiles.bytes:
            vector(tiles.bytes, result, shift=BYTE_BITS)
        return tiles.bytes or result

    def reference(
        self, products: NDArray[Any], scales: NDArray[Any], residual: Any, *, narrow: bool
    ) -> NDArray[Any]:
        """What `emit` gives."""
        rows, table = plus(products[:, 0], times(products[:, 1:], 1, 8).sum(1)), self.table
        rows = times(rows, self.constants[0], self.factor_shift)
        rows = plus(times(rows, scales[:, None], self.token_shift), self.constants[1:].sum(0))
        x, result = rows[:, 0], rows[:, -1]
        if table:
            if table.product_shift is not None:
                result = times(result, x, table.product_shift)
            shares = table.entries.values[byte(times(x, table.multiplier, table.shift))]
            result = times(result, shares, table.entries.shift)
        result = plus(result, residual)
        return byte(times(result, 1, BYTE_BITS)) if narrow else result
