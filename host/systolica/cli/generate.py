"""`systolica generate`."""

from pathlib import Path
from typing import Annotated

import typer

import systolica as sy

from .configuration import open_config
from .options import ConfigOption, JsonOption, SetOption
from .output import describe_config, format_bytes, print_fields, print_json

__all__ = ["generate"]

_LABELS = {".v": "Verilog", ".h": "C header", ".toml": "Configuration"}


def generate(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder, which is made if missing."),
    ],
    name: Annotated[
        str,
        typer.Option(
            "--name",
            metavar="NAME",
            help="Names the files and the top module, and prefixes every other module.",
        ),
    ] = "systolica",
    config: ConfigOption = "default",
    settings: SetOption = None,
    json: JsonOption = False,
) -> None:
    """Write an accelerator's Verilog, C header and configuration."""
    chosen = open_config(config, settings)
    paths = sy.generate(chosen, output, name=name)
    if json:
        print_json(
            {
                "top": name,
                "files": list(map(str, paths)),
                "config": chosen.model_dump(exclude_none=True),
                "config_id": chosen.id,
            }
        )
    else:
        files = {_LABELS[p.suffix]: f"{p} ({format_bytes(p.stat().st_size)})" for p in paths}
        print_fields({"Accelerator": describe_config(chosen), "Top module": name, **files})
