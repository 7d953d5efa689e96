"""The Executable: all that is needed to run a model, without compiling anything again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Self

import numpy as np

from systolica_hw.spec.chips import ONE_CHIP, Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError, InputError
from systolica_hw.spec.isa import Command
from systolica_hw.spec.limits import features_used
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.spec.registers import Feature, features
from systolica_hw.support.files import as_path

from ..errors import CapacityError
from ..ir import Graph
from ..runtime.arrays import as_integer
from ..runtime.control.ring import free_bytes
from ..runtime.settings import ConfigLike, as_config, as_memory, differences
from .builder import image_of
from .cost.replay import Prediction
from .op import Op
from .program import Program
from .program_cost import predict_layers, total
from .target import Target

__all__ = ["Executable"]

_MOST_KEPT_STEPS = 1 << 17
"""A kernel with more steps is generated anew for each run, which takes far longer than that."""


@dataclass(frozen=True, eq=False, repr=False)
class Executable(Program):
    """What `compile` gives, and `Device.load_model` takes. It loads at any address."""

    passes: Mapping[str, str] = field(default_factory=dict)
    """What each pass made of the graph, as text. Like `graph` and `target`, it is not saved."""
    graph: Graph | None = None
    """What it was compiled from."""
    target: Target | None = None
    """What it was compiled for."""
    chips: Chips = ONE_CHIP
    """Those that its segments and commands are spread over."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.sy` file, whole or not at all."""
        self.check_fixed("saved")
        from .program_file import save_program

        save_program(self, as_path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. The file holds only data, and nothing in it is executed here."""
        from .program_file import load_program

        return cls(**vars(load_program(as_path(path))))

    @property
    def memory_bytes(self) -> int:
        """The main memory that it takes, besides the command rings."""
        return sum(segment.size for segment in self.segments)

    @property
    def features(self) -> int:
        """The bits of the `FEATURES` register that its commands need."""
        steps = (step for section in self.sections for step in section.steps())
        return features_used(self.config, (x for step in steps for own in step for x in own.each()))

    def check_fixed(self, purpose: str) -> None:
        """Raise if its commands depend on its inputs, or if it spans chips."""
        super().check_fixed(purpose)
        if self.chips.count > 1:
            raise InputError(f"a program for {self.chips.count} chips cannot be {purpose}")

    def bound(self, *inputs: Any) -> Self:
        """The commands for these inputs, of which only the parameters are read.

        A program without parameters has the same commands for any.
        """
        if not self.parameters:
            return self
        wanted = {parameter.segment for parameter in self.parameters}
        given = {
            port.segment: port.tensor.checked(np.asarray(values))
            for port, values in zip(self.inputs, inputs, strict=True)
            if port.segment in wanted
        }
        segments = {n: self.segments[n].data or image_of(self.config, given[n]) for n in wanted}
        sections = [section.bound(segments) for section in self.sections]
        layers = list(self.layers)
        if self.graph:
            known = dict(zip(self.graph.inputs, inputs, strict=True))
            for number, node in enumerate(self.graph.nodes):
                if isinstance(node, Op) and node.parameters and (whole := layers[number]).macs:
                    macs = node.macs_at(
                        *(np.asarray(known.get(t, t.values)) for t in node.parameters)
                    )
                    layers[number] = whole._replace(
                        macs=macs, limit=whole.limit * macs // whole.macs
                    )
        return replace(self, sections=sections, layers=layers)

    def commands(self, core: int = 0) -> list[Command]:
        """A core's commands, whose addresses in main memory count from their segments."""
        core = as_integer("core", core, 0, self.chips.count * self.config.cores - 1)
        parts = (each for section in self.sections for each in section.commands()[core : core + 1])
        return [command for part in parts for command in part.decoded()]

    def predict(self, memory: MemoryModel | None = None, serial: bool = False) -> Prediction:
        """What an inference would cost, from timing its commands without running them."""
        return self._on_all_chips(total(self.predict_layers(memory, serial), self.config))

    def predict_layers(
        self, memory: MemoryModel | None = None, serial: bool = False
    ) -> list[Prediction]:
        """Each layer's share of that. A cycle counts for the earliest layer that is unfinished."""
        return list(map(self._on_all_chips, predict_layers(self, as_memory(memory), bool(serial))))

    def check(self, config: ConfigLike, memory: MemoryModel | None = None) -> None:
        """Raise unless a new device could load it."""
        config = as_config(config)
        self._check_config(config)
        for chip in range(self.chips.count):
            needed = sum(each.size for each in self.segments if each.chip == chip)
            self._check_room(needed, free_bytes(config, as_memory(memory)))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return (
            f"<Executable of {len(self.layers):,} layers, {inputs} → {outputs}, for {self.config}>"
        )

    def __getstate__(self) -> dict[str, object]:
        """A pickle, as for a worker process, holds what a file does."""
        sections = [replace(s.kept(), generate=None, kernel=None) for s in self.sections]
        return vars(self) | {"sections": sections, "passes": {}, "graph": None, "target": None}

    def _on_all_chips(self, cost: Prediction) -> Prediction:
        return replace(cost, utilization=cost.utilization / self.chips.count)

    def _kept(self) -> Self:
        """The same with its commands generated, so that no run has to."""
        sections = [s.kept() if s.length <= _MOST_KEPT_STEPS else s for s in self.sections]
        return replace(self, sections=sections)

    def _check_config(self, config: Config) -> None:
        if config.id != self.config.id:
            raise ConfigError(
                f"the model was compiled for another configuration: "
                f"{differences(self.config, config)}. Use its own, or compile it again."
            )
        absent = features(self.config) & ~features(config)
        if absent and absent & self.features:
            # All of them, since a program that does without one part may take to another.
            raise ConfigError(
                f"the model uses hardware that this device lacks: compile it again with "
                f"{', '.join(f'{each.key} = false' for each in Feature(absent))}"
            )

    def _check_room(self, needed: int, free: int) -> None:
        if needed > free:
            subject = "the model" if self.layers[1:] else self.layers[0].name
            raise CapacityError(
                f"{subject} needs {needed:,} bytes of main memory, and the device has {free:,} free"
            )
