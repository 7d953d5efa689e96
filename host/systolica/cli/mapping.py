"""The options that spread a workload over cores and chips, and what is printed of that."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import systolica as sy
from systolica_hw.spec.units import bytes_a_cycle

from .options import option
from .output import format_bytes, print_warning

if TYPE_CHECKING:
    from ..workloads import Workload

__all__ = ["MappingOption", "MappingOptions", "RepeatOption", "describe_mapping", "mapping_figures"]

_PANEL = "Cores and chips"
_option = partial(option, panel=_PANEL)

MappingOption = Annotated[
    str | None,
    _option(
        "--mapping",
        "data|pipeline",
        "Cores share each of a model's layers, or each keeps some while --repeat inputs stream "
        "through. A pipeline needs links = true, and is the default on several chips.",
    ),
]
RepeatOption = Annotated[
    int,
    typer.Option(
        "--repeat",
        metavar="N",
        help="The inputs that stream through a pipeline.",
        show_default=False,
        rich_help_panel=_PANEL,
    ),
]


class MappingOptions(NamedTuple):
    """The options for cores and chips. They repeat the defaults of `Chips`, a slow import."""

    mapping: MappingOption = None
    chips: Annotated[
        int, _option("--chips", "N", "Copies of the accelerator, in a ring. Needs links = true.")
    ] = 1
    split: Annotated[
        str | None,
        _option(
            "--split",
            "m|n|k",
            "The axis of each product that the chips share. By default M or N, whichever is "
            "predicted to be faster. After K, every chip has the whole result.",
        ),
    ] = None
    link_latency: Annotated[
        int, _option("--link-latency", "CYCLES", "From one chip to the next.")
    ] = 200
    link_width: Annotated[
        float, _option("--link-width", "BYTES_A_CYCLE", "What a link carries in each direction.")
    ] = 8.0
    link_stall: Annotated[
        float,
        _option(
            "--link-stall", "PROBABILITY", "The chance that either end of a link pauses in a cycle."
        ),
    ] = 0.0

    @property
    def ring(self) -> "sy.Chips":
        """The chips and their links, checked."""
        return sy.Chips(self.chips, self.link_latency, self.link_width, self.link_stall)

    @property
    def streams(self) -> bool:
        """Whether a model would be a pipeline."""
        return self.mapping.lower() == "pipeline" if self.mapping else self.chips > 1

    def apply(self, workload: "Workload", repeat: int) -> "Workload":
        """The workload as they map it."""
        chips = self.ring
        if chips.count == 1 and chips != sy.Chips():
            print_warning("the --link options are ignored: they are for several --chips")
        if (self.mapping, self.chips, self.split) == (None, 1, None):
            return workload
        from ..workloads import map_workload

        return map_workload(workload, chips, mapping=self.mapping, split=self.split, repeat=repeat)


def mapping_figures(
    workload: "Workload", config: "sy.Config", memory: "sy.MemoryModel", serial: bool
) -> dict[str, Any]:
    """What JSON says of a pipeline or of a split, and nothing of any other workload."""
    if workload.pipeline:
        stages = workload.pipeline.stages(config, memory)
        return {
            "mapping": "pipeline",
            "inferences": workload.pipeline.count,
            "stages": [each._asdict() | {"layers": list(each.layers)} for each in stages],
        }
    if workload.chips.count == 1:
        return {}
    from ..workloads.split import SplitLayer

    splits = (each for each in workload.layers.values() if isinstance(each, SplitLayer))
    axes = [each.axis(config, memory, serial) for each in splits]
    return {"splits": axes} if axes else {}


def describe_mapping(
    workload: "Workload", config: "sy.Config", figures: dict[str, Any]
) -> dict[str, str]:
    """The fields for the chips, and for those `mapping_figures`."""
    chips, fields = workload.chips, {}
    if chips.count > 1:
        fields["Chips"] = (
            f"{chips.count} in a ring, with links of {chips.latency:,} cycles and "
            f"{bytes_a_cycle(chips.width)}"
        )
        fields["Chips"] += f", stall probability {chips.stall:g}" if chips.stall else ""
    if axes := sorted(set(figures.get("splits", ()))):
        fields["Split"] = f"along {' or '.join(map(str.upper, axes))}"
    if stages := figures.get("stages"):
        count = figures["inferences"]
        fields["Pipeline"] = (
            f"{count:,} inference{'s' if count > 1 else ''} through {len(stages)} "
            f"stage{'s' if stages[1:] else ''}"
        )
        fields |= {f"  {chips.name(config, x['core'])}": _describe_stage(x) for x in stages}
    return fields


def _describe_stage(stage: dict[str, Any]) -> str:
    first, last = stage["layers"][0], stage["layers"][-1]
    parts = [
        f"layer {first}" if first == last else f"layers {first}–{last}",
        f"{stage['predicted_cycles']:,} cycles an input as predicted",
        f"keeps {format_bytes(stage['kept_bytes'])}",
    ]
    for name, verb in ("sent_bytes", "sends"), ("spilled_bytes", "spills"):
        parts += [f"{verb} {format_bytes(stage[name])}"] if stage[name] else []
    return ", ".join(parts)
