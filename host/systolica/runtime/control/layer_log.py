"""Telling a link that records a trace which layers run, so that the trace carries their names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol, cast

from systolica_hw.spec.errors import Error
from systolica_hw.spec.link import Link
from systolica_hw.spec.trace_notes import LayerNote, RunNote, TraceNotes

__all__ = ["LayerLog"]


class _RecordingLink(Protocol):
    notes: TraceNotes

    @property
    def cycle(self) -> int: ...


class LayerLog:
    """Adds to the notes of a link's trace. On a link that records none, it does nothing."""

    def __init__(self, link: Link, lock: AbstractContextManager[object]) -> None:
        records = isinstance(getattr(link, "notes", None), TraceNotes)
        self._link = cast(_RecordingLink, link) if records else None
        self._lock = lock
        self._blocks: list[list[LayerNote]] = []

    @contextmanager
    def named(self, layer: LayerNote) -> Iterator[None]:
        """Count each run that starts within as this one layer. The innermost block wins."""
        self._blocks.append(layers := [layer])
        try:
            self._note(layers)
            yield
        finally:
            # The blocks of several threads need not end in order.
            self._blocks = [each for each in self._blocks if each is not layers]
            self._note_block()

    @contextmanager
    def program(self) -> Iterator[list[LayerNote]]:
        """A list for the caller to fill with the layers of the run that starts within."""
        layers: list[LayerNote] = []
        if not self._blocks:
            self._note(layers)
        try:
            yield layers
        finally:
            self._note_block()

    def _note_block(self) -> None:
        self._note(self._blocks[-1] if self._blocks else [])

    def _note(self, layers: list[LayerNote]) -> None:
        if self._link:
            # A link that has failed or closed has no more runs to name.
            with self._lock, suppress(Error):
                self._link.notes.runs.append(RunNote(self._link.cycle, layers))
