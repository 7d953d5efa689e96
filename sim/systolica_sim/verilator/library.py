"""A Verilated model as a shared library in this process."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import ToolError

__all__ = ["Prototypes", "library_flags", "load_library"]

Prototypes = Mapping[str, tuple[type | None, Sequence[type]]]
"""The types of each C function's result and arguments, by its name without a prefix."""


def library_flags(sources: Path) -> tuple[str, ...]:
    """The linker's flags for a library that exports only what `sources/exports.map` names."""
    if sys.platform != "linux":
        return ("-shared",)
    return "-shared", f"-Wl,--version-script={sources / 'exports.map'}"


def load_library(path: Path, prefix: str, prototypes: Prototypes) -> ctypes.CDLL:
    """Load a library from the cache, and declare its functions."""
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ToolError(f"cannot load the simulator: {error}. Delete {path.parent}.") from error
    for name, (result, arguments) in prototypes.items():
        function = getattr(library, prefix + name)
        function.restype, function.argtypes = result, arguments
    return library
