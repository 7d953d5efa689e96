"""Several accesses to a link at once, so that a slow line's latency is paid once for all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .link import Link

__all__ = [
    "Access",
    "Pause",
    "ReadMemory",
    "ReadRegister",
    "WriteMemory",
    "WriteRegister",
    "batches",
    "perform",
]


class ReadMemory(NamedTuple):
    """Gives `bytes`."""

    address: int
    size: int


class WriteMemory(NamedTuple):
    """Gives nothing."""

    address: int
    data: bytes


class ReadRegister(NamedTuple):
    """Gives an `int`."""

    offset: int


class WriteRegister(NamedTuple):
    """Gives nothing."""

    offset: int
    value: int


class Pause(NamedTuple):
    """Lets the device run for about so many cycles before the next access, or for fewer."""

    cycles: int


Access = ReadMemory | WriteMemory | ReadRegister | WriteRegister | Pause


def batches(link: Link) -> bool:
    """Whether a link has a method `batch`, which does what `perform` does in fewer round trips."""
    return hasattr(link, "batch")


def perform(link: Any, accesses: Sequence[Access]) -> list[Any]:
    """Make accesses in order, and return what each read gave.

    If one is lost on the way, the later ones may happen before it, and then again after it. So a
    batch holds only accesses for which that does no harm.
    """
    if batches(link):
        return list(link.batch(accesses))
    results = []
    for access in accesses:
        match access:
            case ReadMemory():
                results.append(link.read_memory(*access))
            case ReadRegister():
                results.append(link.read_register(*access))
            case WriteMemory():
                link.write_memory(*access)
            case WriteRegister():
                link.write_register(*access)
            case Pause():
                link.wait(*access)
    return results
