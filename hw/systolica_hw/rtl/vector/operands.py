"""From what a step has read to an int32 of A and of B in each lane."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.isa import Element
from ..memory.banked import read_latency
from ..memory.scratchpad import scratchpad_latency
from ..parts.lanes import select, split
from ..parts.pipeline import wire
from ..parts.stage import Stage
from .steps import Role, pace_lanes

__all__ = ["INT32", "gather", "int32", "widened"]

INT32 = signed(32)


def int32(value: Any) -> Any:
    """A value of at least 32 bits, wrapped."""
    return value[: INT32.width].as_signed()


def widened(byte: Any, is_signed: Any) -> Any:
    """An int8 or a uint8 as an int32."""
    return Cat(byte, (is_signed & byte[-1]).replicate(INT32.width - len(byte))).as_signed()


def gather(
    m: Module, config: Config, issued: Stage, scratchpad: Any, accumulator: Any
) -> tuple[Stage, list[Any], list[Any]]:
    """The stage that has both operands, and those. Steps of B end here.

    A word of the table comes in lane 0 of A. The first stage has its `depth` since the read.
    """
    settle = config.settle_cycles
    # The accumulator has no rotator, so it answers no later than the scratchpad.
    answered = issued.after(read_latency(config.accumulator, config.ram_latency) - issued.depth)
    stage = issued.after(scratchpad_latency(config) - issued.depth)
    sums = _columns(config, split(accumulator, INT32.width), answered["source"].column)
    sums = answered.keep_all(sums, "sum", stage.depth - answered.depth)

    source = stage["source"]
    octets, words = split(scratchpad, 8), split(scratchpad, INT32.width)
    elements = [
        Mux(
            source.type < Element.INT32,
            widened(octets[lane], source.type == Element.INT8),
            Mux(source.type == Element.SUM, total, words[lane % len(words)]).as_signed(),
        )
        for lane, total in enumerate(sums)
    ]
    first = wire(m, elements[0], "first_element")
    elements = [first, *(Mux(source.broadcast, first, element) for element in elements[1:])]
    elements = stage.keep_all((Mux(source.constant, 0, x) for x in elements), "widened", settle)
    stage = stage.after(settle)
    values = [int32(element + stage["operand"].offset) for element in elements]
    values, stage = stage.keep_all(values, "element"), stage.next

    operand = stage["operand"]
    b = [Signal(INT32, name=f"b{lane}", reset_less=True) for lane in range(len(values))]
    with m.If(stage.valid & (operand.role == Role.B)):
        m.d.sync += [held.eq(value) for held, value in zip(b, values, strict=True)]
    places = Mux(operand.role == Role.A, operand.a_shift, 0)
    if settle:
        # No step follows in the next cycle, so B stays for this one more.
        values = stage.keep_all((int32(x << places[2:].shift_left(2)) for x in values), "coarse")
        places, stage = stage.keep(places[:2], "fine"), stage.next
    a = stage.keep_all((int32(value << places) for value in values), "a")
    return stage.passing(stage["operand"].role != Role.B), a, b


def _columns(config: Config, row: list[Any], column: Any) -> list[Any]:
    """Each lane's sum. The column is a multiple of the narrowest pace that reaches the lane."""
    lanes = []
    for lane in range(config.vector_group):
        pace = min(count for count in pace_lanes(config) if count > lane)
        lanes.append(select(column[exact_log2(pace) :], row[lane::pace] or row[:1]))
    return lanes
