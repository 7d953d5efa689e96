"""`systolica soc`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

import systolica as sy

from .configuration import open_config
from .errors import fail
from .options import (
    ConfigOption,
    JsonOption,
    SetOption,
)
from .output import describe_config, print_fields, print_json
from .workload import ModelOptions, is_stated, open_workload

if TYPE_CHECKING:
    from ..litex.simulation import SocReport
    from ..workloads import ModelLayer

__all__ = ["soc"]

_MOST_SHOWN = 32


def soc(
    context: typer.Context,
    path: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A .tflite, .onnx or .sy file. By default, a small network with random weights.",
        ),
    ] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="For the SoC and its firmware."),
    ] = Path("build/soc"),
    config: ConfigOption = "default",
    settings: SetOption = None,
    *,
    options: ModelOptions,
    json: JsonOption = False,
) -> None:
    """Run a model as firmware on a simulated RISC-V SoC, made with LiteX, and check its outputs.

    The first run of a configuration compiles its simulator, which takes a minute or two.
    """
    # Unless logging is set up first, LiteX sets it up to describe every bus and register.
    logging.basicConfig(level=logging.WARNING)
    chosen = open_config(config, settings)
    model = _open(path, options)
    from ..litex.simulation import run_on_soc

    report = run_on_soc(model, chosen if is_stated(context) else None, output)
    if json:
        print_json(
            asdict(report)
            | {"outputs": [each.tolist() for each in report.outputs], "correct": report.correct}
            | {"config": report.config.model_dump(exclude_none=True)}
        )
    else:
        print_fields(_describe(model, report) | {"Console": str(output / "console.txt")})
    if report.mismatch:
        fail(f"{model.name}: {report.mismatch}")
    if not report.correct:
        fail("the plain loop and the accelerator disagree")


def _open(path: str | None, options: ModelOptions) -> "ModelLayer":
    from ..litex.simulation import example_graph
    from ..workloads import ModelLayer

    if path is None:
        if any(options):
            raise sy.InputError("options that describe a model or its inputs need a MODEL")
        return ModelLayer("the example network", example_graph())
    workload = open_workload([path], None, [], options)
    if not workload.model:
        raise sy.InputError(f"{workload.name} is not a model: give a .tflite, .onnx or .sy file")
    return workload.model


def _describe(model: "ModelLayer", report: "SocReport") -> dict[str, str | Text]:
    fields: dict[str, str | Text] = {
        "Model": model.name,
        "SoC": "VexRiscv, with LiteDRAM and its model of DDR3",
        "Accelerator": describe_config(report.config),
    }
    for number, array in enumerate(report.outputs):
        more = f" ... ({array.size:,} in all)" if array.size > _MOST_SHOWN else ""
        fields[f"Output {number}"] = " ".join(map(str, array.flat[:_MOST_SHOWN])) + more
    reference = "the model backend's" if model.compiled else "NumPy's"
    right = Text(f"correct: every element equals {reference}", "green")
    fields["Result"] = right if report.correct else Text("wrong", "bold red")
    fields["Cycles"] = (
        f"{report.cycles:,} for the call, {report.accelerator_cycles:,} of them the accelerator's"
    )
    fields["Interrupts"] = f"{report.interrupts:,}"
    if layer := report.baseline:
        fields["One layer"] = f"{layer.shape}, {layer.macs:,} MACs"
        fields["  accelerated"] = f"{layer.accelerated_cycles:,} cycles"
        ratio = layer.plain_cycles / layer.accelerated_cycles
        fields["  in plain C"] = f"{layer.plain_cycles:,} cycles, {ratio:.1f}× as many"
    return fields
