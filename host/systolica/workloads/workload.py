"""A workload's layers, and picking some of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Self

from systolica_hw.spec.chips import ONE_CHIP, Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from .layer import Layer, is_fused
from .model import ModelLayer

if TYPE_CHECKING:
    from .pipeline import PipelineLayer
    from .transformer import TransformerLayer

__all__ = ["Workload", "model_to_repeat"]

_RANGE = re.compile(r"(\d{1,9})(?:(-)(\d{1,9})?)?")
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Workload:
    """Layers that do not depend on each other."""

    name: str
    layers: Mapping[int, Layer]
    """By number, from 1. A layer keeps its number, and so its random data, when others go."""
    warnings: tuple[str, ...] = ()
    """Whatever was understood in a way that its author may not expect."""
    listed: bool = False
    """It came from a list, however short."""
    picked: str = ""
    """If `select` left out some layers, the numbers of the others as one choice: `2-4,7`."""
    fuse: bool = True
    """False if `unfused` has changed it."""
    chips: Chips = ONE_CHIP
    """Those that `map_workload` has spread it over."""

    @classmethod
    def of(cls, layer: Layer) -> Self:
        """One layer, under its own name."""
        return cls(layer.name, {1: layer})

    def select(self, *choices: str) -> Self:
        """The layers that any choice picks, in their own order. No choice at all picks every one.

        A choice is the first of these that picks anything: a name; a number or a range such as
        `3-7` or `40-`; a shell pattern in any letter case; several choices between commas.
        """
        if choices and self.fused:
            raise InputError(f"{self.name} runs as a whole: no layers can be picked from it")
        picked = {number for choice in choices for number in self._pick(choice.strip())}
        if not choices or len(picked) == len(self.layers):
            return self
        layers = {number: self.layers[number] for number in sorted(picked)}
        return replace(self, layers=layers, picked=self._as_choice(picked))

    @property
    def fused(self) -> bool:
        """Whether it is, or has, a layer of several operators."""
        return any(is_fused(layer) for layer in self.layers.values())

    @property
    def model(self) -> ModelLayer | None:
        """Its layer that is a whole model, if it has one."""
        return next((each for each in self.layers.values() if isinstance(each, ModelLayer)), None)

    @property
    def pipeline(self) -> "PipelineLayer | None":
        """That layer, if it is a pipeline."""
        if not self.model:
            return None
        # Here and below, an import that takes long is left to the workloads that may need it.
        from .pipeline import PipelineLayer

        return self.model if isinstance(self.model, PipelineLayer) else None

    @property
    def transformer(self) -> "TransformerLayer | None":
        """Its layer that is a transformer, if it has one."""
        fused = (each for each in self.layers.values() if is_fused(each))
        if not (others := [each for each in fused if not isinstance(each, ModelLayer)]):
            return None
        from .transformer import TransformerLayer

        return next((each for each in others if isinstance(each, TransformerLayer)), None)

    @property
    def config(self) -> Config | None:
        """The only configuration that it runs on, if it is a compiled model."""
        return self.model.compiled.config if self.model and self.model.compiled else None

    def unfused(self) -> Self:
        """The same, with every intermediate sent through main memory."""
        layers = {n: x.unfused() if is_fused(x) else x for n, x in self.layers.items()}
        return replace(self, layers=layers, fuse=not self.fused)

    def describe(self, number: int) -> str:
        """What messages call a layer, or a part of a fused one. The names in a list may repeat."""
        if number not in self.layers:
            return self.name
        name = self.layers[number].name
        return f"layer {number} ({name})" if self.listed else name

    def _as_choice(self, numbers: set[int]) -> str:
        firsts = sorted(number for number in numbers if number - 1 not in numbers)
        lasts = sorted(number for number in numbers if number + 1 not in numbers)
        names = {layer.name for layer in self.layers.values()}
        # A bare number would pick the layer that has it for a name.
        return ",".join(
            str(first) if first == last and str(first) not in names else f"{first}-{last}"
            for first, last in zip(firsts, lasts, strict=True)
        )

    def _pick(self, choice: str) -> list[int]:
        names = {number: layer.name for number, layer in self.layers.items()}
        picked = (
            [number for number, name in names.items() if name == choice]
            or self._numbered(choice)
            or [n for n, name in names.items() if fnmatchcase(name.casefold(), choice.casefold())]
        )
        if not picked and "," in choice:
            parts = filter(None, map(str.strip, choice.split(",")))
            picked = [number for part in parts for number in self._pick(part)]
        if not picked:
            shown = ", ".join(list(names.values())[:_NAMES_SHOWN])
            shown += ", …" if len(names) > _NAMES_SHOWN else ""
            raise InputError(
                f"{choice!r} picks no layer of {self.name}, whose numbers are {min(names)} to "
                f"{max(names)} and whose names are {shown}"
            )
        return picked

    def _numbered(self, choice: str) -> list[int]:
        if not (match := _RANGE.fullmatch(choice)):
            return []
        first, dash, last = match.groups()
        stop = int(last or max(self.layers)) if dash else int(first)
        return [number for number in self.layers if int(first) <= number <= stop]


def model_to_repeat(workload: Workload) -> ModelLayer:
    """A workload's model, which must be all of it."""
    if not workload.model or len(workload.layers) > 1:
        raise InputError(f"only a model's inference can be repeated, not {workload.name}")
    return workload.model
