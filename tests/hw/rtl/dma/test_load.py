import random

import pytest
from cocotb import start_soon
from cocotbext.axi import AxiRamRead, AxiReadBus

from systolica_hw.rtl.dma.load import LoadEngine
from systolica_hw.spec.isa import Load, Space
from systolica_hw.spec.limits import geometry, spaces
from systolica_hw.spec.registers import Fault

from ..bench import bench_test
from ..surroundings import WithAxiPins, attach_ram, decoded, finishes, write_bytes
from .configs import CONFIGS
from .reference import MAIN_BYTES, indices, random_box, sweep


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_load_engine(simulate, config):
    simulate(WithAxiPins, LoadEngine, config)


class Memories:
    """Main memory, and the on-chip memories that the engine writes."""

    def __init__(self, bench, config, *, stall):
        self._config = config
        self.main = random.randbytes(MAIN_BYTES)
        self.chip = {
            space: bytearray(random.randbytes(geometry(config, space).size))
            for space in spaces(config, Load)
        }
        attach_ram(bench, AxiRamRead, AxiReadBus, self.main, stall=stall)
        start_soon(bench.scratchpad.serve(self._write_scratchpad, stall=stall))
        start_soon(bench.accumulator.serve(self._write_row, stall=stall))
        start_soon(bench.tables.serve(self._write_row, stall=stall))

    def _write_scratchpad(self, write):
        write_bytes(self.chip[Space.SCRATCHPAD], write.address, write, self._config.bus_bytes)

    def _write_row(self, write):
        memory, size = (
            getattr(write, "space", Space.ACCUMULATOR),
            self._config.accumulator.row_bytes,
        )
        write_bytes(self.chip[memory], write.row * size, write, size)


async def check(bench, config, commands, *, stall):
    memories = Memories(bench, config, stall=stall)
    expected = {space: memory.copy() for space, memory in memories.chip.items()}
    start_soon(bench.commands.put(map(decoded, commands), idle=stall))
    async for load in finishes(bench, commands):
        unit = 1 if load.space is Space.SCRATCHPAD else config.accumulator.row_bytes
        for i0, chip, far in indices(load):
            value = load.fill if far is None else memories.main[far]
            expected[load.space][chip * unit + load.chip_offset + i0] = value
    assert memories.chip == expected


@bench_test
async def random_boxes_land_under_stalls(bench, kind, config):
    commands = [
        Load(**random_box(config, space), fill=random.getrandbits(8) * config.dma_padding)
        for space in random.choices(spaces(config, Load), k=25)
    ]
    await check(bench, config, commands, stall=0.3)


@bench_test
async def every_offset_and_length_lands_alone(bench, kind, config):
    boxes = sweep(config)
    pitch = 3 * config.bus_bytes + config.alignment
    places = range(0, config.scratchpad.size - pitch, pitch)
    boxes = random.sample(boxes, min(len(boxes), len(places)))
    commands = [Load(**box, chip_address=at) for box, at in zip(boxes, places, strict=False)]
    await check(bench, config, commands, stall=0)


@bench_test
async def a_row_beyond_the_memory_is_never_begun(bench, kind, config):
    Memories(bench, config, stall=0)
    size = config.scratchpad.size
    await bench.commands.put([decoded(Load(chip_address=size - 4, shape=(5, 1, 1, 1)))])
    while not bench.status.quiet:
        assert not bench.status.finished and not bench.m_axi_arvalid
        await bench.tick()
    assert bench.status.fault.get() == Fault.BAD_ADDRESS
    assert not bench.scratchpad.cycles
