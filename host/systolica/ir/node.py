"""A node: one operator with its operands, as far as that can be said without any hardware."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from systolica_hw.spec.errors import InputError

from ..errors import naming
from ..runtime.elements import is_float
from .tensor import Shape, Tensor, Unshaped, sides

__all__ = ["Node"]


@dataclass(frozen=True, eq=False)
class Node(ABC):
    """One operator, from `x` to `output`. It is checked as it is made.

    Every field that holds a tensor, or a list of them, is an operand. So a subclass may add
    inputs, and may take a list for `x` or for `output`.
    """

    name: str
    x: Tensor
    output: Tensor

    @abstractmethod
    def check(self) -> Shape | list[Shape]:
        """Raise `InputError` unless the fields suit each other, and return the output's shape.

        For several outputs it returns a list.
        """

    @abstractmethod
    def reference(self, *inputs: Any) -> ArrayLike | list[ArrayLike]:
        """What a device must compute, bit for bit. Integers are given as int64.

        For several outputs it returns a list.
        """

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors that it reads, in the order of its fields."""
        names = (each.name for each in dataclasses.fields(self) if each.name != "output")
        return tuple(tensor for name in names for tensor in _tensors(getattr(self, name)))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The tensors that it writes."""
        return _tensors(self.output)

    @property
    def macs(self) -> int:
        """Its useful multiply-accumulates."""
        return 0

    @property
    def shape(self) -> str:
        """Its sizes, in a few characters."""
        return sides(*self.outputs[0].shape)

    @property
    def table(self) -> NDArray[Any] | None:
        """The constants that it looks values up in or scales them by, other than weights."""
        return None

    def expect(self, dtypes: DTypeLike | list[DTypeLike], *tensors: Tensor) -> None:
        """Raise unless operands have one of some types, and a single scale each."""
        allowed = [np.dtype(each) for each in (dtypes if isinstance(dtypes, list) else [dtypes])]
        for tensor in tensors:
            _check_operand(tensor)
            if tensor.dtype not in allowed:
                wanted = " or ".join(map(str, allowed))
                raise InputError(f"tensor {tensor.name!r} is {tensor.dtype}, and must be {wanted}")
            if tensor.axis is not None:
                raise InputError(f"tensor {tensor.name!r} must have one scale, not one a channel")

    def evaluate(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """The `reference` of each output, in that output's type."""
        widened = (each if is_float(each.dtype) else each.astype(np.int64) for each in arrays)
        results = self.reference(*widened)
        listed = results if isinstance(self.output, tuple) else [results]
        return [
            np.asarray(result).astype(tensor.dtype).reshape(tensor.shape)
            for tensor, result in zip(self.outputs, listed, strict=True)  # type: ignore[arg-type]
        ]

    def substituted(self, tensors: Mapping[Tensor, Tensor]) -> Self:
        """The same node with other tensors in place of some."""
        changes: dict[str, Any] = {}
        for name in (each.name for each in dataclasses.fields(self)):
            held = _tensors(value := getattr(self, name))
            if any(tensor in tensors for tensor in held):
                others = tuple(tensors.get(tensor, tensor) for tensor in held)
                changes[name] = others if isinstance(value, tuple) else others[0]
        return dataclasses.replace(self, **changes) if changes else self

    def __post_init__(self) -> None:
        with naming(str(self.name)):
            for name, given in list(vars(self).items()):
                if isinstance(given, list) and any(isinstance(each, Tensor) for each in given):
                    vars(self)[name] = tuple(given)
            for name in "x", "output":
                given = getattr(self, name)
                for operand in given if isinstance(given, tuple) else [given]:
                    _check_operand(operand)
            found = self.check()
            shapes = found if isinstance(found, list) else [found]
            if len(shapes) != len(self.outputs):
                raise InputError(f"it gives {len(shapes)} outputs, not {len(self.outputs)}")
            outputs = tuple(map(_with_shape, self.outputs, shapes))
            vars(self).update(output=outputs if isinstance(self.output, tuple) else outputs[0])

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what is cached, so that it is the same whenever it is made."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    def __str__(self) -> str:
        outputs, inputs = (", ".join(map(str, each)) for each in (self.outputs, self.inputs))
        return f"{outputs} = {type(self).__name__}({inputs})"


def _tensors(value: object) -> tuple[Tensor, ...]:
    return tuple(
        x for x in (value if isinstance(value, tuple) else [value]) if isinstance(x, Tensor)
    )


def _check_operand(operand: object) -> None:
    if not isinstance(operand, Tensor):
        raise InputError(f"an operand must be a Tensor, not {type(operand).__name__}")


def _with_shape(output: Tensor, shape: Shape) -> Tensor:
    if isinstance(output, Unshaped):
        return output.shaped(shape)
    if tuple(shape) != output.shape:
        raise InputError(
            f"it gives shape {shape}, and its output {output.name!r} has {output.shape}"
        )
    return output
