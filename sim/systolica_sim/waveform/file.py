"""Opening a waveform, and finding an accelerator in it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pywellen  # type: ignore[import-untyped]

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.probes import PREFIX

from ..trace.recording import VCD_CLOSING, VCD_OPENING

__all__ = ["Instance", "TraceError", "open_instance"]

_HOW_TO_RECORD = (
    "Record one with `systolica run WORKLOAD --trace FILE.fst`; or, in your own testbench, dump "
    "every signal of the accelerator's top module, as `$dumpvars(1, INSTANCE)` does."
)
_TAIL_BYTES = 1 << 16
_FST_HEADER = bytes(7) + (329).to_bytes(2)
"""The type and length of the block with which an FST file starts."""


class TraceError(InputError):
    """A file is not a waveform that can be analysed."""

    @classmethod
    def unusable(cls, path: Path, cause: str) -> "TraceError":
        """The error for a trace that has to be recorded again."""
        return cls(f"{path} {cause}. {_HOW_TO_RECORD}")


@dataclass(frozen=True)
class Instance:
    """The top module of one accelerator in an open waveform."""

    path: Path
    scope: str
    variables: dict[str, Any]
    """pywellen's, by name."""
    tick_seconds: float | None
    """The unit of time, if the file gives one."""
    truncated: bool
    """The file has lost its end."""


@contextmanager
def open_instance(path: Path, scope: str | None) -> Iterator[Instance]:
    """Open the only accelerator in a waveform, or the one whose dotted path ends with `scope`.

    pywellen reads lazily, so its failures become `TraceError` for as long as the context is open.
    """
    head, tail = _ends(path)
    is_vcd = head.lstrip().startswith(b"$")
    torn = is_vcd and not tail.endswith(b"\n")
    unsealed = head.startswith(VCD_OPENING) and not tail.endswith(VCD_CLOSING)
    with ExitStack() as stack:
        source = path
        if torn or not str(path).isprintable():
            # pywellen would take half a number for a whole one, and opens only names in UTF-8.
            source = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "copy"
            shutil.copyfile(path, source)
        if torn:
            os.truncate(source, source.stat().st_size - len(tail.rpartition(b"\n")[2]))
        try:
            waveform = pywellen.Waveform(str(source), multi_threaded=False)
            chosen = _choose(path, waveform, scope)
            yield Instance(
                path,
                scope=chosen.full_name,
                variables={variable.name: variable for variable in chosen.vars()},
                tick_seconds=_tick_seconds(waveform.timescale),
                truncated=torn or unsealed,
            )
        except BaseException as error:
            # A panic in Rust is no `Exception`, and its class cannot be imported.
            if type(error).__name__ not in ("RuntimeError", "PanicException"):
                raise
            if not (is_vcd or head.startswith(_FST_HEADER)):
                raise TraceError.unusable(path, "is not a VCD or FST waveform") from None
            cause = f"is damaged or was cut short ({' '.join(str(error).split())[:200]})"
            raise TraceError.unusable(path, cause) from None


def _ends(path: Path) -> tuple[bytes, bytes]:
    try:
        if not path.is_file():
            raise TraceError.unusable(path, "is not a file" if path.exists() else "does not exist")
        with path.open("rb") as file:
            head = file.read(len(VCD_OPENING))
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            tail = file.read()
    except OSError as error:
        raise TraceError(f"cannot read {path}: {error.strerror}") from error
    if not head:
        raise TraceError.unusable(path, "is empty")
    return head, tail


def _choose(path: Path, waveform: Any, wanted: str | None) -> Any:
    found = {
        scope.full_name: scope
        for scope in waveform.all_scopes()
        if any(variable.name == f"{PREFIX}version" for variable in scope.vars())
    }
    if not found:
        raise TraceError.unusable(path, f"holds no accelerator: no scope has the {PREFIX}* signals")
    if wanted in found:
        return found[wanted]
    names = [name for name in found if wanted is None or name.endswith(f".{wanted}")]
    if not names:
        raise TraceError(f"{path} has no accelerator at {wanted}: choose {', '.join(found)}")
    if len(names) > 1:
        raise TraceError(
            f"{path} holds {len(names)} accelerators: choose one with --scope, "
            f"from {', '.join(names)}"
        )
    return found[names[0]]


def _tick_seconds(timescale: Any) -> float | None:
    exponent = timescale.unit.to_exponent() if timescale else None
    return None if exponent is None else float(f"{timescale.factor}e{exponent}")
