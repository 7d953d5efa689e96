"""Normalising wide rows, and splitting them into digits with a scale for each token."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div

from ...compiler.builder import ProgramBuilder
from ...compiler.kernel import Kernel
from ...compiler.op import register
from ...compiler.site import Site
from ...ir import Shape, Tensor, sides
from ...model.vector_arithmetic import inverse
from ...runtime.arrays import as_real
from ...runtime.memory.views import Tile
from .arithmetic import Factors, as_reals, byte, in_steps, plus, times
from .blocks import Blocks
from .op import WideOp

__all__ = ["RMSNorm", "SplitRows", "digit_tensors"]

_PEAK_BITS = 39
"""A row's *peak* is a little more than its largest magnitude, and 2**39 over it fits int32."""
_PEAK_FLOOR, _PEAK_MARGIN = 255, 129
_DIGIT_BITS = 7
_SCALED_BITS, _ROOT_BITS, _UNIT_BITS = 24, 36, 30
"""The fraction bits of a row over its peak, of an inverse root, and of a row over its length."""
_NUMBERS = 4
"""The int32 that each token needs besides its row."""


class _Affine(NamedTuple):
    """What each element of a row is multiplied by, and what is then added."""

    gains: Factors | None
    offsets: NDArray[np.int32] | None


def digit_tensors(name: str, shape: Shape, digits: int, scale: float) -> list[Tensor]:
    """The digits and the scales of `[tokens, length]` values, which are wide at `scale` before."""
    tokens, length = shape
    return [
        Tensor(name, (tokens, digits, length)),
        Tensor(f"{name} scales", (tokens, 1), scale / 2**_DIGIT_BITS, dtype=np.int32),
    ]


