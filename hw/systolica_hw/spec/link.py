"""The one protocol through which the runtime reaches a device."""

from typing import Protocol

from .errors import InputError
from .geometry import round_up
from .registers import ADDRESS_BITS

__all__ = [
    "LINE_BYTES",
    "Link",
    "check_addresses",
    "check_offset",
    "check_value",
    "is_real_time",
    "whole_lines",
]

LINE_BYTES = 64
"""The longest cache line that the runtime allows for."""


class Link(Protocol):
    """A device's registers, and the main memory that it shares with the host.

    A simulated device advances only inside `read_register`, `write_register` and `wait`, so its
    cycle counts do not depend on how fast the host is. A link whose device runs on meanwhile also
    has the attribute `real_time = True`.
    """

    @property
    def memory(self) -> range:
        """The bus addresses that the runtime may use."""

    def read_memory(self, address: int, size: int) -> bytes:
        """Return `size` bytes of main memory."""

    def write_memory(self, address: int, data: bytes) -> None:
        """Write main memory. The device sees the data before any later register write.

        With `real_time`, no running command stores to a line of `LINE_BYTES` that the data touches.
        """

    def read_register(self, offset: int) -> int:
        """Return the 32-bit register at a byte offset."""

    def write_register(self, offset: int, value: int) -> None:
        """Write the 32-bit register at a byte offset."""

    def wait(self, cycles: int) -> bool:
        """Let the device run until `irq` is high or `cycles` have passed, and return `irq`."""

    def close(self) -> None:
        """Release the device. Closing twice is harmless."""


def is_real_time(link: Link) -> bool:
    """Whether a link says that its device runs on between calls."""
    return bool(getattr(link, "real_time", False))


def whole_lines(start: int, stop: int) -> range:
    """The addresses of the cache lines that some bytes touch."""
    return range(start - start % LINE_BYTES, round_up(stop, LINE_BYTES))


def check_addresses(memory: range, address: int, size: int) -> None:
    """Raise unless some bytes lie in a link's memory."""
    start, stop = memory.start, memory.stop
    if not start <= address <= address + size <= stop:
        raise InputError(
            f"{size:,} bytes at {address:#x} do not lie in the memory, {start:#x} to {stop:#x}"
        )


def check_offset(offset: int) -> None:
    """Raise unless a register can be at a byte offset."""
    if offset % 4 or not 0 <= offset < 1 << ADDRESS_BITS:
        raise InputError(
            f"no register can be at {offset:#x}: an offset is a multiple of 4 below "
            f"{1 << ADDRESS_BITS:#x}"
        )


def check_value(value: int) -> None:
    """Raise unless a value fits a register."""
    if not 0 <= value < 1 << 32:
        raise InputError(f"{value} does not fit a register: it must be 0 to {(1 << 32) - 1}")
