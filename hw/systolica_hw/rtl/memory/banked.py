"""A banked memory that serves a list of clients."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Member

from ...spec.geometry import Geometry
from ..parts.block import Block, sink, source
from ..parts.lanes import select, split
from ..parts.pipeline import delayed, wire
from .arbiter import Arbiter
from .ram import Ram

__all__ = ["BankedMemory", "read_latency", "read_port", "row_read_port", "row_write_layout"]


def read_latency(geometry: Geometry, ram_latency: int) -> int:
    """Cycles from an accepted read to its data: arbitration, the RAM, and a choice of bank."""
    return 1 + ram_latency + (len(geometry.banks) > 1)


def read_port(request: ShapeLike, data_bits: int) -> wiring.Signature:
    """A client's side of a read port: `data` follows an accepted `request` at a fixed latency."""
    return wiring.Signature({"request": source(request), "data": In(data_bits)})


def row_read_port(geometry: Geometry, lane_bits: int = 0) -> wiring.Signature:
    """A client's side of one of `BankedMemory`'s read ports."""
    place = data.StructLayout({"lane": lane_bits, "row": geometry.row_bits})
    return read_port(place, 8 * geometry.row_bytes)


def row_write_layout(geometry: Geometry, lane_bits: int = 0) -> data.StructLayout:
    """A write to a `BankedMemory`, with a strobe for each byte."""
    size = geometry.row_bytes
    return data.StructLayout(
        {"data": 8 * size, "strobe": size, "lane": lane_bits, "row": geometry.row_bits}
    )


class BankedMemory(Block):
    """Rows of lanes, in banks that each serve one read and one write a cycle.

    Client `x` has the port `read_x` or `write_x`. Where clients want one bank, the first listed
    is served and the others wait, so the first never waits. Data follows a read by `latency`
    cycles. A read sees every write accepted in an earlier cycle.

    Each lane is a RAM of its own, so with `straddle` an access may start at any `lane` of `row`:
    the lanes below it come from the next row. Lanes are never moved sideways.
    """

    def __init__(
        self,
        geometry: Geometry,
        *,
        lane_bytes: int,
        readers: Sequence[str],
        writers: Sequence[str],
        ram_latency: int,
        straddle: bool = False,
    ) -> None:
        self._geometry, self._lane_bytes, self._ram_latency = geometry, lane_bytes, ram_latency
        self._readers, self._writers = readers, writers
        self._lanes = geometry.row_bytes // lane_bytes
        self.latency = read_latency(geometry, ram_latency)

        lane_bits = (self._lanes - 1).bit_length() if straddle else 0
        ports: dict[str, Member] = {
            **{f"read_{name}": In(row_read_port(geometry, lane_bits)) for name in readers},
            **{f"write_{name}": sink(row_write_layout(geometry, lane_bits)) for name in writers},
        }
        super().__init__(**ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        banks = [
            [
                Ram(rows=len(rows), row_bytes=self._lane_bytes, latency=self._ram_latency)
                for _ in range(self._lanes)
            ]
            for rows in self._geometry.banks
        ]
        for number, bank in enumerate(banks):
            for lane, ram in enumerate(bank):
                m.submodules[f"bank{number}_lane{lane}"] = ram
        self._serve_reads(m, banks)
        self._serve_writes(m, banks)
        return m

    def _serve_reads(self, m: Module, banks: list[list[Ram]]) -> None:
        ports = {f"read_{name}": getattr(self, f"read_{name}") for name in self._readers}
        requests = {name: port.request for name, port in ports.items()}
        arbiter = Arbiter(m, self._geometry, self._lanes, requests, name="read")

        for number, bank in enumerate(banks):
            held = arbiter.held(number)
            for ram, row in zip(bank, arbiter.lane_rows(number), strict=True):
                m.d.comb += [ram.read_enable.eq(held), ram.read_row.eq(row)]

        for (name, port), access in zip(ports.items(), arbiter.accesses, strict=True):
            here = delayed(m, access.bank, self._ram_latency, name=f"{name}_bank")
            beyond = delayed(m, access.next_bank, self._ram_latency, name=f"{name}_next_bank")
            wrapped = delayed(m, access.wrapped, self._ram_latency, name=f"{name}_wrapped")
            lanes = []
            for lane, wraps in enumerate(wrapped):
                origin = wire(m, Mux(wraps, beyond, here), f"{name}_lane{lane}_bank")
                lanes.append(select(origin, [bank[lane].read_data for bank in banks]))
            cycles = self.latency - self._ram_latency - 1
            m.d.comb += port.data.eq(delayed(m, Cat(*lanes), cycles, name=f"{name}_data"))

    def _serve_writes(self, m: Module, banks: list[list[Ram]]) -> None:
        ports = {f"write_{name}": getattr(self, f"write_{name}") for name in self._writers}
        arbiter = Arbiter(m, self._geometry, self._lanes, ports, name="write")
        values = [delayed(m, port.p.data, 1, name=f"{name}_data") for name, port in ports.items()]
        masks = [delayed(m, port.p.strobe, 1, name=f"{name}_mask") for name, port in ports.items()]

        for number, bank in enumerate(banks):
            value = split(arbiter.choose(number, values, "data"), 8 * self._lane_bytes)
            strobe = split(arbiter.choose(number, masks, "strobe"), self._lane_bytes)
            rows, hit = arbiter.lane_rows(number), arbiter.lanes_in(number)
            for lane, ram in enumerate(bank):
                m.d.comb += [
                    ram.write_row.eq(rows[lane]),
                    ram.write_data.eq(value[lane]),
                    ram.write_strobe.eq(Mux(hit[lane], strobe[lane], 0)),
                ]
