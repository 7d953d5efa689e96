"""Bytes as the array takes them."""

from typing import Any

from amaranth import C, Cat, Module, Mux
from amaranth.lib import data, wiring

from ...spec.config import Config
from ..memory.scratchpad import scratchpad_read_port
from ..numbers.arithmetic import arithmetic
from ..parts.lanes import split
from ..parts.pipeline import wire

__all__ = [
    "as_signed",
    "b_elements",
    "byte_offset",
    "byte_span",
    "each_equal",
    "lane_layout",
    "operand_lanes",
    "vector_port",
]


def lane_layout(config: Config) -> data.StructLayout:
    """One lane of A or B. An invalid value is zero."""
    return data.StructLayout({"value": arithmetic(config).operand, "valid": 1})


def b_elements(config: Config) -> int:
    """The longest vector of B that is read: a row of a tile or, transposed, a column."""
    return max(config.cols, config.tile_depth) if config.transposer else config.cols


def vector_port(config: Config, elements: int) -> wiring.Signature:
    """A client's side of a port that reads so many elements from the scratchpad."""
    return scratchpad_read_port(config, config.format.bytes(elements))


def byte_offset(config: Config, index: Any) -> Any:
    """The first byte of a run's element `index`."""
    return index[1:] if config.format.bits == 4 else Cat(C(0, config.format.bits // 16), index)


def byte_span(config: Config, span: Any) -> Any:
    """The last byte of a run's element `span`."""
    return span[1:] if config.format.bits == 4 else Cat(~C(0, config.format.bits // 16), span)


def as_signed(element: Any, unsigned: Any) -> Any:
    """An element as it is, or a uint8 less 128. Its zero point moves likewise, to no effect."""
    return Cat(element[:-1], element[-1] ^ unsigned.any()).as_signed()


def operand_lanes(m: Module, lanes: list[Any], vector: Any, live: Any, unsigned: Any) -> list[Any]:
    """Assignments that give `lanes` those of a vector's elements whose bit in `live` is set."""
    live = wire(m, live[: len(lanes)], "live")
    elements = split(vector, len(lanes[0].value))
    return [
        lane.eq(Mux(valid, Cat(as_signed(element, unsigned), 1), 0))
        for lane, valid, element in zip(lanes, live, elements, strict=False)
    ]


def each_equal(lanes: list[Any], values: list[Any]) -> list[Any]:
    """Assignments of a value to each lane."""
    return [lane.eq(value) for lane, value in zip(lanes, values, strict=True)]
