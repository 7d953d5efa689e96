"""The options that ask for a waveform."""

import re
from pathlib import Path
from typing import Annotated, Final

import typer

import systolica as sy

__all__ = ["TraceAllOption", "TraceOption", "TraceWindowOption", "parse_trace"]

_PANEL = "Waveform"

TraceOption = Annotated[
    Path | None,
    typer.Option(
        "--trace",
        metavar="FILE",
        help="Record the ports and probes as .fst or .vcd, with a GTKWave view beside it.",
        rich_help_panel=_PANEL,
    ),
]
TraceAllOption = Annotated[
    bool,
    typer.Option(
        "--trace-all", help="Record every signal, which is far slower.", rich_help_panel=_PANEL
    ),
]
TraceWindowOption = Annotated[
    str | None,
    typer.Option(
        "--trace-window",
        metavar="START:STOP",
        help="Record only these cycles, counted from reset. Either may be left out.",
        rich_help_panel=_PANEL,
    ),
]


def parse_trace(path: Path | None, everything: bool, window: str | None) -> "sy.Trace | None":
    """The trace that the three options ask for."""
    if path is None:
        if everything or window is not None:
            raise sy.InputError("--trace-all and --trace-window need --trace FILE")
        return None
    signals: Final = "all" if everything else "probes"
    if window is None:
        return sy.Trace(path, signals)
    if not (bounds := re.fullmatch(r"([0-9]{0,30}):([0-9]{0,30})", window)):
        raise sy.InputError(f"--trace-window {window} is not allowed: write it as 1000:2000")
    return sy.Trace(path, signals, (int(bounds[1] or 0), int(bounds[2]) if bounds[2] else None))
