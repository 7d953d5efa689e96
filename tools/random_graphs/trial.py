"""One seed's trial: a configuration, a graph that `inspect` accepts on it, and a checked run."""

import functools
import re
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from soak import draw

import systolica as sy
from systolica.compiler.program_cost import layer_usage
from systolica_hw.spec.config_file import PRESETS

from .draft import Draft
from .operators import draw_graph

SEEDS_A_CONFIGURATION = 10
WAYS = "fused", "saved", "buffers", "unfused", "pipeline"

_PARTS = (
    "unaligned",
    "scratchpad_stores",
    "dma_padding",
    "accumulator_loads",
    "zero_points",
    "transposer",
)
_MOST_SIMULATED_PES = 16
"""In all cores, since each configuration takes a build."""
_ELEMENTS = {30: 16, 200: 32, 1000: 32, 5000: 18, 30_000: 2}
"""The sizes of graphs' inputs, each with its share of the draws in per cent."""
_CAUSES = re.compile(
    r"needs |, with \w+ = |no room on chip|do not fit in|no floats|overwr|--mapping data"
    r"|int4 (has two elements to|ends within) a byte"
)
"""A refusal names a part, a memory or a rule of tensors. Any other is the compiler's own fault."""
_MOST_REDRAWS = 200
_INFERENCES = 3


@dataclass
class Outcome:
    """How a seed's trial went."""

    refused: list[tuple[list[str], str]] = field(default_factory=list)
    """The operators of each graph that `inspect` refused, and its reason."""
    operators: list[str] = field(default_factory=list)
    """Those of the graph that it accepted."""
    way: str = ""
    declined: str | None = None
    """Why the graph could not be loaded in that way, so that it ran in the usual one."""
    failure: str | None = None


@functools.cache
def configuration(number: int, *, small: bool) -> sy.Config:
    """One of the soak's, or now and then a preset.

    Few of the soak's have all the parts that networks need, so most are given nearly all.
    """
    rng = Random(f"configuration {number}")
    if not small and rng.random() < 0.1:
        return PRESETS[rng.choice(["default", rng.choice(list(PRESETS))])]
    for_networks = rng.random() < 0.8
    while True:
        config = draw(rng.getrandbits(32))
        if small and config.pes > _MOST_SIMULATED_PES:
            continue
        if not for_networks:
            return config
        if config.dtype == "int8" and config.vector_lanes and config.rescale_group:
            with suppress(sy.ConfigError):
                return config.replace(**{key: True for key in _PARTS if rng.random() < 0.95})


@dataclass(frozen=True)
class Trial:
    """A job, all of whose choices follow from its seed."""

    seed: int
    backend: str

    def __str__(self) -> str:
        return f"--backend {self.backend} --seed {self.seed} --graphs 1"

    def __call__(self) -> Outcome:
        rng, outcome, graph = Random(self.seed), Outcome(), None
        config = configuration(self.seed // SEEDS_A_CONFIGURATION, small=self.backend != "model")
        memory = sy.MemoryModel(rng.choice([1, 32, 32, 90]), rng.choice([0, 0, 0.2]), self.seed)
        try:
            for _ in range(_MOST_REDRAWS):
                draft = Draft(rng, config, *rng.choices(*zip(*_ELEMENTS.items(), strict=True)))
                graph = draw_graph(draft)
                operators = [type(node).__name__ for node in graph.nodes]
                if (found := sy.inspect(graph, config, memory)).supported:
                    outcome.operators = operators
                    self._run(draft, graph, memory, outcome)
                    return outcome
                reasons = (each.reason for each in found.operators if each.reason)
                outcome.refused.append((operators, _explained(next(reasons, found.reason or ""))))
            raise AssertionError(f"{_MOST_REDRAWS} graphs in a row were refused")
        except Exception:
            outcome.failure = f"{config.changes}\n{outcome.way}\n{graph}\n{traceback.format_exc()}"
        return outcome

    def _run(self, draft: Draft, graph: sy.Graph, memory: sy.MemoryModel, outcome: Outcome) -> None:
        config = draft.config
        way = outcome.way = draft.rng.choices(WAYS, [4, 2, 1, 2, 8 if config.links else 0])[0]
        chips = draft.rng.choice([1, 2]) if way == "pipeline" else 1
        inputs = [[draft.values(each) for each in graph.inputs] for _ in range(_INFERENCES)]
        with sy.Device(config, self.backend, memory, chips=chips) as dev:
            try:
                model = _load(dev, graph, way)
            except sy.InputError as error:
                # `inspect` does not judge these two, so they may still be refused as they load.
                if way not in ("unfused", "pipeline"):
                    raise
                outcome.declined = _explained(str(error))
                way, model = "fused", dev.load_model(graph)
            results = _infer(dev, model, inputs, way)
        values = None
        for given, outputs in zip(inputs, results, strict=False):
            values = sy.evaluate(graph, *given, after=values)
            for tensor, result in zip(graph.outputs, outputs, strict=True):
                np.testing.assert_array_equal(result, values[tensor], str(tensor), strict=True)


def _explained(refusal: str) -> str:
    if not _CAUSES.search(refusal):
        raise AssertionError(f"the graph was refused for no cause that a user can mend: {refusal}")
    return refusal


def _load(dev: sy.Device, graph: sy.Graph, way: str) -> Any:
    if dev.chips.count > 1:
        model = dev.load_model(graph, mapping="pipeline")
        assert model.stages
        return model
    keywords = {"mapping": way, "repeat": _INFERENCES} if way == "pipeline" else {}
    executable = sy.compile(graph, dev.config, dev.memory, fuse=way != "unfused", **keywords)
    # `systolica estimate` must not fail either.
    executable.predict(dev.memory)
    layer_usage(executable, dev.memory)
    if way in ("saved", "pipeline") and not executable.parameters:
        with tempfile.TemporaryDirectory() as folder:
            executable.save(path := Path(folder, "graph.sy"))
            executable = sy.Executable.load(path)
    return dev.load_model(executable)


def _infer(
    dev: sy.Device, model: Any, inputs: Sequence[Sequence[NDArray[Any]]], way: str
) -> list[Sequence[NDArray[Any]]]:
    """The outputs of each inference. A pipeline takes all, and any other model the first two."""

    def call(operands: Iterable[Any]) -> list[NDArray[Any]]:
        results = model(*operands)
        return list(map(np.asarray, results if isinstance(results, tuple) else [results]))

    if way == "pipeline":
        with _free_of_races(dev):
            stacked = call(map(np.stack, zip(*inputs, strict=True)))
        return list(zip(*stacked, strict=True))
    operands: Sequence[Sequence[Any]] = inputs[:2]
    ports = (*model.executable.inputs, *model.executable.outputs)
    if way == "buffers" and not any(port.quantised for port in ports):
        with suppress(sy.CapacityError):
            operands = [list(map(dev.buffer, each)) for each in operands]
    with _free_of_races(dev):
        first = call(operands[0])
    return [first, call(operands[1])]


@contextmanager
def _free_of_races(dev: sy.Device) -> Iterator[None]:
    """The model runs each core's commands in order, so no result would show a missing wait."""
    with ExitStack() as stack:
        programs = [stack.enter_context(core.stream.recording()) for core in dev.cores]
        yield
    if races := sy.find_races(programs, dev.config, dev.chips):
        raise AssertionError(races[0])
