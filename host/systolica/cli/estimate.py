"""`systolica estimate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import systolica as sy
from systolica_hw.support import progress
from systolica_hw.support.files import replacing

from .configuration import open_config
from .figures import describe_cost, describe_workload, print_layers
from .mapping import (
    MappingOptions,
    RepeatOption,
    describe_mapping,
    mapping_figures,
)
from .options import (
    DEFAULT_LATENCY,
    BandwidthOption,
    BatchOption,
    ClockOption,
    ConfigOption,
    ContextOption,
    CsvOption,
    EnergyOption,
    JsonOption,
    LatencyOption,
    LayersOption,
    NoFuseOption,
    PromptOption,
    SerialOption,
    SetOption,
    StallOption,
    TokensOption,
    WorkloadArgument,
)
from .output import describe_config, print_fields, print_json, print_warning
from .saving import Saving
from .transformer import describe_tokens
from .workload import ModelOptions, is_stated, open_workload

__all__ = ["estimate"]


def estimate(
    context: typer.Context,
    words: WorkloadArgument,
    *,
    model: ModelOptions,
    layers: LayersOption = None,
    csv: CsvOption = None,
    dot: Annotated[
        Path | None,
        typer.Option(
            "--dot",
            metavar="FILE",
            help="Write one layer's commands, their dependencies and the critical path for "
            "Graphviz.",
        ),
    ] = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    clock: ClockOption = None,
    energy: EnergyOption = None,
    latency: LatencyOption = DEFAULT_LATENCY,
    bandwidth: BandwidthOption = None,
    stall: StallOption = 0.0,
    serial: SerialOption = False,
    no_fuse: NoFuseOption = False,
    prompt: PromptOption = None,
    length: ContextOption = None,
    tokens: TokensOption = None,
    batch: BatchOption = None,
    spread: MappingOptions,
    repeat: RepeatOption = 0,
    json: JsonOption = False,
) -> None:
    """Predict a workload's cycles, traffic and energy, without simulating."""
    from ..workloads import estimate_workload, graph_workload, save_csv
    from ..workloads.conditions import describe_conditions
    from ..workloads.workload import model_to_repeat

    chosen = open_config(config, settings)
    memory = sy.MemoryModel(latency=latency, stall=stall, bandwidth=bandwidth)
    sequence: dict[str, Any] = {
        "prompt": prompt,
        "context": length,
        "tokens": tokens,
        "batch": batch,
    }
    workload = open_workload(
        words, layers, [csv, dot], model, not no_fuse, [energy], stacked=spread.streams, **sequence
    )
    workload = spread.apply(workload, repeat)
    if repeat:
        model_to_repeat(workload)
    chosen = chosen if is_stated(context) else workload.config or chosen
    if dot and len(workload.layers) > 1:
        raise sy.InputError("--dot draws one layer: pick it with --layers")

    predicted = estimate_workload(workload, chosen, memory, serial, clock_mhz=clock, energy=energy)
    files, saving = {}, Saving()
    for warning in predicted.warnings:
        print_warning(warning)
    if dot:
        with progress.task("Recording the commands"):
            graph = graph_workload(workload, chosen, memory, serial)
        with saving.attempt():
            with replacing(dot) as file:
                file.write(graph.dot().encode())
            files["Graph"] = (
                f"{dot} ({len(graph.nodes):,} commands, {len(graph.critical_path):,} on the "
                "predicted critical path)"
            )
    if csv:
        with saving.attempt():
            save_csv(csv, predicted)
            files["Table"] = str(csv)

    layer = workload.transformer
    figures = layer.figures(predicted.layers, {}, chosen) if layer else {}
    mapped = mapping_figures(workload, chosen, memory, serial)
    if json:
        print_json(predicted.as_dict() | figures | mapped)
        return saving.check()
    total = predicted.total
    cost = describe_cost(workload, total, memory.bandwidth)
    cost = describe_tokens(figures, clock) | cost if figures else cost
    if workload.listed or predicted.layers[1:]:
        print_layers(predicted.layers, total, title="Predicted, not measured:")
    print_fields(
        {
            "Workload": describe_workload(workload, total),
            "Accelerator": describe_config(chosen),
            **describe_mapping(workload, chosen, mapped),
            "Assuming": ", ".join(describe_conditions(memory, serial, clock)),
            **{f"Predicted {label.lower()}": text for label, text in cost.items()},
            **files,
        }
    )
    return saving.check()
