import random

import pytest
from cocotbext.axi import AxiRamRead, AxiReadBus

from systolica_hw.rtl.control.fetch import Fetcher
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import COMMAND_BYTES

from ..bench import bench_test
from ..surroundings import WithAxiPins, attach_ram

# The ring lies across a page's end.
BASE = 4096 - 2 * COMMAND_BYTES

CONFIGS = {
    "no_prefetch": Config(bus_bits=128, ring_commands=4, prefetch_depth=0, max_burst_beats=2),
    "one_beat": Config(bus_bits=512, ring_commands=8, prefetch_depth=3),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_fetcher(simulate, config):
    simulate(WithAxiPins, Fetcher, config)


def attach_ring(bench, *, stall):
    bench.ring.base.set(BASE // COMMAND_BYTES)
    return attach_ram(bench, AxiRamRead, AxiReadBus, bytes(8192), stall=stall)


async def consume(bench, config):
    beats = await bench.o.get(COMMAND_BYTES // config.bus_bytes, stall=0.3)
    bench.consumed.set(1)
    await bench.tick()
    bench.consumed.set(0)
    return b"".join(beat.data.to_bytes(config.bus_bytes, "little") for beat in beats)


async def requested_bytes(bench, config, cycles):
    total = 0
    for _ in range(cycles):
        await bench.tick()
        if bench.m_axi_arvalid and bench.m_axi_arready:
            total += (bench.m_axi_arlen.get() + 1) * config.bus_bytes
    return total


@bench_test
async def commands_come_in_order_as_the_ring_wraps(bench, kind, config):
    ram, slots, written = attach_ring(bench, stall=0.3), config.ring_commands, 0
    for count in [1, slots, 3, slots, slots - 1, 2]:
        commands = [random.randbytes(COMMAND_BYTES) for _ in range(count)]
        for command in commands:
            ram.write(BASE + written % slots * COMMAND_BYTES, command)
            written += 1
        bench.ring.doorbell.set(written % (2 * slots))
        for command in commands:
            await bench.tick()
            assert bench.busy
            assert await consume(bench, config) == command
        await bench.tick()
        assert not bench.busy


@bench_test
async def it_asks_only_for_what_it_has_room_for(bench, kind, config):
    attach_ring(bench, stall=0)
    bench.ring.doorbell.set(config.ring_commands)
    assert await requested_bytes(bench, config, 40) == (config.prefetch_depth + 1) * COMMAND_BYTES


@bench_test
async def a_halt_lets_bursts_complete_and_starts_none(bench, kind, config):
    ram = attach_ring(bench, stall=0)
    ram.r_channel.pause = True
    bench.o.ready.set(1)
    bench.ring.doorbell.set(config.ring_commands)
    while not await requested_bytes(bench, config, 1):
        pass
    bench.halt.set(1)
    assert await requested_bytes(bench, config, 20) == 0 and not bench.quiet
    ram.r_channel.pause = False
    assert await requested_bytes(bench, config, 20) == 0 and bench.quiet
