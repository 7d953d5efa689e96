"""`systolica build`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import systolica as sy
from systolica_fpga.boards import BOARDS, find_board
from systolica_fpga.resources import LABELS, Resources

from .configuration import open_config
from .options import CalibrateOption, InputOption, JsonOption, OutputsOption, SetOption
from .output import describe_config, print_fields, print_json, print_warning
from .workload import ModelOptions, open_workload

__all__ = ["NativeOption", "build", "resource_fields"]

_TOOLS, _PINS = "Tools", "Pins"

NativeOption = Annotated[
    bool,
    typer.Option(
        "--native",
        help="Use the tools on PATH in place of YoWASP's.",
        rich_help_panel=_TOOLS,
    ),
]


def build(
    board: Annotated[
        str,
        typer.Argument(
            metavar="BOARD", help=f"{', '.join(BOARDS)}, or a Python file that defines BOARD."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The folder for the bitstream and the logs."
        ),
    ],
    config: Annotated[
        str | None,
        typer.Option(
            "--config",
            metavar="PRESET|FILE",
            help="A preset or a TOML or .cfg file, in place of the board's preset.",
            rich_help_panel="Accelerator",
        ),
    ] = None,
    settings: SetOption = None,
    clock: Annotated[
        float | None,
        typer.Option(
            "--clock",
            metavar="MHZ",
            help="Use the fastest clock up to this that the PLL makes, not the board's usual one.",
            rich_help_panel="Accelerator",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Refuse at once unless the board would run this model.",
            rich_help_panel="Accelerator",
        ),
    ] = None,
    inputs: InputOption = None,
    outputs: OutputsOption = None,
    calibrate: CalibrateOption = None,
    baud: Annotated[
        int | None,
        typer.Option(
            "--baud",
            metavar="RATE",
            help="Of the serial port, in place of the fastest that suits the clock.",
            rich_help_panel=_PINS,
        ),
    ] = None,
    sdram_delay: Annotated[
        float | None,
        typer.Option(
            "--sdram-delay",
            metavar="NS",
            help="Of the SDRAM's clock, and so of the data that it sends, in place of the board's.",
            rich_help_panel=_PINS,
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option("--seed", metavar="N", help="Decides the placement.", rich_help_panel=_TOOLS),
    ] = None,
    yosys: Annotated[
        str | None,
        typer.Option(
            "--yosys",
            metavar="OPTIONS",
            help="For Yosys's synthesis command, in place of the board's.",
            rich_help_panel=_TOOLS,
        ),
    ] = None,
    nextpnr: Annotated[
        str | None,
        typer.Option(
            "--nextpnr",
            metavar="OPTIONS",
            help="For nextpnr, in place of the board's.",
            rich_help_panel=_TOOLS,
        ),
    ] = None,
    native: NativeOption = False,
    synthesis_only: Annotated[
        bool,
        typer.Option("--synthesis-only", help="Stop once the resources are known."),
    ] = False,
    program: Annotated[
        bool, typer.Option("--program", help="Load the bitstream into the board.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Make a bitstream for an FPGA board, and report its resources and Fmax.

    Needs the fpga extra. Placing and routing take many minutes.
    """
    found = find_board(board)
    chosen = open_config(found.config if config is None else config, settings)
    if model:
        from ..boards.backends import BoardMemory
        from ..workloads import check_workload

        size = found.memory_bytes(chosen, found.clock_hz(clock))
        options = ModelOptions(inputs, outputs, calibrate)
        check_workload(open_workload([model], None, [], options), chosen, BoardMemory(size=size))
    elif inputs or outputs or calibrate:
        raise sy.InputError("--input, --outputs and --calibrate are for a model: give --model")
    try:
        result = sy.build(
            found,
            output,
            chosen,
            clock_mhz=clock,
            seed=seed,
            yosys_options=None if yosys is None else yosys.split(),
            nextpnr_options=None if nextpnr is None else nextpnr.split(),
            native=native,
            synthesis_only=synthesis_only,
            program=program,
            baud=baud,
            sdram_delay_ns=sdram_delay,
        )
    except sy.TimingError as error:
        _print_build(error.build, json)
        raise
    _print_build(result, json)


def _print_build(result: "sy.Build", json: bool) -> None:
    for warning in result.warnings:
        print_warning(warning)
    if json:
        print_json(result.to_dict())
        return
    fields = {"Board": result.board, "Accelerator": describe_config(result.config)}
    fields |= resource_fields(result.resources, result.capacity)
    if cells := result.placed.get("ICESTORM_LC"):
        fields["Logic cells"] = _share(*cells)
    fields["Clock"] = f"{result.clock_mhz:.2f} MHz"
    if path := result.critical_path:
        fields["Fmax"] = f"{result.fmax_mhz:.2f} MHz with seed {result.seed}"
        fields["Critical path"] = (
            f"{path.logic_ns:.2f} ns of logic in {path.cells} cells, "
            f"{path.routing_ns:.2f} ns of routing"
        )
        fields |= {"  from": path.start, "  to": path.end}
    fields["Peak"] = f"{result.peak_gops:.2f} GOPS, {result.macs_per_cycle} MACs a cycle"
    if result.bitstream:
        fields["Bitstream"] = str(result.bitstream)
    print_fields(fields)


def resource_fields(used: Resources, capacity: Resources | None = None) -> dict[str, str]:
    """Each count by its label, and as a share of the `capacity` if there is one."""
    return {
        LABELS[name][0].upper() + LABELS[name][1:]: (
            _share(count, getattr(capacity, name)) if capacity else f"{count:,}"
        )
        for name, count in asdict(used).items()
    }


def _share(used: int, available: int) -> str:
    return f"{used:,} of {available:,} ({used / available:.0%})"
