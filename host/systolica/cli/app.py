"""The `systolica` program: its subcommands, and what surrounds every one."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Annotated

import typer

from systolica_hw.support.progress import reporting

from .errors import exiting_on_error, interrupting_on_sigterm
from .groups import expanding_groups
from .help import Command, Group, examples
from .progress import stderr_reporter

__all__ = ["main", "make_app"]

_EXAMPLES: dict[str, list[str]] = {
    "run": ["256x256x256", "A.npy B.npy -o C.npy --set rows=8", "64x64x64 --trace gemm.fst"],
    "estimate": ["512x512x512 --set rows=32 --set cols=32", "layers.csv --csv figures.csv"],
    "inspect": ["model.tflite", "model.onnx --config ulx3s --json"],
    "compile": ["model.tflite -o model.sy", "model.tflite --print schedule --set cores=4"],
    "export": ["model.tflite -o firmware --name kws", "64x64x64 -o firmware --config icebreaker"],
    "soc": ["--set rows=8 --set cols=8", "model.tflite --input x.npy -o soc"],
    "analyze": ["gemm.fst --html gemm.html"],
    "explore": ["128x128x128 --sweep rows=4,8 --sweep cols=4,8 --predict --save best.toml"],
    "generate": ["-o rtl --set rows=8 --set cols=32"],
    "verify": ["--sim icarus --config icebreaker"],
    "resources": ["--target xc7 --set rows=8 --set cols=8", "--target cells.lib"],
    "build": ["icebreaker -o out", "icebreaker --config icebreaker-networks -o out"],
    "selftest": ["--backend serial:/dev/ttyUSB0"],
    "cache": ["--trim 30"],
}
"""The subcommands in the order in which one meets them, and their help's examples."""


def make_app(commands: Iterable[str] = _EXAMPLES) -> typer.Typer:
    """The program, by default with every subcommand. Each is a function in a module of its name."""
    app = typer.Typer(
        cls=Group,
        callback=_systolica,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Start with `systolica run 64x64x64`. Each command's --help has examples.\n\n"
        "Exit status: 0 for success; 1 for a wrong result, a fault or missed timing; 2 for bad "
        "input.",
    )
    for name in commands:
        function = getattr(import_module(f".{name}", __package__), name)
        epilog = examples(*(f"{name} {line}" for line in _EXAMPLES[name]))
        app.command(cls=Command, epilog=epilog)(expanding_groups(function))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"systolica {version('systolica')}")
        raise typer.Exit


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
    gc.set_threshold(300_000)
    # Nor is any worth looking for as the process ends.
    atexit.register(gc.freeze)
    # Checking a result takes little time beside simulating it, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for pydantic's plug-ins reads the metadata of every package that is installed.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    app = make_app([name for name in first if name in _EXAMPLES] or _EXAMPLES)
    with exiting_on_error(), interrupting_on_sigterm(), reporting(stderr_reporter()):
        app(arguments, prog_name="systolica")
