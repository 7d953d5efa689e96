# amaranth: UnusedElaboratable=no
import random
from itertools import groupby, pairwise

import cocotb
import pytest

from systolica_fpga.memory.on_chip import BlockRam
from systolica_fpga.memory.sdram import Sdram, SdramChip
from systolica_fpga.memory.spram import Spram
from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ...hw.rtl.bench import bench_test, chance
from .chip import PINS, Chip, chip_library
from .manager import Manager, together

slow = pytest.mark.slow


def configured(burst_beats):
    return Config(
        bus_bits=32, addr_bits=26, ring_commands=16, id_bits=2, max_burst_beats=burst_beats
    )


def sdram(config, clock_hz, library, chip):
    return Sdram(config, clock_hz=clock_hz, chip=chip, sample_early=clock_hz < 40e6)


@pytest.mark.parametrize("burst_beats", [16, pytest.param(1, marks=slow)])
def test_spram(simulate, burst_beats):
    simulate(Spram, configured(burst_beats), testcase=["spram_serves"])


def test_block_ram(simulate):
    simulate(BlockRam, configured(8), kib=4, testcase=["block_ram_serves"])


@pytest.mark.parametrize(
    ("burst_beats", "mhz"),
    [(16, 100), pytest.param(1, 25, marks=slow), pytest.param(64, 133, marks=slow)],
)
def test_sdram(simulate, burst_beats, mhz):
    arguments = configured(burst_beats), mhz * 1e6, chip_library(), SdramChip()
    simulate(sdram, *arguments, testcase=["sdram_serves"])


@slow
@pytest.mark.parametrize("simulator", ["icarus"])
@pytest.mark.parametrize(
    "chip",
    [
        SdramChip(data_bits=8, row_bits=12, column_bits=10),
        SdramChip(data_bits=32, row_bits=12, column_bits=8),
        SdramChip(data_bits=32, bank_bits=1, row_bits=11, column_bits=8, byte_masks=False),
    ],
)
def test_sdram_of_another_shape(simulate, chip):
    simulate(sdram, configured(8), 50e6, chip_library(), chip, testcase=["sdram_serves"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Spram(Config()), "bus_bits = 128 .* must be 32 for the board's SPRAM"),
        (lambda: Spram(Config(bus_bits=32, ring_commands=2048)), "at most 1024"),
        (lambda: Sdram(configured(16), clock_hz=150e6), "150 MHz .* 10 to 133 MHz"),
        (lambda: BlockRam(configured(16), kib=48), "kib = 48 .* a power of two"),
        (
            lambda: BlockRam(Config(bus_bits=32), kib=16),
            "at most 128 to leave room in .* block RAM",
        ),
        (lambda: SdramChip(data_bits=24), "data_bits = 24 .* 8 or 16 or 32"),
        (lambda: SdramChip(row_bits=10), "row_bits = 10"),
    ],
)
def test_what_a_memory_cannot_serve_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_memory_ends_where_addresses_do():
    config = Config(bus_bits=32, addr_bits=20)
    assert (Spram(config).size, Sdram(config, clock_hz=1e8).size) == (128 << 10, 1 << 20)


@bench_test
async def spram_serves(bench, config):
    manager = Manager(bench, 128 << 10)
    await exercise(manager, config)
    reads, writes = await stream(manager, config)
    assert set(reads + writes) <= {1, 3}, "a beat a cycle, and two cycles between bursts"


@bench_test
async def block_ram_serves(bench, config, kib):
    await exercise(Manager(bench, kib << 10), config)


@bench_test
async def sdram_serves(bench, config, clock_hz, library, chip):
    manager = Manager(bench, chip.capacity)
    cocotb.start_soon(solder(bench, Chip(library, clock_hz, chip), early=clock_hz < 40e6))
    await exercise(manager, config)
    for gaps in await stream(manager, config):
        refreshes = sum(gaps) // int(7.7e-6 * clock_hz) + 1
        # The first few only fill the pipeline, while the row opens. A beat may fall within a pause.
        pace = max(chip.burst_cycles, 2)
        pauses = sum(late for late, _ in groupby(gap != pace for gap in gaps[4:]))
        assert pauses <= refreshes, "only a refresh leaves a gap"


async def solder(bench, chip, early):
    """Join the chip to the pins, through the board's flip-flop in each direction.

    Under a slow clock, the chip's answer is there in time for the edge before.
    """
    dut, leaving, dq = bench.dut, {}, 0
    handles = {name: getattr(dut, f"pins__{name}") for name in PINS}
    while True:
        await dut.clk.rising_edge
        before, dq = dq, chip.edge(**leaving)
        dut.pins__dq_i.value = dq if early else before
        assert not chip.violation
        leaving = {name: int(handle.value) for name, handle in handles.items()}


async def exercise(manager, config):
    size, beats = manager.size, config.max_burst_beats
    # The first request meets an SDRAM that is still powering up.
    await manager.host(size - 1, write=True)

    # A block for each address bit, so that none can be lost or mistaken for another.
    bits = range((4 * beats).bit_length() - 1, size.bit_length() - 1)
    blocks = [(address, beats) for address in [0, *(1 << bit for bit in bits)]]
    await manager.write(blocks)
    await manager.read(blocks)

    def parts(blocks, count):
        starts = [(random.choice(blocks)[0], random.randrange(beats)) for _ in range(count)]
        return [(block + 4 * skip, random.randint(1, beats - skip)) for block, skip in starts]

    async def visit(block):
        for _ in range(12):
            await manager.host(block + random.randrange(4 * beats), write=chance(0.5))

    for idle in (0.0, 0.3, 0.7):
        random.shuffle(blocks)
        (visited, _), read, written = blocks[0], blocks[1::2], blocks[2::2]
        await together(
            manager.read(parts(read, 30), idle=idle),
            manager.write(parts(written, 30), idle=idle, partial=True),
            visit(visited),
        )

    # Whatever one direction holds back, the other finishes.
    await manager.read(read, before_data=manager.write(written))
    await manager.write(written, before_data=manager.read(read))
    await manager.write(written, before_b=manager.read(read))

    beyond = [(size + address, length) for address, length in blocks[:2]]
    await manager.write(beyond)
    await manager.read(beyond + blocks)
    await manager.host(size - 1, write=False)


async def stream(manager, config):
    """The cycles between the beats of consecutive bursts over one KiB, read and written."""
    bus, beats = manager.bus, config.max_burst_beats
    bursts = [(address, beats) for address in range(0, 1024, 4 * beats)]
    await manager.write(bursts)
    await manager.read(bursts)
    return [[b - a for a, b in pairwise(each.cycles[-256:])] for each in (bus.r, bus.w)]
