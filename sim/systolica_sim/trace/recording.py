"""From a simulator's raw output to the user's files."""

import shutil
from pathlib import Path

from ..output import Output
from .request import Trace
from .signals import ports_and_probes
from .view import gtkwave_view

__all__ = ["VCD_CLOSING", "VCD_OPENING", "Recording", "check_trace"]

VCD_OPENING = b"$comment Recorded by Systolica. The last line of a whole file says so. $end\n"
VCD_CLOSING = b"$comment The recording is whole. $end\n"
"""A VCD has no end of its own, so without these a file cut at a line's end would look whole."""


def check_trace(trace: Trace) -> None:
    """Raise `InputError` unless a trace's files can be written."""
    for path in trace.path, trace.view_path:
        Output(path).check()


class Recording:
    """A trace that is being written. Files at its paths stay as they are until `publish`.

    The simulator writes to `raw`, a hidden file beside the destination.
    """

    def __init__(self, trace: Trace, verilog: Path, top: str) -> None:
        self._format = trace.format
        self._waveform, self._view = Output(trace.path), Output(trace.view_path)
        signals = ports_and_probes(verilog, top)
        self._view_text = gtkwave_view(self._waveform.path, self._view.path, top, signals)
        self.raw = self._waveform.scratch_path()

    def publish(self, source: Path | None = None) -> None:
        """Move the file that the simulator has closed, by default `raw`, and write its view."""
        source = source or self.raw
        try:
            with self._waveform.replacing() as partial:
                if self._format == "vcd":
                    _seal(source, partial)
                else:
                    shutil.move(source, partial)
        finally:
            source.unlink(missing_ok=True)
        with self._view.replacing() as partial:
            partial.write_text(self._view_text, "utf-8")


def _seal(source: Path, destination: Path) -> None:
    with source.open("rb") as raw, destination.open("wb") as sealed:
        sealed.write(VCD_OPENING)
        shutil.copyfileobj(raw, sealed, 1 << 20)
        sealed.write(VCD_CLOSING)
