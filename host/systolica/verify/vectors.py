"""Random legal commands for the vector engine."""

import math
from typing import Any

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Element, Lookup, Operation, Reduction, Space, Vector
from systolica_hw.spec.vector import operands

from .windows import Windows

__all__ = ["random_vector"]

_EFFORT = 48
"""Roughly the most steps in a command."""


def random_vector(within: Windows) -> Vector:
    """A command that stays within the windows, and whose result is specified."""
    rng, lanes = within.rng, within.config.vector_group
    while True:
        n = within.size(3 * lanes, lanes)
        m = rng.randint(1, 4), rng.choice([1, 1, 2])
        window = (rng.randint(1, 3), rng.randint(1, 2)) if within.chance(0.3) else (1, 1)
        if ceil_div(n, lanes) * math.prod((*m, *window)) > _EFFORT:
            continue
        fields = _arithmetic(within)
        fields |= {"n": n, "m": m, "window": window}
        fields["across"] = within.chance(0.25)
        fields |= _table(within)
        places = [
            _source(within, "a", n, [*m, *window]),
            _source(within, "b", n, [*m]),
            _operand(within, "y", 1 if fields["across"] else n, [*m], apart=True),
        ]
        if not all(places):
            continue
        for place in places:
            fields |= place
        command = Vector(**fields)
        if _writes_apart(within, command):
            return command


def _arithmetic(within: Windows) -> dict[str, Any]:
    rng = within.rng

    def signed(bits: int) -> int:
        return rng.randrange(-1 << bits - 1, 1 << bits - 1)

    return {
        "operation": rng.choice(list(Operation)),
        "reduction": rng.choice(list(Reduction)),
        "a_offset": signed(rng.choice([1, 8, 16])),
        "b_offset": signed(rng.choice([1, 8, 16])),
        "a_shift": rng.choice([0, 0, rng.randrange(32)]),
        "multiplier": signed(bits := rng.choice([2, 16, 32])),
        # Most shifts leave a product of 8-bit or of 32-bit operands within its result's range.
        "shift": rng.choice([0, bits - 1, bits + 24, rng.randrange(64)]),
        "double_round": within.chance(0.5),
        "zero_point": signed(9),
        "clamped": within.chance(0.3),
        "clamp": (-rng.randrange(257), rng.randint(-20, 255)),
        "masked": within.chance(0.2),
        "diagonal": rng.randint(-2, within.config.vector_group + 1),
    }


def _table(within: Windows) -> dict[str, Any]:
    lookup = within.rng.choice(list(Lookup))
    address = within.place(within.windows[Space.SCRATCHPAD], lookup.bytes, [], [])
    # Reading a table takes longer than most commands.
    if not lookup or address is None or within.chance(0.6):
        return {}
    return {"lookup": lookup, "table_address": address}


def _source(within: Windows, name: str, n: int, counts: list[int]) -> dict[str, Any]:
    if within.chance(0.15):
        return {f"{name}_constant": True}
    broadcast = within.chance(0.25)
    place = _operand(within, name, 1 if broadcast else n, counts, apart=False)
    return place and place | {f"{name}_broadcast": broadcast}


def _operand(
    within: Windows, name: str, n: int, counts: list[int], *, apart: bool
) -> dict[str, Any]:
    """The fields for runs of `n` elements, which may have to lie `apart`. None, if no room."""
    element = within.rng.choice(list(Element))
    window, run = within.windows[Space.SCRATCHPAD], n * element.bytes
    if element is Element.SUM:
        window, run = within.sum_rows, ceil_div(n, within.config.cols)
    strides, extent = [], run
    for count in counts:
        stride = extent + within.rng.randrange(3) if apart else within.stride(run, 1, count)
        strides.append(min(stride, len(window) - 1) if count > 1 else 0)
        extent += (count - 1) * stride
    address = within.place(window, run, counts, strides, step=1)
    if address is None or (apart and extent > len(window)):
        return {}
    fields = {"type": element, "address": address, "strides": tuple(strides[:2])}
    moving = {"window_strides": tuple(strides[2:])} if strides[2:] else {}
    return {f"{name}_{field}": value for field, value in fields.items()} | moving


def _writes_apart(within: Windows, command: Vector) -> bool:
    places = operands(command, within.config)
    y = places.pop("y")
    read = [(each.type.space, each.start, each.stop) for each in places.values()]
    table = command.table_address
    read.append((Space.SCRATCHPAD, table, table + command.lookup.bytes))
    return not any(
        space is y.type.space and start < y.stop and y.start < stop for space, start, stop in read
    )
