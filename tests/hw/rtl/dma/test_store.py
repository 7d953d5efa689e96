import random
from functools import partial

import numpy as np
import pytest
from cocotb import start_soon
from cocotbext.axi import AxiRamWrite, AxiWriteBus

from systolica_hw.rtl.dma.store import StoreEngine
from systolica_hw.rtl.memory.banked import read_latency
from systolica_hw.rtl.memory.scratchpad import scratchpad_latency
from systolica_hw.rtl.memory.tables import CHANNEL, channel_group
from systolica_hw.spec.isa import Space, Store
from systolica_hw.spec.limits import spaces
from systolica_hw.spec.registers import Fault

from ..bench import bench_test, chance
from ..surroundings import (
    WithAxiPins,
    WithRescaler,
    answer_reads,
    attach_ram,
    decoded,
    finishes,
    write_bytes,
)
from .configs import CONFIGS
from .reference import MAIN_BYTES, PAGE_BYTES, indices, random_box, rescale, sweep


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_store_engine(simulate, config):
    simulate(WithAxiPins, partial(WithRescaler, StoreEngine, "store"), config)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"accumulator_banks": 1, "scratchpad_stores": False}])
def test_serial_store_engine(simulate, keys):
    serial = CONFIGS["ragged"].replace(serial_rescale=True, rescale_lanes=1, vector_lanes=0, **keys)
    simulate(WithAxiPins, StoreEngine, serial)


class Memories:
    """The engine reads `scratchpad`, `sums` and `channels`, and writes `ram` and `local`."""

    def __init__(self, bench, config, *, stall):
        self._config, cols = config, config.cols
        self.scratchpad = random.randbytes(config.scratchpad.size)
        self.sums = np.frombuffer(random.randbytes(config.accumulator.size), "<i4")
        self.channels = [
            {
                "bias": random.randrange(-(1 << 31), 1 << 31),
                "multiplier": random.getrandbits(31),
                "shift": random.randint(53, 57),
            }
            for _ in range(config.table.rows * cols)
        ]
        self.local = bytearray(config.scratchpad.size)
        self.ram = attach_ram(
            bench, AxiRamWrite, AxiWriteBus, random.randbytes(MAIN_BYTES), stall=stall
        )

        def vector(address):
            return self.scratchpad[address : address + config.bus_bytes]

        def sums(place):
            return self.sums[place.row * cols :][:cols].tobytes()

        def channels(place):
            group = channel_group(config)
            row = self.channels[place.row * cols :][:cols]
            entries = map(CHANNEL.const, row[place.column - place.column % group :][:group])
            return sum(entry.as_bits() << n * CHANNEL.size for n, entry in enumerate(entries))

        def write(beat):
            write_bytes(self.local, beat.address, beat, config.bus_bytes)

        row_latency = read_latency(config.accumulator, config.ram_latency)
        table_latency = read_latency(config.table, config.ram_latency)
        answer_reads(bench, bench.read_scratchpad, scratchpad_latency(config), vector, stall=stall)
        answer_reads(bench, bench.read_accumulator, row_latency, sums, stall=stall)
        answer_reads(bench, bench.read_tables, table_latency, channels, stall=0)
        start_soon(bench.write_scratchpad.serve(write, stall=stall))

    def byte(self, store, i0, chip):
        """What a store makes of one index."""
        if store.space is Space.SCRATCHPAD:
            return self.scratchpad[chip + i0]
        cols = self._config.cols
        column, part = divmod(store.chip_offset + i0 * (4 if store.rescale else 1), 4)
        channel = self.channels[store.table_row * cols + column]
        value = int(self.sums[chip * cols + column]) + channel["bias"] * store.bias
        value = (value + (1 << 31)) % (1 << 32) - (1 << 31)
        if not store.rescale:
            return value >> 8 * part & 0xFF
        low, high = store.clamp
        settings = {"zero_point": store.zero_point, "double_round": store.double_round}
        scale = channel["multiplier"], channel["shift"]
        return rescale(value, *scale, low=low, high=high, **settings) & 0xFF


async def check(bench, config, commands, *, stall, overlap=True):
    """With `overlap` only the end is compared, and without it each command as it finishes."""
    memories = Memories(bench, config, stall=stall)
    main, local = bytearray(memories.ram.read(0, MAIN_BYTES)), memories.local.copy()
    for batch in [commands] if overlap else [[command] for command in commands]:
        start_soon(bench.commands.put(map(decoded, batch), idle=stall))
        async for store in finishes(bench, batch):
            for i0, chip, far in indices(store):
                if far is not None:
                    (local if store.to_scratchpad else main)[far] = memories.byte(store, i0, chip)
        assert memories.ram.read(0, MAIN_BYTES) == main, batch
        assert memories.local == local, batch


def random_store(config):
    space, options = random.choice([Space.ACCUMULATOR, *spaces(config, Store)]), {}
    if space is Space.ACCUMULATOR and config.rescale_group:
        options = {name: chance(0.5) for name in ("bias", "rescale", "double_round")} | {
            "zero_point": random.randint(-20, 20),
            "clamp": (random.randint(-128, -60), random.randint(60, 127)),
            "table_row": random.randrange(8),
        }
    box = random_box(config, space, element_bytes=4 if options.get("rescale") else 1)
    if config.scratchpad_stores and chance(0.25):
        options |= {"to_scratchpad": True, "address": PAGE_BYTES - box["address"]}
    return Store(**box | options)


@bench_test
async def random_boxes_leave_under_stalls(bench, kind, config):
    await check(bench, config, [random_store(config) for _ in range(25)], stall=0.3)


@bench_test
async def every_offset_and_length_has_landed_when_it_finishes(bench, kind, config):
    boxes = sweep(config)
    commands = [
        Store(**box, space=Space.ACCUMULATOR, chip_address=row)
        for row, box in enumerate(random.sample(boxes, min(len(boxes), 42)))
    ]
    await check(bench, config, commands, stall=0, overlap=False)


@bench_test
async def a_store_finishes_only_at_its_write_response(bench, kind, config):
    responses = Memories(bench, config, stall=0).ram.b_channel
    responses.pause = True
    await bench.commands.put([decoded(Store(space=Space.ACCUMULATOR))])
    for _ in range(60):
        await bench.tick()
        assert not bench.status.finished
    responses.pause = False
    await bench.dut.status__finished.rising_edge


@bench_test
async def a_row_beyond_the_memory_is_never_begun(bench, kind, config):
    Memories(bench, config, stall=0)
    last, too_long = config.accumulator.rows - 1, (config.accumulator.row_bytes + 1, 1, 1, 1)
    store = Store(space=Space.ACCUMULATOR, chip_address=last, shape=too_long)
    await bench.commands.put([decoded(store)])
    while not bench.status.quiet:
        assert not (bench.status.finished or bench.m_axi_awvalid or bench.m_axi_wvalid)
        await bench.tick()
    assert bench.status.fault.get() == Fault.BAD_ADDRESS
