import random

import pytest
from cocotb import start_soon

from systolica_hw.rtl.control.registers import Registers
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.isa import COMMAND_BYTES, ISA_VERSION
from systolica_hw.spec.registers import (
    FAULT_ENGINE_SHIFT,
    MAGIC,
    Control,
    Fault,
    Interrupt,
    Register,
    Status,
    counters,
    features,
    finished_register,
)

from ..bench import bench_test

CONFIGS = {"icebreaker": PRESETS["icebreaker"], "wide": Config(addr_bits=40)}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_registers(simulate, config):
    simulate(Registers, config)


async def read(bench, offset):
    await bench.bus.ar.put([{"addr": offset}], idle=0.3)
    (reply,) = await bench.bus.r.get(1, stall=0.5)
    assert reply.resp == 0
    return reply.data


async def write(bench, offset, value):
    """The address and the data come in either order."""
    start_soon(bench.bus.aw.put([{"addr": offset}], idle=0.5))
    start_soon(bench.bus.w.put([{"data": value, "strb": 0xF}], idle=0.5))
    (reply,) = await bench.bus.b.get(1, stall=0.5)
    assert reply.resp == 0


async def pulse(bench, port):
    port.set(1)
    await bench.tick()
    port.set(0)
    await bench.tick(3)


@bench_test
async def every_offset_reads_what_the_map_says(bench, config):
    expected = {
        Register.MAGIC: MAGIC,
        Register.ISA_VERSION: ISA_VERSION,
        Register.CONFIG_ID: config.id,
        Register.FEATURES: features(config),
        Register.IRQ_ENABLE: sum(Interrupt),
        Register.ACTIVITY: 0x9021,
        Register.FAULT: Fault.DECERR | 4 << FAULT_ENGINE_SHIFT,
        Register.STATUS: Status.STOPPING,
    }
    bench.progress[0].activity.set([1, 2, 0, 9])
    bench.progress[0].fault.set({"code": Fault.DECERR, "engine": 4})
    for engine in config.engines:
        expected[finished_register(engine)] = count = random.randrange(2 * config.ring_commands)
        bench.progress[0].finished[engine].set(count)
    for counter, port in zip(counters(config), bench.counters, strict=True):
        port.set(count := random.getrandbits(config.counter_bits))
        expected[counter + 4], expected[counter] = divmod(count, 1 << 32)
    for offset in [*range(0, 0x100, 4), 0x100, 0x200, 0x400, 0x800]:
        assert await read(bench, offset) == expected.get(offset, 0), hex(offset)


@bench_test
async def the_ring_keeps_only_the_bits_that_exist(bench, config):
    given = random.getrandbits(64)
    base = given % (1 << config.addr_bits) // COMMAND_BYTES * COMMAND_BYTES
    await write(bench, Register.RING_BASE, given)
    await write(bench, Register.RING_BASE_HIGH, given >> 32)
    await write(bench, Register.DOORBELL, 2 * config.ring_commands + 5)
    await write(bench, 0x800 + Register.DOORBELL, 6)
    high, low = await read(bench, Register.RING_BASE_HIGH), await read(bench, Register.RING_BASE)
    assert high << 32 | low == base == bench.rings[0].base.get() * COMMAND_BYTES
    assert await read(bench, Register.DOORBELL) == bench.rings[0].doorbell.get() == 5


@bench_test
async def an_interrupt_stays_until_it_is_cleared_and_can_be_masked(bench, config):
    await pulse(bench, bench.progress[0].notify)
    await pulse(bench, bench.progress[0].busy)
    assert await read(bench, Register.IRQ_STATUS) == Interrupt.NOTIFY | Interrupt.IDLE
    for register, value, irq in [
        (Register.IRQ_STATUS, Interrupt.NOTIFY, True),
        (Register.IRQ_ENABLE, Interrupt.NOTIFY, False),
        (Register.IRQ_ENABLE, Interrupt.IDLE, True),
        (Register.IRQ_STATUS, Interrupt.IDLE, False),
    ]:
        await write(bench, register, value)
        await bench.tick()
        assert bool(bench.irq) == irq


@bench_test
async def a_fault_is_raised_once_the_bus_is_quiet(bench, config):
    bench.progress[0].fault.set({"code": Fault.SLVERR})
    assert await read(bench, Register.STATUS) == Status.STOPPING and not bench.irq
    bench.progress[0].quiet.set(1)
    await bench.tick(3)
    assert await read(bench, Register.STATUS) == Status.FAULTED and bench.irq
    assert await read(bench, Register.IRQ_STATUS) == Interrupt.FAULT


@bench_test
async def a_soft_reset_waits_for_the_bus_and_lasts_one_cycle(bench, config):
    await write(bench, Register.DOORBELL, 3)
    await pulse(bench, bench.progress[0].notify)
    await write(bench, Register.CONTROL, Control.RESET)
    assert await read(bench, Register.STATUS) == Status.STOPPING
    assert bench.progress[0].stop and bench.rings[0].doorbell.get() == 3
    bench.progress[0].quiet.set(1)
    resets = 0
    for _ in range(6):
        await bench.tick()
        resets += bench.reset.get()
    assert resets == 1 and not (bench.progress[0].stop or bench.rings[0].doorbell or bench.irq)
    assert await read(bench, Register.IRQ_STATUS) == 0
