import random

import pytest
from cocotb import start_soon

from systolica_hw.rtl.parts.streams import Queue

from ..bench import bench_test


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_queue(simulate, depth):
    simulate(Queue, 12, depth=depth)


@bench_test
async def order_survives_any_backpressure(bench, width, depth):
    for idle, stall in [(0.5, 0.5), (0.0, 0.7), (0.7, 0.0)]:
        payloads = [random.getrandbits(width) for _ in range(50)]
        start_soon(bench.i.put(payloads, idle=idle))
        assert await bench.o.get(len(payloads), stall=stall) == payloads


@bench_test
async def one_passes_every_cycle_at_the_stated_latency(bench, width, depth):
    start_soon(bench.i.put(range(20)))
    await bench.o.get(20)
    assert bench.o.gapless()
    assert bench.o.cycles[0] - bench.i.cycles[0] == (1 if depth <= 2 else 2)


@bench_test
async def it_holds_exactly_its_depth(bench, width, depth):
    start_soon(bench.i.put(range(20)))
    await bench.tick(20)
    assert len(bench.i.cycles) == depth
