"""A user's own cells, such as a multiplier or a PE, in place of the generator's."""

import runpy
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ..spec.errors import InputError
from ..support.files import as_path

__all__ = ["CellFile", "CellMapper", "CellsLike", "as_cells"]

CellMapper = Callable[[Any], Any]
"""Takes a `Cell`. Gives an elaboratable that drives its outputs, or `None` to leave it as it is."""

CellsLike = CellMapper | str | PathLike[str]
"""A mapper, or a Python file that defines one as `map_cell`."""


@dataclass(frozen=True)
class CellFile:
    """A mapper from a file, whose errors name their line."""

    path: Path
    map_cell: CellMapper

    def __call__(self, cell: Any) -> Any:
        return _blaming(self.path, self.map_cell, cell)


def as_cells(cells: CellsLike | None) -> CellMapper | None:
    """A mapper as it is, or that of a file, which is run as Python."""
    if cells is None or callable(cells):
        return cells
    path = as_path(cells)
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    map_cell = _blaming(path, runpy.run_path, str(path)).get("map_cell")
    if not callable(map_cell):
        raise InputError(f"{path} defines no function map_cell(cell)")
    return CellFile(path, map_cell)


def _blaming(path: Path, function: Callable[[Any], Any], argument: object) -> Any:
    try:
        return function(argument)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
