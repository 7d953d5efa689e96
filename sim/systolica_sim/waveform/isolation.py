"""Running native code that may print, panic or abort, without harm to the caller.

Pebble 5.2 and loky 3.7 both build on `multiprocessing`, so they fail in a daemonic process, such as
a worker of the caller's own `Pool`. They also raise the caller's peak memory by half on a long
trace, and loky's new interpreter takes ten times as long to read a short one.
"""

import faulthandler
import gc
import os
import pickle
import resource
import signal
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn, TypeVar

from systolica_hw.support.progress import Task

__all__ = ["ChildDiedError", "isolated"]

_Result = TypeVar("_Result")
_OUTPUT_BYTES = 1 << 16


class ChildDiedError(Exception):
    """The child ended without an answer. The message is the first line that it printed."""


def isolated(work: Callable[[Task], _Result], task: Task) -> tuple[_Result, str]:
    """The result of `work` in a child process, and the start of all that it printed there.

    Its progress reaches `task`, and its exception is raised here. The child is forked, as a new
    interpreter's imports would take far longer than a small trace does. So `work` must take no
    lock that another thread may hold: it must not log, print or import.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as inbox, tempfile.TemporaryFile() as output:
        with os.fdopen(writing, "wb") as outbox, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            if not (pid := os.fork()):
                _serve(work, inbox, outbox, output)
        try:
            kind, value = _receive(inbox, task)
        finally:
            # An application that ignores SIGCHLD has its children reaped for it.
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        output.seek(0)
        printed = output.read(_OUTPUT_BYTES).decode(errors="replace")
    if kind == "death":
        raise ChildDiedError(printed.strip().partition("\n")[0])
    if kind == "error":
        raise value
    return value, printed


def _receive(inbox: IO[bytes], task: Task) -> tuple[str, Any]:
    while True:
        try:
            kind, value = pickle.load(inbox)
        except (EOFError, pickle.UnpicklingError):
            return "death", None
        if kind not in ("advance", "update"):
            return kind, value
        getattr(task, kind)(**value)


class _Relay:
    """The child's end of the pipe, which is also its `Task`."""

    def __init__(self, outbox: IO[bytes]) -> None:
        self._outbox = outbox

    def send(self, kind: str, value: object) -> None:
        # Protocol 5 streams an array from its own memory.
        pickle.dump((kind, value), self._outbox, protocol=5)
        self._outbox.flush()

    def advance(self, n: int = 1) -> None:
        self.send("advance", {"n": n})

    def update(self, *, completed: int | None = None, total: int | None = None) -> None:
        self.send("update", {"completed": completed, "total": total})


def _serve(
    work: Callable[[Task], object], inbox: IO[bytes], outbox: IO[bytes], output: IO[bytes]
) -> NoReturn:
    try:
        # The parent's garbage has finalizers, which are the parent's to run.
        gc.freeze()
        inbox.close()
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for descriptor in 1, 2:
            os.dup2(output.fileno(), descriptor)
        relay = _Relay(outbox)
        try:
            relay.send("result", work(relay))
        except Exception as error:
            relay.send("error", error)
    finally:
        os._exit(0)
