"""Main memory that is slow, fast or awkward, within what AXI allows."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command, Load, Matmul, Space, Store, Transfer
from systolica_hw.spec.limits import spaces
from systolica_hw.spec.memory_model import MAX_BURSTS
from systolica_hw.spec.registers import Counter

from ..arena import SEAM
from ..bench import Bench, expect
from ..case import case
from ..commands import transfer

__all__ = [
    "address_after_data",
    "engines_at_once",
    "full_rate",
    "in_flight",
    "load_against_product",
    "reordered_reads",
    "stalled_beats",
    "stalls",
    "store_then_load",
]


def stalled_beats(config: Config) -> int:
    """The length of the bursts in which `stalls` reaches every position."""
    return min(config.burst_bytes, 512, 16 * config.bus_bytes) // config.bus_bytes


@case()
def stalls(bench: Bench) -> None:
    """Each channel alone stalls at every position of a burst: once in a while, and all the time."""
    beats = stalled_beats(bench.config)
    patterns = [
        # This period is a beat longer than a burst, so the stall walks through its positions.
        ([False] * (beats + 1) + [True], beats + 1),
        ([False, True, True], 3),
        ([False] * 2 + [True] * 7, 2),
    ]
    for channel in "ar", "r", "aw", "w", "b":
        for pattern, bursts in patterns:
            bench.rig.main_memory.pause(channel, itertools.cycle(pattern))
            bench.exercise(_bursts(bench, Load if channel in ("ar", "r") else Store, beats, bursts))
            bench.check()
        bench.rig.main_memory.pause(channel, ())


@case()
def address_after_data(bench: Bench) -> None:
    """A memory may wait for write data before it takes the address."""
    bus = bench.observer.bus
    bench.rig.main_memory.pause("aw", iter(lambda: not bus.early_beats, None))
    for beats in 1, 2, stalled_beats(bench.config):
        bench.exercise(_bursts(bench, Store, beats, 3))
    bench.check()


@case(latencies=(6,))
def reordered_reads(bench: Bench) -> None:
    """Commands and data have different IDs, so their beats may come in any mixture."""
    bench.rig.main_memory.reordering = 0.5
    for _ in range(6):
        bench.exercise(_bursts(bench, Load, stalled_beats(bench.config), 2))
    bench.check()


@case(latencies=(400,))
def in_flight(bench: Bench) -> None:
    """Behind a slow memory, each direction has all the bursts in flight that it may."""
    most = min(bench.config.max_bursts, MAX_BURSTS)
    for kind in Load, Store:
        # A beat wider than an accumulator row would take several cycles to gather.
        command = _bursts(bench, kind, 1, most + 2, used=bench.config.accumulator.row_bytes)
        # The fetch of a later command would take some of the places that the memory has.
        bench.exercise(command, wait=True)
    bench.check()
    seen = bench.observer.seen
    expect("the most read bursts in flight", min(seen.most_reads, MAX_BURSTS), most)
    expect("the most write bursts in flight", min(seen.most_writes, MAX_BURSTS), most)


@case(latencies=(100,), stalls=(0.0, 0.2))
def store_then_load(bench: Bench) -> None:
    """Chained products, each of which loads what the last one stored, with late responses."""
    config, size = bench.config, bench.config.accumulator.row_bytes
    address, width = bench.source(size), config.format.bytes(config.cols)
    for _ in range(3):
        result = bench.target(size)
        bench.enqueue(
            transfer(config, Load, Space.SCRATCHPAD, 0, address, size),
            Matmul(k=(min(config.rows, size // width, 3), 1, 1), b_stride=width, n=config.cols),
            transfer(config, Store, Space.ACCUMULATOR, 0, result, size),
        )
        address = result
    bench.check()


@case()
def full_rate(bench: Bench) -> None:
    """A longer command takes just a cycle more for each further beat, row or vector.

    With `retiming = 2` each row and each burst takes another to settle, which only a burst of
    several beats hides. So does each beat that a store reads from the scratchpad.
    """
    config, beat = bench.config, bench.config.bus_bytes
    address = bench.layout.arena.start + SEAM
    bench.rig.main_memory.queue_write_addresses(MAX_BURSTS)
    bench.fill(Space.SCRATCHPAD, 0, 12 * beat)
    bench.check()

    def cycles(command: Command) -> int:
        bench.enqueue(command)
        return bench.check()[Counter.CYCLES]

    def expect_rate(things: str, short: Command, long: Command, cycles_each: int) -> None:
        expect(f"the time for 8 more {things}", cycles(long) - cycles(short), 8 * cycles_each)

    if config.dataflow == "ws" and (most := min(config.accumulator.rows, 24)) > 8:
        short, long = (Matmul(m=(m, 1), c_stride=1) for m in (most - 8, most))
        expect_rate("vectors", short, long, 1)
        # B has a bank of its own, and a tile's vectors take longer than the next one's weights.
        b_address = len(config.scratchpad.banks[0]) * config.scratchpad.row_bytes
        apart = config.format.bytes(9 * config.rows) <= b_address <= config.scratchpad.size // 2
        if most == 24 and config.rows <= 16 and apart:
            tile = Matmul(m=(most, 1), c_stride=1, b_address=b_address, accumulate=True)
            short, long = (replace(tile, k=(tiles * config.rows, 1, 1)) for tiles in (1, 9))
            bench.prepare(long)
            bench.check()
            expect_rate("tiles", short, long, most + config.handover_cycles)
    row_cycles = 1 + config.settle_cycles
    for kind in [Load] if config.serial_rescale else [Load, Store]:
        if Space.SCRATCHPAD in spaces(config, kind):
            move = partial(transfer, config, kind, Space.SCRATCHPAD, 0, address)
            name = kind.__name__
            beats, beat_cycles = (
                (move(4 * beat), move(12 * beat)),
                row_cycles if kind is Store else 1,
            )
            if config.max_burst_beats < row_cycles:
                # Addresses set the rate, but only once a store's data has caught up with them.
                beats, beat_cycles = (move(8 * beat, 4), move(8 * beat, 5)), row_cycles
            # With fewer beats in flight, the way to memory and back sets the rate.
            if config.max_bursts * config.max_burst_beats >= MAX_BURSTS:
                expect_rate(f"beats of a {name}", *beats, beat_cycles)
            if config.max_bursts >= MAX_BURSTS:
                expect_rate(f"rows of a {name}", move(beat, 4), move(beat, 12), row_cycles)


@case(latencies=(2,))
def engines_at_once(bench: Bench) -> None:
    """A long store, load and product that share no byte, so that all three work together."""
    config, size, rows = bench.config, 256, bench.config.accumulator.rows
    bench.fill(Space.ACCUMULATOR, 0, size)
    bench.fill(Space.SCRATCHPAD, 0, 1)
    bench.check()
    again: dict[str, Any] = {"strides": [0], "chip_strides": [0]}
    bench.enqueue(
        transfer(config, Store, Space.ACCUMULATOR, 0, bench.target(size), size, 8, **again),
        transfer(config, Load, Space.SCRATCHPAD, 2 * size, bench.source(size), size, 8, **again),
        # It replaces its sums, so it leaves even a single bank's read port to the store.
        Matmul(m=(min(rows, 256), 1), c_row=rows - 1),
    )
    bench.reveal(Space.SCRATCHPAD, 2 * size, 3 * size)
    bench.check()


@case(latencies=(2,), needs=lambda config: config.accumulator_loads)
def load_against_product(bench: Bench) -> None:
    """A load into the accumulator bank that a product is writing waits, and loses nothing."""
    config, size = bench.config, bench.config.accumulator.row_bytes
    bench.fill(Space.SCRATCHPAD, 0, 1)
    bench.check()
    box: dict[str, Any] = {"strides": [config.bus_bytes], "chip_strides": [0]}
    source = bench.source(size + 64 * config.bus_bytes)
    bench.enqueue(
        Matmul(m=(min(config.accumulator.rows, 256), 1)),
        transfer(config, Load, Space.ACCUMULATOR, size, source, size, 64, **box),
    )
    bench.reveal(Space.ACCUMULATOR, size, 2 * size)
    bench.check()


def _bursts(bench: Bench, kind: type[Transfer], beats: int, count: int, used: int = 0) -> Command:
    """One command of `count` aligned bursts, with at most `used` bytes in each if given."""
    config, size = bench.config, beats * bench.config.bus_bytes
    space = Space.SCRATCHPAD if kind is Load else Space.ACCUMULATOR
    # Rows overlap on chip, so that the smallest memories hold them all.
    step = config.alignment if kind is Load else config.accumulator.row_bytes
    if size + count * step > min(config.scratchpad.size, config.accumulator.size):
        step = 0
    span = (count + 1) * size
    address = bench.layout.arena.start if kind is Load else bench.target(span)
    box: dict[str, Any] = {"strides": [size], "chip_strides": [step]}
    address, length = address + -address % size, min(used or size, size)
    return transfer(config, kind, space, 0, address, length, count, **box)
