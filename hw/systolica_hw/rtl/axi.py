"""AXI4 and AXI4-Lite as five streams each, seen from the manager."""

from typing import Any

from amaranth import Mux, Value
from amaranth.lib import data, wiring

from ..spec.config import Config
from ..spec.registers import ADDRESS_BITS, Fault
from .parts.block import sink, source

__all__ = [
    "DATA_ID",
    "FETCH_ID",
    "axi4",
    "axi4_lite",
    "burst_fields",
    "burst_layout",
    "bus_fault",
    "read_beat_layout",
    "read_channels",
    "write_channels",
]

DATA_ID = 0
FETCH_ID = 1

_INCR = 1
_NORMAL_BUFFERABLE = 0b0011


def burst_layout(config: Config) -> data.StructLayout:
    """The AR and AW channels."""
    return data.StructLayout(
        {
            "id": config.id_bits,
            "addr": config.addr_bits,
            "len": 8,
            "size": 3,
            "burst": 2,
            "lock": 1,
            "cache": 4,
            "prot": 3,
        }
    )


def burst_fields(config: Config, burst: Any, *, id: int, beat: Any, span: Any) -> list[Any]:
    """Assignments for an incrementing burst of `span + 1` full beats from beat number `beat`."""
    size = config.bus_bytes.bit_length() - 1
    return [
        burst.id.eq(id),
        burst.addr[size:].eq(beat),
        burst.len.eq(span),
        burst.size.eq(size),
        burst.burst.eq(_INCR),
        burst.cache.eq(_NORMAL_BUFFERABLE),
    ]


def read_beat_layout(config: Config) -> data.StructLayout:
    """The R channel."""
    return data.StructLayout({"data": config.bus_bits, "id": config.id_bits, "resp": 2, "last": 1})


def read_channels(config: Config) -> wiring.Signature:
    """AR and R."""
    return wiring.Signature(
        {"ar": source(burst_layout(config)), "r": sink(read_beat_layout(config))}
    )


def write_channels(config: Config) -> wiring.Signature:
    """AW, W and B."""
    beat = data.StructLayout({"data": config.bus_bits, "strb": config.bus_bytes, "last": 1})
    response = data.StructLayout({"id": config.id_bits, "resp": 2})
    return wiring.Signature(
        {"aw": source(burst_layout(config)), "w": source(beat), "b": sink(response)}
    )


def axi4(config: Config) -> wiring.Signature:
    """The port to main memory."""
    return wiring.Signature({**write_channels(config).members, **read_channels(config).members})


def axi4_lite() -> wiring.Signature:
    """The port to the registers."""
    address = data.StructLayout({"addr": ADDRESS_BITS, "prot": 3})
    return wiring.Signature(
        {
            "aw": source(address),
            "w": source(data.StructLayout({"data": 32, "strb": 4})),
            "b": sink(data.StructLayout({"resp": 2})),
            "ar": source(address),
            "r": sink(data.StructLayout({"data": 32, "resp": 2})),
        }
    )


def bus_fault(resp: Value) -> Any:
    """The fault that a response stands for."""
    return Mux(resp[1], Mux(resp[0], Fault.DECERR, Fault.SLVERR), Fault.NONE)
