"""Shorthands for commands, in which every on-chip place is a flat byte offset."""

from collections.abc import Sequence
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.isa import Command, Load, Matmul, Space, Store, Transfer
from systolica_hw.spec.limits import geometry

__all__ = [
    "can_start",
    "fill",
    "loaded_bytes",
    "reveal",
    "revealed_bytes",
    "round_up",
    "transfer",
    "whole_rows",
]

_OFFSETS = 1 << fields(Transfer)["chip_offset"].width


def whole_rows(config: Config, space: Space, start: int, stop: int) -> range:
    """The bytes of those rows of a memory that lie under some bytes."""
    memory = geometry(config, space)
    start, stop = max(start, 0), min(stop, memory.size)
    return range(start - start % memory.row_bytes, round_up(stop, memory.row_bytes))


def can_start(config: Config, space: Space, chip: int) -> bool:
    """Whether a transfer can start at a byte. A row of int64 sums may outreach `chip_offset`."""
    return space is Space.SCRATCHPAD or chip % config.accumulator.row_bytes < _OFFSETS


def transfer(
    config: Config,
    kind: type[Transfer],
    space: Space,
    chip: int,
    address: int,
    *shape: int,
    strides: Sequence[int] = (),
    chip_strides: Sequence[int] = (),
    **options: Any,
) -> Transfer:
    """A load or a store. Missing sizes are 1 and missing strides 0; strides may be negative."""
    unit = 1 if space is Space.SCRATCHPAD else config.accumulator.row_bytes
    return kind(
        space=space,
        address=address,
        strides=(*(stride % (1 << config.addr_bits) for stride in strides), 0, 0, 0)[:3],
        chip_address=chip // unit,
        chip_offset=chip % unit,
        chip_strides=(*(stride // unit for stride in chip_strides), 0, 0, 0)[:3],
        shape=(*shape, 1, 1, 1)[:4],
        **options,
    )


def fill(config: Config, space: Space, window: range, address: int) -> list[Command]:
    """Give whole rows of a memory values that come from main memory.

    Where loads cannot write the accumulator a product does, from the start of the scratchpad.
    """
    if space is not Space.ACCUMULATOR or config.accumulator_loads:
        return [transfer(config, Load, space, window.start, address, len(window))]
    first, count = (each // config.accumulator.row_bytes for each in (window.start, len(window)))
    step, vectors = config.alignment, config.format.bytes(config.cols + 2)
    if (count + 2) * step + vectors > config.scratchpad.size:
        step = 0
    operands = range(round_up((count + 2) * step + vectors, config.scratchpad.row_bytes))
    product = Matmul(
        m=(count, 1),
        m_strides=(step, 0),
        k=(2, 1, 1),
        b_stride=step,
        n=config.cols,
        c_row=first,
        c_stride=1,
    )
    return [*fill(config, Space.SCRATCHPAD, operands[: config.scratchpad.size], address), product]


def loaded_bytes(config: Config, space: Space, window: range) -> int:
    """The main memory that `fill` reads. A product's operands may be larger than its window."""
    return sum(each.shape[0] for each in fill(config, space, window, 0) if isinstance(each, Load))


def reveal(config: Config, space: Space, window: range, address: int) -> list[Command]:
    """Make whole rows of the scratchpad or the accumulator show in main memory.

    Where stores cannot read the scratchpad it shows as checksums, which replace the first two rows
    of the accumulator.
    """
    if space is Space.ACCUMULATOR or config.scratchpad_stores:
        return [transfer(config, Store, space, window.start, address, len(window))]
    # The window is B, and its own first and last bytes weigh each of B's rows.
    pitch = config.format.bytes(config.cols)
    k = len(window) // pitch
    checksums = [
        Matmul(
            a_address=window.start
            + row * (len(window) - round_up(config.format.bytes(k), config.alignment)),
            b_address=window.start + row * (len(window) % pitch),
            b_stride=pitch,
            k=(k, 1, 1),
            n=config.cols,
            c_row=row,
        )
        for row in range(2)
    ]
    rows = range(revealed_bytes(config, space, window))
    return [*checksums, *reveal(config, Space.ACCUMULATOR, rows, address)]


def revealed_bytes(config: Config, space: Space, window: range) -> int:
    """The main memory that `reveal` writes."""
    if space is Space.ACCUMULATOR or config.scratchpad_stores:
        return len(window)
    return 2 * config.accumulator.row_bytes
