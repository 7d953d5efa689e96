"""`systolica compile`."""

from pathlib import Path
from typing import Annotated

import typer

import systolica as sy
from systolica_hw.support.files import check_writable

from .configuration import open_config
from .mapping import MappingOption, RepeatOption
from .options import (
    DEFAULT_LATENCY,
    BandwidthOption,
    ConfigOption,
    JsonOption,
    LatencyOption,
    ModelArgument,
    NoFuseOption,
    SetOption,
    StallOption,
)
from .output import console, describe_config, format_bytes, print_fields, print_json
from .workload import ModelOptions

__all__ = ["compile"]


def compile(
    model: ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="NAME.sy", help="Save the compiled model."),
    ] = None,
    shown: Annotated[
        list[str] | None,
        typer.Option(
            "--print",
            metavar="PASS",
            help="Show what a pass made of the model, such as memory or schedule. Repeatable.",
        ),
    ] = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    latency: LatencyOption = DEFAULT_LATENCY,
    bandwidth: BandwidthOption = None,
    stall: StallOption = 0.0,
    no_fuse: NoFuseOption = False,
    *,
    options: ModelOptions,
    mapping: MappingOption = None,
    repeat: RepeatOption = 1,
    json: JsonOption = False,
) -> None:
    """Compile a model for one configuration, to run it later without compiling."""
    from rich.text import Text

    from ..compiler.pipeline import PASSES
    from ..frontends.model_file import ModelFile
    from ..workloads import ModelLayer

    chosen = open_config(config, settings)
    memory = sy.MemoryModel(latency=latency, stall=stall, bandwidth=bandwidth)
    names = [name.strip().lower() for name in shown or ()]
    if unknown := [name for name in names if name not in PASSES]:
        raise sy.InputError(f"there is no pass {unknown[0]!r}: choose {', '.join(PASSES)}")
    if not output and not names:
        raise sy.InputError("give -o NAME.sy to save the result, or --print PASS to see it")
    if output:
        if output.suffix.lower() != ".sy":
            raise sy.InputError(f"cannot write {output}: a compiled model's name must end in .sy")
        check_writable(output)

    opened, files = options.open(model)
    layer = ModelLayer.of(model, opened, files)
    spread = {"mapping": mapping or "data", "repeat": repeat}
    executable = sy.compile(layer.graph, chosen, memory, fuse=not no_fuse, **spread)  # type: ignore[arg-type]
    if names and not executable.passes:
        raise sy.InputError(
            "--print shows one graph's passes, and a pipeline has one for each stage"
        )
    error = opened.calibration_error() if isinstance(opened, ModelFile) else None
    if output:
        executable.save(output)
    commands = sum(each.length for part in executable.sections for each in part.commands())
    figures = {
        "layers": len(executable.layers),
        "macs": sum(layer.macs for layer in executable.layers),
        "commands": commands,
        "memory_bytes": executable.memory_bytes,
        **({} if error is None else {"rms_error": error}),
    }
    if json:
        passes = {name: executable.passes[name] for name in names}
        print_json({**figures, "passes": passes, "config": chosen.model_dump(exclude_none=True)})
        return
    for name in names:
        console().print(
            Text(f"After {name}:", "bold"), Text(executable.passes[name]), sep="\n", end="\n\n"
        )
    layers = f"{figures['layers']:,} layer{'' if figures['layers'] == 1 else 's'}"
    fields = {
        "Model": f"{model} ({layers}, {figures['macs']:,} MACs)",
        "Accelerator": describe_config(chosen),
        "Inputs": ", ".join(map(str, executable.inputs)),
        "Outputs": ", ".join(map(str, executable.outputs)),
        "Program": f"{commands:,} commands, {format_bytes(executable.memory_bytes)} of main memory",
    }
    if error is not None:
        fields["Error"] = f"{error:.2%} RMS on the first samples, relative to the float model"
    print_fields(
        fields | ({"Saved": f"{output} ({format_bytes(output.stat().st_size)})"} if output else {})
    )
