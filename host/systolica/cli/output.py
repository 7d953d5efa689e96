"""What commands print: results on standard output, and everything else on standard error.

Strings are never read as Rich markup, so a file name or a key appears as the user typed it. Style
goes in a `Styled` or a `rich.text.Text`. Rich takes long to import beside a short run, so fields
that go to a pipe or a file do without it.
"""

import json
import os
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple, TextIO

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from systolica_hw.spec.config import Config

__all__ = [
    "Styled",
    "aligned",
    "console",
    "describe_config",
    "format_bytes",
    "inert",
    "is_plain",
    "print_error",
    "print_fields",
    "print_json",
    "print_warning",
]


_FORCING = "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"
"""The environment variables with which Rich takes any stream for a terminal."""


class Styled(NamedTuple):
    """A field's value, with a style in Rich's words."""

    text: str
    style: str


def inert(text: str) -> str:
    """With each control character but line breaks and tabs spelled out, so no terminal obeys it."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def is_plain(stream: TextIO | None) -> bool:
    """Whether Rich would certainly give a stream neither styles nor bars."""
    return stream is not None and not stream.isatty() and os.environ.keys().isdisjoint(_FORCING)


def console(*, stderr: bool = False) -> "Console":
    """A console that leaves text as it is, and long lines for the terminal to wrap."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(report: Mapping[str, object]) -> None:
    """Print the one object that `--json` promises."""
    print(json.dumps(report, indent=2), flush=True)


def print_fields(fields: Mapping[str, "str | Styled | Text"]) -> None:
    """Print a line for each label, with the values aligned."""
    width = max(map(len, fields)) + 2
    lines = [
        f"{label:{width}}{value.text if isinstance(value, Styled) else value}"
        for label, value in fields.items()
    ]
    if is_plain(sys.stdout) and all(line.isprintable() for line in lines):
        print(*lines, sep="\n", flush=True)
        return
    for label, value in fields.items():
        _print_parts(Styled(label.ljust(width), "bold"), value)


def aligned(
    rows: Sequence[Sequence[str]], *, left: Collection[int] = (), widest: int = sys.maxsize
) -> list[str]:
    """A line for each row, with its cells to the right of their columns, but for those `left`.

    A row may be short. A cell beyond the `widest` is not cut, but pushes the rest of its line.
    """
    from rich.cells import cell_len

    columns = zip_longest(*rows, fillvalue="")
    widths = [min(max(map(cell_len, column)), widest) for column in columns]

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column in left else space + cell

    return ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in rows]


def print_warning(message: str) -> None:
    """Tell of something that is no failure, but may not be what the user meant."""
    _print_parts(Styled("warning: ", "bold yellow"), message, stderr=True)


def print_error(message: str) -> None:
    """Tell why a command failed."""
    _print_parts(Styled("error: ", "bold red"), message, stderr=True)


def _print_parts(*parts: "str | Styled | Text", stderr: bool = False) -> None:
    from rich.text import Text

    styled = (Styled(each, "") if isinstance(each, str) else each for each in parts)
    shown = ((inert(x.text), x.style) if isinstance(x, Styled) else x for x in styled)
    console(stderr=stderr).print(Text.assemble(*shown))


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
