"""The node with which the compiler itself moves a tensor."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..ir import Shape, Tensor
from .builder import ProgramBuilder
from .needs import COPIES, Needs
from .op import Op
from .staging import copy

__all__ = ["Copy"]


@dataclass(frozen=True, eq=False)
class Copy(Op):
    """A copy that always moves its elements."""

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        """That into a new tensor, which is neither a constant nor state."""
        return cls(f"copy of {tensor.name}", tensor, replace(tensor, values=None, state=False))

    @property
    def needs(self) -> Needs:
        return COPIES

    def check(self) -> Shape:
        return self.x.shape

    def reference(self, *inputs: Any) -> Any:
        return inputs[0]

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        copy(core, *places)
