"""Bytes as the array takes them."""

from typing import Any

from amaranth import Cat, Module, Mux, signed
from amaranth.lib import data

from ..parts.lanes import split
from ..parts.pipeline import wire

__all__ = ["OPERAND", "as_int8", "operand_lanes"]

OPERAND = data.StructLayout({"value": signed(8), "valid": 1})
"""One lane of A or B. An invalid value is zero."""


def as_int8(byte: Any, unsigned: Any) -> Any:
    """An int8 as it is, or a uint8 less 128. Its zero point moves likewise, so nothing changes."""
    return Cat(byte[:7], byte[7] ^ unsigned.any()).as_signed()


def operand_lanes(m: Module, lanes: list[Any], vector: Any, live: Any, unsigned: Any) -> list[Any]:
    """Assignments that give `lanes` those of a vector's bytes whose bit in `live` is set."""
    live = wire(m, live[: len(lanes)], "live")
    return [
        lane.eq(Mux(valid, Cat(as_int8(byte, unsigned), 1), 0))
        for lane, valid, byte in zip(lanes, live, split(vector, 8), strict=False)
    ]
