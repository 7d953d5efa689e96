"""A cocotb testbench for `soc.v`, which drives the accelerator in it through `Device`."""

from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge
from cocotb.triggers import ClockCycles

import systolica as sy
from systolica_sim.cocotb.link import CocotbLink

CONFIG = sy.load_config("icebreaker")
MEMORY = sy.MemoryModel(latency=12, stall=0.2)


async def boot(soc: Any) -> CocotbLink:
    """Start the clock, reset the system, and stand in for its processor and its memory."""
    soc.sys_rst_n.value = 0
    Clock(soc.sys_clk, 10, "ns").start(start_high=False)
    # The bus models sample from their first edge, so they join once reset has cleared every X.
    await ClockCycles(soc.sys_clk, 5)
    link = CocotbLink(
        soc,
        CONFIG,
        MEMORY,
        clock=soc.sys_clk,
        reset=soc.npu_rst,
        irq=soc.npu_irq,
        memory_prefix="ddr",
        register_prefix="cpu",
    )
    await ClockCycles(soc.sys_clk, 2)
    soc.sys_rst_n.value = 1
    await soc.npu_rst.falling_edge
    return link


def multiply(link: CocotbLink) -> sy.Run:
    """Ordinary blocking host code. Simulated time passes whenever it waits for the device."""
    random = np.random.default_rng(0)
    a, b = random.integers(-128, 128, (9, 14)), random.integers(-128, 128, (14, 6))
    with sy.Device(CONFIG, backend=link, memory=MEMORY) as dev:
        np.testing.assert_array_equal(dev.matmul(a, b), a @ b)
        return dev.last_run


@cocotb.test()
async def a_product_is_exact_and_the_system_sees_its_traffic(soc: Any) -> None:
    link = await boot(soc)
    run = await bridge(multiply)(link)
    assert int(soc.ddr_beats.value) * CONFIG.bus_bytes == run.bytes_read + run.bytes_written
