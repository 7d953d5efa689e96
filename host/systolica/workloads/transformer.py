"""A transformer as one layer: a prompt and the tokens that continue it, or a text to embed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress

from ..compiler.target import Target
from ..device import Device
from ..device.loaded import target_of
from ..device.transformer import Transformer
from ..frontends.transformers.context import Context
from ..frontends.transformers.inference import Evaluation
from ..frontends.transformers.pretrained import Pretrained
from ..frontends.transformers.quantised import Quantised
from ..runtime.arrays import as_integer
from ..runtime.control.ring import free_bytes
from .layer import Outcome
from .report import LayerCost
from .transformer_costs import DECODE, PREFILL, Costs, Predictor

__all__ = ["TransformerLayer"]

_USUAL_CONTEXT, _USUAL_TOKENS, _MAX_BATCH = 64, 8, 4096


@dataclass(frozen=True)
class TransformerLayer:
    """The `Fused` layer for `Device.load_model("hf:…")`, which reports each kind of operator.

    Without a `prompt` it reads only `config.json`. A run then has random weights, and `context`
    random tokens, which take the same cycles as real ones.
    """

    source: Pretrained
    prompt: str | None = None
    context: int | None = None
    tokens: int | None = None
    """Those to generate. The prefill gives the first, and a step of decoding each other one."""
    batch: int = 1
    """The sequences that are decoded side by side, which can only be predicted."""
    on_token: Callable[[Sequence[int]], None] | None = field(default=None, compare=False)
    """It is given all the new ids, whenever there is another."""

    def __post_init__(self) -> None:
        if self.prompt is not None and self.context is not None:
            raise InputError("give a prompt or the length of a context, and not both")
        if self.tokens is not None and not self.source.architecture.decoder:
            raise InputError(f"{self.name} is an encoder, which generates no tokens")
        as_integer("batch", self.batch, 1, _MAX_BATCH)
        as_integer("tokens", self.new_tokens, 1, 1 << 62)
        as_integer("context", self.prompt_tokens, 1, 1 << 62)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def shape(self) -> str:
        return f"{self.prompt_tokens}+{self.new_tokens}"

    @property
    def operator(self) -> None:
        return None

    @cached_property
    def prompt_ids(self) -> list[int] | None:
        """Those of the prompt, if there is one."""
        if self.prompt is None:
            return None
        if not (ids := self.source.tokenizer.encode(self.prompt)):
            raise InputError("the prompt has no tokens")
        return ids

    @property
    def prompt_tokens(self) -> int:
        """Those that the prefill takes."""
        if self.prompt_ids:
            return len(self.prompt_ids)
        usual = min(_USUAL_CONTEXT, max(self.source.architecture.positions // 2, 1))
        return usual if self.context is None else self.context

    @property
    def new_tokens(self) -> int:
        """The most that are generated. An encoder's one pass counts as a prefill that gives one."""
        if self.tokens is not None:
            return self.tokens
        model = self.source.architecture
        room = max(model.positions - self.prompt_tokens + 1, 1)
        return min(_USUAL_TOKENS if model.decoder else 1, room)

    @property
    def options(self) -> dict[str, int]:
        """Those with which the command line gives a workload of the same sizes."""
        tokens = {"tokens": self.new_tokens} if self.source.architecture.decoder else {}
        batch = {"batch": self.batch} if self.batch > 1 else {}
        return {"context": self.prompt_tokens, **tokens, **batch}

    def unfused(self) -> NoReturn:
        raise InputError(f"{self.name} sends its tensors through main memory already")

    def check(self, config: Config, memory: MemoryModel) -> None:
        self._context(config, memory).check_memory(free_bytes(config, memory), self.batch)

    def limit(self, config: Config) -> int:
        return self.new_tokens * self.source.architecture.weight_bytes // config.bus_bytes

    def predict(self, config: Config, memory: MemoryModel, serial: bool) -> list[LayerCost]:
        predictor = Predictor(self._context(config, memory), Target(config, memory, serial))
        return predictor.costs(self.prompt_tokens, self.new_tokens - 1, self.batch)

    def run(self, device: Device, random: np.random.Generator, tune: bool = False) -> Outcome:
        if self.batch > 1:
            raise InputError("a batch can only be predicted: a device takes one sequence at a time")
        shapes, context = self.source.architecture, self._context(device.config, device.memory)
        real = self.prompt_ids is not None
        model = self.source.quantised if real else Quantised.blank(shapes).randomised(random)
        ids = (
            self.prompt_ids or random.integers(shapes.vocabulary, size=self.prompt_tokens).tolist()
        )
        costs = Costs(device.config, device.memory, timed=device.timed)
        expected = Evaluation(model, target_of(device), context)
        with Transformer(device, model, context) as loaded:
            if shapes.decoder:
                with device.measure():
                    return self._generate(loaded, expected, ids, costs)
            hidden = loaded(ids)
            costs.add_launches(PREFILL, loaded._launches)
        outputs = {"last_hidden_state": hidden, "embedding": hidden.mean(0)}
        return Outcome(hidden, expected(ids), 0, costs.layers(), outputs=outputs)

    def figures(
        self, layers: Sequence[LayerCost], outputs: Mapping[str, NDArray[Any]], config: Config
    ) -> dict[str, Any]:
        """What its reports add to those of any workload. A prediction has no `outputs`."""

        def total(phase: str, figure: str) -> Any:
            values = [getattr(each, figure) for each in layers if each.name.startswith(phase)]
            return None if None in values or not values else sum(values)

        ids = outputs["token_ids"].tolist() if "token_ids" in outputs else None
        prefill, decode = total(PREFILL, "cycles"), total(DECODE, "cycles")
        found = {
            "prompt_tokens": self.prompt_tokens,
            "batch": self.batch,
            "prefill_cycles": prefill,
            "prefill_utilization": prefill and total(PREFILL, "macs") / (config.pes * prefill),
        }
        if not self.source.architecture.decoder:
            return found | {name: outputs[name].tolist() for name in {"embedding"} & set(outputs)}
        steps = (len(ids) if ids else self.new_tokens) - 1
        found |= {"decode_steps": steps, "cycles_per_token": decode and round(decode / steps)}
        if ids:
            text = self.source.tokenizer.decode(ids) if self.prompt_ids else None
            cycles = outputs["step_cycles"][1:].tolist() if prefill else None
            found |= {"text": text, "token_ids": ids, "token_cycles": cycles}
        return found

    def _context(self, config: Config, memory: MemoryModel) -> Context:
        """That which `load_model` would choose, unless this needs a longer one."""
        model, tokens = self.source.architecture, self.prompt_tokens + self.new_tokens - 1
        needed, usual = Context.of(model, config, tokens), Context.of(model, config)
        return usual.within(free_bytes(config, memory), tokens) if usual.tokens > tokens else needed

    def _generate(
        self, loaded: Transformer, expected: Evaluation, prompt: Sequence[int], costs: Costs
    ) -> Outcome:
        """Each token is checked as it comes, with the logits that it was chosen from."""
        if self.new_tokens > 1:
            # As `load_model` does, so that no step of decoding waits for the compiler.
            loaded.prepare(1)
        stop = loaded.end_ids if self.prompt_ids else ()
        steps, checks = (
            each.stream(prompt, self.new_tokens, stop=stop) for each in (loaded, expected)
        )
        ids, right = list[int](), list[int]()
        while len(ids) < self.new_tokens and not set(ids[-1:]) & set(stop):
            # No bar is on the screen between two tokens, when the text is printed.
            with progress.task(f"Token {len(ids) + 1:,} of {self.new_tokens:,}"):
                ids.append(next(steps))
                costs.add_launches(DECODE if ids[1:] else PREFILL, loaded._launches)
                right.append(next(checks))
            logits, right_logits = (np.asarray(each._logits) for each in (loaded, expected))
            if not np.array_equal(logits, right_logits):
                return Outcome(logits, right_logits, 0, costs.layers())
            if ids != right:
                break
            if self.on_token:
                self.on_token(ids)
        outputs: dict[str, NDArray[Any]] = {"token_ids": np.array(ids, np.int32)}
        if None not in (cycles := [step.cycles for step in loaded.last_steps]):
            outputs["step_cycles"] = np.array(cycles)
        return Outcome(
            outputs["token_ids"], np.array(right, np.int32), 0, costs.layers(), None, outputs
        )
