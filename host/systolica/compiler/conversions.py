"""Conversions between float32 and integers, which the host does at a model's very edge."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ..ir import Shape
from .needs import Needs
from .op import Op, register

__all__ = ["Conversion", "Dequantise", "Quantise"]


class Conversion(Op):
    """The `edges` pass takes these out of a graph. Any that it leaves is refused."""

    @property
    def needs(self) -> Needs:
        return {}

    def lower(self, config: Config) -> NoReturn:
        raise InputError(
            "the device has no floats to convert: the host quantises only an input that nothing "
            "else reads, and dequantises only an output"
        )


@register
@dataclass(frozen=True, eq=False)
class Quantise(Conversion):
    """A graph's float32 input as int8 or uint8. The host does it."""

    ties_even: bool = False
    """Otherwise they go away from zero."""

    def check(self) -> Shape:
        self.expect(np.float32, self.x)
        self.expect([np.int8, np.uint8], self.output)
        return self.x.shape

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return self.output.quantise(inputs[0], ties_even=self.ties_even)


@register
class Dequantise(Conversion):
    """Integers as a graph's float32 output. The host does it."""

    def check(self) -> Shape:
        self.expect(np.float32, self.output)
        if self.x.dtype.kind not in "iu":
            raise InputError(f"tensor {self.x.name!r} is {self.x.dtype}, and must hold integers")
        return self.x.shape

    def reference(self, *inputs: Any) -> NDArray[Any]:
        return self.x.dequantise(inputs[0])
