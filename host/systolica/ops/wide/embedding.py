"""Looking tokens up in a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...compiler.builder import ProgramBuilder
from ...compiler.op import register
from ...compiler.parameters import Parameter, Term
from ...ir import Shape, Tensor
from ...runtime.arrays import as_integers
from ...runtime.memory.views import Tile
from .arithmetic import Factors, as_reals, in_steps, plus, times
from .blocks import Blocks
from .op import WideOp

__all__ = ["Embedding"]


@register
@dataclass(frozen=True, eq=False)
class Embedding(WideOp):
    """`rows[x] + added`, as int32. The host reads `x`, a list of int32, to patch the loads.

    `rows` is int8 `[entries, length]`, and may have a scale for each entry.
    """

    rows: Tensor
    added: ArrayLike = field(default=0.0, repr=False)
    """Real numbers that broadcast to the output, such as those of learnt positions."""

    def check(self) -> Shape:
        self.expect_axes(np.int32, 1, self.x)
        self.expect(np.int32, self.output)
        _ = self._factors, self._added
        return self.x.shape[0], self.rows.shape[1]

    @property
    def parameters(self) -> Sequence[Tensor]:
        return [self.x]

    def evaluate(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """The table is too large to widen first."""
        return [self.reference(*arrays).astype(np.int32)]

    def reference(self, *inputs: Any) -> NDArray[Any]:
        given, rows = inputs
        ids = as_integers(f"tensor {self.x.name!r}", given, np.int64, (0, len(rows) - 1))
        factors, shift = self._factors
        return plus(times(rows[ids], factors[ids, None], shift), self._added)

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        y, ids, table = places
        stream, (entries, length), adds = core.stream, table.shape, bool(self._added.any())
        factors = core.buffer(self._factors.values[:, None])
        blocks = Blocks(core, y.shape[0], [(length,)] * (2 if adds else 1), staged=length + 4)
        blocks.stage((length,), np.int8)
        blocks.stage((1,), np.int32)

        def look_up(row: Tile, factor: Tile, entry: int) -> None:
            stream.load(row, table[entry])
            stream.load(factor, factors[entry])

        def load(tokens: slice, *tiles: Tile) -> None:
            *_, rows, scales = tiles
            for number, token in enumerate(range(tokens.start, tokens.stop)):
                entry = Term.of(Parameter.at(self.x.name, ids[token], range(entries)))
                stream.varying(partial(look_up, rows[number], scales[number]), (entry, 0))
            if adds:
                stream.load(tiles[1], core.buffer(self._added[tokens]))

        for tokens, (wide, *added, rows, scales) in blocks.loaded(load):
            stream.vector(wide, rows, scales, "mul", shift=self._factors.shift)
            if added:
                stream.vector(wide, wide, added[0])
            stream.store(y[tokens], wide)

    @cached_property
    def _factors(self) -> Factors:
        return Factors.of(self.expect_matrix(self.rows) / self.output.scale)

    @cached_property
    def _added(self) -> NDArray[np.int32]:
        reals = as_reals("added", self.added, (self.x.shape[0], self.rows.shape[1]))
        return in_steps("added", reals, self.output.scale)