@dataclass(frozen=True, eq=False)
class _RowWise(WideOp):
    """It transforms each row in place, and gives the result wide or as digits and scales."""

    def check(self) -> Shape | list[Shape]:
        self.expect_axes(np.int32, max(len(self.x.shape), 2), self.x)
        tokens, length = self.x.shape[0], self._length
        if not isinstance(self.output, tuple):
            self.expect(np.int32, self.output)
            _ = self._affine
            return tokens, length
        if len(self.outputs) != 2:
            raise InputError("its output must be a wide tensor, or a list of digits and scales")
        digits, scales = self.outputs
        self.expect_axes(np.int8, 3, digits)
        self.expect(np.int32, scales)
        _ = self._affine
        return [(tokens, min(digits.shape[1], 2), length), (tokens, 1)]

    @property
    def shape(self) -> str:
        return sides(self.x.shape[0], self._length)

    def cycles(self, config: Config) -> int:
        return 8 * self.x.size // max(config.vector_group, 1)

    def most_cores(self, config: Config) -> int:
        return min(config.cores, self.x.shape[0])

    def reference(self, *inputs: Any) -> Any:
        x, (gains, offsets) = self._normalised(inputs[0].reshape(-1, self._length)), self._affine
        x = times(x, *gains) if gains else x
        x = x if offsets is None else plus(x, offsets)
        if not self.outputs[1:]:
            return x
        peaks = _peaks(x)
        shares = inverse(peaks, _PEAK_BITS, root=False)
        if self.outputs[0].shape[1] == 1:
            return [byte(times(x, shares, _PEAK_BITS - _DIGIT_BITS)), peaks]
        x = times(x, shares, _PEAK_BITS - _DIGIT_BITS - 8)
        high = byte(times(x, 1, 8))
        return [np.stack([high, byte(x - 256 * high)], axis=1), peaks]

    def schedule(self, site: Site) -> Kernel:
        places = [site.views[tensor] for tensor in (*self.outputs, self.x)]
        share = ceil_div(self.x.shape[0], site.core_count)
        cores = list(zip(site.alone().cores, range(0, self.x.shape[0], share), strict=False))
        for core, start in cores:
            self.emit(core, *(place[start : start + share] for place in places))
        return Kernel([core.stream.take() for core, _ in cores])

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        *outputs, x = places
        stream, length, (gains, offsets) = core.stream, self._length, self._affine
        constants = [each for each in (gains and gains.values, offsets) if each is not None]
        digits = outputs[0].shape[1:] if outputs[1:] else (0,)
        blocks = Blocks(
            core,
            x.shape[0],
            [(length + len(self._appended),)],
            [(length,)] * len(constants),
            math.prod(digits) + 4 * _NUMBERS,
        )
        for _ in range(_NUMBERS):
            blocks.stage((1,), np.int32)
        if outputs[1:]:
            blocks.stage(digits, np.int8)
        for tile, values in zip(blocks.constants, constants, strict=True):
            stream.load(tile, core.buffer(values))

        def load(tokens: slice, rows: Tile, *_: Tile) -> None:
            stream.load(rows[:, :length].reshape(x[tokens].shape), x[tokens])
            if self._appended.size:
                stream.load(rows[:, length:], core.buffer(self._appended))

        for tokens, (whole, *others) in blocks.loaded(load):
            rows, numbers = whole[:, :length], others[:_NUMBERS]
            self._normalise(core, whole, numbers)
            if gains:
                stream.vector(rows, rows, blocks.constants[0], "mul", shift=gains.shift)
            if offsets is not None:
                stream.vector(rows, rows, blocks.constants[-1])
            results = _split(core, others[-1], rows, numbers) if outputs[1:] else [rows]
            for output, result in zip(outputs, results, strict=True):
                stream.store(output[tokens], result)

    @property
    def _length(self) -> int:
        return math.prod(self.x.shape[1:])

    @property
    def _scale(self) -> float:
        """That of a row once it has been transformed."""
        if not self.outputs[1:]:
            return float(self.output.scale)
        return float(self.outputs[0].scale * self.outputs[1].scale * 2**_DIGIT_BITS)

    @cached_property
    @abstractmethod
    def _affine(self) -> _Affine: ...

    @cached_property
    def _appended(self) -> NDArray[np.int32]:
        """The elements that follow each row while it is normalised."""
        return np.zeros(0, np.int32)

    def _normalise(self, core: ProgramBuilder, rows: Tile, numbers: Sequence[Tile]) -> None:
        """Enqueue what comes before the gains."""

    def _normalised(self, rows: NDArray[Any]) -> NDArray[Any]:
        """What that gives."""
        return rows


@register
@dataclass(frozen=True, eq=False)
class SplitRows(_RowWise):
    """Each token's `gain * x` as one or two int8 digits, and a scale that its peak decides.

    `x` is int32 `[tokens, ...]`. The outputs are int8 `[tokens, 1 or 2, length]` and int32
    `[tokens, 1]`, and stand for `scales * (first digit + second digit / 256)`.
    """

    gain: ArrayLike = field(default=1.0, repr=False)
    """One number, or one for each element of a row."""

    @cached_property
    def _affine(self) -> _Affine:
        gains = as_reals("gain", self.gain, (self._length,)) * (self.x.scale / self._scale)
        return _Affine(None if (gains == 1).all() else Factors.of(gains), None)


