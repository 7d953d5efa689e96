"""Where an exported model lies in its arena, and its commands as they would be at address 0."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from systolica_hw.spec.geometry import ceil_div, round_up

from ...compiler.executable import Executable
from ...compiler.program import Port
from ...runtime.control.ring import ring_bytes
from ...runtime.elements import per_byte
from ...runtime.loader import NO_SEGMENT, Commands
from ...runtime.memory.memories import dense_layout

__all__ = ["Arena", "Base", "Rows"]

_SEGMENT_ALIGNMENT = 64


class Base(IntEnum):
    """What an address counts from."""

    NONE = 0
    ARENA = 1
    CONSTANTS = 2


class Rows(NamedTuple):
    """An input or an output: so many rows of bytes, which may have gaps between them."""

    base: Base
    offset: int
    rows: int
    row_bytes: int
    pitch: int

    @property
    def size(self) -> int:
        """Its bytes without the gaps, as the user holds them."""
        return self.rows * self.row_bytes


class Arena:
    """The rings come first and the constants last, so that those may stay in flash instead."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._bases: list[Base] = []
        self.offsets: list[int] = []
        """Of each segment, from its base."""
        self.working_bytes, self.constants = ring_bytes(executable.config), b""
        # A pipeline has constants for each stage.
        for segment in executable.segments:
            if segment.role == "constants":
                offset = round_up(len(self.constants), _SEGMENT_ALIGNMENT)
                self.constants = self.constants.ljust(offset, b"\0") + (segment.data or b"")
            else:
                offset = self.working_bytes
                self.working_bytes += round_up(segment.size, _SEGMENT_ALIGNMENT)
            self.offsets.append(offset)
            self._bases.append(Base.CONSTANTS if segment.role == "constants" else Base.ARENA)

    def state(self) -> Iterator[tuple[int, bytes]]:
        """The offset of each tensor of state, and the bytes that it starts from."""
        for offset, segment in zip(self.offsets, self._executable.segments, strict=True):
            if segment.role == "state" and segment.data:
                yield offset, segment.data

    def rows(self, port: Port) -> Rows:
        """Where an input or an output lies."""
        tensor = port.stored
        *outer, last = tensor.shape or (1,)
        row_bytes = ceil_div(last * tensor.dtype.itemsize, per_byte(tensor.dtype))
        _, pitch = dense_layout((last,), tensor.dtype, self._executable.config.alignment)
        base = self._bases[port.segment]
        offset, count = self.offsets[port.segment] + port.offset, math.prod(outer)
        if pitch == row_bytes:
            return Rows(base, offset, 1, count * pitch, count * pitch)
        return Rows(base, offset, count, row_bytes, pitch)

    def programs(self) -> Iterator[tuple[bytes, list[Base]]]:
        """Each core's commands, and what the address in each counts from."""
        config, offsets = self._executable.config, np.array(self.offsets, np.uint64)
        sections = [section.commands() for section in self._executable.sections]
        bases = {NO_SEGMENT: Base.NONE, **dict(enumerate(self._bases))}
        for core in range(config.cores):
            commands = Commands.joined([each[core] for each in sections if core < len(each)])
            data = commands.relocated(offsets, config.addr_bits).data
            yield data, [bases[segment] for segment in commands.relocations.tolist()]
