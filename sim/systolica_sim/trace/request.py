"""What to record, and where."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import as_path

__all__ = ["FORMATS", "Signals", "Trace"]

FORMATS = ("fst", "vcd")
Signals = Literal["probes", "all"]

_NEVER = (1 << 63) - 1


@dataclass(frozen=True, init=False)
class Trace:
    """A waveform to record, in the format that the path's suffix names: `.fst` or `.vcd`.

    `signals` is `"probes"`, for the top module's ports and probes, or `"all"`. `window` keeps only
    the cycles from its start up to its stop, counted from the end of reset; a stop of `None` is
    the end of the simulation. The file and its view appear once the simulation has ended.
    """

    path: Path
    signals: Signals
    window: tuple[int, int | None] | None

    def __init__(
        self,
        path: str | os.PathLike[str],
        signals: Signals = "probes",
        window: tuple[int, int | None] | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a trace needs a path, not {type(path).__name__}")
        object.__setattr__(self, "path", as_path(path))
        object.__setattr__(self, "signals", signals)
        object.__setattr__(self, "window", None if window is None else _checked(window))
        if self.format not in FORMATS:
            raise InputError(f"cannot write a trace to {path}: its name must end in .fst or .vcd")
        if signals not in ("probes", "all"):
            raise InputError(f"signals = {signals!r} is not allowed: it must be 'probes' or 'all'")

    @property
    def format(self) -> str:
        """One of `FORMATS`."""
        return self.path.suffix.lower().removeprefix(".")

    @property
    def view_path(self) -> Path:
        """The GTKWave save file that is written beside the waveform."""
        return self.path.with_suffix(".gtkw")

    @property
    def cycles(self) -> range:
        """The cycles to record, with bounds that fit a signed 64-bit integer."""
        start, stop = self.window or (0, None)
        return range(min(start, _NEVER), min(stop or _NEVER, _NEVER))


def _checked(window: object) -> tuple[int, int | None]:
    match window:
        case (int(start), int() | None as stop) if start >= 0 and (stop is None or stop > start):
            return start, stop
    raise InputError(
        f"window = {window!r} is not allowed: it must be a start of 0 or more, and a later stop"
    )
