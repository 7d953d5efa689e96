"""`systolica inspect`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

import systolica as sy

from .configuration import open_config
from .options import (
    ConfigOption,
    JsonOption,
    SetOption,
)
from .output import aligned, console, describe_config, print_fields, print_json
from .workload import ModelOptions, is_stated

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..frontends.inspection import Verdict

__all__ = ["inspect"]

_ALIGNED_CELLS = 40


def inspect(
    context: typer.Context,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A .tflite, .onnx or .sy file, or hf:NAME.")
    ],
    config: ConfigOption = "default",
    settings: SetOption = None,
    *,
    options: ModelOptions,
    json: JsonOption = False,
) -> None:
    """List a model's operators, and say why any cannot run and what would let it."""
    from ..frontends.inspection import inspect_opened
    from ..frontends.models import is_transformer

    chosen = open_config(config, settings)
    if is_transformer(model):
        found = sy.inspect(model, chosen)
    else:
        opened, files = options.open(model)
        if isinstance(opened, sy.Executable) and not is_stated(context):
            chosen = opened.config
        found = inspect_opened(opened, chosen, sy.MemoryModel(), files.shapes(opened))
    if json:
        print_json(found.as_dict())
        return

    _print_operators(found.operators)
    count, refused = len(found.operators), sum(not each.supported for each in found.operators)
    verdict = Text("runs whole", "green")
    if not found.supported:
        verdict = Text(
            f"{refused:,} of {count:,} operators cannot run" if refused else "cannot run",
            "bold red",
        )
    fields: dict[str, str | Text] = {
        "Model": model,
        "Accelerator": describe_config(chosen),
        "Result": verdict,
    }
    if found.reason:
        fields["Reason"] = found.reason
    if found.keys:
        keys = (f"--set {key}={str(value).lower()}" for key, value in found.keys.items())
        fields["To add parts"] = " ".join(keys)
    if found.outputs:
        fields["To cut it off"] = f"--outputs {shlex.quote(','.join(found.outputs))}"
    print_fields(fields)


def _print_operators(operators: "Sequence[Verdict]") -> None:
    rows = [("#", "Operator", "Gives", "Runs")]
    for each in operators:
        verdict = "yes" if each.supported else f"no: {each.reason}"
        rows.append((str(each.number), each.kind, ",".join(each.outputs), verdict))
    styles = ["bold", *("" if each.supported else "red" for each in operators)]
    lines = map(Text, aligned(rows, left=(1, 2, 3), widest=_ALIGNED_CELLS), styles)
    console().print(Text("\n").join(lines), end="\n\n")
