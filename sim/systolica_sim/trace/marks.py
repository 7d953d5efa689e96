"""What a recording notes in its file, because the signals cannot show it.

A VCD has no end marker, so one that was cut at the end of a line would look complete. So would a
trace in either format whose window closed while the accelerator was idle.
"""

import re
import shutil
from typing import IO

from systolica_hw.spec.trace_notes import TraceNotes

from .notes import fst_block, vcd_comment
from .request import Trace

__all__ = ["HEAD_BYTES", "copy_marked", "is_fst", "is_opened", "is_sealed", "window_cycles"]

HEAD_BYTES = 330
"""The opening marks lie within this many bytes, which is the length of an FST's header."""

_VCD_OPENING = b"$comment Recorded by Systolica. The last line of a whole file says so. $end"
_VCD_CLOSING = b"$comment The recording is whole. $end"
_WINDOW = b"Systolica's window closes after %b cycles."
_FST_START = bytes(7) + (HEAD_BYTES - 1).to_bytes(2)
"""The type and length of an FST's header."""
_FST_SPARE = 242
"""From here the header's date field has 79 bytes that follow its NUL, and that readers skip."""


def copy_marked(raw: IO[bytes], file: IO[bytes], trace: Trace, notes: TraceNotes) -> None:
    """Copy what a simulator wrote for `trace`, adding the marks and the notes."""
    closes = trace.window is not None and trace.window[1] is not None
    window = _WINDOW % str(len(trace.cycles)).encode() if closes else b""
    if trace.format == "vcd":
        file.write(_VCD_OPENING + b"\n" + (b"$comment %b $end\n" % window if window else b""))
        file.write(vcd_comment(notes))
        shutil.copyfileobj(raw, file)
        file.write(_VCD_CLOSING + b"\n")
    else:
        head = raw.read(HEAD_BYTES)
        if is_fst(head):
            head = head[:_FST_SPARE] + window + head[_FST_SPARE + len(window) :]
        file.write(head)
        shutil.copyfileobj(raw, file)
        if is_fst(head):
            file.write(fst_block(notes))


def is_fst(head: bytes) -> bool:
    """Whether a file starts with an FST's header."""
    return head.startswith(_FST_START)


def is_opened(head: bytes) -> bool:
    """Whether a file starts as a recorded VCD does, so that it must be sealed to be whole."""
    return head.lstrip().startswith(_VCD_OPENING)


def is_sealed(tail: bytes) -> bool:
    """Whether a file ends as a recorded VCD does, white space aside."""
    return tail.rstrip().endswith(_VCD_CLOSING)


def window_cycles(head: bytes) -> int | None:
    """After how many cycles out of reset the recording was to stop, if at all."""
    found = re.search(_WINDOW % rb"(\d+)", head)
    return int(found[1]) if found else None
