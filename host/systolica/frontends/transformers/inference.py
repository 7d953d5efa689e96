"""Taking a sequence through a model's graphs, whatever computes those."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError

from ...compiler.target import Target
from ...ir import Graph, Tensor, evaluate
from ...ops import Attention
from ...ops.wide import Append
from ...runtime.arrays import as_array, as_integer, as_integers
from .context import Chunk, Context
from .graphs import LENGTH, POSITION, Graphs
from .quantised import Quantised

__all__ = ["Evaluation", "Inference", "chunk_inputs"]


def chunk_inputs(graph: Graph, chunk: Chunk, ids: ArrayLike = 0) -> dict[Tensor, NDArray[np.int32]]:
    """The parameters of a body. A decoder's padding is behind the causal mask already."""
    padded = np.zeros(chunk.size, np.int32)
    padded[: chunk.tokens] = ids
    causal = any(isinstance(node, Attention) and node.causal for node in graph.nodes)
    length = chunk.start + (chunk.size if causal else chunk.tokens)
    numbers = {POSITION: chunk.start, LENGTH: length}
    return {graph.inputs[0]: padded} | {t: np.array(n, np.int32) for t, n in numbers.items()}


class Inference(ABC):
    """Each call starts a new sequence."""

    def __init__(self, model: Quantised, target: Target, context: Context) -> None:
        self._model, self._context = model, context
        self._graphs = Graphs(model, target, context.capacity)
        self._body, self._head = cache(self._graphs.body), cache(self._graphs.head)
        self._sequence = object()
        self._logits: Any = None
        """Those of the latest step, as int32."""

    @property
    def context(self) -> int:
        """The most tokens of a sequence."""
        return self._context.tokens

    def __call__(self, token_ids: ArrayLike) -> NDArray[np.float32]:
        """Each token's logits, or an encoder's last hidden state, as `[tokens, ...]`."""
        ids, rows = self._begin(token_ids), []
        for chunk in self._context.chunks(len(ids)):
            result, scale = self._advance(chunk, ids[chunk.start :]), self._model.stream_scale
            if self._model.head:
                result, scale = self._predict(result, chunk.tokens)[0], self._model.logit_scale
            rows.append((np.asarray(result[: chunk.tokens]) * scale).astype(np.float32))
        return np.concat(rows)

    def generate(
        self, token_ids: ArrayLike, count: int, *, stop: Collection[int] = ()
    ) -> list[int]:
        """The ids of the next `count` tokens, each the likeliest, or fewer if one is in `stop`."""
        return list(self.stream(token_ids, count, stop=stop))

    def stream(
        self, token_ids: ArrayLike, count: int, *, stop: Collection[int] = ()
    ) -> Iterator[int]:
        """The same, each as soon as it is known."""
        if not self._model.head:
            raise InputError("an encoder generates no tokens: call it for their hidden states")
        count = as_integer("count", count, 0, 1 << 31)
        if isinstance(stop, str) or not isinstance(stop, Iterable):
            raise InputError(f"stop = {stop!r} is not allowed: give a list of token ids")
        ids = self._begin(token_ids, more=max(count - 1, 0))
        return self._continued(ids, count, frozenset(stop), self._sequence)

    @abstractmethod
    def _run(self, graph: Graph, inputs: Mapping[Tensor, Any], chunk: Chunk) -> Sequence[Any]:
        """A graph's outputs for a chunk, given the inputs that are no weights or caches."""

    def _begin(self, token_ids: ArrayLike, more: int = 0) -> NDArray[Any]:
        given = as_array("token_ids", token_ids)
        if given.ndim != 1 or not given.size:
            raise InputError(f"token_ids has shape {given.shape}: it must list one id or more")
        last = self._model.architecture.vocabulary - 1
        ids = as_integers("token_ids", given, np.int32, (0, last))
        self._context.check_length(len(ids) + more)
        self._sequence = object()
        return ids

    def _continued(
        self, ids: NDArray[Any], count: int, stop: frozenset[int], sequence: object
    ) -> Iterator[int]:
        chunks = list(self._context.chunks(len(ids)))
        for position in range(len(ids), len(ids) + count):
            if sequence is not self._sequence:
                raise InputError("the model has started on another sequence since the last token")
            yield (token := self._step(chunks, ids))
            if token in stop:
                return
            chunks, ids = [Chunk(position, 1, 1)], np.append(ids, token)

    def _step(self, chunks: Sequence[Chunk], ids: NDArray[Any]) -> int:
        """The token after some chunks."""
        for chunk in chunks:
            hidden = self._advance(chunk, ids[chunk.start :])
        self._logits, best = self._predict(hidden[chunk.tokens - 1 : chunk.tokens], 1)
        return int(np.asarray(best)[0])

    def _advance(self, chunk: Chunk, ids: NDArray[Any]) -> Any:
        graph = self._body(chunk.size)
        return self._run(graph, chunk_inputs(graph, chunk, ids[: chunk.tokens]), chunk)[0]

    def _predict(self, hidden: Any, tokens: int) -> Sequence[Any]:
        graph = self._head(hidden.shape[0])
        return self._run(graph, {graph.inputs[0]: hidden}, Chunk(0, tokens, hidden.shape[0]))


class Evaluation(Inference):
    """By each operator's NumPy reference, which a device must equal bit for bit."""

    def __init__(self, model: Quantised, target: Target, context: Context) -> None:
        super().__init__(model, target, context)
        caches = {tensor: np.zeros(tensor.shape, np.int8) for tensor in self._graphs.caches}
        self._held: dict[Tensor, Any] = {**model.arrays, **caches}

    def _run(self, graph: Graph, inputs: Mapping[Tensor, Any], chunk: Chunk) -> Sequence[Any]:
        known = self._held | dict(inputs)
        values = evaluate(graph, *(known[tensor] for tensor in graph.inputs))
        self._held |= {n.x: values[n.output] for n in graph.nodes if isinstance(n, Append)}
        return [values[tensor] for tensor in graph.outputs]