@register
@dataclass(frozen=True, eq=False)
class RMSNorm(_RowWise):
    """`gamma * x / sqrt(mean(x²) + epsilon) + beta` for each token's int32 row.

    With `centred`, the row's mean is taken off first, as in a layer normalisation. The output is
    int32, or the digits and the scales that `SplitRows` would make of that.
    """

    gamma: ArrayLike = field(default=1.0, repr=False)
    """One number, or one for each element of a row. So is `beta`."""
    beta: ArrayLike = field(default=0.0, repr=False)
    epsilon: float = 1e-5
    _: KW_ONLY
    centred: bool = False

    @cached_property
    def _affine(self) -> _Affine:
        gamma, beta = (as_reals(n, getattr(self, n), (self._length,)) for n in ("gamma", "beta"))
        _ = self._appended
        return _Affine(
            Factors.of(gamma * (math.sqrt(self._length) / self._scale / 2**_UNIT_BITS)),
            in_steps("beta", beta, self._scale) if beta.any() else None,
        )

    @cached_property
    def _appended(self) -> NDArray[np.int32]:
        """One whose square adds `epsilon` to the mean, and which is scaled as the row is."""
        root = np.sqrt([self._length * as_real("epsilon", self.epsilon)])
        return in_steps("the root of a row's epsilon", root, self.x.scale)

    @property
    def _square_shift(self) -> int:
        """It is even, and lets the sum of a scaled row's squares fit int32."""
        return 2 * ceil_div(2 * _SCALED_BITS + (self._length + 1).bit_length() - 31, 2)

    @property
    def _mean_multiplier(self) -> int:
        return round(2**30 / self._length)

    def _normalise(self, core: ProgramBuilder, rows: Tile, numbers: Sequence[Tile]) -> None:
        vector, own, number = core.stream.vector, rows[:, : self._length], numbers[0]
        if self.centred:
            vector(number, own, multiplier=self._mean_multiplier, shift=30, reduce="sum")
            vector(own, own, number, "sub")
        _, shares = _find_peaks(core, rows, numbers)
        vector(rows, rows, shares, "mul", shift=_PEAK_BITS - _SCALED_BITS)
        vector(number, rows, op="squared_difference", shift=self._square_shift, reduce="sum")
        vector(number, number, op="rsqrt", shift=_ROOT_BITS)
        vector(own, own, number, "mul", shift=_ROOT_BITS + self._square_shift // 2 - _UNIT_BITS)

    def _normalised(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self.centred:
            rows = plus(rows, -times(rows, self._mean_multiplier, 30).sum(1, keepdims=True))
        rows = np.pad(rows, [(0, 0), (0, 1)], constant_values=self._appended[0])
        shares = inverse(_peaks(rows), _PEAK_BITS, root=False)
        rows = times(rows, shares, _PEAK_BITS - _SCALED_BITS)
        total = times(rows, rows, self._square_shift).sum(1, keepdims=True)
        root = times(inverse(total, _ROOT_BITS, root=True), 1, 0)
        return times(rows[:, :-1], root, _ROOT_BITS + self._square_shift // 2 - _UNIT_BITS)


def _peaks(rows: NDArray[Any]) -> NDArray[np.int64]:
    largest = times(np.abs(rows).max(1, keepdims=True) + _PEAK_FLOOR, 1, 0)
    return times(largest, _PEAK_MARGIN, _DIGIT_BITS)


def _find_peaks(core: ProgramBuilder, rows: Tile, numbers: Sequence[Tile]) -> tuple[Tile, Tile]:
    """Enqueue the peaks and their reciprocals, and return those two of the `numbers`."""
    vector, (highest, lowest, peaks, shares) = core.stream.vector, numbers
    vector(highest, rows, zero_point=_PEAK_FLOOR, reduce="max")
    vector(lowest, rows, multiplier=-1, zero_point=_PEAK_FLOOR, reduce="max")
    vector(peaks, highest, lowest, "max", multiplier=_PEAK_MARGIN, shift=_DIGIT_BITS)
    vector(shares, peaks, op="reciprocal", shift=_PEAK_BITS)
    return peaks, shares


def _split(core: ProgramBuilder, digits: Tile, rows: Tile, numbers: Sequence[Tile]) -> list[Tile]:
    """Enqueue the digits and the scales, and return their tiles."""
    peaks, shares = _find_peaks(core, rows, numbers)
    if digits.shape[1] == 1:
        core.stream.vector(digits[:, 0], rows, shares, "mul", shift=_PEAK_BITS - _DIGIT_BITS)
    else:
        core.stream.vector(rows, rows, shares, "mul", shift=_PEAK_BITS - _DIGIT_BITS - 8)
        # Each element is `256 * high + low`, where both saturate as int8.
        high, low = digits[:, 0], digits[:, 1]
        core.stream.vector(high, rows, shift=8)
        core.stream.vector(low, high, rows, "sub", a_shift=8, multiplier=-1)
    return [digits, peaks]
