"""A step: one read, with all that later stages need to know of it."""

from enum import IntEnum
from typing import Any

from amaranth import Shape
from amaranth.lib import data

from ...spec.config import Config
from ...spec.isa import LOOKUP_ENTRIES, Operation, Vector
from ...spec.vector import word_lanes
from ..engine import command_layout
from ..rescale.rounding import ROUNDING

__all__ = ["Pace", "Role", "is_inverse", "pace_lanes", "step_layout"]


class Role(IntEnum):
    """What a step reads. A step of B serves the steps of A that follow it."""

    A = 0
    B = 1
    TABLE = 2


class Pace(IntEnum):
    """How many lanes a step fills: one, a bus beat of int32, or all."""

    SINGLE = 0
    WORDS = 1
    FULL = 2


def pace_lanes(config: Config) -> list[int]:
    """The lanes of each `Pace`."""
    return [1, word_lanes(config), config.vector_group]


def is_inverse(operation: Any) -> Any:
    """Whether an operation takes the one unit for reciprocals and roots."""
    return operation.matches(Operation.RECIPROCAL, Operation.RSQRT)


def step_layout(config: Config) -> data.StructLayout:
    """A step, with its fields grouped by the stage that uses them last."""
    command = command_layout(config, Vector).members

    def group(*copied: str, **others: Any) -> data.StructLayout:
        return data.StructLayout({name: command[name] for name in copied} | others)

    # Addresses have a spare bit, so that the first to leave its memory is seen before it wraps.
    place = {
        "address": Shape.cast(command["a_address"]).width + 1,
        "type": 2,
        "pace": Pace,
        # The first element's, if it is in the accumulator: a multiple of the pace.
        "column": range(config.cols),
        "span": range(config.vector_group),
    }
    return data.StructLayout(
        {
            "source": group(**place, broadcast=1, constant=1),
            "operand": group("a_shift", offset=command["a_offset"], role=Role),
            "product": group("operation", "multiplier", "shift", *ROUNDING.members),
            "table": group("lookup", loads=1, word=range(LOOKUP_ENTRIES)),
            # The step begins a result or completes one, and so many of its lanes count.
            "joining": group(
                "reduction", "across", begins=1, completes=1, lanes=range(config.vector_group + 1)
            ),
            "target": group(**place, last=1),
        }
    )
