"""The `systolica` program: its subcommands, and what surrounds every one."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from systolica_hw.support.progress import reporting

from .analyze import analyze
from .build import build
from .compile import compile
from .errors import exiting_on_error
from .estimate import estimate
from .explore import explore
from .export import export
from .generate import generate
from .help import Command, Group, examples
from .inspect import inspect
from .progress import stderr_reporter
from .resources import resources
from .run import run
from .selftest import selftest
from .soc import soc
from .verify import verify

__all__ = ["main"]

_EXAMPLES: dict[Callable[..., None], list[str]] = {
    run: ["256x256x256", "A.npy B.npy -o C.npy --set rows=8", "64x64x64 --trace gemm.fst"],
    estimate: ["512x512x512 --set rows=32 --set cols=32", "layers.csv --csv figures.csv"],
    inspect: ["model.tflite", "model.onnx --config ulx3s --json"],
    compile: ["model.tflite -o model.sy", "model.tflite --print schedule --set cores=4"],
    export: ["model.tflite -o firmware --name kws", "64x64x64 -o firmware --config icebreaker"],
    soc: ["--set rows=8 --set cols=8", "model.tflite --input x.npy -o soc"],
    analyze: ["gemm.fst --html gemm.html"],
    explore: ["128x128x128 --sweep rows=4,8 --sweep cols=4,8 --predict --save best.toml"],
    generate: ["-o rtl --set rows=8 --set cols=32"],
    verify: ["--sim icarus --config icebreaker"],
    resources: ["--target xc7 --set rows=8 --set cols=8", "--target cells.lib"],
    build: ["icebreaker -o out", "icebreaker --config icebreaker-networks -o out"],
    selftest: ["--backend serial:/dev/ttyUSB0"],
}
"""The subcommands in the order in which one meets them, and their help's examples."""

app = typer.Typer(
    cls=Group,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with `systolica run 64x64x64`. Each command's --help has examples.\n\n"
    "Exit status: 0 for success; 1 for a wrong result, a fault or missed timing; 2 for bad input.",
)
for _command, _lines in _EXAMPLES.items():
    _epilog = examples(*(f"{_command.__name__} {line}" for line in _lines))
    app.command(cls=Command, epilog=_epilog)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"systolica {version('systolica')}")
        raise typer.Exit


@app.callback()
def _systolica(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            help="Show the version and exit.",
            callback=_print_version,
            is_eager=True,
        ),
    ] = False,
) -> None:
    """Generate, simulate and program systolic-array accelerators."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line, by default the process's own, and raise `SystemExit`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be valid text, nor the terminal able to show every character.
        sys.stdout.reconfigure(errors="replace")
    # Importing the libraries makes many objects and no garbage, so look for it less often.
    gc.set_threshold(100_000)
    # Checking a result takes little time beside simulating it, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with exiting_on_error(), reporting(stderr_reporter()):
        app(arguments, prog_name="systolica")
