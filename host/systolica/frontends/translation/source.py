"""A model's file as the translation sees it, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from .builder import GraphBuilder
from .movement import moved
from .values import Numbers, Stored, Value, as_constant

__all__ = ["Call", "Converters", "Declared", "Operator", "Source"]


class Declared(NamedTuple):
    """What the file says of a tensor. Only an input's shape is trusted."""

    name: str
    shape: tuple[int | None, ...] | None
    """An open size is `None`."""
    numbers: Numbers
    """Its `dtype` is a name, for a type that NumPy lacks."""
    usual_shape: tuple[int, ...] | None = None
    """The sizes that open ones have, unless an input says otherwise."""

    def takes(self, given: Sequence[int]) -> bool:
        """Whether a shape differs from its own only in open sizes."""
        if self.shape is None:
            return True
        pairs = zip(self.shape, given, strict=False)
        return len(given) == len(self.shape) and all(own in (None, size) for own, size in pairs)


class Operator(NamedTuple):
    """One of the file's. Tensors are named by keys, and an operand that is left out by ""."""

    kind: str
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    options: Any


@dataclass(frozen=True)
class Call:
    """What a converter is given."""

    b: GraphBuilder
    operator: Operator
    inputs: Sequence[Value | None]

    def optional(self, position: int) -> Value | None:
        """An operand that may be left out."""
        return self.inputs[position] if position < len(self.inputs) else None

    def value(self, position: int = 0) -> Value:
        """An operand that must be there."""
        if (value := self.optional(position)) is None:
            raise InputError(f"the file is damaged: it has no input {position + 1}")
        return value

    def array(self, position: int, role: str) -> NDArray[Any]:
        """One that must be a constant."""
        return as_constant(role, self.optional(position))

    def integers(self, position: int, role: str) -> list[int]:
        """A constant's elements."""
        if (array := self.array(position, role)).dtype.kind not in "iu" and array.size:
            raise InputError(f"its {role} must hold integers, not {array.dtype}")
        return list(np.ravel(array).tolist())

    def integer(self, position: int, role: str) -> int:
        """A constant's only element."""
        if len(found := self.integers(position, role)) != 1:
            raise InputError(f"its {role} must be one integer, not {len(found)}")
        return found[0]

    def moved(self, move: Callable[..., Stored], *options: Any) -> Value:
        """Its first operand after a function of `movement`."""
        return moved(self.b, self.value(), lambda x: move(self.b, x, *options))


_Call = TypeVar("_Call", bound=Call)
_Converter = Callable[[_Call], Value | list[Value]]


class Converters(dict[str, _Converter[_Call]], Generic[_Call]):
    """A format's, by the kind of operator. Their docstrings tell the manual what they take."""

    def enter(self, *kinds: str) -> Callable[[_Converter[_Call]], _Converter[_Call]]:
        """A decorator for the converter of some kinds."""

        def entered(converter: _Converter[_Call]) -> _Converter[_Call]:
            self.update(dict.fromkeys(kinds, converter))
            return converter

        return entered


class Source(ABC):
    """Operators in the order in which they run, and the keys of the model's inputs and outputs."""

    operators: Sequence[Operator]
    inputs: Sequence[str]
    outputs: Sequence[str]
    ties_even: bool
    """How the format rounds real numbers to integers."""

    @abstractmethod
    def declared(self, key: str) -> Declared:
        """What the file says of a tensor."""

    @abstractmethod
    def constant(self, key: str) -> Value | None:
        """A tensor's values, if the file holds them."""

    @abstractmethod
    def check_kind(self, operator: Operator) -> None:
        """Raise if no operator of that kind can run."""

    @abstractmethod
    def convert(self, call: Call) -> Sequence[Value]:
        """An operator's outputs."""

    @abstractmethod
    def find(self, name: str) -> str | None:
        """The key of the tensor that a user has named."""

    def spelled(self, key: str) -> str:
        """What a user can call a tensor."""
        return key

    @property
    @abstractmethod
    def float_remedy(self) -> str | None:
        """What to do, if it is a float model."""
