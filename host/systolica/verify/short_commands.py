"""Short commands for cases that announce their own, and how long those may take."""

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command, Engine, Load, Space, Store
from systolica_hw.spec.registers import core_offset, finished_register

from .bench import Bench, expect
from .commands import transfer

__all__ = [
    "SETTLE_CYCLES",
    "array_cycles",
    "await_count",
    "command_cycles",
    "short_load",
    "short_store",
]

SETTLE_CYCLES = 100
"""For a short command to be fetched or to finish, besides its way through the array."""


def short_load(bench: Bench) -> Command:
    """Of one byte."""
    return transfer(bench.config, Load, Space.SCRATCHPAD, 0, bench.source(1), 1)


def short_store(bench: Bench, address: int, waits: tuple[int | None, ...] = Store.waits) -> Command:
    """Of one sum."""
    return transfer(bench.config, Store, Space.ACCUMULATOR, 0, address, 4, waits=waits)


def array_cycles(config: Config) -> int:
    """At most so many pass while a product crosses the array."""
    return (config.rows + config.cols) * (config.adder_latency + config.multiplier_latency)


def command_cycles(config: Config) -> int:
    """At most so many pass from a short command's doorbell to its finish."""
    return 4 * SETTLE_CYCLES + array_cycles(config)


def await_count(bench: Bench, engine: Engine, count: int, core: int = 0, commands: int = 1) -> None:
    """Wait for as long as so many short `commands` may take, until a finished count is reached."""
    offset = core_offset(core) + finished_register(engine)
    deadline = bench.rig.cycle + commands * command_cycles(bench.config)
    while (found := bench.rig.read_register(offset)) != count:
        if bench.rig.cycle > deadline:
            expect(finished_register(engine).name, found, count)
