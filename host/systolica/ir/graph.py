"""A graph: nodes in the order in which they run, and what it must compute."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ..errors import naming
from .node import Node
from .tensor import Tensor

__all__ = ["Graph", "check_count", "evaluate"]


@dataclass(frozen=True, eq=False)
class Graph:
    """Each node reads inputs, constants, state and the results of earlier nodes."""

    inputs: Sequence[Tensor]
    nodes: Sequence[Node]
    outputs: Sequence[Tensor]
    updates: Mapping[Tensor, Tensor] = field(default_factory=dict)
    """For a tensor of state, the one whose values it takes at the end of each inference."""

    @classmethod
    def of(cls, node: Node) -> Self:
        """That of one node, whose inputs are those that have no values."""
        inputs = [tensor for tensor in dict.fromkeys(node.inputs) if tensor.values is None]
        return cls(inputs, [node], node.outputs)

    def __post_init__(self) -> None:
        for name, kind in ("inputs", Tensor), ("nodes", Node), ("outputs", Tensor):
            items = getattr(self, name)
            if not isinstance(items, Sequence) or not all(isinstance(i, kind) for i in items):
                raise InputError(f"a graph's {name} must be a sequence of {kind.__name__}")
            vars(self)[name] = tuple(items)
        if not self.outputs:
            raise InputError("the graph has no outputs")
        self._check_updates()
        known: set[Tensor] = set()

        def define(tensors: Iterable[Tensor]) -> None:
            for tensor in tensors:
                if tensor in known or tensor.values is not None:
                    raise InputError(f"tensor {tensor.name!r} gets its values twice")
                known.add(tensor)

        def use(tensors: Iterable[Tensor]) -> None:
            for tensor in tensors:
                if tensor not in known and tensor.values is None:
                    raise InputError(f"tensor {tensor.name!r} is used before it has values")

        define(self.inputs)
        for node in self.nodes:
            with naming(node.name):
                use(node.inputs)
                define(node.outputs)
        use([*self.outputs, *self.updates.values()])

    @property
    def constants(self) -> dict[Tensor, NDArray[Any]]:
        """The values of the tensors that never change. A layer may also hold weights itself."""
        return {t: t.values for t in self._read() if t.values is not None and not t.state}

    @property
    def state(self) -> dict[Tensor, NDArray[Any]]:
        """The values that each tensor of state starts from."""
        return {t: t.values for t in self._read() if t.values is not None and t.state}

    def checked(self, arrays: Sequence[ArrayLike]) -> dict[Tensor, NDArray[Any]]:
        """The values of each input, if `arrays` suits them."""
        check_count(self.inputs, arrays)
        return {t: t.checked(array) for t, array in zip(self.inputs, arrays, strict=True)}

    def __str__(self) -> str:
        return "\n".join(
            [
                *(f"input {tensor}" for tensor in self.inputs),
                *map(str, self.nodes),
                *(f"update {old.name} = {new.name}" for old, new in self.updates.items()),
                *(f"output {tensor.name}" for tensor in self.outputs),
            ]
        )

    def _read(self) -> list[Tensor]:
        operands = (tensor for node in self.nodes for tensor in node.inputs)
        return [*operands, *self.outputs, *self.updates, *self.updates.values()]

    def _check_updates(self) -> None:
        given = self.updates
        if not isinstance(given, Mapping) or not all(
            isinstance(each, Tensor) for each in (*given, *given.values())
        ):
            raise InputError("a graph's updates must map tensors to tensors")
        for old, new in given.items():
            if not old.state:
                raise InputError(f"tensor {old.name!r} cannot be updated: give it state=True")
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                raise InputError(f"{old} cannot take the values of {new}")
        vars(self).update(updates=dict(given))


def check_count(inputs: Sequence[Tensor], arrays: Sequence[object]) -> None:
    """Raise unless there is an array for each input."""
    if len(arrays) != len(inputs):
        names = ", ".join(repr(tensor.name) for tensor in inputs)
        raise InputError(
            f"the model takes one array for each of its inputs ({names}), not {len(arrays)}"
        )


def evaluate(
    graph: Graph, *inputs: ArrayLike, after: Mapping[Tensor, NDArray[Any]] | None = None
) -> dict[Tensor, NDArray[Any]]:
    """The values of every tensor, in NumPy, given an array for each of the graph's inputs.

    `after` is the result for the inference before, from which the state is updated.
    """
    values = graph.constants | graph.state | graph.checked(inputs)
    if after is not None:
        values |= {old: after[new] for old, new in graph.updates.items()}
    for node in graph.nodes:
        with naming(node.name):
            results = node.evaluate(*(values[tensor] for tensor in node.inputs))
        values.update(zip(node.outputs, results, strict=True))
    return values
