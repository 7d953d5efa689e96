"""Rotary positions: from a projection's wide rows to the heads that attention takes."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...compiler.builder import ProgramBuilder
from ...compiler.op import register
from ...compiler.parameters import Parameter, Term
from ...ir import Shape, Tensor
from ...runtime.arrays import as_integer
from ...runtime.memory.views import Tile
from ..fixed_point import fixed_point
from .arithmetic import as_reals, byte, plus, times
from .blocks import Blocks
from .op import WideOp

__all__ = ["Rotary"]

_BITS = 30
_MAX_POSITIONS = 1 << 20


@register
@dataclass(frozen=True, eq=False)
class Rotary(WideOp):
    """Turns elements `i` and `i + dim / 2` of each head by `frequencies[i]` times its position.

    `x` is int32 `[tokens, heads, dim]`, and the output int8 `[heads, tokens, dim]`. A second
    output, if there is one, has a second byte for each element of the first heads.
    """

    position: Tensor
    """That of the first token, as one int32. The host reads it, to patch the loads."""
    frequencies: Any = field(repr=False)
    positions: int
    """How many there are. The program has a table of sines and cosines for each."""
    _: KW_ONLY
    unturned: int = 0
    """The last heads, such as those of values, which are only rounded."""

    def check(self) -> Shape | list[Shape]:
        self.expect_axes(np.int32, 3, self.x)
        self.expect_axes(np.int32, 0, self.position)
        self.expect(np.int8, *self.outputs)
        tokens, heads, dim = self.x.shape
        if dim % 2:
            raise InputError(f"its heads have {dim} elements, which is not an even number")
        vars(self).update(
            frequencies=tuple(as_reals("frequencies", self.frequencies, (dim // 2,)).tolist()),
            positions=as_integer("positions", self.positions, tokens, _MAX_POSITIONS),
            unturned=as_integer("unturned", self.unturned, 0, heads - 1),
        )
        _ = self._factor
        fine = [(min(low.shape[0], heads), tokens, dim) for low in self.outputs[1:2] if low.shape]
        return [(heads, tokens, dim), *fine]

    @property
    def parameters(self) -> Sequence[Tensor]:
        return [self.position]

    def reference(self, *inputs: Any) -> Any:
        x, position = inputs
        tokens, heads, _ = x.shape
        first = as_integer("position", int(position), 0, self.positions - tokens)
        table = _turns(self.frequencies, self.positions)[first : first + tokens, None]
        pairs = x.reshape(tokens, heads, 2, -1).copy()
        turned = pairs[:, : heads - self.unturned]
        crossed = times(turned[:, :, ::-1], table[:, :, 1:], _BITS)
        turned[...] = plus(times(turned, table[:, :, :1], _BITS), crossed)
        x, (multiplier, shift) = pairs.reshape(x.shape).swapaxes(0, 1), self._factor
        high, fine = byte(times(x, multiplier, shift + 8)), times(x, multiplier, shift)
        lows = [byte(plus(fine, -256 * high))[: low.shape[0]] for low in self.outputs[1:]]
        return [high, *lows] if isinstance(self.output, tuple) else high

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        *outputs, x, position = places
        stream, (count, heads, dim) = core.stream, x.shape
        vector, turned, pair = stream.vector, heads - self.unturned, (2, dim // 2)
        table = core.buffer(_turns(self.frequencies, self.positions))
        multiplier, shift = self._factor
        allowed = range(self.positions - count + 1)
        first = Term.of(Parameter.at(self.position.name, position, allowed))
        shapes = [(heads, *pair), (turned, *pair), (1, 3, dim // 2)]
        blocks = Blocks(core, count, shapes, staged=sum(each.shape[0] for each in outputs) * dim)
        for output in outputs:
            blocks.stage((output.shape[0], *pair), np.int8)

        def load(tokens: slice, pairs: Tile, _: Tile, turns: Tile, *bytes_: Tile) -> None:
            stream.load(pairs, x[tokens].reshape(pairs.shape))
            stream.varying(lambda at: stream.load(turns[:, 0], table[at:][tokens]), (first, 0))

        for tokens, (pairs, crossed, turns, high, *lows) in blocks.loaded(load):
            own = pairs[:, :turned]
            for half in range(2):
                sines = turns[:, :, 1 + half]
                vector(crossed[:, :, half], own[:, :, 1 - half], sines, "mul", shift=_BITS)
            vector(own, own, turns[:, :, :1], "mul", shift=_BITS)
            vector(own, own, crossed)
            vector(high, pairs, multiplier=multiplier, shift=shift + 8)
            for low in lows:
                fine = pairs[:, : low.shape[1]]
                vector(fine, fine, multiplier=multiplier, shift=shift)
                vector(low, high[:, : low.shape[1]], fine, "sub", a_shift=8, multiplier=-1)
            for output, tile in zip(outputs, (high, *lows), strict=True):
                rows = output[:, tokens].transpose(1, 0, 2)
                stream.store(rows, tile.reshape(rows.shape))

    @property
    def _factor(self) -> tuple[int, int]:
        """From `x` to 256ths of the output's steps."""
        multiplier, shift = map(int, fixed_point(self.x.scale / self.outputs[0].scale))
        if shift < 8:
            raise InputError("the scale of its output is too small beside that of x")
        return multiplier, shift - 8


@functools.lru_cache(maxsize=1)
def _turns(frequencies: Any, positions: int) -> NDArray[np.int32]:
    """For each position: the cosines, the negated sines and the sines. All layers share them."""
    angles = np.outer(np.arange(positions), frequencies)
    turns = np.stack([np.cos(angles), -np.sin(angles), np.sin(angles)], axis=1)
    return np.asarray(np.rint(turns * 2**_BITS), np.int32)
