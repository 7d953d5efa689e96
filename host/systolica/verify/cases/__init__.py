"""The tests of the regression. Each module is a group, and each of its `Case`s is found here."""

from ..case import Case
from . import (
    addresses,
    bus,
    engines,
    faults,
    links,
    products,
    random,
    registers,
    rescale,
    resets,
    transfers,
    vectors,
)

__all__ = ["CASES", "RANDOM"]

_GROUPS = (
    *(registers, engines, transfers, products, rescale, vectors),
    *(addresses, bus, faults, resets, links, random),
)

CASES = {
    each.name: each for group in _GROUPS for each in vars(group).values() if isinstance(each, Case)
}

RANDOM = random.program.name
"""The case that runs once for every seed."""
