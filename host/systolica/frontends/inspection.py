"""Which of a model's operators can run on a configuration, and why any cannot."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError, InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress

from ..compiler.conversions import Conversion
from ..compiler.executable import Executable
from ..compiler.needs import UnmetNeeds
from ..compiler.passes.legalise import lowered
from ..compiler.pipeline import compile_graph
from ..compiler.target import Target
from ..ir import Graph, Node
from ..runtime.control.ring import free_bytes
from ..runtime.settings import ConfigLike, as_config, as_memory
from .images import Normalisation
from .model_file import ModelFile
from .models import ModelLike, Names, Numbers, Shapes, is_transformer, open_model
from .samples import SamplesLike

__all__ = ["Inspection", "Verdict", "inspect", "inspect_opened"]

_ROUNDS = 4
"""A key may show that another is needed, but not more often than this."""


@dataclass(frozen=True)
class Verdict:
    """On one operator."""

    number: int
    """Its place in the file, from 1."""
    name: str
    kind: str
    outputs: Sequence[str]
    """What `--outputs` calls them."""
    reason: str | None = None
    """Why it cannot run."""

    @property
    def supported(self) -> bool:
        """Whether it can run."""
        return self.reason is None


@dataclass(frozen=True)
class Inspection:
    """What `inspect` gives."""

    operators: Sequence[Verdict]
    reason: str | None = None
    """What stands in the way of the model as a whole."""
    keys: Mapping[str, object] = field(default_factory=dict)
    """Those that would give the configuration the parts that it lacks."""
    outputs: Sequence[str] = ()
    """Those that would cut off the operators that no configuration runs."""

    @property
    def supported(self) -> bool:
        """Whether the model compiles."""
        return self.reason is None and all(each.supported for each in self.operators)

    def as_dict(self) -> dict[str, Any]:
        """The object that `systolica inspect --json` prints."""
        operators = [{**asdict(each), "supported": each.supported} for each in self.operators]
        return {"supported": self.supported, **asdict(self), "operators": operators}


def inspect(
    model: ModelLike,
    config: ConfigLike = None,
    memory: MemoryModel | None = None,
    *,
    outputs: Names = None,
    shapes: Shapes = (),
    calibrate: SamplesLike | None = None,
    mean: Numbers = None,
    scale: Numbers = None,
) -> Inspection:
    """Judge every operator that the outputs need. The arguments are those of `compile`."""
    if is_transformer(model):
        return _inspect_transformer(str(model), as_config(config), as_memory(memory))
    opened = open_model(model, outputs, calibrate, Normalisation(mean, scale))
    return inspect_opened(opened, config, as_memory(memory), shapes)


def inspect_opened(
    model: Graph | Executable | ModelFile, config: ConfigLike, memory: MemoryModel, shapes: Shapes
) -> Inspection:
    """The same for a file that has been read. A compiled model brings its configuration."""
    if isinstance(model, Executable):
        verdicts = [Verdict(n, each.name, each.kind, ()) for n, each in enumerate(model.layers, 1)]
        return Inspection(verdicts, _refusal(model, as_config(config or model.config), memory))
    config, remedy, cut = as_config(config), None, list[str]()
    graph: Graph | None
    if isinstance(model, Graph):
        graph, nodes, reasons = model, {node: n for n, node in enumerate(model.nodes)}, {}
        named = {
            n: (node.name, type(node).__name__, [each.name for each in node.outputs])
            for node, n in nodes.items()
        }
    else:
        found = model.translated(shapes)
        graph, nodes, reasons = found.graph, dict(found.nodes), dict(found.reasons)
        remedy, cut = found.float_remedy, list(found.cut)
        named = {
            n: (each.name, each.kind, model.spelled(each.outputs))
            for n, each in found.operators.items()
        }
    keys: dict[str, object] = {}
    # Passes remove some needs, so only a model that does not compile is judged node by node.
    if graph is None or (remedy := _refusal(graph, config, memory)):
        errors = _errors(nodes, config)
        reasons = {nodes[node]: str(error) for node, error in errors.items()} | reasons
        keys = _keys(errors, config)
        remedy = None if graph and reasons else remedy
    verdicts = [Verdict(n + 1, *names, reasons.get(n)) for n, names in named.items()]
    return Inspection(verdicts, remedy, keys, cut)


def _inspect_transformer(name: str, config: Config, memory: MemoryModel) -> Inspection:
    """From its `config.json`, with the first of its blocks for all."""
    from .transformers.architecture import Unsupported
    from .transformers.context import Context
    from .transformers.graphs import Graphs
    from .transformers.pretrained import Pretrained
    from .transformers.quantised import Quantised

    try:
        model = Pretrained(name).architecture
    except Unsupported as error:
        return Inspection([], str(error))
    context = Context.of(model, config, 1)
    graphs = Graphs(Quantised.blank(model, layers=1), Target(config, memory), context.capacity)
    found = inspect_opened(graphs.whole(), config, memory, ())
    try:
        context.check_memory(free_bytes(config, memory))
    except InputError as error:
        return replace(found, reason=str(error))
    return found


def _refusal(model: Graph | Executable, config: Config, memory: MemoryModel) -> str | None:
    try:
        with progress.task("Compiling the model"):
            compiled = (
                compile_graph(model, Target(config, memory)) if isinstance(model, Graph) else model
            )
        compiled.check(config, memory)
    except InputError as error:
        return str(error)
    return None


def _errors(nodes: Iterable[Node], config: Config) -> dict[Node, InputError]:
    errors = {}
    for node in nodes:
        try:
            if not isinstance(node, Conversion):
                list(lowered(node, config))
        except InputError as error:
            errors[node] = error
    return errors


def _keys(errors: Mapping[Node, InputError], config: Config) -> dict[str, object]:
    keys: dict[str, object] = {}
    for _ in range(_ROUNDS):
        for error in errors.values():
            keys |= error.keys if isinstance(error, UnmetNeeds) else {}
        try:
            errors = _errors(errors, config.replace(**keys))
        except ConfigError:
            break
    return keys
