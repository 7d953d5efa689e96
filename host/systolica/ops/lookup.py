"""Any function of an int8 view's elements, such as an activation, as a table lookup."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import LOOKUP_ENTRIES, Space

from ..compiler.builder import ProgramBuilder
from ..compiler.op import Op, register
from ..compiler.staging import Stage, blocks, fitted
from ..ir import Shape
from ..runtime.arrays import as_values
from ..runtime.memory.views import Buffer, Tile

__all__ = ["ACTIVATIONS", "Activation", "Function"]

_BLOCK_ELEMENTS = 8192

Function = str | Callable[[NDArray[np.float64]], ArrayLike]

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
}


@register
@dataclass(frozen=True, eq=False)
class Activation(Op):
    """A real function of each element, by table: one of an array, or a name such as `"gelu"`."""

    function: Function

    def check(self) -> Shape:
        self.expect(np.int8, self.x, self.output)
        _ = self.table
        return self.x.shape

    @cached_property
    def table(self) -> NDArray[np.int8]:
        x, y = ((tensor.scale, tensor.zero_point) for tensor in (self.x, self.output))
        return _activation_table(self.function, x, y)

    @property
    def parallel_axes(self) -> Sequence[int]:
        return range(len(self.x.shape))

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(self.table[inputs[0]])

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        _lookup(core, y, x, core.buffer(self.table))


def _activation_table(
    function: Function, x: tuple[float, int], y: tuple[float, int]
) -> NDArray[np.int8]:
    """What `lookup` takes for a real function, given the scale and zero point of `x` and `y`."""
    known = ACTIVATIONS.get(function) if isinstance(function, str) else function
    if not callable(known):
        raise InputError(
            f"function = {function!r} is not allowed: it must be {', '.join(ACTIVATIONS)} or a "
            "function of an array"
        )
    (x_scale, x_zero), (y_scale, y_zero) = x, y
    inputs = (np.arange(LOOKUP_ENTRIES).astype(np.int8) - float(x_zero)) * x_scale
    with np.errstate(all="ignore"):
        try:
            results = known(inputs)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"function = {function!r} must take an array, as numpy.exp does, but: {error}"
            ) from error
        outputs = as_values("the function's result", results, np.float64) / y_scale
    if outputs.shape != inputs.shape:
        raise InputError(f"the function gives shape {outputs.shape} for shape {inputs.shape}")
    if (undefined := inputs[np.isnan(outputs)]).size:
        raise InputError(f"the function gives NaN at {undefined[0]:g}")
    return np.asarray(np.clip(np.rint(outputs) + y_zero, -128, 127), np.int8)


def _lookup(core: ProgramBuilder, y: Buffer | Tile, x: Buffer | Tile, entries: Buffer) -> None:
    """Enqueue `y = entries[x]`, where negative indices count from the end."""
    table = core.scratchpad(entries.shape, entries.dtype)
    core.stream.load(table, entries)
    scratch = core.available(Space.SCRATCHPAD)

    def fits(block: dict[int, int]) -> bool:
        elements = math.prod(block.values())
        staged = sum(Stage.room(core, view, elements) for view in (y, x))
        return elements <= _BLOCK_ELEMENTS and staged <= scratch

    block = list(fitted(dict(enumerate(x.shape)), ((a, 1) for a in range(x.ndim)), fits).values())
    result, source = (Stage(core, view, math.prod(block)) for view in (y, x))
    for index in blocks(x.shape, block):
        with result.writing(index) as tile:
            core.stream.vector(tile, source.read(index), table=table)
