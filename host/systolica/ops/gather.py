"""Picking along an axis by constant indices, as a few strided copies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ..compiler.builder import ProgramBuilder
from ..compiler.needs import COPIES, Needs
from ..compiler.op import Op, register
from ..compiler.staging import along, as_axis, copy
from ..ir import Shape, check_same_numbers
from ..runtime.arrays import as_integers

__all__ = ["Gather", "Run", "runs"]

_LONGEST_PERIOD = 64


@register
@dataclass(frozen=True, eq=False)
class Gather(Op):
    """The elements of `x` at a list of constant indices along an axis."""

    indices: Any = field(repr=False)
    axis: int = 0

    @property
    def needs(self) -> Needs:
        return COPIES

    @property
    def parallel_axes(self) -> Sequence[int]:
        return [axis for axis in range(len(self.x.shape)) if axis != self.axis]

    def check(self) -> Shape:
        check_same_numbers(self.x, self.output)
        axis, shape = as_axis(self.axis, self.x.shape), self.x.shape
        indices = as_integers("indices", self.indices, np.int64, (-shape[axis], shape[axis] - 1))
        if indices.ndim != 1:
            raise InputError(f"its indices have shape {indices.shape}: they must be a list")
        vars(self).update(axis=axis, indices=indices % shape[axis])
        return *shape[:axis], indices.size, *shape[axis + 1 :]

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return np.asarray(np.take(inputs[0], self.indices, self.axis))

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, x = places
        for run in runs(self.indices):
            copy(core, y[along(self.axis, run.outputs)], x[along(self.axis, run.inputs)])


class Run(NamedTuple):
    """Places in a list of indices, and the indices there. A single index stands for all places."""

    outputs: slice
    inputs: slice


def runs(indices: NDArray[Any]) -> Iterator[Run]:
    """Few runs that cover a list. Those of a pattern that repeats are interleaved."""

    def cost(period: int) -> int:
        steps = indices[period:] - indices[:-period]
        turns = np.count_nonzero(steps[period:] != steps[:-period])
        return int(period + turns / 2 + np.count_nonzero(steps < 0))

    period = min(range(1, min(len(indices), _LONGEST_PERIOD) + 1), key=cost)
    for phase in range(period):
        values, first = indices[phase::period].tolist(), 0
        while first < len(values):
            step = max(values[first + 1] - values[first], 0) if first + 1 < len(values) else 0
            last = first
            while last + 1 < len(values) and values[last + 1] - values[last] == step:
                last += 1
            outputs = slice(phase + first * period, phase + last * period + 1, period)
            yield Run(outputs, slice(values[first], values[last] + 1, step or 1))
            first = last + 1
