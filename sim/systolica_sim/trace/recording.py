"""From a simulator's raw output to the user's files."""

import shutil
import uuid
from pathlib import Path

from ..files import check_writable, replacing
from .request import Trace
from .signals import ports_and_probes
from .view import gtkwave_view

__all__ = ["VCD_CLOSING", "VCD_OPENING", "Recording", "check_trace"]

VCD_OPENING = b"$comment Recorded by Systolica. The last line of a whole file says so. $end\n"
VCD_CLOSING = b"$comment The recording is whole. $end\n"
"""A VCD has no end of its own, so without these a file cut at a line's end would look whole."""


def check_trace(trace: Trace) -> None:
    """Raise `InputError` unless a trace's files can be written."""
    check_writable(trace.path)
    check_writable(trace.view_path)


class Recording:
    """A trace that is being written. Files at its paths stay as they are until `publish`.

    `raw` is a hidden name beside the destination, for the simulator to write to.
    """

    def __init__(self, trace: Trace, verilog: Path, top: str) -> None:
        self._seals = (VCD_OPENING, VCD_CLOSING) if trace.format == "vcd" else (b"", b"")
        # The working directory may have changed by the time that the simulation ends.
        self._path, self._view_path = trace.path.absolute(), trace.view_path.absolute()
        self._view = gtkwave_view(self._path, self._view_path, top, ports_and_probes(verilog, top))
        self.raw = self._path.with_name(f".systolica-{uuid.uuid4().hex[:8]}.raw")

    def publish(self, source: Path | None = None) -> None:
        """Move the file that the simulator has closed, by default `raw`, and write its view."""
        source, (opening, closing) = source or self.raw, self._seals
        try:
            with replacing(self._path) as file, source.open("rb") as raw:
                file.write(opening)
                shutil.copyfileobj(raw, file)
                file.write(closing)
        finally:
            source.unlink(missing_ok=True)
        with replacing(self._view_path) as file:
            file.write(self._view.encode())
