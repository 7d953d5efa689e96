"""Where a case keeps its data and its command ring in main memory."""

import random
from dataclasses import dataclass
from typing import Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMAND_BYTES
from systolica_hw.spec.memory_model import MAX_SIZE, PAGE_BYTES

from ..runtime.control.ring import ring_bytes

__all__ = ["ARENA_BYTES", "SEAM", "SOURCE_BYTES", "Layout", "check_reach", "random_bytes"]

ARENA_BYTES = 6 * PAGE_BYTES
"""The data of a case, all of which is compared. It starts on a page."""

SOURCE_BYTES = 2 * PAGE_BYTES
"""The start of the arena, which is only read."""

SEAM = 3 * PAGE_BYTES
"""The page boundary in the arena at which an address carries into its high bits."""

# The third command of every case is the first on another page.
_RING = ARENA_BYTES + PAGE_BYTES - 2 * COMMAND_BYTES

_EXTREMES = (0x80, 0x7F, 0xFF, 0x00)


@dataclass(frozen=True)
class Layout:
    """Bus addresses."""

    memory: range
    arena: range
    ring: range
    """Those of all cores."""
    other_arenas: tuple[range, ...] = ()
    """One for each core after the first."""

    @classmethod
    def draw(cls, config: Config, rng: random.Random) -> Self:
        """Anywhere in the address space, so that every address bit matters in some case."""
        reach = 1 << config.addr_bits
        size = min(reach, MAX_SIZE)
        base = rng.randrange(0, reach, size)
        seam = rng.randrange(SEAM, size - _footprint(config) + SEAM + 1, PAGE_BYTES)
        rounder = seam - seam % (1 << rng.randrange(seam.bit_length()))
        start = base + (rounder if rounder >= SEAM else seam) - SEAM
        ends = (start + _footprint(config) - core * ARENA_BYTES for core in range(config.cores - 1))
        return cls(
            memory=range(base, base + size),
            arena=range(start, start + ARENA_BYTES),
            ring=range(start + _RING, start + _RING + ring_bytes(config)),
            other_arenas=tuple(range(end - ARENA_BYTES, end) for end in ends),
        )


def check_reach(config: Config) -> None:
    """Raise unless the addresses reach over all that a case needs."""
    if (least := (_footprint(config) - 1).bit_length()) > config.addr_bits:
        raise InputError(f"the regression's rings and data need addr_bits of at least {least}")


def random_bytes(rng: random.Random, size: int) -> bytes:
    """Uniform bytes, but for one in eight at an end of the range of int8 or uint8."""
    data = bytearray(rng.randbytes(size))
    for place in rng.choices(range(size), k=size // 8):
        data[place] = _EXTREMES[data[place] % len(_EXTREMES)]
    return bytes(data)


def _footprint(config: Config) -> int:
    rings = _RING + ring_bytes(config)
    return rings + -rings % PAGE_BYTES + (config.cores - 1) * ARENA_BYTES
