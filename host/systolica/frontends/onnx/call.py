"""One node of an ONNX model, as its converter sees it, and the table of converters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from systolica_hw.spec.errors import InputError

from ..translation.source import Call, Converters
from ..translation.values import Stored, as_quantised

__all__ = ["CONVERTERS", "OnnxCall"]


@dataclass(frozen=True)
class OnnxCall(Call):
    """Its operator's `options` are the node's attributes."""

    opset: int

    def option(self, name: str, default: Any) -> Any:
        """An attribute, which must have the type of its default unless that is `None`."""
        value = self.operator.options.get(name, default)
        if default is not None and type(value) is not type(default):
            raise InputError(f"the file is damaged: its {name} is {type(value).__name__}")
        return value

    def choice(self, name: str, *allowed: str) -> str:
        """An attribute that is one of some words, and by default the first."""
        if (given := self.option(name, allowed[0])) not in allowed:
            raise InputError(f"{name} = {given!r} is not supported")
        return str(given)

    def demand(self, **usual: Any) -> None:
        """Raise unless some attributes have their defaults."""
        for name, value in usual.items():
            if (given := self.option(name, value)) != value:
                raise InputError(f"{name} = {given!r} is not supported")

    def listed(self, name: str, position: int, default: Sequence[int] = ()) -> list[int]:
        """Integers that are an attribute in older versions, and an input in newer ones."""
        if self.optional(position) is not None:
            return self.integers(position, name)
        return self.option(name, list(default))  # type: ignore[no-any-return]

    def number(self, name: str, position: int, default: float) -> float:
        """Likewise, a real number."""
        if self.optional(position) is None:
            return float(self.option(name, default))
        if (array := self.array(position, name)).size != 1:
            raise InputError(f"its {name} must be one number")
        return float(np.ravel(array)[0])

    def quantised(self, position: int = 0, role: str = "input") -> Stored:
        """The int8 or uint8 that an operand has been dequantised from."""
        return as_quantised(role, self.value(position))


CONVERTERS = Converters[OnnxCall]()
