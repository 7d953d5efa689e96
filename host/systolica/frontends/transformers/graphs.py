"""A quantised model's graphs: its *body*, from ids to hidden states, and a decoder's *head*.

Each is built for a number of tokens. The weights and the caches are inputs, which all share.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.errors import InputError

from ...compiler import Executable
from ...compiler.program import Layer
from ...compiler.target import Target
from ...ir import Graph, Node, Shape, Tensor
from ...ops import Attention, Reshape, Split, Transpose
from ...ops.wide import Append, Embedding, Projection, RMSNorm, Rotary, SplitRows, WideArgMax
from ...ops.wide.rows import digit_tensors
from .checkpoint import Affine
from .context import Chunk
from .quantised import Block, Linear, Quantised

__all__ = ["LENGTH", "POSITION", "Graphs", "graph_of", "role_of", "useful_layers"]

POSITION, LENGTH = (Tensor(name, (), dtype=np.int32) for name in ("position", "length"))
"""That of a body's first token, and the number of keys that its last one sees."""

_HEAD_SCALE = 2.0**-16
"""That of wide values which count in the int8 steps of attention's operands."""


def role_of(name: str) -> str:
    """What a node's name has in common with that of the same node in every block."""
    return name.rpartition(".")[2]


def graph_of(nodes: Sequence[Node], *outputs: Tensor) -> Graph:
    """Its inputs are what no node gives. By default, its outputs are what no node reads."""
    made = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    inputs = [tensor for tensor in read if tensor not in made]
    return Graph(inputs, nodes, outputs or [tensor for tensor in made if tensor not in read])


def useful_layers(executable: Executable, graph: Graph, chunk: Chunk) -> list[Layer]:
    """Those of a graph's program, with the MACs and the limits of a chunk without its padding."""
    layers = []
    for layer, node in zip(executable.layers, graph.nodes, strict=True):
        macs, limit = layer.macs, layer.limit
        if isinstance(node, Attention):
            macs = replace(node.problem, queries=chunk.tokens, keys=chunk.start + chunk.tokens).macs
            limit = limit * macs // layer.macs
        elif isinstance(node, Projection):
            macs = chunk.tokens * node.weights.size
            limit = node.limit(executable.config, chunk.tokens)
        layers.append(layer._replace(macs=macs, limit=limit))
    return layers


class Graphs:
    """Those for one target, with a decoder's caches for `capacity` tokens."""

    def __init__(self, model: Quantised, target: Target, capacity: int) -> None:
        self._model, self._target, shapes = model, target, model.architecture
        shape = 2 * shapes.kv_heads, capacity, shapes.head_dim
        count = len(model.blocks) if shapes.decoder else 0
        self.caches = [Tensor(f"block{number}.cache", shape) for number in range(count)]
        """For each block, its heads of keys and then those of values."""

    def body(self, tokens: int) -> Graph:
        """Its first input is the ids, and its output the residual stream after the last block."""
        builder = _Builder(self._model, self._target)
        return builder.graph(builder.body(tokens, self.caches))

    def head(self, tokens: int) -> Graph:
        """Its first input is the body's output. It gives the logits, and each token's best id."""
        builder = _Builder(self._model, self._target)
        shape = tokens, self._model.architecture.width
        return builder.graph(*builder.head(_wide("hidden", shape, self._model.stream_scale)))

    def whole(self) -> Graph:
        """Both as one, for a single token."""
        builder = _Builder(self._model, self._target)
        hidden = builder.body(1, self.caches)
        return builder.graph(*builder.head(hidden) if self._model.head else [hidden])


class _Digits(NamedTuple):
    digits: Tensor
    scales: Tensor


