"""Commands that would fault, or race with themselves, are refused before they reach the ring."""

import math
from collections.abc import Sequence

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Command, Load, Matmul, Space, Store, Transfer, Vector
from systolica_hw.spec.limits import geometry, refusal
from systolica_hw.spec.sliding import filter_fits
from systolica_hw.spec.vector import operands

from ...disassembler import disassemble
from .regions import Region, chip_box, operand_region, regions, remote_region

__all__ = ["checked", "command_error"]


def checked(
    command: Command, config: Config, ring: Region | None = None
) -> tuple[bytes, tuple[Region, ...]]:
    """A command's bytes and regions, if it can run. Only the bus can judge its far address."""
    data = encode(command)
    if refused := refusal(config, data):
        raise command_error(command, refused.reason)
    accesses = regions(command, config)
    if reason := _misplacement(command, config, accesses) or _race(command, accesses, ring):
        raise command_error(command, reason)
    if isinstance(command, Vector) and _overwrites_source(command, config, accesses):
        raise command_error(command, "a vector command's source and destination overlap")
    return data, accesses


def command_error(command: Command, reason: str) -> InputError:
    """The error that refuses a command, and shows it."""
    return InputError(f"{reason}, in:\n    {disassemble(command)}")


def _misplacement(command: Command, config: Config, accesses: Sequence[Region]) -> str | None:
    if isinstance(command, Transfer):
        accesses = (*accesses, chip_box(command, config))
        if command.space is Space.SCRATCHPAD:
            box, spills = accesses[-1], isinstance(command, Load) and command.whole_beats
            if spills and (box.start < 1 or box.stop >= config.scratchpad.size):
                return "whole_beats needs a beat of the scratchpad on both sides of the box"
            if any(n % config.alignment for n in (command.chip_address, *command.chip_strides)):
                return (
                    f"a row in the scratchpad does not start at a multiple of {config.alignment}, "
                    "with unaligned = false"
                )
        elif command.chip_offset >= config.accumulator.row_bytes:
            return f"chip_offset = {command.chip_offset} is beyond the end of a row"
    if isinstance(command, Store) and (remote := remote_region(command, config)):
        accesses = (*accesses, remote)
    if isinstance(command, Store) and command.rescale:
        column = command.chip_offset // SUM_BYTES
        if column % config.alignment:
            return (
                f"a rescale from column {column} does not start at a multiple of "
                f"{config.alignment}, with unaligned = false"
            )
    if isinstance(command, Matmul) and command.sliding and not filter_fits(command, config):
        return f"a filter must fit the array's {config.rows} rows, and its taps one tile of B"
    for region in accesses:
        if region.space is not None and region.stop > geometry(config, region.space).size:
            return (
                f"byte {region.stop - 1:,} is beyond {region.space.name.lower()} memory, which "
                f"has {geometry(config, region.space).size:,}"
            )
    return None


def _overwrites_source(command: Vector, config: Config, accesses: Sequence[Region]) -> bool:
    """Whether Y meets a source, other than by replacing each element as it is read."""
    *sources, y = operands(command, config).values()
    written = operand_region(y, writes=True)
    read = [region for region in accesses if not region.writes]
    once = math.prod(command.window) == 1 and written.size == y.size
    for source in sources:
        if once and source.footprint == y.footprint:
            read.remove(operand_region(source, writes=False))
    return any(map(written.overlaps, read))


def _race(command: Command, accesses: Sequence[Region], ring: Region | None) -> str | None:
    if not isinstance(command, Store) or command.remote or not accesses:
        return None
    (destination,) = (region for region in accesses if region.writes)
    if ring and destination.overlaps(ring):
        return "a store would overwrite the command ring"
    if any(destination.overlaps(region) for region in accesses if not region.writes):
        return "a store's source and destination overlap"
    return None
