"""A bad SDRAM."""

import struct
from dataclasses import astuple, dataclass

from systolica_hw.spec.errors import InputError

__all__ = ["SdramFaults"]


@dataclass(frozen=True, kw_only=True)
class SdramFaults:
    """What is wrong with a simulated board's SDRAM. By default, nothing."""

    data_low: int = 0
    """A mask of the data pins that are stuck at 0, as `data_high` is of those at 1."""
    data_high: int = 0
    address_low: int = 0
    """A mask of the address pins that are stuck at 0 for rows and columns."""
    address_high: int = 0
    dead_word: int | None = None
    """The chip's word, counted by bank, row and column, whose lowest bit is always 0."""
    late_cycles: int = 0
    """Read data comes a cycle late with 1, and a cycle early with -1."""

    def __post_init__(self) -> None:
        if self.late_cycles not in (-1, 0, 1):
            raise InputError(f"late_cycles = {self.late_cycles!r} is not allowed: it is -1, 0 or 1")
        try:
            self.pack()
        except (struct.error, TypeError):
            raise InputError(f"{self} is not allowed: masks and words fit 32 bits") from None

    def pack(self) -> bytes:
        """The harness's structure."""
        *masks, dead, late = astuple(self)
        return struct.pack("5Ii", *masks, 0 if dead is None else dead + 1, late)
