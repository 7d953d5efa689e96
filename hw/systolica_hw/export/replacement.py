"""Checking what a user has put in the place of a cell, where Amaranth would say nothing."""

from collections.abc import Iterator
from typing import Any

from amaranth import Elaboratable, Fragment, Instance, Module
from amaranth.lib.wiring import Out

from ..rtl.parts.block import Cell
from ..spec.errors import InputError
from .netlist import ports_of

__all__ = ["replacement"]


def replacement(cell: Cell, body: object, platform: object) -> Any:
    """The fragment of what a `CellMapper` has given for a cell."""
    if body is cell or not isinstance(body, Elaboratable | Instance):
        raise InputError(
            f"the cell {cell.variant} cannot be replaced by an object of type "
            f"{type(body).__name__}: return a Module that drives its outputs, or None"
        )
    if not isinstance(body, Module):
        body, inner = Module(), body
        body.submodules.replacement = inner
    fragment = Fragment.get(body, platform)  # type: ignore[no-untyped-call]

    parts = list(_parts(fragment))
    driven = {id(signal) for part in parts for signal in _driven(part)}
    for port in ports_of(cell):
        if (id(port.signal) in driven) != (port.flow == Out):
            fault = "nothing drives its output" if port.flow == Out else "it drives its input"
            raise InputError(f"the replacement of {cell.variant} is wrong: {fault} {port.name}")
    used = {domain for part in parts for domain in part.statements}
    if unknown := used - {"comb", "sync", *(name for part in parts for name in part.domains)}:
        raise InputError(
            f"the replacement of {cell.variant} uses the domain {min(unknown)}, which has no "
            "clock: use sync"
        )
    return fragment


def _parts(fragment: Any) -> Iterator[Any]:
    yield fragment
    for child, *_ in fragment.subfragments:
        yield from _parts(child)


def _driven(fragment: Any) -> Iterator[Any]:
    targets = [each for statements in fragment.statements.values() for each in statements]
    pins = getattr(fragment, "ports", {}).values()
    targets += [value for value, direction in pins if direction == "o"]
    for target in targets:
        yield from target._lhs_signals()
