import random
from itertools import groupby, pairwise

import pytest
from cocotb import start_soon

from systolica_hw.rtl.dma.legaliser import Legaliser
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Load

from ..bench import bench_test

CONFIGS = {
    "narrow": Config(bus_bits=32, max_burst_beats=4, max_bursts=3),
    "retimed": Config(bus_bits=32, max_burst_beats=4, max_bursts=2, retiming=2),
    "longer_than_a_page": Config(bus_bits=512, max_burst_beats=256, max_bursts=2),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_legaliser(simulate, config):
    simulate(Legaliser, config, Load)


def reference(config, address, size):
    """Each burst's address and number of beats."""
    beats = range(address - address % config.bus_bytes, address + size, config.bus_bytes)
    bursts = (list(burst) for _, burst in groupby(beats, lambda at: at // config.burst_bytes))
    return [(burst[0], len(burst)) for burst in bursts]


async def check(bench, config, *, idle, stall):
    """Extents that start near a page's end, and are about a beat or some bursts long."""
    units = [config.bus_bytes, config.burst_bytes, 3 * config.burst_bytes]
    extents = [
        (0x8000 - random.randint(0, random.choice(units)), random.choice(units) + slack)
        for slack in [-3, -1, 0, 1] * 25
    ]
    expected = [burst for extent in extents for burst in reference(config, *extent)]

    async def complete_at_once():
        while True:
            await bench.tick()
            bench.completed.set(bench.o.fired())

    start_soon(complete_at_once())
    start_soon(bench.i.put(({"address": at, "span": size - 1} for at, size in extents), idle=idle))
    bursts = await bench.o.get(len(expected), stall=stall)
    assert [(burst.addr, burst.len + 1) for burst in bursts] == expected


@bench_test
async def bursts_cover_each_extent(bench, config, kind):
    await check(bench, config, idle=0.3, stall=0.4)


@bench_test
async def bursts_leave_without_a_pause(bench, config, kind):
    await check(bench, config, idle=0, stall=0)
    assert {b - a for a, b in pairwise(bench.o.cycles)} == {1 + config.settle_cycles}


@bench_test
async def it_pauses_at_max_bursts(bench, config, kind):
    start_soon(bench.i.put([{"address": 0, "span": 0}] * 10))
    start_soon(bench.o.get(10))
    for allowed in (config.max_bursts, config.max_bursts + 1):
        await bench.tick(10)
        assert len(bench.o.cycles) == allowed
        bench.completed.set(1)
        await bench.tick()
        bench.completed.set(0)
