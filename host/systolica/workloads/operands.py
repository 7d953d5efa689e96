"""Random operands of any format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from ..runtime.elements import integer_range, is_float, operand_type

__all__ = ["random_array", "random_operand"]


def random_operand(
    config: Config, random: np.random.Generator, shape: tuple[int, ...]
) -> NDArray[Any]:
    """An operand in a configuration's format."""
    return random_array(operand_type(config), random, shape)


def random_array(
    dtype: np.dtype[Any], random: np.random.Generator, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Integers drawn evenly from their whole range, or floats from the standard normal."""
    if is_float(dtype):
        return random.standard_normal(shape, np.float32).astype(dtype)
    low, high = integer_range(dtype)
    drawn = dtype if dtype.kind in "iu" else np.dtype(np.int8)
    return random.integers(low, high + 1, shape, drawn).astype(dtype, copy=False)
