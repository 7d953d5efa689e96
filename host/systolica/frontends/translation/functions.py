"""The real functions from which tables are made."""

import math
from typing import Any

import numpy as np

from .values import Function

__all__ = ["FUNCTIONS", "elu", "gelu", "hard_sigmoid", "leaky_relu"]

_erf = np.vectorize(math.erf, otypes=[np.float64])


def gelu(x: Any, *, approximate: bool) -> Any:
    """By the error function, or by its usual approximation with tanh."""
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def leaky_relu(x: Any, slope: Any) -> Any:
    """`x`, times a slope where it is negative."""
    return np.where(x >= 0, x, x * slope)


def elu(x: Any, alpha: float = 1.0) -> Any:
    """`x`, or where that is negative an exponential that levels off at `-alpha`."""
    return np.where(x >= 0, x, alpha * np.expm1(x))


def hard_sigmoid(x: Any, slope: float = 1 / 6, offset: float = 0.5) -> Any:
    """A line, between 0 and 1."""
    return np.clip(slope * x + offset, 0, 1)


FUNCTIONS: dict[str, Function] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "elu": elu,
    "erf": _erf,
    "exp": np.exp,
    "floor": np.floor,
    "hard_swish": lambda x: x * hard_sigmoid(x),
    "log": np.log,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "softplus": lambda x: np.logaddexp(x, 0),
    "sqrt": np.sqrt,
    "square": np.square,
    "tanh": np.tanh,
}
"""Those that have no options."""
