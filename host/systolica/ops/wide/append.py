"""Adding rows to a cache of keys and values, in place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Space

from ...compiler.builder import ProgramBuilder
from ...compiler.needs import COPIES, Needs
from ...compiler.op import register
from ...compiler.parameters import Parameter, Term
from ...compiler.staging import Index, Stage, blocks, copy, fitted
from ...ir import Shape, Tensor, check_same_numbers, sides
from ...runtime.arrays import as_integer
from ...runtime.memory.views import Tile
from .op import WideOp

__all__ = ["Append"]


@register
@dataclass(frozen=True, eq=False)
class Append(WideOp):
    """A cache `x` of `[heads, capacity, dim]`, with `rows` written into it from a position on.

    It overwrites `x`, which is therefore state that the output updates, or an input in a buffer.
    """

    rows: Tensor
    position: Tensor
    """One int32. The host reads it, to patch the stores."""

    def check(self) -> Shape:
        self.expect_axes("int32", 0, self.position)
        check_same_numbers(self.x, self.output)
        check_same_numbers(self.x, self.rows)
        cache, rows = self.x.shape, self.rows.shape
        if len(cache) != 3 or len(rows) != 3 or cache[::2] != rows[::2] or rows[1] > cache[1]:
            raise InputError(
                f"rows of shape {rows} do not go into a cache of {cache}: both must be "
                "[heads, seq, dim]"
            )
        return cache

    @property
    def needs(self) -> Needs:
        return COPIES

    @property
    def shape(self) -> str:
        return sides(*self.rows.shape)

    @property
    def parameters(self) -> Sequence[Tensor]:
        return [self.position]

    @property
    def in_place(self) -> bool:
        return True

    def views(self, x: Any) -> Sequence[Any]:
        return [x]

    def evaluate(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """The cache is too large to widen first."""
        return [self.reference(*arrays)]

    def reference(self, *inputs: Any) -> Any:
        cache, rows, position = inputs
        first = as_integer("position", int(position), 0, cache.shape[1] - rows.shape[1])
        cache = cache.copy()
        cache[:, first : first + rows.shape[1]] = rows
        return cache

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, cache, rows, position = places
        copy(core, y, cache)
        allowed = range(cache.shape[1] - rows.shape[1] + 1)
        first = Term.of(Parameter.at(self.position.name, position, allowed))
        room = core.available(Space.SCRATCHPAD)
        block = fitted(rows.shape, lambda n: Stage.room(core, rows, math.prod(n)) <= room // 4)
        stage = Stage(core, rows, math.prod(block))

        def store(index: Index, tile: Tile, at: int) -> None:
            core.stream.store(y[:, at:][index], tile)

        for index in blocks(rows.shape, block):
            core.stream.varying(partial(store, index, stage.read(index)), (first, 0))
