import random

import pytest

from systolica_hw.rtl.memory.banked import read_latency
from systolica_hw.rtl.memory.tables import Tables
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import TABLES, Load, Space
from systolica_hw.spec.limits import spaces

from ..bench import bench_test
from ..surroundings import write_bytes

CONFIGS = {
    "all": Config(cols=3, rescale_channels=128, ram_latency=2),
    "only_zero_points": Config(cols=2, rescale_channels=128, rescale_lanes=0),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_tables(simulate, config):
    simulate(Tables, config)


@bench_test
async def a_read_gives_the_bits_that_count_of_each_column(bench, config):
    size, rows = config.table.row_bytes, [0, 1, 17, config.table.rows - 1]
    tables = {space: bytearray(config.table.size) for space in spaces(config, Load)}
    places = [(space, row) for space in TABLES if space in tables for row in rows]
    writes = [(*place, -1) for place in places]
    writes += [(*random.choice(places), random.getrandbits(size)) for _ in range(40)]
    for space, row, strobe in writes:
        write = {"space": space, "row": row, "strobe": strobe, "data": random.randbytes(size)}
        await bench.write.put([write])
        write_bytes(tables[space], row * size, bench.write.payload.get(), size)
    assert bench.write.gapless()

    def entries(port_spaces, row):
        """The row as text, from bit 0 up."""
        text = ""
        for at in range(row * size, (row + 1) * size, 4):
            for space in port_spaces:
                word = int.from_bytes(tables[space][at : at + 4], "little")
                text += f"{word:032b}"[::-1][: TABLES[space]]
        return text

    ports = [(bench.read_zero, [Space.B_ZERO])]
    if config.rescale_group:
        ports.append((bench.read, [Space.BIAS, Space.MULTIPLIER, Space.SHIFT]))
    for port, port_spaces in ports:
        for row in rows:
            await port.request.put([row])
            await bench.tick(read_latency(config.table, config.ram_latency))
            assert port.data.bits() == entries(port_spaces, row)
