"""`systolica export`."""

from pathlib import Path
from typing import Annotated

import typer

import systolica as sy

from .configuration import open_config
from .options import (
    DEFAULT_LATENCY,
    BandwidthOption,
    ConfigOption,
    JsonOption,
    LatencyOption,
    NoFuseOption,
    SetOption,
    StallOption,
)
from .output import describe_config, format_bytes, print_fields, print_json
from .workload import ModelOptions, is_stated, open_workload

__all__ = ["export"]


def export(
    context: typer.Context,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL", help="A .tflite, .onnx or .sy file, or MxNxK for a plain product."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder, which is made if missing."),
    ],
    name: Annotated[
        str,
        typer.Option("--name", metavar="NAME", help="Names the files, and prefixes all in them."),
    ] = "model",
    config: ConfigOption = "default",
    settings: SetOption = None,
    latency: LatencyOption = DEFAULT_LATENCY,
    bandwidth: BandwidthOption = None,
    stall: StallOption = 0.0,
    no_fuse: NoFuseOption = False,
    *,
    model: ModelOptions,
    json: JsonOption = False,
) -> None:
    """Write a model as freestanding C, for firmware to run on the accelerator."""
    from ..export.firmware.arena import Arena
    from ..export.firmware.files import check_export
    from ..workloads import compile_workload

    chosen = open_config(config, settings)
    memory = sy.MemoryModel(latency=latency, stall=stall, bandwidth=bandwidth)
    check_export(output, name)
    workload = open_workload(words, None, [], model, fuse=not no_fuse)
    executable = compile_workload(workload, chosen if is_stated(context) else None, memory)
    paths, arena = sy.export_c(executable, output, name=name), Arena(executable)
    sizes = {"working_bytes": arena.working_bytes, "constants_bytes": len(arena.constants)}
    if json:
        described = executable.config.model_dump(exclude_none=True)
        files = list(map(str, paths))
        print_json(
            {"files": files, "memory_bytes": sum(sizes.values()), **sizes, "config": described}
        )
        return
    whole, working = format_bytes(sum(sizes.values())), format_bytes(arena.working_bytes)
    print_fields(
        {
            "Model": workload.name,
            "Accelerator": describe_config(executable.config),
            "Inputs": ", ".join(str(port.stored) for port in executable.inputs),
            "Outputs": ", ".join(str(port.stored) for port in executable.outputs),
            "Arena": f"{whole}, or {working} if the constants stay in flash",
            "Files": ", ".join(map(str, paths)),
        }
    )