class _Builder:
    """Adds nodes in order. Those of a block are called `blockN.ROLE`."""

    def __init__(self, model: Quantised, target: Target) -> None:
        self._model, self._shapes, self._target = model, model.architecture, target
        self._nodes: list[Node] = []
        self._prefix = ""
        self._key_block = 0

    def graph(self, *outputs: Tensor) -> Graph:
        return graph_of(self._nodes, *outputs)

    def body(self, tokens: int, caches: Sequence[Tensor]) -> Tensor:
        model, added = self._model, np.zeros((tokens, self._shapes.width))
        if model.positions is not None:
            added[: len(model.positions)] = model.positions[:tokens]
        ids = Tensor("token_ids", (tokens,), dtype=np.int32)
        stream = _wide("embedded", added.shape, model.stream_scale)
        x: Tensor = self._add(Embedding("embedding", ids, stream, model.embeddings, added))
        if not self._shapes.decoder:
            x = self._layer_norm("embedding", x, model.norm)
        for number, block in enumerate(model.blocks):
            self._prefix = f"block{number}."
            x = self._decoder(x, block, caches[number]) if caches else self._encoder(x, block)
        return x

    def head(self, x: Tensor) -> tuple[Tensor, Tensor]:
        model, self._prefix = self._model, ""
        assert model.head
        digits = self._rms_norm("final norm", x, model.norm, model.head, count=2)
        logits = self._project("logits", digits, model.head, model.logit_scale)
        return logits, self._add(WideArgMax("arg-max", logits, _wide("next_ids", x.shape[:1], 1)))

    def _decoder(self, x: Tensor, block: Block, cache: Tensor) -> Tensor:
        shapes, tokens, prefix = self._shapes, x.shape[0], self._prefix
        heads, shared, dim = shapes.heads, shapes.kv_heads, shapes.head_dim
        digits = self._rms_norm("attention norm", x, block.attention_norm, block.qkv)
        qkv = self._in_heads(self._project("qkv", digits, block.qkv, _HEAD_SCALE))
        bytes_: Any = [
            Tensor.unshaped(f"{prefix}heads"),
            Tensor(f"{prefix}low", (heads, tokens, dim)),
        ]
        table = shapes.frequencies, cache.shape[1]
        high, low = self._add(
            Rotary(f"{prefix}rotary", qkv, bytes_, POSITION, *table, unturned=shared)
        )
        q, new = self._cut("rotary", high, q=heads, new=2 * shared)
        cache = self._add(
            Append(f"{prefix}cache", cache, cache.like(f"{prefix}appended"), new, POSITION)
        )
        k, v = self._cut("cache", cache, k=shared, v=shared)
        digits = self._split("output digits", self._attention(block, q, k, v, low), block.output)
        x = self._project("output", digits, block.output, x.scale, residual=x)
        digits = self._rms_norm("mlp norm", x, block.mlp_norm, block.up)
        # The largest outliers are here, and one digit for them would double the error.
        return self._feed_forward(x, block, digits, block.down.input_scale, count=2)

    def _encoder(self, x: Tensor, block: Block) -> Tensor:
        # Errors do not average out over a few tokens, for which the array has rows to spare.
        count = 2 if 2 * x.shape[0] <= self._target.config.rows else 1
        digits = self._split("qkv digits", x, block.qkv, count)
        qkv = self._in_heads(self._project("qkv", digits, block.qkv, 1, np.int8))
        heads = self._cut(
            "qkv", self._swapped("qkv", qkv), **dict.fromkeys("qkv", self._shapes.heads)
        )
        digits = self._split("output digits", self._attention(block, *heads), block.output, count)
        x = self._project("output", digits, block.output, x.scale, residual=x)
        x = self._layer_norm("attention norm", x, block.attention_norm)
        digits = self._split("up digits", x, block.up, count)
        x = self._feed_forward(x, block, digits, block.inner_scale, count)
        return self._layer_norm("mlp norm", x, block.mlp_norm)

    def _attention(
        self, block: Block, q: Tensor, k: Tensor, v: Tensor, low: Tensor | None = None
    ) -> Tensor:
        """Its result as `[tokens, heads, dim]`. All blocks take the first one's `key_block`."""
        name, causal = f"{self._prefix}attention", self._shapes.decoder
        mixed = _wide(name, q.shape, _HEAD_SCALE)
        node = Attention(name, q, mixed, k, v, block.score_scale, causal, lengths=LENGTH, low=low)
        if not self._key_block:
            self._key_block = node.key_block
            # If it cannot run at all, the compiler says so, along with all else that cannot.
            with suppress(InputError):
                self._key_block = node.fastest(self._target).key_block
        return self._swapped("attention", self._add(replace(node, key_block=self._key_block)))

    def _feed_forward(
        self, x: Tensor, block: Block, digits: _Digits, scale: float, count: int
    ) -> Tensor:
        """`up` gives its result at `scale`, and `down` takes that in `count` digits."""
        shapes = self._shapes
        activation = {"activation": shapes.activation, "inner_scale": block.inner_scale}
        hidden = self._project("up", digits, block.up, scale, gated=shapes.decoder, **activation)
        digits = self._split("down digits", hidden, block.down, count)
        return self._project("down", digits, block.down, x.scale, residual=x)

    def _project(
        self,
        role: str,
        x: _Digits,
        layer: Linear,
        scale: float,
        dtype: Any = np.int32,
        **options: Any,
    ) -> Tensor:
        y = Tensor.unshaped(name := self._prefix + role, scale, dtype=dtype)
        node = Projection(name, x.digits, y, x.scales, layer.weights, layer.bias, **options)
        self._add(node)
        return node.output

    def _split(self, role: str, x: Tensor, layer: Linear, count: int = 1) -> _Digits:
        name, outputs = self._digits(role, x, layer, count)
        return _Digits(*self._add(SplitRows(name, x, outputs, layer.gain)))

    def _rms_norm(
        self, role: str, x: Tensor, norm: Affine, layer: Linear, count: int = 1
    ) -> _Digits:
        name, outputs = self._digits(role, x, layer, count)
        gamma, beta = (each * layer.gain for each in norm)
        return _Digits(*self._add(RMSNorm(name, x, outputs, gamma, beta, self._shapes.epsilon)))

    def _digits(self, role: str, x: Tensor, layer: Linear, count: int) -> tuple[str, Any]:
        name, shape = self._prefix + role, (x.shape[0], layer.weights.shape[1])
        return name, digit_tensors(name, shape, count, layer.input_scale)

    def _layer_norm(self, role: str, x: Tensor, norm: Affine) -> Tensor:
        y = x.like(name := self._prefix + role, x.shape)
        self._add(RMSNorm(name, x, y, *norm, self._shapes.epsilon, centred=True))
        return y

    def _in_heads(self, x: Tensor) -> Tensor:
        dim = self._shapes.head_dim
        y = x.like(f"{x.name} in heads", (x.shape[0], x.shape[1] // dim, dim))
        self._add(Reshape(x.name, x, y))
        return y

    def _swapped(self, role: str, x: Tensor) -> Tensor:
        """The same with the axes of its tokens and its heads in the other order."""
        self._add(node := Transpose(self._prefix + role, x, x.like(f"{x.name} swapped"), (1, 0, 2)))
        return node.output

    def _cut(self, role: str, x: Tensor, **heads: int) -> Any:
        parts: Any = [x.like(self._prefix + name) for name in heads]
        return self._add(Split(self._prefix + role, x, parts, 0, list(heads.values())))

    def _add(self, node: Node) -> Any:
        self._nodes.append(node)
        return node.output


def _wide(name: str, shape: Shape, scale: float) -> Tensor:
    return Tensor(name, shape, scale, dtype=np.int32)
