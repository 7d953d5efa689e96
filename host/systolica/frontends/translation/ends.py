"""A graph's inputs and outputs, which have the file's names, types and order of axes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from systolica_hw.spec.errors import InputError

from ... import ops
from ...ir import Graph, Node, Shape, Tensor
from ...ops.lookup import every_value
from .builder import BYTES, Clamp, GraphBuilder
from .source import Declared
from .values import Numbers, Pending, Real, Stored, Value, as_constant, is_constant

__all__ = ["entering", "finished", "leaving", "settled", "standing_in"]


def settled(declared: Declared, given: Shape | None) -> Shape:
    """An input's shape, whose open sizes are those given. An open batch is otherwise 1."""
    shape = declared.shape
    if given is not None and declared.takes(given):
        return tuple(given)
    if declared.usual_shape is not None:
        return declared.usual_shape
    if shape is None or None in shape[1:]:
        sizes = "an unknown shape" if shape is None else str(shape).replace("None", "?")
        advice = "give an --input, whose shape settles them"
        problem = advice if given is None else f"the shape {given} does not suit"
        raise InputError(f"input {declared.name!r} has open sizes, {sizes}: {problem}")
    return tuple(1 if size is None else size for size in shape)


def entering(b: GraphBuilder, declared: Declared, shape: Shape) -> tuple[Tensor, Value]:
    """An input's tensor, and its value. The host quantises floats, and the device offsets uint8."""
    name, numbers, order = declared.name, declared.numbers, tuple(range(len(shape)))
    if numbers.dtype not in (np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64):
        raise InputError(f"input {name!r} is {numbers.dtype}, and must be float32 or integers")
    tensor = Tensor(name, shape, *numbers[:2], dtype=numbers.dtype)

    def quantised(target: Numbers, clamp: Clamp) -> Stored:
        (held,) = b.add(ops.Quantise, tensor, target.tensor(name), b.ties_even, name="quantise")
        return b.clamped(Stored(held, order, bool(target.offset)), clamp)

    if numbers.dtype == np.float32:
        return tensor, b.pending(quantised)
    if not numbers.offset:
        return tensor, Stored(tensor, order)
    table = every_value(tensor.dtype) - numbers.offset
    (held,) = b.add(ops.Lookup, tensor, numbers.tensor(name), table, name="from uint8")
    return tensor, Stored(held, order, unsigned=True)


def standing_in(b: GraphBuilder, declared: Declared) -> Value | None:
    """A value for the output of an operator that cannot run, so that later ones can be judged."""
    try:
        return entering(b, declared, settled(declared, None))[1]
    except InputError:
        return None


def leaving(b: GraphBuilder, declared: Declared, value: Value) -> Tensor:
    """An output's tensor. The host dequantises it, if the file has floats there."""
    name = declared.name
    if is_constant(value):
        return Tensor.of(name, as_constant("output", value))
    if isinstance(value, Pending) and value.sums:
        sums, scale, axis = value.sums()
        held = b.arranged(sums).tensor
        if declared.numbers.dtype == np.int32:
            if np.any(scale != 1):
                raise InputError(f"its output {name!r} is a multiple of a product's sums")
            return held
        (held,) = b.add(ops.Reshape, held, replace(held, scale=scale, axis=axis), name="sums")
    elif isinstance(value, Real) and not value.function:
        held = b.arranged(value.stored).tensor
    elif isinstance(value, Stored):
        held, numbers = b.arranged(value).tensor, value.numbers
        if not numbers.offset:
            return held
        output = Tensor(name, held.shape, *numbers[:2], dtype=numbers.dtype)
        return b.add(ops.Lookup, held, output, BYTES + numbers.offset, name="to uint8")[0]
    else:
        raise InputError(f"its output {name!r} is computed in floats, and never quantised")
    real = Tensor(name, held.shape, dtype=np.float32)
    return b.add(ops.Dequantise, held, real, name="dequantise")[0]


def finished(
    b: GraphBuilder, inputs: Sequence[Tensor], outputs: Sequence[tuple[str, Tensor]]
) -> tuple[Graph, list[int]]:
    """The graph of the nodes that some named outputs need, and the owner of each."""
    renamed: dict[Tensor, Tensor] = {}
    ends = []
    for name, tensor in outputs:
        if tensor in renamed or tensor in inputs:
            (tensor,) = b.add(ops.Reshape, tensor, tensor.like(name, tensor.shape), name="output")
        renamed[tensor] = replace(tensor, name=name)
        ends.append(renamed[tensor])
    wanted, nodes = set(renamed), dict[Node, int]()
    for node, owner in reversed(b.nodes.items()):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            nodes[node.substituted(renamed)] = owner
    return Graph(inputs, list(nodes)[::-1], ends), list(nodes.values())[::-1]
