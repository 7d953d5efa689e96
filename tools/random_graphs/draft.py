"""A graph while it is being drawn, and the choices that the generators of all operators share."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from random import Random
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import systolica as sy
from systolica.compiler.needs import unmet
from systolica.ir import Shape
from systolica.runtime.elements import integer_range, is_float

_WIDE_BITS = 18
"""Elements of int32 and int64 have so many, so that sums and products of them seldom saturate."""


class Draft:
    """Its new inputs have about `elements` at most, and no tensor has many times more."""

    def __init__(self, rng: Random, config: sy.Config, elements: int) -> None:
        self.rng, self.config, self.elements = rng, config, elements
        self.random = np.random.default_rng(rng.getrandbits(64))
        self.nodes: list[sy.Node] = []
        self.updates: dict[sy.Tensor, sy.Tensor] = {}
        self._pool: list[sy.Tensor] = []
        """What later nodes may read."""
        self._ranges: dict[sy.Tensor, tuple[int, int]] = {}
        self._numbers = count()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def size(self, most: float) -> int:
        """From 1 to `most`. Each octave is as likely as the next."""
        return int((max(int(most), 1) + 1) ** self.rng.random())

    def shape(self, rank: int) -> Shape:
        """With at most `elements`, and often with nearly as many."""
        sizes = [self.size(2 * self.elements ** (1 / rank)) for _ in range(rank)]
        if sizes:
            sizes[-1] = self.rng.randint(1, max(self.elements // math.prod(sizes[:-1]), 1))
        return tuple(self.rng.sample(sizes, rank))

    def factors(self, size: int, rank: int) -> Shape:
        """Another shape for so many elements."""
        sizes = []
        for _ in range(rank - 1):
            sizes.append(self.divisor(size // math.prod(sizes)))
        return tuple(self.rng.sample([*sizes, size // math.prod(sizes)], rank))

    def divisor(self, size: int) -> int:
        return self.rng.choice((np.flatnonzero(size % np.arange(1, size + 1) == 0) + 1).tolist())

    def array(self, shape: Shape, dtype: DTypeLike = np.int8) -> NDArray[Any]:
        """Floats are small integers, whose sums are exact in any order."""
        dtype = np.dtype(dtype)
        if is_float(dtype):
            low, high = -4, 4
        elif dtype.itemsize > 2:
            low, high = -(1 << _WIDE_BITS), 1 << _WIDE_BITS
        else:
            low, high = integer_range(dtype)
        return np.asarray(self.random.integers(low, high + 1, shape)).astype(dtype)

    def values(self, tensor: sy.Tensor) -> NDArray[Any]:
        """For one of the graph's inputs."""
        if tensor not in self._ranges:
            return self.array(tensor.shape, tensor.dtype)
        low, high = self._ranges[tensor]
        return np.asarray(self.random.integers(low, high + 1, tensor.shape), tensor.dtype)

    def name(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._numbers)}"

    def zero_point(self, dtype: DTypeLike = np.int8) -> int:
        if dtype == np.uint8:
            return self.rng.choice([0, 128, self.rng.randint(0, 255)])
        usual = [0, 0, self.rng.randint(-20, 20), self.rng.randint(-128, 127), -128]
        return self.rng.choice(usual) if dtype == np.int8 else 0

    def source(
        self, shape: Shape, dtype: DTypeLike = np.int8, *numbers: Any, constant: float = 0.0
    ) -> sy.Tensor:
        """A new input or state, or by some chance a constant. `numbers` are its quantisation."""
        wide = np.dtype(dtype).itemsize > 2
        numbers = numbers or (2 ** self.rng.uniform(-7, -3) / 2048**wide, self.zero_point(dtype))
        if self.chance(constant):
            values = self.array(() if self.chance(0.2) else shape, dtype)
            return sy.Tensor.of(self.name(), np.broadcast_to(values, shape), *numbers)
        if self.chance(0.07):
            values = self.array(shape, dtype)
            return sy.Tensor(self.name(), shape, *numbers, values, dtype=dtype, state=True)
        return sy.Tensor(self.name(), shape, *numbers, dtype=dtype)

    def parameter(self, shape: Shape, low: int, high: int) -> sy.Tensor:
        """An int32 input or constant, whose values must be from `low` to `high`."""
        tensor = sy.Tensor(self.name(), shape, dtype=np.int32)
        self._ranges[tensor] = low, high
        return sy.Tensor.of(tensor.name, self.values(tensor)) if self.chance(0.3) else tensor

    def earlier(self, suits: Callable[[sy.Tensor], object]) -> sy.Tensor | None:
        """One that suits, if any does: mostly the latest, and otherwise the start of a branch."""
        found = list(filter(suits, self._pool))
        return (found[-1] if self.chance(0.6) else self.rng.choice(found)) if found else None

    def operand(
        self,
        ranks: Sequence[int] = range(6),
        dtypes: Sequence[DTypeLike] | None = (np.int8,),
        *,
        symmetric: bool = False,
    ) -> sy.Tensor:
        """An earlier tensor, reshaped if it must be, or a new one. `None` allows any type."""

        def suits(tensor: sy.Tensor) -> bool:
            return (not dtypes or tensor.dtype in dtypes) and not (symmetric and tensor.zero_point)

        rank = self.rng.choice([each for each in ranks for _ in range(1 + 3 * (2 <= each <= 4))])
        if (x := self.earlier(suits)) and self.chance(0.9):
            if len(x.shape) in ranks:
                return x
            shape = self.factors(x.size, max(rank, 1))
            return self.add(sy.ops.Reshape, x, x.like(self.name(), shape)).output
        dtype = self.rng.choice(dtypes or [np.int8] * 4 + [np.uint8, np.int32])
        numbers = (2**-5, 0) if symmetric else ()
        return self.source(self.shape(rank), dtype, *numbers, constant=0.04)

    def alike(self, x: sy.Tensor, shape: Shape, suits: Callable[[Shape], object]) -> sy.Tensor:
        """Quantised as `x` is: an earlier tensor whose shape `suits`, or a new one of `shape`."""
        other = self.earlier(lambda t: t.dtype == x.dtype and t is not x and suits(t.shape))
        if not other or self.chance(0.2):
            if suits(x.shape) and self.chance(0.2):
                return x
            return self.source(shape, x.dtype, x.scale, x.zero_point, constant=0.4)
        if (other.scale, other.zero_point) == (x.scale, x.zero_point) or x.dtype != np.int8:
            return other
        return self.add(sy.ops.Activation, other, x.like(self.name()), np.positive).output

    def result(self, scale: float, dtype: DTypeLike = np.int8, *, zero: int | None = None) -> Any:
        """An output of about some scale, whose shape its node infers."""
        zero = self.zero_point(dtype) if zero is None else zero
        return sy.Tensor.unshaped(self.name(), scale * self.rng.uniform(0.7, 1.4), zero, dtype)

    def clamp(self) -> tuple[int, int]:
        """That of a fused activation, or mostly of none."""
        bounds = self.rng.randint(-128, 0), self.rng.randint(0, 127)
        return bounds if self.chance(0.3) else (-128, 127)

    def add(self, kind: Callable[..., sy.Node], *fields: Any, **keywords: Any) -> Any:
        """Append a node, and return it."""
        node = kind(self.name("node"), *fields, **keywords)
        self.nodes.append(node)
        fresh = [each for each in node.inputs if each not in self._pool and not each.constant]
        readable = (each for each in fresh if each not in self._ranges and each.axis is None)
        self._pool += [*readable, *node.outputs]
        if node.in_place:
            self._pool.remove(node.x)
        return node

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Take back the nodes within if one is malformed or too large.

        So too, mostly, if the configuration lacks a part that they need, since one such node
        has the whole graph refused.
        """
        saved = list(self.nodes), dict(self.updates), list(self._pool)
        try:
            yield
        except sy.InputError:
            kept = False
        else:
            added = self.nodes[len(saved[0]) :]
            largest = max(each.size for node in added for each in (*node.inputs, *node.outputs))
            lacking = any(unmet(node.needs, self.config) for node in added)
            kept = largest <= 4 * self.elements + 256 and (not lacking or self.chance(0.02))
        if not kept:
            self.nodes, self.updates, self._pool = saved

    def graph(self) -> sy.Graph:
        """Its outputs are most of the tensors that nothing reads, and sometimes any others."""
        read = list(dict.fromkeys(tensor for node in self.nodes for tensor in node.inputs))
        written = [tensor for node in self.nodes for tensor in node.outputs]
        inputs = [each for each in read if each.values is None and each not in written]
        outputs = [each for each in written[:-1] if each not in read and self.chance(0.9)]
        outputs.append(written[-1])
        while self.chance(0.25):
            outputs.insert(self.rng.randint(0, len(outputs)), self.rng.choice(self._pool))
        updates = dict(self.updates)
        for state in (each for each in read if each.state and each not in updates):
            alike = [x for x in self._pool if (x.shape, x.dtype) == (state.shape, state.dtype)]
            if alike and self.chance(0.9):
                updates[state] = self.rng.choice(alike)
        if self.chance(0.03):
            inputs.insert(0, sy.Tensor(self.name("unread"), self.shape(2)))
        return sy.Graph(inputs, self.nodes, outputs, updates)
