"""How a point spreads the workload over its cores and chips."""

from dataclasses import dataclass, replace
from typing import Any, Self

from systolica_hw.spec.chips import MAX_CHIPS, ONE_CHIP, Chips
from systolica_hw.spec.errors import InputError

from ..compiler.linked.shares import as_split
from ..compiler.linked.streaming import MAX_INPUTS
from ..runtime.arrays import as_integer
from ..runtime.settings import as_mapping
from ..workloads import Workload
from ..workloads.mapping import default_mapping, map_workload
from ..workloads.pipeline import PipelineLayer
from ..workloads.workload import model_to_repeat

__all__ = ["LINK_KEYS", "ONE_RUN", "RING_KEYS", "SPREAD_KEYS", "Spread"]

LINK_KEYS = "link_latency", "link_width"
RING_KEYS = "split", *LINK_KEYS
"""These mean nothing on one chip."""
SPREAD_KEYS = "mapping", "chips", *RING_KEYS
"""What a sweep can vary of a `Spread`."""

_FIELDS_OF_CHIPS = {"chips": "count", "link_latency": "latency", "link_width": "width"}


@dataclass(frozen=True)
class Spread:
    """The arguments of `map_workload`, and the `inferences` that a point's figures count."""

    chips: Chips = ONE_CHIP
    mapping: str | None = None
    split: str | None = None
    inferences: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "split", as_split(self.split))
        if self.mapping is not None:
            object.__setattr__(self, "mapping", as_mapping(self.mapping))

    @classmethod
    def of(
        cls,
        workload: Workload,
        chips: Chips | int | None,
        mapping: str | None,
        split: str | None,
        repeat: int,
    ) -> Self:
        """From a user's arguments, which are checked."""
        if workload.chips.count > 1 or workload.pipeline:
            raise InputError(
                f"{workload.name} is mapped already: give `explore` the plain workload, with its "
                "own chips, mapping, split and repeat"
            )
        count, repeat = 1, as_integer("repeat", repeat, 0, MAX_INPUTS)
        if repeat or (workload.model and len(workload.layers) == 1):
            model = replace(model_to_repeat(workload), repeat=repeat)
            count = PipelineLayer.like(model, ONE_CHIP).count
        return cls(Chips.of(chips), mapping, split, count)

    def changed(self, **settings: Any) -> Self:
        """The same with other values of some `SPREAD_KEYS`. One chip has no split and no links."""
        given = {key: value for key, value in settings.items() if value is not None}
        ring = {name: given.pop(key) for key, name in _FIELDS_OF_CHIPS.items() if key in given}
        found = replace(self, chips=replace(self.chips, **ring), **given)
        return found if found.chips.count > 1 else replace(found, chips=ONE_CHIP, split=None)

    def settled(self, workload: Workload) -> Self:
        """The same with the workload's default in place of no `mapping`."""
        return replace(self, mapping=self.mapping or default_mapping(workload, self.chips))

    @property
    def settings(self) -> dict[str, Any]:
        """Its value of each of `SPREAD_KEYS`."""
        links = dict(zip(LINK_KEYS, self.link or (None, None), strict=True))
        return {"mapping": self.mapping, "chips": self.chips.count, "split": self.split} | links

    @property
    def link(self) -> tuple[int, float] | None:
        """The latency and the width of its links between chips, if it has any."""
        return (self.chips.latency, self.chips.width) if self.chips.count > 1 else None

    @property
    def measurable(self) -> bool:
        """Whether so many chips can be simulated."""
        return self.chips.count <= MAX_CHIPS

    @property
    def runs(self) -> int:
        """How often the `mapped` workload must run, for all the inferences."""
        return 1 if self.mapping == "pipeline" else self.inferences

    def mapped(self, workload: Workload) -> Workload:
        """What is predicted or measured: a whole pipeline, or else the first inference."""
        if (model := workload.model) and model.inputs and self.mapping != "pipeline":
            pairs = zip(model.inputs, model.input_tensors, strict=True)
            first = [x[0] if x.ndim > len(tensor.shape) else x for x, tensor in pairs]
            single = replace(model, inputs=first)
            layers = {n: single if each is model else each for n, each in workload.layers.items()}
            workload = replace(workload, layers=layers)
        return map_workload(
            workload, self.chips, mapping=self.mapping, split=self.split, repeat=self.inferences
        )


ONE_RUN = Spread()
