"""Which modules of a design are synthesised apart: its blocks, and the cells that it repeats."""

import re
from dataclasses import dataclass

__all__ = ["TOP", "Hierarchy", "block_of", "partition"]

TOP = "systolica"
"""The top module. Those under it are named `systolica__PATH`, and cells `systolica_VARIANT`."""

_MODULE = re.compile(r"(?ms)^(?:attribute [^\n]*\n)*module \\(\S+)\n(.*?)^end\n")
_INSTANCE = re.compile(r"(?m)^(\s+cell \\)(\S+)")
_CORE = re.compile(r"core\d+")
_BLOCK = re.compile(rf"{TOP}__({_CORE.pattern}__)?[a-z\d]+(_[a-z\d]+)*")


@dataclass(frozen=True)
class Hierarchy:
    """A design in RTLIL. A module that is in neither list is flattened into its parent."""

    rtlil: str
    blocks: tuple[str, ...]
    """The cores, and the modules directly in a core or in the top."""
    cells: tuple[str, ...]
    """Such as the PE and the RAMs, but not the multiplier inside a PE."""


def partition(rtlil: str) -> Hierarchy:
    """Modules that are alike, as those of two cores are, become one."""
    bodies = dict(_MODULE.findall(rtlil))
    names: dict[str, str] = {}
    """The name of each distinct body."""
    merged: dict[str, str] = {}

    def merge(name: str) -> str:
        if name not in merged:
            body = _INSTANCE.sub(lambda line: line[1] + merge(line[2]), bodies[name])
            merged[name] = names.setdefault(body, name)
        return merged[name]

    merge(TOP)
    placed = {
        child
        for body, name in names.items()
        if not _is_cell(name)
        for _, child in _INSTANCE.findall(body)
    }
    return Hierarchy(
        rtlil="".join(f"module \\{name}\n{body}end\n" for body, name in names.items()),
        blocks=tuple(sorted({merged[name] for name in merged if _BLOCK.fullmatch(name)})),
        cells=tuple(sorted(filter(_is_cell, placed))),
    )


def block_of(path: tuple[str, ...]) -> str:
    """The block that an instance is in, whichever core that is in. Logic between blocks is glue."""
    return next((part for part in path if not _CORE.fullmatch(part)), "glue")


def _is_cell(name: str) -> bool:
    return name != TOP and not name.startswith(f"{TOP}__")
