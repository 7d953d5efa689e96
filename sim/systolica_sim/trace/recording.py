"""From a simulator's raw output to the user's files."""

import uuid
import weakref
from pathlib import Path

from systolica_hw.spec.trace_notes import TraceNotes
from systolica_hw.support.files import check_writable, replacing

from .marks import copy_marked
from .request import Trace
from .signals import ports_and_probes
from .view import gtkwave_view, is_users_view

__all__ = ["Recording", "check_trace"]


def check_trace(trace: Trace) -> None:
    """Raise `InputError` unless a trace's files can be written."""
    check_writable(trace.path)
    if not is_users_view(trace.view_path):
        check_writable(trace.view_path)


class Recording:
    """A trace that is being written. Files at its paths stay as they are until `publish`.

    `raw` is a hidden name beside the destination, for the simulator to write to. Whatever is added
    to `notes` until then goes into the file. Several `chips` have the scopes `chip0` and so on.
    """

    def __init__(
        self, trace: Trace, verilog: Path, top: str, bandwidth: float | None = None, chips: int = 1
    ) -> None:
        self._trace = trace
        self.notes = TraceNotes(first_cycle=trace.cycles.start, bandwidth=bandwidth)
        # The working directory may have changed by the time that the simulation ends.
        self._path, self._view_path = trace.path.absolute(), trace.view_path.absolute()
        scopes = [f"chip{chip}.{top}" for chip in range(chips)] if chips > 1 else [top]
        signals = ports_and_probes(verilog, top)
        self._view = gtkwave_view(self._path, self._view_path, scopes, signals)
        self.raw = self._path.with_name(f".systolica-{uuid.uuid4().hex[:8]}.raw")
        # Ctrl-C can come while the simulator opens or closes it, and then nothing publishes it.
        weakref.finalize(self, self.raw.unlink, missing_ok=True)

    def publish(self, source: Path | None = None) -> None:
        """Move the file that the simulator has closed, by default `raw`, and write its view."""
        source = source or self.raw
        try:
            with replacing(self._path) as file, source.open("rb") as raw:
                copy_marked(raw, file, self._trace, self.notes)
        finally:
            source.unlink(missing_ok=True)
        if not is_users_view(self._view_path):
            with replacing(self._view_path) as file:
                file.write(self._view.encode())
