"""What one command costs when nothing is in its way, and the latencies around it.

The constants are the register stages on each path through the RTL.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import SERIAL_RESCALE_CYCLES, SUM_BYTES, Config
from systolica_hw.spec.geometry import ceil_div, ceil_pow2
from systolica_hw.spec.isa import (
    COMMAND_BYTES,
    Command,
    Load,
    Matmul,
    Space,
    Store,
    Transfer,
    Vector,
)
from systolica_hw.spec.memory_model import MAX_BURSTS, MemoryModel
from systolica_hw.spec.vector import issue_cycles, latency_cycles

from .dataflows import ProductCost, accumulator_read_cycles, dataflow

__all__ = ["ProductCost", "Timing", "TransferCost"]

_LEAD_BURSTS = 2
"""The extents that queue before the legaliser, while their runs go on to the data path."""


class TransferCost(NamedTuple):
    """A load or a store."""

    cycles: float
    """For which it holds its engine."""
    slack: float
    """How much earlier than that its last beat passes, where bursts in flight limit its rate."""
    window: float
    """The cycles of data that its addresses may run ahead by, if all bursts are like its own."""
    duty: float
    """The share of its cycles in which data moves."""
    beats: int
    memory_cycles: float = 0.0
    """In which main memory earns its bytes, if reads and writes compete for those."""
    addressing: float = 1.0
    """The cycles to send its addresses, if none is held back."""
    turns: int = 0
    """The cycles of the rescaler that it takes."""
    bursts: int = 0


class Timing:
    """The costs on one configuration and memory, for one of `cores` that share the bus."""

    def __init__(self, config: Config, memory: MemoryModel, cores: int = 1) -> None:
        self.config, self.cores, self.dataflow = config, cores, dataflow(config)
        handshake, earning = 1 / (1 - memory.stall), config.bus_bytes / memory.bytes_a_cycle
        self._bus_beat = cores / (1 - memory.stall)
        self.beat = max(self._bus_beat, cores * earning)
        """The mean cycles between two beats in one direction."""
        self.shared_beat = cores * earning if 2 * earning > handshake else 0.0
        """Those between any two beats, or 0 if the bandwidth suffices for both directions."""
        self.bursts = min(config.max_bursts, MAX_BURSTS // cores)
        interconnect = 2 if config.cores > 1 else 0
        latency = max(memory.latency, 1) + interconnect + 2 * (handshake - 1)
        skids = (2 if config.unaligned else 0) + 2 * config.settle_cycles
        reading = accumulator_read_cycles(config)
        pipelined = config.rescale_group and not config.serial_rescale
        epilogue = 8 + config.multiplier_latency + 2 * config.settle_cycles if pipelined else 0

        self.command_beats = COMMAND_BYTES // config.bus_bytes
        self.fetch = latency + 4 + 3 * config.handover_cycles + config.settle_cycles
        """From asking for a command to its first beat's decoding."""
        self.prefetched = (config.prefetch_depth + 1) * self.command_beats * self.beat
        """The bus's cycles for the commands that can be on their way at once."""
        self._response = latency
        self._read_trip = latency + 2
        self._write_trip = latency + reading + epilogue + skids + 1
        self.load = self._read_trip + 3 + skids // 2 + 2 * config.settle_cycles
        """From a load's start to its end, besides its `cycles`."""
        self.store = self._write_trip + 3 + skids // 2 + 2 * config.settle_cycles
        self.drain = self.dataflow.drain
        """From a vector's entering the array to its sums' being written."""
        self.bank_lag = reading + config.adder_latency + skids + 1 + 2 * config.handover_cycles
        """From a product's last read of the accumulator to the first of a store that awaits it."""
        self.lead = config.rows * (2 if config.transposer else 1)
        """To bring in a product's first weights."""
        self.handover = self.store + self.lead + self.drain - self.bank_lag
        """From a store's last read of the accumulator to the first of a product that awaits it."""
        self.latency = self.fetch + self.load + self.drain + self.store
        """Of the smallest product, from its fetch to its store."""

    @cached_property
    def on_chip(self) -> "Timing":
        """That of a store to the scratchpad, which has no bus to share and no bursts to await."""
        return Timing(self.config.replace(max_bursts=MAX_BURSTS), MemoryModel(latency=1))

    def balanced(self, terms: int) -> bool:
        """Whether storing sums of so many terms can lag the array, and meet it in a bank."""
        config = self.config
        beats = config.accumulator.row_bytes / config.bus_bytes * self.beat
        return 1 < ceil_div(terms, config.rows) <= 1.5 * beats

    def trip(self, beats: Any, cycles: Any, *, writes: bool) -> Any:
        """How long a burst is in flight, given its beats and the cycles that its data takes.

        A store's data passes a pipeline after its address has left. While that address waits for
        one of B slots, the data of `_LEAD_BURSTS` is already on its way, so the pipeline is shared
        by that many more than B. The memory's own latency is never hidden.
        """
        if not writes:
            return self._read_trip + cycles
        # With `retiming = 2` the address has registers of its own, so it gains less on the data.
        settle = self.config.settle_cycles
        trip = self._write_trip - 3 * settle + cycles
        shared = trip * self.bursts / (self.bursts + _LEAD_BURSTS)
        return np.maximum(shared, self._response + 2 * settle + beats * self.beat)

    def serial_chunk(self, *, rescale: bool) -> int:
        """The cycles in which a store moves one sum, with `serial_rescale`."""
        return accumulator_read_cycles(self.config) + 3 + (SERIAL_RESCALE_CYCLES if rescale else 0)

    def product(self, command: Matmul) -> ProductCost:
        """The cost of a matrix command."""
        return self.dataflow.product(command)

    def vector(self, command: Vector) -> tuple[int, int]:
        """The cycles for which a command holds its engine, and those from then to its finish."""
        return issue_cycles(command, self.config), latency_cycles(
            self.config, across=command.across
        )

    def transfer(self, command: Transfer) -> TransferCost:
        """The cost of a load or a store."""
        config, bus = self.config, self.config.bus_bytes
        padded = zip(command.shape, command.before, command.after, strict=True)
        run, *sizes = (max(size - before - after, 0) for size, before, after in padded)
        rows = math.prod(sizes) if run else 0
        step = 1 + config.settle_cycles
        fills = (math.prod(command.shape[1:]) - rows) * max(ceil_div(command.shape[0], bus), step)
        fills += rows * sum(ceil_div(edge, bus) for edge in (command.before[0], command.after[0]))
        if not rows:
            return TransferCost(fills, 0, 0, 1, 0)

        starts = _row_starts(command, sizes, config.burst_bytes)
        ends = starts + (run - 1)
        beats = int((ends // bus - starts // bus).sum()) + rows
        bursts = int((ends // config.burst_bytes).sum()) + rows
        unthrottled = max(beats * self._bus_beat, bursts * step)
        chunks = 0
        if command.space is not Space.SCRATCHPAD:
            chunks = self._chunks(command, run, ends % bus + 1)
            unthrottled = max(unthrottled, chunks)
        elif isinstance(command, Store):
            unthrottled = max(unthrottled, rows * ceil_div(run, bus) * step)
        if config.serial_rescale and isinstance(command, Store):
            chunks = rows * (run if command.rescale else ceil_div(run, bus))
            unthrottled = chunks * self.serial_chunk(rescale=command.rescale)
        moving = max(unthrottled, beats * self.beat)
        trip = float(self.trip(beats / bursts, moving / bursts, writes=isinstance(command, Store)))
        limited = bursts * trip / self.bursts
        rounds, rest = divmod(bursts - 1, self.bursts)
        alone = rounds * trip + (rest + 1) * moving / bursts
        cycles = max(moving, limited)
        window = moving * self.bursts / bursts
        slack = max(cycles - max(moving, alone), 0)
        duty = unthrottled / cycles / self.cores
        earning = beats * self.shared_beat
        turns = chunks if isinstance(command, Store) and command.rescale else 0
        return TransferCost(
            cycles + fills, slack, window, duty, beats, earning, bursts * step, turns, bursts
        )

    def beats(self, commands: Sequence[Command]) -> tuple[int, int]:
        """The bus beats that a program reads, its own commands included, and those it writes."""
        loads = (each for each in commands if isinstance(each, Load))
        stores = (each for each in commands if isinstance(each, Store) and not each.to_scratchpad)
        read, written = (sum(self.transfer(t).beats for t in ts) for ts in (loads, stores))
        return read + len(commands) * self.command_beats, written

    def _chunks(self, command: Transfer, run: int, last_beats: NDArray[Any]) -> int:
        """The cycles to move runs through a memory of rows, given the bytes in their last beats."""
        config = self.config
        row, group = config.accumulator.row_bytes, config.bus_bytes
        if isinstance(command, Store) and command.rescale:
            row, group = row // SUM_BYTES, config.rescale_group
        group = min(group, ceil_pow2(row))
        full, rest = divmod(run, row)
        chunks = full * ceil_div(row, group) + ceil_div(rest, group)
        final = ((rest or row) - 1) % group + 1
        return chunks * last_beats.size + int((last_beats < final).sum())


def _row_starts(command: Transfer, sizes: list[int], modulus: int) -> NDArray[np.int64]:
    """Where each row's data starts in main memory, within a burst."""
    strides = (1, *command.strides)
    first = command.address + sum(n * s for n, s in zip(command.before, strides, strict=True))
    starts: NDArray[np.int64] = np.array(first % modulus, np.int64)
    for size, stride in zip(sizes, command.strides, strict=True):
        if size > 1:
            starts = np.add.outer(np.arange(size, dtype=np.int64) * stride, starts)
    return starts.reshape(-1) % modulus
