"""The main memory that a simulated device is given: where it lies, and how it answers."""

import math
from dataclasses import dataclass
from enum import IntEnum

from .config import Config
from .errors import InputError
from .units import as_integer, as_probability, as_quantity

__all__ = [
    "MAX_BURSTS",
    "MAX_LATENCY",
    "PAGE_BYTES",
    "SAVED_BEATS",
    "MemoryModel",
    "Response",
    "as_bandwidth",
]

MAX_BURSTS = 32
"""The bursts that the memory holds in each direction, from address to last beat or response."""

SAVED_BEATS = 1
"""The unused bandwidth that the memory carries from one cycle to the next, at most."""

MAX_LATENCY = 100_000
MIN_BANDWIDTH = 0.001
MAX_BANDWIDTH = 1_000_000
DEFAULT_SIZE = 2 << 30
MAX_SIZE = 1 << 40
PAGE_BYTES = 4096


def as_bandwidth(rate: object) -> float | None:
    """Main memory's bytes a cycle, or `None` if they have no limit."""
    if rate is None:
        return None
    return as_quantity("bandwidth", rate, "bytes a cycle", MIN_BANDWIDTH, MAX_BANDWIDTH)


class Response(IntEnum):
    """How the memory answers a beat. The first three have AXI's encoding."""

    OKAY = 0
    SLVERR = 2
    DECERR = 3
    SILENCE = 4
    """No answer, to this beat or to any behind it, until the response is changed."""


@dataclass(frozen=True)
class MemoryModel:
    """An in-order AXI4 memory that takes one address and one beat a cycle in each direction."""

    latency: int = 32
    """Cycles from a read address to its first beat, and from a write's last beat to its response.

    AXI allows no answer in the same cycle, so 0 acts as 1.
    """
    stall: float = 0.0
    """The probability that a channel pauses in a cycle, drawn for each of the five."""
    seed: int = 0
    """Decides the stalls, and the garbage that memories hold before they are written."""
    size: int | None = None
    """In bytes, of which only those touched cost anything. By default 2 GiB, or all that fits."""
    base: int = 0
    """The first address, a multiple of 4 KiB. Addresses outside the memory answer DECERR."""
    bandwidth: float | None = None
    """The bytes a cycle that reads and writes share. By default, only the bus limits them.

    A beat counts whole, whatever its strobes. Reads go first, and writes get what they leave.
    """

    def __post_init__(self) -> None:
        checked: dict[str, object] = {
            "latency": as_integer("latency", self.latency, 0, MAX_LATENCY),
            "seed": as_integer("seed", self.seed, 0, 2**64 - 1),
            "base": as_integer("base", self.base, 0, 2**64 - PAGE_BYTES, PAGE_BYTES),
            "stall": as_probability("stall", self.stall),
            "bandwidth": as_bandwidth(self.bandwidth),
        }
        if self.size is not None:
            checked["size"] = as_integer("size", self.size, PAGE_BYTES, MAX_SIZE, PAGE_BYTES)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def bytes_a_cycle(self) -> float:
        """The `bandwidth`, or infinity if it has none."""
        return self.bandwidth or math.inf

    def addresses(self, config: Config) -> range:
        """The bus addresses that this memory has, all within a configuration's reach."""
        reach = 1 << config.addr_bits
        size = self.size or min(DEFAULT_SIZE, max(reach - self.base, PAGE_BYTES))
        if self.base + size > reach:
            raise InputError(
                f"a memory of {size:,} bytes at {self.base:#x} is not allowed: with addr_bits = "
                f"{config.addr_bits} it must end by {reach:#x}"
            )
        return range(self.base, self.base + size)
