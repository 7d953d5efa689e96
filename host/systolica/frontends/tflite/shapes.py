"""Arithmetic on shapes and other plain constants, which NumPy does when a model is compiled.

Operators that only rearrange a constant need no entry here: their own converters do that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .call import TfliteCall
from .movement import strided_index

__all__ = ["FOLDS"]


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, *arrays: function(*arrays)


def _arithmetic(function: Callable[..., Any], table: str) -> Callable[..., Any]:
    return lambda call, *arrays: call.activated(np.asarray(function(*arrays)), call.options(table))


def _reducer(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda call, x, axes: function(
        x, tuple(axes.ravel()), keepdims=call.options("ReducerOptions")["KeepDims"]
    )


def _dequantised(call: TfliteCall, x: Any) -> Any:
    """Floats of 16 bits as they are, and integers of more than 8 times their scale."""
    entry = call.entries[0]
    if not (entry and entry.scales) or x.dtype.kind == "f":
        return x
    along = [-1 if axis == entry.axis else 1 for axis in range(x.ndim)] if entry.scales[1:] else ()
    return (x - np.reshape(entry.zero_points or 0, along)) * np.reshape(entry.scales, along)


FOLDS: dict[str, Callable[..., Any]] = {
    "ADD": _arithmetic(np.add, "AddOptions"),
    "SUB": _arithmetic(np.subtract, "SubOptions"),
    "MUL": _arithmetic(np.multiply, "MulOptions"),
    "DIV": _arithmetic(np.divide, "DivOptions"),
    "FLOOR_DIV": _plain(np.floor_divide),
    "FLOOR_MOD": _plain(np.mod),
    "MINIMUM": _plain(np.minimum),
    "MAXIMUM": _plain(np.maximum),
    "CAST": _plain(np.asarray),
    "DEQUANTIZE": _dequantised,
    "FILL": _plain(np.full),
    "RANGE": _plain(np.arange),
    "BROADCAST_ARGS": _plain(lambda *shapes: np.broadcast_shapes(*map(tuple, shapes))),
    "REDUCE_PROD": _reducer(np.prod),
    "SUM": _reducer(np.sum),
    "CONCATENATION": lambda call, *arrays: np.concat(
        arrays, axis=call.options("ConcatenationOptions")["Axis"]
    ),
    "PACK": lambda call, *arrays: np.stack(arrays, call.options("PackOptions")["Axis"]),
    "STRIDED_SLICE": lambda call, x, *_: x[tuple(strided_index(call))],
}
"""Each is given the call and its arrays."""
