from functools import partial

import pytest

from systolica_hw.rtl.memory.scratchpad import Scratchpad, scratchpad_latency
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS

from ..bench import bench_test
from .clients import Access, fight

CONFIGS = {
    "aligned": PRESETS["icebreaker"],
    "wider_than_the_bus": Config(rows=3, cols=5, bus_bits=32, scratchpad_kib=3, ram_latency=2),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_scratchpad(simulate, config):
    readers = {"a": config.rows, "b": config.cols, "store": config.bus_bytes}
    simulate(Scratchpad, config, readers=readers, writers=["load", "store"])


@bench_test
async def vectors_move_at_any_address(bench, config, readers, writers):
    def read(size, address):
        return Access(address, address, list(range(address, address + size)))

    def write(address):
        beat = config.bus_bytes
        places = sorted(range(address, address + beat), key=lambda place: place % beat)
        return Access(address, {"address": address}, places)

    await fight(
        bench,
        config.scratchpad,
        latency=scratchpad_latency(config),
        step=config.alignment,
        readers={name: partial(read, size) for name, size in readers.items()},
        writers=dict.fromkeys(writers, write),
    )
