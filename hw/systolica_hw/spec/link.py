"""The one protocol through which the runtime reaches a device."""

from typing import Protocol

__all__ = ["Link"]


class Link(Protocol):
    """A device's registers, and the main memory that it shares with the host.

    A simulated device advances only inside `read_register`, `write_register` and `wait`, so its
    cycle counts do not depend on how fast the host is.
    """

    @property
    def memory(self) -> range:
        """The bus addresses that the runtime may use."""

    def read_memory(self, address: int, size: int) -> bytes:
        """Return `size` bytes of main memory."""

    def write_memory(self, address: int, data: bytes) -> None:
        """Write main memory. The device sees the data before any later register write."""

    def read_register(self, offset: int) -> int:
        """Return the 32-bit register at a byte offset."""

    def write_register(self, offset: int, value: int) -> None:
        """Write the 32-bit register at a byte offset."""

    def wait(self, cycles: int) -> bool:
        """Let the device run until `irq` is high or `cycles` have passed, and return `irq`."""

    def close(self) -> None:
        """Release the device. Closing twice is harmless."""
