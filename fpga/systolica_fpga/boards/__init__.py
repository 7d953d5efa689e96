"""The boards that `systolica build` knows. Each is a module here, which defines `BOARD`."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from systolica_hw.spec.errors import InputError, MissingExtraError
from systolica_hw.support.files import as_path
from systolica_hw.support.scripts import blaming, run_script

if TYPE_CHECKING:
    from ..board import Board

__all__ = ["BOARDS", "find_board"]

BOARDS = tuple(sorted(module.name for module in iter_modules(__path__)))


def find_board(given: "str | PathLike[str] | Board") -> "Board":
    """The board of this name, in any case, or the `BOARD` of a Python file, which is run."""
    from systolica_hw.spec.config_file import PRESETS

    from ..board import Board

    if isinstance(given, Board):
        given.check()
        return given
    try:
        if isinstance(given, str) and given.lower() in BOARDS:
            board: Board = import_module(f".{given.lower()}", __name__).BOARD
            return board
        if (path := as_path(given)).suffix.lower() == ".py" or path.is_file():
            return _read(path)
    except (ModuleNotFoundError, InputError) as error:
        missing = error.__cause__ or error
        if isinstance(missing, ModuleNotFoundError) and _lacks_the_extra(missing):
            raise MissingExtraError("a board", "fpga") from None
        raise
    if (preset := str(given).lower()) in PRESETS and (name := preset.partition("-")[0]) in BOARDS:
        raise InputError(f"{given!r} is a preset, not a board: build {name} --config {preset}")
    raise InputError(
        f"{given!r} is not a board: choose {' or '.join(BOARDS)}, or a Python file that has a BOARD"
    )


def _lacks_the_extra(error: ModuleNotFoundError) -> bool:
    """Any other module that amaranth-boards lacks is one that the user has misspelt."""
    return error.name in ("amaranth_boards", *(f"amaranth_boards.{name}" for name in BOARDS))


def _read(path: Path) -> "Board":
    from ..board import Board
    from ..external_sdram import ExternalSdram

    if not isinstance(board := run_script(path).get("BOARD"), Board):
        raise InputError(f"{path} must define BOARD = systolica.fpga.Board(...)")
    blaming(path, board.check)
    if callable(board.floorplan):
        board = replace(board, floorplan=partial(blaming, path, board.floorplan))
    if isinstance(board.memory, ExternalSdram):
        return board
    return replace(board, memory=partial(blaming, path, board.memory))
