"""Running the programs that generate, compile and install."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .errors import ToolError, tail

__all__ = ["python_environment", "run"]


def python_environment() -> dict[str, str]:
    """The environment in which another Python finds the modules that this one does."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def run(
    what: str,
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    consume: Callable[[str], bool] = lambda line: False,
) -> str:
    """Run a program and return its output, or raise a `ToolError` that says `what` failed.

    `consume` sees each line as it comes, and returns true to keep that line out of the output.
    """
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise ToolError(f"{what} failed: cannot run {command[0]}: {error.strerror}") from error
    with child:
        assert child.stdout is not None
        try:
            output = "".join(line for line in child.stdout if not consume(line))
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise ToolError(f"{what} failed with status {child.returncode}:{tail(output)}")
    return output
