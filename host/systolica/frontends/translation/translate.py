"""Walking a file's operators: to a graph, or to the reason for each one that cannot run."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from systolica_hw.spec.errors import InputError

from ...errors import brief
from ...ir import Graph, Node, Shape, Tensor
from .builder import GraphBuilder, Owner
from .ends import entering, finished, leaving, settled, standing_in
from .source import Call, Operator, Source
from .values import Value, is_constant

__all__ = ["Translation", "needed", "translate"]


@dataclass(frozen=True)
class Translation:
    """What became of the operators that some outputs need. They go by their places in the file."""

    operators: Mapping[int, Operator]
    reasons: Mapping[int, str]
    """Why each of some cannot run, on any configuration."""
    nodes: Mapping[Node, int]
    """The operator that each node comes from."""
    graph: Graph | None
    float_remedy: str | None = None
    """What to do, if they cannot run because it is a float model."""
    cut: Sequence[str] = ()
    """Otherwise, the outputs that need none of them, and leave the least undone."""

    def whole(self) -> Graph:
        """The graph, or an error with every obstacle in brief."""
        if self.graph:
            return self.graph
        reasons = [(n + 1, self.operators[n].kind, why) for n, why in sorted(self.reasons.items())]
        remedy = self.float_remedy
        if self.cut:
            remedy = f"To run what comes before, add --outputs {shlex.quote(','.join(self.cut))}"
        raise InputError("\n".join(filter(None, [brief("operator", reasons), remedy])))


# A damaged file's numbers may overflow or be undefined, and the converters refuse what results.
@np.errstate(all="ignore")
def translate(
    source: Source, outputs: Sequence[str], shapes: Mapping[str, Shape | None]
) -> Translation:
    """Translate what some outputs need, given any shapes of inputs. Tensors go by their keys."""
    walk = _Walk(source, outputs, shapes)
    if not walk.reasons:
        graph, owners = finished(walk.b, walk.inputs, walk.ends)
        return Translation(walk.operators, {}, dict(zip(graph.nodes, owners, strict=True)), graph)
    cut = [] if source.float_remedy else list(map(source.spelled, walk.frontier()))
    return Translation(walk.operators, walk.reasons, walk.b.nodes, None, source.float_remedy, cut)


def needed(source: Source, outputs: Sequence[str]) -> tuple[dict[int, Operator], list[str]]:
    """The operators and the inputs that some outputs need. The model's own take every input."""
    wanted, operators = set(outputs), {}
    for position, operator in reversed(list(enumerate(source.operators))):
        if not wanted.isdisjoint(operator.outputs):
            wanted.update(filter(None, operator.inputs))
            operators[position] = operator
    whole = list(outputs) == list(source.outputs)
    return dict(reversed(operators.items())), [k for k in source.inputs if whole or k in wanted]


class _Walk:
    def __init__(
        self, source: Source, outputs: Sequence[str], shapes: Mapping[str, Shape | None]
    ) -> None:
        self._source, self._outputs = source, outputs
        self.b = GraphBuilder(ties_even=source.ties_even)
        self.operators, inputs = needed(source, outputs)
        self.reasons: dict[int, str] = {}
        self._read = {*outputs, *(key for each in self.operators.values() for key in each.inputs)}
        self._values: dict[str, Value | None] = {}
        """Nothing is known of some that an operator which cannot run would have given."""
        self._producers: dict[str, Owner] = {}
        self._blocked: set[str] = set()
        """The tensors that depend on an operator which cannot run."""

        self.inputs: list[Tensor] = []
        self.b.owner = Owner(next(iter(self.operators), 0), "input", "input")
        for key in inputs:
            declared = source.declared(key)
            tensor, self._values[key] = entering(
                self.b, declared, settled(declared, shapes.get(key))
            )
            self.inputs.append(tensor)
        for position, operator in self.operators.items():
            self._convert(position, operator)
        self.ends = [end for key in outputs if (end := self._leave(key))]

    def frontier(self) -> list[str]:
        """The last tensors before the operators that cannot run, which could be outputs."""
        found: dict[str, None] = {}
        stack, seen = list(reversed(self._outputs)), set[str]()
        while stack:
            if (key := stack.pop()) in seen or key not in self._producers:
                continue
            seen.add(key)
            if key not in self._blocked and self._can_leave(key):
                found[key] = None
            else:
                stack += reversed(self.operators[self._producers[key].position].inputs)
        return sorted(found, key=lambda key: self._producers[key].position)

    def _convert(self, position: int, operator: Operator) -> None:
        source, b = self._source, self.b
        names = [source.declared(key).name for key in operator.outputs if key]
        b.owner = Owner(position, operator.name, names[0])
        results: Iterable[Value | None] | None = None
        inputs: list[Value | None] = []
        reasons = []
        for key in operator.inputs:
            try:
                inputs.append(self._value(key) if key else None)
            except InputError as error:
                reasons.append(str(error))
        try:
            if reasons or any(
                k and x is None for k, x in zip(operator.inputs, inputs, strict=True)
            ):
                source.check_kind(operator)
            else:
                results = self._counted(source.convert(Call(b, operator, inputs)), operator)
        except InputError as error:
            reasons.insert(0, str(error))
        if reasons:
            self.reasons[position] = "; ".join(dict.fromkeys(reasons))
        if results is None or not self._blocked.isdisjoint(operator.inputs):
            self._blocked.update(filter(None, operator.outputs))
        if results is None:
            results = [standing_in(b, source.declared(k)) if k else None for k in operator.outputs]
        for key, value in zip(operator.outputs, results, strict=False):
            self._values[key], self._producers[key] = value, b.owner

    def _counted(self, results: Sequence[Value], operator: Operator) -> Sequence[Value]:
        missed = self._read.intersection(filter(None, operator.outputs[len(results) :]))
        if missed or len(results) > len(operator.outputs):
            raise InputError(
                f"it has {len(operator.outputs)} outputs, and must have {len(results)}"
            )
        return results

    def _value(self, key: str) -> Value | None:
        if key not in self._values:
            if (value := self._source.constant(key)) is None:
                name = self._source.declared(key).name
                raise InputError(f"tensor {name!r} is used before it has values")
            self._values[key] = value
        return self._values[key]

    def _leave(self, key: str) -> tuple[str, Tensor] | None:
        declared, value = self._source.declared(key), self._value(key)
        if value is None:
            return None
        owner = self._producers.get(key)
        try:
            with self.b.owned_by(owner or self.b.owner):
                return declared.name, leaving(self.b, declared, value)
        except InputError as error:
            if not owner:
                raise
            self.reasons.setdefault(owner.position, str(error))
            return None

    def _can_leave(self, key: str) -> bool:
        value = self._values[key]
        if value is None or is_constant(value):
            return False
        try:
            leaving(self.b, self._source.declared(key), value)
        except InputError:
            return False
        return True
