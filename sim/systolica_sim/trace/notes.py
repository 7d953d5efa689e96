"""A trace's notes, as JSON inside its own file, where viewers of waveforms pass over them.

In a VCD they are a comment before the declarations, so a file that is cut short keeps them. In an
FST they are a last block, of the type that readers skip.
"""

import json
import os
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import IO

from pydantic import TypeAdapter

from systolica_hw.spec.trace_notes import NOTES_VERSION, TraceNotes

__all__ = ["NotesError", "fst_block", "read_notes", "vcd_comment"]

_TITLE = b"Systolica's notes: "
_COMMENT = b"$comment " + _TITLE
_VCD_LINES = 3
"""The comment is among this many lines at the top."""
_FST_SKIPPED = b"\xff"
_FST_LENGTH_BYTES = 8
"""A block has a byte for its type, and then its length, which counts itself."""


class NotesError(ValueError):
    """A trace has notes that cannot be read. The message says what is wrong with them."""


def vcd_comment(notes: TraceNotes) -> bytes:
    """The line for a VCD."""
    return _COMMENT + _encoded(notes) + b" $end\n"


def fst_block(notes: TraceNotes) -> bytes:
    """The block for an FST."""
    body = _TITLE + _encoded(notes)
    return _FST_SKIPPED + (_FST_LENGTH_BYTES + len(body)).to_bytes(_FST_LENGTH_BYTES) + body


def read_notes(path: Path, *, is_fst: bool) -> TraceNotes:
    """A file's notes, which are empty if it has none. An FST that ends in them is an `EOFError`."""
    with path.open("rb") as file:
        text = _find_block(file) if is_fst else _find_comment(file)
    if text is None:
        return TraceNotes()
    try:
        stored = json.loads(text)
        version = stored["version"]
        if version == NOTES_VERSION:
            return TypeAdapter(TraceNotes).validate_python(stored)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise NotesError("damaged") from None
    raise NotesError("from another release of Systolica")


def _encoded(notes: TraceNotes) -> bytes:
    """One word of ASCII, so that no name can end a comment or pass for another mark."""
    text = json.dumps({"version": NOTES_VERSION, **asdict(notes)}, separators=(",", ":"))
    return text.replace(" ", r"\u0020").replace("$", r"\u0024").encode()


def _find_comment(file: IO[bytes]) -> bytes | None:
    # A file that is no VCD may have no end of line at all.
    if not file.read(len(_COMMENT)).lstrip().startswith(b"$comment"):
        return None
    file.seek(0)
    lines = (line.strip() for line in islice(file, _VCD_LINES))
    found = (line.removeprefix(_COMMENT) for line in lines if line.startswith(_COMMENT))
    return next((line.removesuffix(b"$end") for line in found), None)


def _find_block(file: IO[bytes]) -> bytes | None:
    size, start = file.seek(0, os.SEEK_END), 0
    while start < size:
        file.seek(start)
        kind, length = file.read(1), int.from_bytes(file.read(_FST_LENGTH_BYTES))
        if kind == _FST_SKIPPED and start + 1 + max(length, _FST_LENGTH_BYTES) > size:
            raise EOFError("its last block is incomplete")
        if length < _FST_LENGTH_BYTES:
            break
        if kind == _FST_SKIPPED and file.read(len(_TITLE)) == _TITLE:
            return file.read(length - _FST_LENGTH_BYTES - len(_TITLE))
        start += 1 + length
    return None
