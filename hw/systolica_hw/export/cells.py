"""A user's own cells, such as a multiplier or a PE, in place of the generator's."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ..spec.errors import InputError
from ..support.files import as_path
from ..support.scripts import blaming, run_script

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
        return blaming(self.path, self.map_cell, cell)


def as_cells(cells: CellsLike | None) -> CellMapper | None:
    """A mapper as it is, or that of a file, which is run as Python."""
    if cells is None or callable(cells):
        return cells
    path = as_path(cells)
    map_cell = run_script(path).get("map_cell")
    if not callable(map_cell):
        raise InputError(f"{path} defines no function map_cell(cell)")
    return CellFile(path, map_cell)
