"""What follows from a `Vector` command: where its operands lie, and how it steps through them."""

import math
from dataclasses import dataclass

from .config import Config
from .geometry import ceil_div
from .isa import Element, Operation, Vector

__all__ = [
    "TABLE_WORD_BYTES",
    "Operand",
    "fold_cycles",
    "issue_cycles",
    "latency_cycles",
    "operands",
    "reads",
    "rescaler_turns",
    "word_lanes",
]

TABLE_WORD_BYTES = 4
"""How much of a lookup table enters the engine in a cycle."""
_INVERSES = Operation.RECIPROCAL, Operation.RSQRT


@dataclass(frozen=True)
class Operand:
    """A, B or Y, with every place in bytes of its memory."""

    type: Element
    start: int
    run: int
    """The elements in a run."""
    sizes: tuple[int, ...]
    """The command's `window` and then its `m`."""
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        """Its bytes, counting one again each time that a run reaches it."""
        return self.run * self.type.bytes * math.prod(self.sizes)

    @property
    def footprint(self) -> tuple[object, ...]:
        """Equal for two operands that have the same bytes at every index."""
        steps = zip(self.sizes, self.strides, strict=True)
        moves = (stride if size > 1 else 0 for size, stride in steps)
        return self.type.space, self.type.bytes, self.start, self.run, *moves

    @property
    def stop(self) -> int:
        """One past its last byte."""
        steps = zip(self.sizes, self.strides, strict=True)
        reach = sum((size - 1) * stride for size, stride in steps)
        return self.start + reach + self.run * self.type.bytes


def operands(command: Vector, config: Config) -> dict[str, Operand]:
    """Of `a`, `b` and `y`, those that lie in memory."""

    def place(kind: Element, address: int, single: bool, *strides: int) -> Operand:
        unit = config.accumulator.row_bytes if kind is Element.SUM else 1
        steps = tuple(stride * unit for stride in strides)
        return Operand(kind, address * unit, 1 if single else c.n, (*c.window, *c.m), steps)

    c, found = command, {}
    if not c.a_constant:
        found["a"] = place(c.a_type, c.a_address, c.a_broadcast, *c.window_strides, *c.a_strides)
    if not c.b_constant:
        found["b"] = place(c.b_type, c.b_address, c.b_broadcast, 0, 0, *c.b_strides)
    return found | {"y": place(c.y_type, c.y_address, c.across, 0, 0, *c.y_strides)}


def word_lanes(config: Config) -> int:
    """The lanes that one scratchpad access can serve with int32."""
    return min(config.vector_group, config.bus_bytes // Element.INT32.bytes)


def fold_cycles(config: Config) -> int:
    """What a reduction `across` the lanes adds to the latency, in the levels of its tree."""
    return (config.vector_group - 1).bit_length() * (1 + config.settle_cycles)


def latency_cycles(config: Config, *, across: bool = True) -> int:
    """From a command's last read to the first of one that waits for it."""
    reading = 2 + config.ram_latency + (len(config.scratchpad.banks) > 1)
    # The read, the multiplier and the table; then all the rest.
    varying = reading + config.multiplier_latency + config.ram_latency
    retiming = 2 * config.handover_cycles + 10 * config.settle_cycles
    return varying + 16 + retiming + (fold_cycles(config) if across else 0)


def issue_cycles(command: Vector, config: Config) -> int:
    """The cycles for which a command holds the engine if no bank is busy."""
    return reads(command, config) * (1 + config.settle_cycles) + config.settle_cycles


def reads(command: Vector, config: Config) -> int:
    """A command's steps of A, of B and of its table. A constant counts as read."""
    steps = _run_steps(command, config)
    b_reads = 0 if command.b_constant else 1 if command.b_broadcast else steps
    run = steps * math.prod(command.window) + b_reads
    once = command.lookup.bytes // TABLE_WORD_BYTES + command.b_constant
    return once + math.prod(command.m) * run


def rescaler_turns(command: Vector, config: Config) -> int:
    """The cycles of the rescaler that a command takes: one for each read of A that multiplies."""
    if command.operation in _INVERSES:
        return 0
    return _run_steps(command, config) * math.prod(command.window) * math.prod(command.m)


def _run_steps(command: Vector, config: Config) -> int:
    """The steps along the contiguous axis. None crosses a multiple of `cols`."""
    lanes = config.vector_group
    if command.operation in _INVERSES:
        lanes = 1
    elif any(x.type is Element.INT32 and x.run > 1 for x in operands(command, config).values()):
        lanes = word_lanes(config)
    rows, rest = divmod(command.n, config.cols)
    return rows * ceil_div(config.cols, lanes) + ceil_div(rest, lanes)
