"""The byte-addressed memory for operands."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from ...spec.config import Config
from ..parts.block import Block, sink
from ..parts.lanes import repeated, rotate_bytes, window
from ..parts.pipeline import delayed
from .banked import BankedMemory, read_latency, read_port

__all__ = [
    "Scratchpad",
    "address_bits",
    "scratchpad_latency",
    "scratchpad_read_port",
    "scratchpad_write_layout",
]


def address_bits(config: Config) -> int:
    """The width of a scratchpad address."""
    return (config.scratchpad.size - 1).bit_length()


def scratchpad_latency(config: Config) -> int:
    """Cycles from an accepted read to its data."""
    rotates = config.alignment < config.scratchpad.row_bytes
    return read_latency(config.scratchpad, config.ram_latency) + rotates


def scratchpad_read_port(config: Config, vector_bytes: int) -> wiring.Signature:
    """A client's side of a port that reads `vector_bytes` from an address on."""
    return read_port(address_bits(config), 8 * vector_bytes)


def scratchpad_write_layout(config: Config) -> data.StructLayout:
    """Up to a bus beat of bytes from `address` on.

    The byte for address `a` is in lane `a % bus_bytes` of `data` and `strobe`, which is where
    both DMA engines have it anyway.
    """
    return data.StructLayout(
        {"data": config.bus_bits, "strobe": config.bus_bytes, "address": address_bits(config)}
    )


class Scratchpad(Block):
    """Reads and writes a vector at any aligned byte address, every cycle and on every port.

    `readers` gives each reader's vector in bytes. Ports, priority and ordering are those of
    `BankedMemory`. Bytes past the end of the memory read as anything.
    """

    def __init__(
        self, config: Config, *, readers: Mapping[str, int], writers: Sequence[str]
    ) -> None:
        self._config, self._readers, self._writers = config, readers, writers
        super().__init__(
            **{f"read_{name}": In(scratchpad_read_port(config, n)) for name, n in readers.items()},
            **{f"write_{name}": sink(scratchpad_write_layout(config)) for name in writers},
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, row_bytes = self._config, self._config.scratchpad.row_bytes
        lane_start, row_start = exact_log2(config.alignment), exact_log2(row_bytes)
        m.submodules.banks = banks = BankedMemory(
            config.scratchpad,
            lane_bytes=config.alignment,
            readers=list(self._readers),
            writers=self._writers,
            ram_latency=config.ram_latency,
            straddle=True,
        )

        def forward(outer: Any, inner: Any, address: Any) -> None:
            m.d.comb += [
                inner.valid.eq(outer.valid),
                outer.ready.eq(inner.ready),
                inner.p.lane.eq(address[lane_start:row_start]),
                inner.p.row.eq(address[row_start:]),
            ]

        for name in self._readers:
            outer, inner = getattr(self, f"read_{name}"), getattr(banks, f"read_{name}")
            address = outer.request.payload
            forward(outer.request, inner.request, address)
            first = delayed(m, address[:row_start], banks.latency, name=f"{name}_first")
            vector = rotate_bytes(m, inner.data, first, alignment=config.alignment, name=name)
            vector = vector[: len(outer.data)]
            cycles = scratchpad_latency(config) - banks.latency
            m.d.comb += outer.data.eq(delayed(m, vector, cycles, name=f"{name}_vector"))

        for name in self._writers:
            outer, inner = getattr(self, f"write_{name}"), getattr(banks, f"write_{name}")
            forward(outer, inner, outer.p.address)
            strobe = repeated(outer.p.strobe, row_bytes)
            if row_bytes > config.bus_bytes:
                first = outer.p.address[:row_start]
                this_row, next_row = window(m, first, config.bus_bytes - 1, row_bytes)
                strobe &= this_row | next_row
            m.d.comb += [
                inner.p.data.eq(repeated(outer.p.data, 8 * row_bytes)),
                inner.p.strobe.eq(strobe),
            ]
        return m
