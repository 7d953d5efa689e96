import pytest

from systolica_hw.rtl.memory.banked import BankedMemory, read_latency
from systolica_hw.spec.geometry import Geometry

from ..bench import bench_test
from .clients import Access, fight

CLIENTS = {"readers": ["x", "y", "z"], "writers": ["x", "y"]}
MEMORIES = {
    "one_bank": (Geometry(5, 12), {"lane_bytes": 4, "ram_latency": 1}),
    "short_last_bank": (Geometry(11, 8, 4), {"lane_bytes": 2, "ram_latency": 3, "straddle": True}),
}


@pytest.mark.parametrize(("geometry", "options"), MEMORIES.values(), ids=MEMORIES)
def test_banked_memory(simulate, geometry, options):
    simulate(BankedMemory, geometry, **options, **CLIENTS)


@bench_test
async def a_conflict_costs_only_time(
    bench, geometry, lane_bytes, ram_latency, readers, writers, straddle=False
):
    size = geometry.row_bytes

    def access(address):
        places = sorted(range(address, address + size), key=lambda place: place % size)
        return Access(
            address, {"row": address // size, "lane": address % size // lane_bytes}, places
        )

    await fight(
        bench,
        geometry,
        latency=read_latency(geometry, ram_latency),
        step=lane_bytes if straddle else size,
        readers=dict.fromkeys(readers, access),
        writers=dict.fromkeys(writers, access),
    )
