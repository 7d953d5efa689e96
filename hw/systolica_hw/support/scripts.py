"""Running a user's Python file, so that whatever goes wrong in it names its line."""

import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..spec.errors import InputError

__all__ = ["blaming", "run_script"]


def run_script(path: Path) -> dict[str, Any]:
    """The names that a file defines. It may import those beside it, but they hide no package."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    sys.path.append(folder := str(path.resolve().parent))
    try:
        return dict(blaming(path, runpy.run_path, str(path)))
    finally:
        sys.path.remove(folder)


def blaming(path: Path, function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function, and make any error of it an `InputError` with its last line in a file."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{path}{''.join(lines[-1:])}: {kind}{error}") from error
