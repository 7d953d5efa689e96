"""What flows through a DMA engine: a box is cut into runs, and a run into chunks."""

from typing import Any

from amaranth import C, Mux, Shape
from amaranth.lib import data

from ...spec.config import Config
from ...spec.encoding import fields
from ...spec.isa import Load, Space, Store, Transfer
from ...spec.limits import spaces
from ..engine import command_layout

__all__ = [
    "byte_on_chip",
    "chunk_layout",
    "cursor_layout",
    "is_space",
    "options_layout",
    "run_layout",
    "span_shape",
]


def options_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """The fields of a command that ride unchanged with its data."""
    geometric = {*fields(Transfer), "spans", "table_row"} - {"space"}
    members = command_layout(config, kind).members
    return data.StructLayout({name: members[name] for name in members if name not in geometric})


def is_space(config: Config, kind: type[Transfer], options: Any, space: Space) -> Any:
    """Whether a transfer uses an on-chip memory: a constant, where it has no choice."""
    built = spaces(config, kind)
    return options.space == space if space in built and len(built) > 1 else C(space in built, 1)


def span_shape(config: Config, kind: type[Transfer]) -> Shape:
    """The shape of the span of a box's innermost dimension."""
    spans: Any = command_layout(config, kind).members["spans"]
    return Shape.cast(spans[0].shape)


def cursor_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """A place on chip.

    `address` is a scratchpad byte or else a row. `column` counts, within a row, the bytes that it
    has in main memory: all of a sum's, or one with `rescale`.
    """
    command = command_layout(config, kind).members
    return data.StructLayout(
        {
            "address": command["chip_address"],
            "column": range(config.accumulator.row_bytes),
            "table_row": command.get("table_row", 0),
        }
    )


def byte_on_chip(cursor: Any, in_scratchpad: Any) -> Any:
    """Which byte a cursor points at: of the scratchpad, or else of its row."""
    return Mux(in_scratchpad, cursor.address, cursor.column)


def run_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """Consecutive bytes of a box's innermost dimension that are all data, or all padding."""
    return _piece_layout(config, kind, span_shape(config, kind), "first")


def chunk_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """As much of a run as moves in one cycle. `final` marks the run's last.

    A load's `rotation` is from its lane on the bus to its lane on chip. It steers every bit of a
    beat, so `retiming` has it worked out a cycle ahead.
    """
    lane = Shape.cast(range(config.bus_bytes))
    ahead = {"rotation": lane} if kind is Load and config.settle_cycles else {}
    return data.StructLayout({**_piece_layout(config, kind, lane, "final").members, **ahead})


def _piece_layout(
    config: Config, kind: type[Transfer], span: Shape, flag: str
) -> data.StructLayout:
    # A load needs only a byte's lane on the bus, and a store also its place in a burst.
    reach = config.bus_bytes
    if kind is Store:
        reach = max(config.burst_bytes, config.scratchpad.size if config.scratchpad_stores else 0)
    return data.StructLayout(
        {
            # The low bits of its address in main memory.
            "address": range(reach),
            "cursor": cursor_layout(config, kind),
            "span": span,
            # Unless it is the `first` of its row, a run goes on where the last one ended on chip.
            flag: 1,
            "padding": 1,
            # The last of its command.
            "last": 1,
            # One byte of padding that nothing follows. Once it is through, the engine is quiet.
            "stop": 1,
            "options": options_layout(config, kind),
        }
    )
