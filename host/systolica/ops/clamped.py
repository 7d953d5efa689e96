"""The base of the operators that have a fused activation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..compiler.op import Op
from ..runtime.arrays import as_clamp

__all__ = ["Clamped"]


@dataclass(frozen=True, eq=False)
class Clamped(Op):
    """A node with a fused activation."""

    clamp: tuple[int, int] = field(default=(-128, 127), kw_only=True)
    """The lowest and the highest element of the output, as stored."""

    @property
    def _range(self) -> dict[str, Any]:
        """The keywords of `Stream.vector` that take steps to the output's stored values."""
        return {"zero_point": self.output.zero_point, "clamp": self.clamp}

    def _check_clamp(self) -> None:
        vars(self).update(clamp=as_clamp(self.clamp, np.int8))
