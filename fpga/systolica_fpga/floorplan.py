"""Fixing DSP and RAM blocks to sites, around which nextpnr then places the logic."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

__all__ = ["Region", "assign_sites"]


@dataclass(frozen=True)
class Region:
    """Sites, by nextpnr's names, for the primitives of one type whose names hold `pattern`."""

    primitive: str
    sites: Sequence[str]
    pattern: str = ""
    order: Sequence[str] = ()
    """The named groups of `pattern` by whose numbers the primitives take the sites."""


def assign_sites(regions: Iterable[Region], primitives: Mapping[str, str]) -> dict[str, str]:
    """A site for the primitives that the regions have room for, given each one's type by name.

    Those that overflow a region are left to the later ones, and in the end to nextpnr.
    """
    placed: dict[str, str] = {}
    for region in regions:
        waiting = sorted(
            ([int(found[group]) for group in region.order], name)
            for name, kind in primitives.items()
            if kind == region.primitive
            and name not in placed
            and (found := re.search(region.pattern, name))
        )
        taken = set(placed.values())
        free = (site for site in dict.fromkeys(region.sites) if site not in taken)
        placed |= {name: site for (_, name), site in zip(waiting, free, strict=False)}
    return placed
