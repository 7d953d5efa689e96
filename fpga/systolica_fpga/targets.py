"""What an area can be estimated for: an FPGA family, or a library of standard cells."""

from os import PathLike

from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import as_path

from .cells.liberty import read_liberty
from .cells.library import Library
from .vendor import FAMILIES

__all__ = ["check_unpriced", "find_target"]


def find_target(given: str | PathLike[str] | Library) -> str | Library:
    """The name of a family, in any case, or else the cells of a Liberty file."""
    if isinstance(given, Library):
        return given
    if isinstance(given, str) and given.lower() in FAMILIES:
        return given.lower()
    path = as_path(given)
    if isinstance(given, str) and not (path.suffix or path.parent.parts or path.exists()):
        raise InputError(
            f"{given!r} is not a target: choose {', '.join(FAMILIES)}, or a Liberty file"
        )
    return read_liberty(path)


def check_unpriced(bit_area: object) -> None:
    """Refuse a price for a bit of RAM, where the target is no library."""
    if bit_area is not None:
        raise InputError("a bit area prices RAM beside standard cells, and needs a Liberty file")
