"""`systolica run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

import systolica as sy

from ..files import check_writable
from .errors import fail
from .options import (
    DEFAULT_LATENCY,
    BackendOption,
    ConfigOption,
    JsonOption,
    LatencyOption,
    SeedOption,
    SetOption,
    StallOption,
)
from .output import describe_config, format_bytes, print_fields, print_json, print_warning
from .simulators import require_simulator

if TYPE_CHECKING:
    from ..workloads import Figures, Report

__all__ = ["run"]


def run(
    workload: Annotated[
        list[str],
        typer.Argument(
            metavar="WORKLOAD",
            help="MxNxK for random data, where A is M×K and B is K×N; or A.npy B.npy, with "
            "integers from -128 to 127. Operands and result must fit main memory, 2 GiB at most.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="C.npy", help="Save the result, if it is correct."),
    ] = None,
    config: ConfigOption = "default",
    settings: SetOption = None,
    backend: BackendOption = "verilator",
    latency: LatencyOption = DEFAULT_LATENCY,
    stall: StallOption = 0.0,
    seed: SeedOption = 0,
    serial: Annotated[
        bool, typer.Option("--serial", metavar="", help="Let no two commands overlap.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Run a matrix product on the RTL, check it against NumPy, and count its cycles."""
    from ..workloads import check_workload, parse_workload, run_workload, save_npy

    chosen = sy.load_config(config, settings or ())
    memory = sy.MemoryModel(latency=latency, stall=stall, seed=seed)
    layers = parse_workload(*workload)
    if output:
        check_writable(output)
    check_workload(layers, chosen, memory)
    require_simulator(backend)

    report = run_workload(layers, chosen, backend, memory, serial)
    saved = output if report.total.correct else None
    if saved:
        save_npy(saved, report.result)

    if json:
        print_json(report.as_dict())
    else:
        _print_summary(report, _describe_backend(backend, memory, serial), saved)
    _complain(report)


def _print_summary(report: "Report", backend: str, saved: Path | None) -> None:
    total = report.total
    fields: dict[str, str | Text] = {
        "Workload": f"{', '.join(layer.name for layer in report.layers)} ({total.macs:,} MACs)",
        "Accelerator": describe_config(report.config),
        "Backend": backend,
        "Result": Text("correct: every element equals NumPy's", "green")
        if total.correct
        else Text("wrong", "bold red"),
        "Cycles": _describe_cycles(total),
    }
    if total.utilization is not None:
        fields["Utilization"] = f"{total.utilization:.1%}"
    fields["Traffic"] = (
        f"{format_bytes(total.bytes_read)} read, {format_bytes(total.bytes_written)} written"
    )
    if saved:
        fields["Saved"] = f"{saved} ({report.result.dtype}, shape {report.result.shape})"
    print_fields(fields)


def _describe_backend(backend: str, memory: "sy.MemoryModel", serial: bool) -> str:
    parts = [backend]
    if backend != "model":
        parts.append(f"memory latency {memory.latency:,}")
        if memory.stall:
            parts.append(f"stall probability {memory.stall:g}")
    if serial:
        parts.append("one command at a time")
    return ", ".join(parts)


def _describe_cycles(total: "Figures") -> str:
    if total.cycles is None:
        return "not counted by this backend"
    if not total.limit:
        return f"{total.cycles:,}"
    return (
        f"{total.cycles:,} ({total.cycles / total.limit:.2f} × the {total.limit:,} "
        "that array and bus allow)"
    )


def _complain(report: "Report") -> None:
    """Warn of sums that wrapped, and fail if any layer was wrong."""
    for layer in report.layers:
        if layer.wrapped:
            print_warning(
                f"{layer.name}: int32 overflowed in {layer.wrapped:,} of the sums, which wrapped "
                "around. A K below 131,072 never does."
            )
    if wrong := [f"{layer.name}: {layer.mismatch}" for layer in report.layers if layer.mismatch]:
        fail("\n".join(wrong))
