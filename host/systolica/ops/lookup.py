"""Any function of a tensor's bytes, such as an activation, as a table lookup."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import LOOKUP_ENTRIES

from ..compiler.builder import ProgramBuilder
from ..compiler.needs import VECTOR_ENGINE, Needs
from ..compiler.op import Op, register
from ..compiler.staging import Stage, blocks, copy, staged_block
from ..ir import Node, Shape, Tensor
from ..runtime.arrays import as_integers, as_values
from ..runtime.elements import integer_range
from ..runtime.memory.views import Buffer, Tile

__all__ = ["ACTIVATIONS", "Activation", "Function", "Lookup", "every_value"]

_BLOCK_ELEMENTS = 8192

Function = str | Callable[[NDArray[np.float64]], ArrayLike]

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
}


def every_value(dtype: np.dtype[Any]) -> NDArray[np.int64]:
    """Those of int8 or uint8, in the order of a table: by their bytes."""
    return np.arange(LOOKUP_ENTRIES).astype(dtype).astype(np.int64)


class _Tabulated(Op):
    """Its `table` has the output for `every_value` of the input."""

    @property
    @abstractmethod
    def table(self) -> NDArray[Any]: ...

    @property
    def needs(self) -> Needs:
        return {} if self._changes_nothing else VECTOR_ENGINE

    @property
    def parallel_axes(self) -> Sequence[int]:
        return range(len(self.x.shape))

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(self.table[inputs[0]])

    def simplified(self, producers: Mapping[Tensor, Node]) -> Op | None:
        before = producers.get(self.x)
        if isinstance(before, _Tabulated):
            return Lookup(self.name, before.x, self.output, self.table[before.table])
        return None

    def views(self, x: Any) -> Sequence[Any] | None:
        return [x] if self._changes_nothing else None

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        if self._changes_nothing:
            copy(core, y, x)
        else:
            _lookup(core, y, x, core.buffer(self.table))

    @cached_property
    def _changes_nothing(self) -> bool:
        dtype = self.x.dtype
        return bool(dtype == self.output.dtype and (self.table == every_value(dtype)).all())


@register
@dataclass(frozen=True, eq=False)
class Lookup(_Tabulated):
    """`entries[x]` in stored values, as NumPy indexes 256 entries. Tensors may also be uint8."""

    entries: Any = field(repr=False)

    def check(self) -> Shape:
        self.expect([np.int8, np.uint8], self.x, self.output)
        entries = as_integers("entries", self.entries, self.output.dtype).copy()
        if entries.shape != (LOOKUP_ENTRIES,):
            raise InputError(f"it must have {LOOKUP_ENTRIES} entries, not shape {entries.shape}")
        vars(self).update(entries=entries)
        return self.x.shape

    @property
    def table(self) -> NDArray[Any]:
        return np.asarray(self.entries)


@register
@dataclass(frozen=True, eq=False)
class Activation(_Tabulated):
    """A real `function` of each element: one of an array, or gelu, relu, sigmoid, silu or tanh."""

    function: Function

    def check(self) -> Shape:
        self.expect(np.int8, self.x, self.output)
        _ = self.table
        return self.x.shape

    @cached_property
    def table(self) -> NDArray[np.int8]:
        x, y = ((tensor.scale, tensor.zero_point) for tensor in (self.x, self.output))
        return _activation_table(self.function, x, y)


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
    inputs = (every_value(np.dtype(np.int8)) - float(x_zero)) * x_scale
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
    block = staged_block(core, y, x, most_elements=_BLOCK_ELEMENTS)
    result, source = (Stage(core, view, math.prod(block)) for view in (y, x))
    for index in blocks(x.shape, block):
        with result.writing(index) as tile:
            core.stream.vector(tile, source.read(index), table=table, clamp=integer_range(x.dtype))
