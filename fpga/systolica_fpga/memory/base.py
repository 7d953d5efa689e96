"""What every board's main memory has in common."""

from typing import Any

from amaranth import Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Member, Out
from amaranth.utils import exact_log2

from systolica_hw.rtl.axi import axi4
from systolica_hw.rtl.parts.block import Block
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import ConfigError
from systolica_hw.spec.geometry import floor_pow2
from systolica_hw.spec.isa import COMMAND_BYTES

__all__ = ["WORD_BYTES", "MainMemory", "burst_bits", "host_port", "response"]

WORD_BYTES = 4

_DECERR = 0b11


def host_port(size: int) -> wiring.Signature:
    """One byte at a time, seen from the bridge.

    The request stands until `done` pulses, which is also when `read_data` is valid.
    """
    return wiring.Signature(
        {
            "valid": Out(1),
            "write": Out(1),
            "address": Out(exact_log2(size)),
            "write_data": Out(8),
            "done": In(1),
            "read_data": In(8),
        }
    )


class MainMemory(Block):
    """`size` bytes from address zero, shared by the accelerator's `bus` and the `host`.

    It serves the bursts that the accelerator makes: incrementing, of whole beats, and never across
    a multiple of `burst_bytes`. One beyond the memory changes nothing, and is answered DECERR.
    """

    label = "main memory"
    """What messages call it."""

    def __init__(self, config: Config, capacity: int, **ports: Member) -> None:
        self.config, self.capacity = config, capacity
        self.size = min(capacity, 1 << config.addr_bits)
        name = self.label
        if config.bus_bytes != WORD_BYTES:
            raise ConfigError(
                f"bus_bits = {config.bus_bits} is not allowed: it must be 32 for the board's {name}"
            )
        if (slot := config.cores * COMMAND_BYTES) * config.ring_commands >= self.size:
            raise ConfigError(
                f"ring_commands = {config.ring_commands} is not allowed: it must be at most "
                f"{floor_pow2((self.size - 1) // slot)} to leave room in the board's {name}"
            )
        super().__init__(bus=In(axi4(config)), host=In(host_port(self.size)), **ports)


def burst_bits(config: Config) -> int:
    """The low bits of a word's address, which are all that change within a burst."""
    return exact_log2(config.burst_bytes // WORD_BYTES)


def response(outside: Any) -> Any:
    """The AXI response to a burst that may lie beyond the memory."""
    return Mux(outside, _DECERR, 0)
