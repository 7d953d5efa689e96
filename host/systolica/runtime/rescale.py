"""The parameters that turn int32 sums into int8."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .arrays import as_clamp, as_flag, as_integer, as_integers
from .memory.views import Tile, View

__all__ = ["Rescale"]

_RANGES = {"multiplier": (0, 2**31 - 1), "shift": (2, 62)}


@dataclass(frozen=True, eq=False)
class Rescale:
    """`clamp(round(sum * multiplier / 2**shift) + zero_point)`: TOSA's 32-bit RESCALE.

    For an operator, `multiplier` and `shift` are each one integer or one for each column. For
    `Stream.store`, they are tiles from `Device.channels`.
    """

    multiplier: ArrayLike | Tile
    """From 0 to `2**31 - 1`."""
    shift: ArrayLike | Tile
    """From 2 to 62."""
    zero_point: int = 0
    clamp: tuple[int, int] = (-128, 127)
    """The lowest and the highest result."""
    double_round: bool = False
    """Round as LiteRT's convolutions do, where `shift` is over 31."""

    def __post_init__(self) -> None:
        checked: dict[str, object] = {
            name: as_integers(name, getattr(self, name), np.int32, allowed).copy()
            for name, allowed in _RANGES.items()
            if not isinstance(getattr(self, name), View)
        }
        checked["zero_point"] = as_integer("zero_point", self.zero_point, -128, 127)
        checked["clamp"] = as_clamp(self.clamp, np.int8)
        checked["double_round"] = as_flag("double_round", self.double_round)
        for name, value in checked.items():
            object.__setattr__(self, name, value)
