"""A transformer that is loaded on a device, with its weights and its cache in main memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.support import progress

from ..compiler.executable import Executable
from ..compiler.pipeline import compile_graph
from ..errors import CapacityError, naming
from ..frontends.transformers.context import Chunk, Context
from ..frontends.transformers.graphs import useful_layers
from ..frontends.transformers.inference import Inference
from ..frontends.transformers.pretrained import Pretrained
from ..frontends.transformers.quantised import Quantised
from ..frontends.transformers.tokenizer import Tokenizer
from ..ir import Graph, Tensor
from ..runtime.arrays import as_integer
from ..runtime.control.counters import Run
from ..runtime.memory.views import Buffer
from ..runtime.runtime import Runtime
from .loaded import Loaded, target_of

__all__ = ["Launch", "Transformer"]


class Launch(NamedTuple):
    """One run of one of a model's programs."""

    executable: Executable
    """As it was bound, with only the useful MACs."""
    ends: Mapping[int, int]
    """The cycle in which each layer that has commands ended."""


class Transformer(Inference):
    """What `Device.load_model("hf:…")` gives. It holds main memory until `free`.

    The weights and the cache are shared by a program for one token and one for each size of chunk.
    Each is compiled when it is first needed, and takes the ids and the position as parameters.
    """

    def __init__(
        self, dev: Runtime, model: Quantised, context: Context, tokenizer: Tokenizer | None = None
    ) -> None:
        self.tokenizer = tokenizer
        self.end_ids = model.architecture.end_ids
        """Those with which the model ends a text, for `stop`."""
        self.last_steps: list[Run] = []
        """Of the latest `generate` or `stream`: the prefill, and then each further token."""
        self._dev, self._target = dev, target_of(dev)
        self._programs: dict[Graph, Loaded] = {}
        self._launches: list[Launch] = []
        """Those of the latest call or step."""
        super().__init__(model, self._target, context)
        with dev.lock:
            context.check_memory(dev.available())
            held = [*model.weights, *self._graphs.caches]
            self._held: dict[Tensor, Buffer] = {t: dev.empty(t.shape, t.dtype) for t in held}
            for tensor, values in model.arrays.items():
                self._held[tensor].write(values)

    @classmethod
    def load(cls, dev: Runtime, source: Pretrained, tokens: int | None) -> Self:
        """That with room for a context of `tokens`, or else for as many as is usual and fit."""
        with naming(source.name):
            context = Context.of(source.architecture, dev.config, tokens)
            context = context.within(dev.available()) if tokens is None else context
            context.check_memory(dev.available())
        model = cls(dev, source.quantised, context, source.tokenizer)
        # A configuration that cannot run it is refused now, and no token costs a compilation.
        try:
            with naming(source.name):
                model.prepare(1)
        except BaseException:
            model.free()
            raise
        return model

    def prepare(self, tokens: int) -> None:
        """Compile now whatever continuing or embedding so many tokens needs."""
        self._context.check_length(as_integer("tokens", tokens, 1, 1 << 62))
        with self._dev.lock:
            for chunk in self._context.chunks(tokens):
                self._program(self._body(chunk.size))
            if self._model.head:
                self._program(self._head(1))

    def __call__(self, token_ids: ArrayLike) -> NDArray[np.float32]:
        """Each token's logits, or an encoder's last hidden state. It sets `last_run`."""
        with self._dev.lock, self._dev.measure():
            self._launches = []
            return super().__call__(token_ids)

    def generate(
        self, token_ids: ArrayLike, count: int, *, stop: Collection[int] = ()
    ) -> list[int]:
        """The ids of the next `count` tokens, each the likeliest, or fewer if one is in `stop`.

        The prefill gives the first. It sets `last_steps`, and the device's `last_run` to their sum.
        """
        with self._dev.lock, self._dev.measure():
            return super().generate(token_ids, count, stop=stop)

    def free(self) -> None:
        """Return its main memory, after which it cannot be called."""
        for buffer in self._held.values():
            buffer.free()
        for program in self._programs.values():
            program.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def _begin(self, token_ids: ArrayLike, more: int = 0) -> NDArray[Any]:
        self._held[self._model.embeddings]._check("the model", self._dev._driver, writes=False)
        self.last_steps = []
        return super()._begin(token_ids, more)

    def _step(self, chunks: Sequence[Chunk], ids: NDArray[Any]) -> int:
        with self._dev.lock:
            with self._dev.measure():
                self._launches = []
                token = super()._step(chunks, ids)
            self.last_steps.append(self._dev.last_run)
        return token

    def _run(self, graph: Graph, inputs: Mapping[Tensor, Any], chunk: Chunk) -> Sequence[Any]:
        if target_of(self._dev).taken != self._target.taken:
            raise CapacityError("the tiles that you hold must be those at the model's loading")
        program, known = self._program(graph), self._held | dict(inputs)
        layers = useful_layers(program.executable, graph, chunk)
        operands, macs = [known[t] for t in graph.inputs], sum(layer.macs for layer in layers)
        ends = program.run(operands, {}, macs=macs)
        self._launches.append(Launch(replace(program.latest, layers=layers), ends))
        return list(map(program.view, program.executable.outputs))

    def _program(self, graph: Graph) -> Loaded:
        if graph not in self._programs:
            tokens = graph.inputs[0].shape[0]
            with progress.task(f"Compiling for {tokens} {'token' if tokens == 1 else 'tokens'}"):
                executable = compile_graph(graph, self._target)._kept()
            ports = zip(graph.inputs, executable.inputs, strict=True)
            given = [port.segment for tensor, port in ports if tensor in self._held]
            self._programs[graph] = Loaded(self._dev, executable, given)
        return self._programs[graph]
