"""The arithmetic of a vector call: its arguments, checked, as the fields of a command."""

from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from systolica_hw.spec.encoding import fields
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import LOOKUP_ENTRIES, Element, Lookup, Operation, Space, Vector

from ..arrays import as_clamp, as_flag, as_integer
from ..memory.views import Tile

__all__ = ["Stages", "choice", "element_type", "stage_fields"]

_Choice = TypeVar("_Choice", bound=IntEnum)

_MAX_CONSTANT = (1 << fields(Vector)["a_offset"].width - 1) - 1
_INVERSES = (Operation.RECIPROCAL, Operation.RSQRT)
_SCALED = (Operation.ADD, Operation.SUB, Operation.MIN, Operation.MAX)


class Stages(NamedTuple):
    """The arguments of `Calls.vector` that say what becomes of each element."""

    op: str
    a_zero: int
    a_shift: int
    b_zero: int
    multiplier: int
    shift: int
    double_round: bool
    zero_point: int
    clamp: tuple[int, int] | None
    table: Tile | None


def choice(name: str, given: object, kind: type[_Choice]) -> _Choice:
    """The member of an enumeration that `given` spells in lower case."""
    members = {member.name.lower(): member for member in kind}
    if not isinstance(given, str) or given not in members:
        *others, final = map(repr, members)
        raise InputError(
            f"{name} = {given!r} is not allowed: it must be {', '.join(others)} or {final}"
        )
    return members[given]


def element_type(name: str, tile: Tile) -> Element:
    """What the engine calls a tile's elements."""
    if tile.dtype not in (np.int8, np.uint8, np.int32):
        raise InputError(f"{name} must hold int8, uint8 or int32, not {tile.dtype}")
    return Element.SUM if tile.space is Space.ACCUMULATOR else Element[tile.dtype.name.upper()]


def stage_fields(y: Tile, a: Tile | int, b: Tile | int, stages: Stages) -> dict[str, Any]:
    """The fields of a `Vector` that do not depend on where its operands lie."""
    operation = choice("op", stages.op, Operation)
    found = _operand("a", a, stages.a_zero) | _operand("b", b, stages.b_zero)
    multiplier = _field("multiplier", stages.multiplier)
    if operation not in _SCALED and multiplier != 1:
        raise InputError(f"op = {stages.op!r} takes no multiplier: only a shift follows it")
    if operation in _INVERSES and (isinstance(b, Tile) or found["b_offset"]):
        raise InputError(f"op = {stages.op!r} takes no b")
    return {
        **found,
        **_table(y, stages.table),
        **_clamp(y, stages),
        **{name: _field(name, getattr(stages, name)) for name in ("a_shift", "shift")},
        "zero_point": _field("zero_point", stages.zero_point),
        "operation": operation,
        "multiplier": multiplier if operation in _SCALED else 0,
        "double_round": as_flag("double_round", stages.double_round),
        "y_type": element_type("y", y),
    }


def _field(name: str, value: object) -> int:
    bits = fields(Vector)[name]
    low = -(1 << bits.width - 1) if bits.signed else 0
    return as_integer(name, value, low, low + (1 << bits.width) - 1)


def _operand(name: str, operand: Tile | int, zero: int) -> dict[str, Any]:
    offset = -as_integer(f"{name}_zero", zero, -_MAX_CONSTANT, _MAX_CONSTANT)
    if isinstance(operand, Tile):
        return {f"{name}_type": element_type(name, operand), f"{name}_offset": offset}
    offset += as_integer(name, operand, -_MAX_CONSTANT - 1 - offset, _MAX_CONSTANT - offset)
    return {f"{name}_constant": True, f"{name}_offset": offset}


def _table(y: Tile, table: Tile | None) -> dict[str, Any]:
    if table is None:
        return {}
    kind = element_type("table", table)
    if table.shape != (LOOKUP_ENTRIES,) or table.strides != (kind.bytes,):
        raise InputError(f"table must be {LOOKUP_ENTRIES} consecutive entries, not {table!r}")
    if not np.can_cast(table.dtype, y.dtype):
        raise InputError(f"the table gives {table.dtype}, and y holds {y.dtype}")
    return {"lookup": Lookup[kind.name], "table_address": table.address}


def _clamp(y: Tile, stages: Stages) -> dict[str, Any]:
    """Values are kept within y's type, or within the indices of a table."""
    if stages.table is None and y.dtype.itemsize == 1:
        allowed = usual = (int(np.iinfo(y.dtype).min), int(np.iinfo(y.dtype).max))
    elif stages.table is None and stages.clamp is None:
        return {}
    else:
        allowed, usual = (-LOOKUP_ENTRIES, LOOKUP_ENTRIES - 1), (-128, 127)
    low, high = as_clamp(usual if stages.clamp is None else stages.clamp, int, allowed)
    if stages.table is not None and high - low >= LOOKUP_ENTRIES:
        raise InputError(f"clamp = {stages.clamp} leaves more values than the table has entries")
    return {"clamped": True, "clamp": (low, high)}
