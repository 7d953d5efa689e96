"""A banked memory that serves a list of clients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import C, Cat, Module, Mux
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Member

from ...spec.geometry import Geometry
from ..parts.block import Block, sink, source
from ..parts.lanes import below, select, split
from ..parts.pipeline import delayed, wire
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


@dataclass(frozen=True)
class _Access:
    """An accepted request, a cycle later."""

    banks: Any
    """A bit for each bank that it holds."""
    row: Any
    next_row: Any
    wrapped: Any
    """A bit for each lane that uses `next_row`."""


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
        self._bank_shift = geometry.bank_rows.bit_length() - 1
        self.latency = read_latency(geometry, ram_latency)

        self._lane_bits = lane_bits = (self._lanes - 1).bit_length() if straddle else 0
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
        accesses = self._arbitrate(m, {name: port.request for name, port in ports.items()})

        for number, bank in enumerate(banks):
            wanted = wire(
                m, Cat(access.banks[number] for access in accesses).any(), f"bank{number}_read"
            )
            for ram, row in zip(bank, self._lane_rows(m, accesses, number, "read"), strict=True):
                m.d.comb += [ram.read_enable.eq(wanted), ram.read_row.eq(row)]

        for (name, port), access in zip(ports.items(), accesses, strict=True):
            here, beyond, wrapped = (
                delayed(m, value, self._ram_latency, name=f"{name}_{part}")
                for part, value in {
                    "bank": access.row[self._bank_shift :],
                    "next_bank": access.next_row[self._bank_shift :],
                    "wrapped": access.wrapped,
                }.items()
            )
            lanes = Cat(
                select(
                    wire(m, Mux(wraps, beyond, here), f"{name}_lane{lane}_bank"),
                    [bank[lane].read_data for bank in banks],
                )
                for lane, wraps in enumerate(wrapped)
            )
            m.d.comb += port.data.eq(delayed(m, lanes, int(len(banks) > 1), name=f"{name}_data"))

    def _serve_writes(self, m: Module, banks: list[list[Ram]]) -> None:
        ports = {f"write_{name}": getattr(self, f"write_{name}") for name in self._writers}
        accesses = self._arbitrate(m, ports)
        values = [delayed(m, port.p.data, 1, name=f"{name}_data") for name, port in ports.items()]
        masks = [delayed(m, port.p.strobe, 1, name=f"{name}_mask") for name, port in ports.items()]

        for number, bank in enumerate(banks):
            value = wire(m, _held(accesses, number, values), f"bank{number}_write_data")
            strobes = [
                mask & self._bytes_in_bank(access, number)
                for access, mask in zip(accesses, masks, strict=True)
            ]
            strobe = wire(m, _held(accesses, number, strobes), f"bank{number}_write_strobe")
            for ram, row, lane_value, lane_strobe in zip(
                bank,
                self._lane_rows(m, accesses, number, "write"),
                split(value, 8 * self._lane_bytes),
                split(strobe, self._lane_bytes),
                strict=True,
            ):
                m.d.comb += [
                    ram.write_row.eq(row),
                    ram.write_data.eq(lane_value),
                    ram.write_strobe.eq(lane_strobe),
                ]

    def _arbitrate(self, m: Module, requests: dict[str, Any]) -> list[_Access]:
        count = len(self._geometry.banks)
        taken: Any = C(0, count)
        accesses = []
        for name, request in requests.items():
            row, lane = request.p.row, request.p.lane
            bank = C(1, 1) << row[self._bank_shift :]
            crosses = lane.any() & row[: self._bank_shift].all()
            claim = Mux(request.valid, bank | Mux(crosses, bank << 1, 0), 0)[:count]
            claim = wire(m, claim, f"{name}_claim")
            m.d.comb += request.ready.eq(~(claim & taken).any())
            # A client that waits keeps its claim, which spares a chain of grants.
            taken |= claim
            accesses.append(
                _Access(
                    delayed(m, Mux(request.ready, claim, 0), 1, name=f"{name}_banks", reset=True),
                    held := delayed(m, row, 1, name=f"{name}_row"),
                    delayed(m, (row + 1)[: len(row)], 1, name=f"{name}_next")
                    if len(lane)
                    else held,
                    delayed(m, below(lane, self._lanes), 1, name=f"{name}_lanes")
                    if len(lane)
                    else C(0, self._lanes),
                )
            )
        return accesses

    def _lane_rows(self, m: Module, accesses: list[_Access], bank: int, port: str) -> list[Any]:
        def held(part: str) -> Any:
            values = [getattr(access, part) for access in accesses]
            return wire(m, _held(accesses, bank, values), f"bank{bank}_{port}_{part}")

        row = held("row")[: self._bank_shift]
        if not self._lane_bits:
            return [row] * self._lanes
        beyond = held("next_row")[: self._bank_shift]
        return [Mux(wraps, beyond, row) for wraps in held("wrapped")]

    def _bytes_in_bank(self, access: _Access, bank: int) -> Any:
        if not self._lane_bits:
            return access.banks[bank].replicate(self._geometry.row_bytes)
        wrapped = Cat(wraps.replicate(self._lane_bytes) for wraps in access.wrapped)
        here = Mux(access.row[self._bank_shift :] == bank, ~wrapped, 0)
        beyond = Mux(access.next_row[self._bank_shift :] == bank, wrapped, 0)
        return Mux(access.banks[bank], here | beyond, 0)


def _held(accesses: list[_Access], bank: int, values: list[Any]) -> Any:
    """The value that belongs to the access that holds a bank, or else the last."""
    chosen = values[-1]
    for access, value in zip(accesses[:-1], values[:-1], strict=True):
        chosen = Mux(access.banks[bank], value, chosen)
    return chosen
