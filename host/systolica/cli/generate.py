"""`systolica generate`."""

from pathlib import Path
from typing import Annotated

import typer

from .configuration import open_config
from .options import CellsOption, ConfigOption, JsonOption, SetOption
from .output import describe_config, format_bytes, print_fields, print_json, print_warning

__all__ = ["generate"]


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
    target: Annotated[
        str,
        typer.Option(
            "--target",
            metavar="NAME",
            help="portable; ecp5 or ice40, with their DSP and RAM blocks; or asic, without "
            "power-on values.",
        ),
    ] = "portable",
    part: Annotated[
        str,
        typer.Option("--part", metavar="NAME", help="accelerator, or array for the PEs alone."),
    ] = "accelerator",
    active_low: Annotated[
        bool, typer.Option("--active-low", help="Make the reset rst_n, as AXI's own is.")
    ] = False,
    cells: CellsOption = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    json: JsonOption = False,
) -> None:
    """Write an accelerator's Verilog, C header, datasheet and FuseSoC core."""
    from systolica_hw.export.cells import as_cells

    from ..export.design import Design, write_design

    chosen = open_config(config, settings)
    design = Design(chosen, name, target.lower(), part.lower(), active_low, as_cells(cells))
    written = write_design(design, output)
    for warning in written.warnings:
        print_warning(warning)
    if json:
        print_json(
            {
                "top": name,
                "files": list(map(str, written.files.values())),
                "support_files": list(map(str, written.support.values())),
                "config": chosen.model_dump(exclude_none=True),
                "config_id": chosen.id,
            }
        )
    else:
        paths = (written.files | written.support).items()
        files = {kind: f"{path} ({format_bytes(path.stat().st_size)})" for kind, path in paths}
        print_fields({"Accelerator": describe_config(chosen), "Top module": name, **files})
