"""`systolica resources`."""

from dataclasses import asdict
from typing import Annotated

import typer

import systolica as sy
from systolica_hw.spec.units import square_millimetres

from .build import NativeOption, resource_fields
from .configuration import open_config
from .options import BitAreaOption, ConfigOption, JsonOption, SetOption
from .output import aligned, console, describe_config, print_fields, print_json

__all__ = ["resources"]


def resources(
    target: Annotated[
        str,
        typer.Option(
            "--target",
            metavar="FAMILY|FILE",
            help="ecp5, ice40, xc7 for Xilinx 7-series, or standard cells as a .lib or .lib.gz.",
        ),
    ],
    bit_area: BitAreaOption = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    native: NativeOption = False,
    json: JsonOption = False,
) -> None:
    """Estimate an accelerator's FPGA resources, or its area and Fmax in standard cells.

    Uses Yosys alone, and needs the fpga extra.
    """
    from systolica_fpga.targets import check_unpriced, find_target

    chosen, found = open_config(config, settings), find_target(target)
    keys, heading = chosen.model_dump(exclude_none=True), {"Accelerator": describe_config(chosen)}
    if isinstance(found, str):
        check_unpriced(bit_area)
        used = sy.estimate_resources(chosen, found, native=native)
        if json:
            print_json({"target": found, "config": keys, "resources": asdict(used)})
        else:
            heading["Target"] = f"{found}, estimated by Yosys"
            print_fields(heading | resource_fields(used))
        return
    estimate = sy.estimate_cells(chosen, found, bit_area_um2=bit_area, native=native)
    if json:
        print_json({"target": target, "config": keys} | estimate.to_dict())
    else:
        _print_blocks(estimate)
        _print_memories(estimate)
        print_fields(heading | _totals(estimate, default_price=bit_area is None))


def _print_blocks(estimate: "sy.CellEstimate") -> None:
    rows = [
        [
            block.name,
            f"{block.count:,}",
            f"{block.flip_flops:,}",
            f"{block.area_um2:,.0f}",
            f"{block.area_um2 / estimate.area_um2:.1%}",
        ]
        for block in estimate.blocks
    ]
    _print_table(["Logic", "Count", "Flip-flops", "µm²", "Share"], rows)


def _print_memories(estimate: "sy.CellEstimate") -> None:
    rows = [
        [
            each.block,
            f"{each.count:,}",
            f"{each.rows:,} × {each.width:,}",
            f"{each.bits:,}",
            f"{each.bits * estimate.bit_area_um2:,.0f}",
            f"{each.bits * estimate.bit_area_um2 / estimate.area_um2:.1%}",
        ]
        for each in estimate.memories
    ]
    _print_table(["Memories", "Count", "Rows × width", "Bits", "µm²", "Share"], rows)


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    titles, *lines = aligned([headings, *rows], left=[0])
    console().print(titles, style="bold")
    console().print(*lines, "", sep="\n")


def _totals(estimate: "sy.CellEstimate", *, default_price: bool) -> dict[str, str]:
    price = f"{estimate.memory_bits:,} bits at {estimate.bit_area_um2:g} µm²"
    if default_price:
        price += ", a third of a flip-flop (--bit-area sets it)"
    fields = {
        "Target": f"{estimate.library}, estimated by Yosys before layout",
        "Logic": _area(estimate.logic_um2),
        "Memories": f"{_area(estimate.memory_um2)}: {price}",
        "Area": _area(estimate.area_um2),
    }
    if not (estimate.fmax_mhz and (path := estimate.critical_path)):
        return fields | {"Fmax": "unknown: the library has no delays"}
    return fields | {
        "Fmax": f"{estimate.fmax_mhz:,.1f} MHz, without wires or the memories' access time",
        "Critical path": f"{path.delay_ns:.2f} ns in {path.gates} gates",
        "  from": path.start,
        "  to": path.end,
    }


def _area(um2: float) -> str:
    return f"{um2:,.0f} µm² ({square_millimetres(um2)} mm²)"
