"""What commands print: results on standard output, and everything else on standard error.

Strings are never read as Rich markup, so a file name or a key appears as the user typed it. Style
goes in a `rich.text.Text`.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from systolica_hw.spec.config import Config

__all__ = [
    "console",
    "describe_config",
    "format_bytes",
    "print_error",
    "print_fields",
    "print_json",
    "print_warning",
]


def console(*, stderr: bool = False) -> Console:
    """A console that leaves text as it is, and long lines for the terminal to wrap."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(report: Mapping[str, object]) -> None:
    """Print the one object that `--json` promises."""
    print(json.dumps(report, indent=2), flush=True)


def print_fields(fields: Mapping[str, str | Text]) -> None:
    """Print a line for each label, with the values aligned."""
    width, out = max(map(len, fields)) + 2, console()
    for label, value in fields.items():
        out.print(Text.assemble((label.ljust(width), "bold"), value))


def print_warning(message: str) -> None:
    """Tell of something that is no failure, but may not be what the user meant."""
    console(stderr=True).print(Text.assemble(("warning: ", "bold yellow"), message))


def print_error(message: str) -> None:
    """Tell why a command failed."""
    console(stderr=True).print(Text.assemble(("error: ", "bold red"), message))


def describe_config(config: "Config") -> str:
    """The main keys of a configuration, in one line."""
    cores = f"{config.cores} cores of " if config.cores > 1 else ""
    dataflow = " output-stationary" if config.dataflow == "os" else ""
    return (
        f"{cores}{config.rows}×{config.cols} {config.dtype}{dataflow}, "
        f"{config.scratchpad_kib} KiB scratchpad, "
        f"{config.accumulator_kib} KiB accumulator, {config.bus_bits}-bit bus"
    )


def format_bytes(size: int) -> str:
    """A size in the largest binary unit that it fills."""
    for unit, scale in ("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
