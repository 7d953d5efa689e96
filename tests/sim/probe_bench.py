"""cocotb tests of `bus_probe.v`, which `test_runner.py` runs."""

import os

import cocotb
from cocotb.clock import Clock
from cocotb.task import bridge
from cocotb.triggers import ClockCycles

from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.memory_model import MemoryModel
from systolica_sim.cocotb.link import CocotbLink

CONFIG = PRESETS["icebreaker"]


def write_two_bursts(link):
    """A blocking driver, as a user would write one."""
    for number, value in [*enumerate([64, 2, 0, 2, 0xF, 0, 0, 0], start=1), (0, 1)]:
        link.write_register(4 * number, value)
    assert link.read_register(4) == 64
    assert link.wait(1000)
    return link.read_memory(64, 16)[::4]


@cocotb.test()
async def started_by_the_link(dut):
    link = await CocotbLink.start(dut, CONFIG, MemoryModel())
    assert await bridge(write_two_bursts)(link) == bytes(range(4))


@cocotb.test()
async def with_its_own_clock_and_reset(dut):
    link = CocotbLink(dut, CONFIG, MemoryModel(stall=0.3), clock=dut.clk, reset=dut.rst)
    dut.rst.value = 1
    Clock(dut.clk, 4, "ns").start(start_high=False)
    await ClockCycles(dut.clk, 3)
    dut.rst.value = 0
    assert await bridge(write_two_bursts)(link) == bytes(range(4))


@cocotb.test()
async def fails(dut):
    raise AssertionError(os.environ["COMPLAINT"])
