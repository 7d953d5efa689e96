"""Collecting a graph's nodes, and changing a value's quantisation or the order of its axes."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

from ...ir import Node, Tensor
from ...ops import Lookup, Reshape, Transpose
from ...ops.lookup import every_value
from .values import UNBOUNDED, Bounds, Numbers, Pending, Stored, Value, constant

__all__ = ["BYTES", "Clamp", "GraphBuilder", "Owner"]

Clamp = tuple[int, int]

BYTES = every_value(np.dtype(np.int8))
"""What a graph's int8 may hold, in the order of a table."""

_TRIAL = Numbers(2.0**64)
"""So coarse that no factor on the way to it is too large."""


class Owner(NamedTuple):
    """The operator of the file that a node comes from."""

    position: int
    name: str
    output: str
    """The name of its first output."""


class GraphBuilder:
    """Adds nodes for the operator that is its `owner`. Unneeded ones are dropped later."""

    def __init__(self, *, ties_even: bool) -> None:
        self.ties_even = ties_even
        """How the format rounds real numbers to integers."""
        self.owner = Owner(0, "", "")
        self.nodes: dict[Node, int] = {}
        """Each with the position of its owner."""
        self._arranged: dict[tuple[Tensor, tuple[int, ...]], Tensor] = {}

    @contextmanager
    def owned_by(self, owner: Owner) -> Iterator[None]:
        """Add nodes for another operator."""
        earlier, self.owner = self.owner, owner
        try:
            yield
        finally:
            self.owner = earlier

    def add(
        self, kind: type[Node], x: Any, output: Any, *options: Any, name: str = "", **keywords: Any
    ) -> tuple[Tensor, ...]:
        """Add a node and return its outputs. One that reads only constants is computed now."""
        try:
            node = kind(name := name or self.owner.name, x, output, *options, **keywords)
        except InputError as error:
            # Whoever reports this names the operator.
            raise InputError(str(error).removeprefix(f"{name}: ")) from None
        arrays = [tensor.values for tensor in node.inputs if tensor.values is not None]
        if len(arrays) < len(node.inputs):
            self.nodes[node] = self.owner.position
            return node.outputs
        results = zip(node.outputs, node.evaluate(*arrays), strict=True)
        return tuple(replace(tensor, values=values) for tensor, values in results)

    def apply(
        self,
        kind: type[Node],
        x: Stored,
        *options: Any,
        numbers: Numbers | None = None,
        shape: Sequence[int] | None = None,
        order: Sequence[int] | None = None,
        **keywords: Any,
    ) -> Stored:
        """The output of a new node. It has the `numbers` and the `order` of `x`, unless given."""
        if x.tensor.axis is not None:
            raise InputError(f"tensor {x.tensor.name!r} must have one scale, not one a channel")
        numbers = numbers or x.numbers
        output = numbers.tensor(self.owner.output, None if shape is None else tuple(shape))
        (result,) = self.add(kind, x.tensor, output, *options, **keywords)
        return Stored(result, x.order if order is None else tuple(order), bool(numbers.offset))

    def arranged(self, x: Stored, order: Sequence[int] | None = None) -> Stored:
        """The same with its axes in an order, by default the file's."""
        order = tuple(range(len(x.order)) if order is None else order)
        if order == x.order:
            return x
        places = tuple(map(x.place, order))
        if (x.tensor, places) not in self._arranged:
            longer = [place for place in places if x.tensor.shape[place] > 1]
            if longer == sorted(longer):
                moved = self.apply(Reshape, x, shape=[x.shape[a] for a in order], name="reshape")
            else:
                moved = self.apply(Transpose, x, places, name="transpose")
            self._arranged[x.tensor, places] = moved.tensor
        return Stored(self._arranged[x.tensor, places], order, x.unsigned)

    def looked_up(self, x: Stored, numbers: Numbers, table: NDArray[Any]) -> Stored:
        """The result of a table that has an entry for each of `BYTES`. It saturates."""
        table = np.clip(table, -128, 127)
        same = x.tensor.axis is None and x.numbers.held == numbers.held
        if same and np.array_equal(table, BYTES):
            return replace(x, unsigned=bool(numbers.offset))
        return self.apply(Lookup, x, table, numbers=numbers)

    def relabelled(self, x: Stored, numbers: Numbers) -> Stored:
        """The same integers, which now stand for other real numbers. Nothing is computed."""
        if x.numbers.dtype != numbers.dtype:
            raise InputError(f"it has {x.numbers.dtype} where the file says {numbers.dtype}")
        return self.looked_up(x, numbers, BYTES) if x.tensor.dtype == np.int8 else x

    def quantised(self, value: Value, numbers: Numbers) -> Stored:
        """The nearest integers to real numbers."""
        if numbers.dtype not in (np.int8, np.uint8):
            raise InputError(f"its result is {numbers.dtype}, and must be int8 or uint8")
        if isinstance(value, Pending):
            return value.compute(numbers, value.bounds)
        if isinstance(value, Stored):
            raise InputError(f"its input is {value.numbers.dtype}, and must be real numbers")
        if isinstance(value, np.ndarray):
            values = self._nearest(value, numbers).astype(np.int16) + numbers.offset
            return constant(self.owner.output, values.astype(numbers.dtype), numbers)
        if value.stored.tensor.dtype != np.int8:
            raise InputError(f"its input comes from {value.stored.tensor.dtype}, not from bytes")
        # Where a function is undefined, the model never goes.
        reals = np.nan_to_num(value.of(BYTES))
        return self.looked_up(value.stored, numbers, self._nearest(reals, numbers))

    def clamped(self, x: Stored, clamp: Clamp) -> Stored:
        """The same within a range of the graph's values."""
        return self.looked_up(x, x.numbers, np.clip(BYTES, *clamp))

    def pending(self, compute: Callable[[Numbers, Clamp], Stored], **fields: Any) -> Pending:
        """What the current operator will compute. A trial shows its shape, and any error, now."""
        owner = self.owner

        @functools.cache
        def within(numbers: Numbers, bounds: Bounds) -> Stored:
            low, high = self._nearest(np.array(bounds, np.float32), numbers).tolist()
            with self.owned_by(owner):
                return compute(numbers, (low, high))

        return Pending(within(_TRIAL, UNBOUNDED), within, **fields)

    def _nearest(self, reals: NDArray[Any], numbers: Numbers) -> NDArray[Any]:
        return numbers.tensor(self.owner.output).quantise(reals, ties_even=self.ties_even)
