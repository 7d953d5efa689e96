import random

from cocotb import start_soon

from systolica_hw.rtl.axi import DATA_ID, FETCH_ID
from systolica_hw.rtl.read_arbiter import ReadArbiter
from systolica_hw.spec.config import Config

from .bench import bench_test


def test_read_arbiter(simulate):
    simulate(ReadArbiter, Config(bus_bits=32, id_bits=3))


@bench_test
async def fetch_goes_first_and_no_burst_is_lost(bench, config):
    start_soon(bench.load.ar.put({"id": DATA_ID, "addr": n} for n in range(20, 40)))
    start_soon(bench.fetch.ar.put({"id": FETCH_ID, "addr": n} for n in range(20)))
    assert [burst.addr for burst in await bench.bus.ar.get(40, stall=0.4)] == list(range(40))


@bench_test
async def beats_go_back_by_their_id(bench, config):
    ids = random.choices([DATA_ID, FETCH_ID], k=60)
    start_soon(bench.bus.r.put(({"id": id, "data": n} for n, id in enumerate(ids)), idle=0.2))
    clients = {DATA_ID: bench.load.r, FETCH_ID: bench.fetch.r}
    tasks = {id: start_soon(port.get(ids.count(id), stall=0.4)) for id, port in clients.items()}
    for id, task in tasks.items():
        assert [beat.data for beat in await task] == [n for n in range(60) if ids[n] == id]
