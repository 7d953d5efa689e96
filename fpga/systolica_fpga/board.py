"""What there is to say of a board, and the top level that every board has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth import ClockDomain, ClockSignal, Elaboratable, Module
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer

from systolica_hw.spec.config import Config

from .floorplan import Region
from .memory.base import MainMemory
from .resources import Resources
from .system import System
from .vendor import PllFamily

__all__ = ["Board", "Programmer", "Top"]


@dataclass(frozen=True)
class Programmer:
    """The usual program that loads a bitstream into a board."""

    command: tuple[str, ...]
    """The bitstream's path follows it."""
    package: str
    """Where the program comes from."""


@dataclass(frozen=True, kw_only=True)
class Board:
    """A board with an oscillator, a UART, an LED and something to serve as main memory."""

    name: str
    platform: Callable[[], Any]
    """Its class in amaranth-boards."""
    family: type[PllFamily]
    capacity: Resources
    slowest_mhz: float = 0
    """Below this clock, the main memory's pins are sampled at the wrong time."""
    config: Config
    """What is built unless the user says otherwise, as are the four fields below."""
    clock_mhz: float
    seed: int = 1
    yosys_options: tuple[str, ...] = ()
    nextpnr_options: tuple[str, ...] = ()
    floorplan: tuple[Region, ...] = ()
    memory: Callable[[Module, Any, Config, float], MainMemory]
    """Given the top module, the platform, the configuration and the clock in Hz, this returns
    the main memory with its pins connected."""
    programmer: Programmer
    held_high: tuple[tuple[str, str], ...] = ()
    """Pins, by resource and name, that other chips on the board need at 1."""

    @property
    def target(self) -> str:
        """The name of its FPGA's family."""
        return self.family.name

    def clock_hz(self, wanted_mhz: float | None = None) -> float:
        """The fastest clock that its PLL makes, up to the one wanted."""
        wanted_hz = 1e6 * (self.clock_mhz if wanted_mhz is None else wanted_mhz)
        return self.family.pll_frequency(self.platform().default_clk_frequency, wanted_hz)


class Top(Elaboratable):
    """The PLL, and the system on a board's pins. The first LED shows that it is busy."""

    def __init__(self, board: Board, config: Config, clock_hz: float) -> None:
        self._board, self._config, self._clock_hz = board, config, clock_hz

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        board, config, clock_hz = self._board, self._config, self._clock_hz

        oscillator = platform.request(platform.default_clk, dir="-")
        clock, locked = board.family.add_pll(
            m, oscillator, platform.default_clk_frequency, clock_hz
        )
        m.domains.sync = ClockDomain()
        m.d.comb += ClockSignal().eq(clock)
        if locked is not None:
            m.submodules.reset = ResetSynchronizer(~locked)

        memory = board.memory(m, platform, config, clock_hz)
        m.submodules.system = system = System(config, memory, clock_hz=clock_hz)

        uart = platform.request("uart", dir="-")
        m.submodules.rx = rx = io.Buffer(io.Direction.Input, uart.rx)
        m.submodules.tx = tx = io.Buffer(io.Direction.Output, uart.tx)
        m.submodules.led = led = io.Buffer(io.Direction.Output, platform.request("led", dir="-"))
        m.d.comb += [system.rx.eq(rx.i), tx.o.eq(system.tx), led.o.eq(system.busy)]

        for resource, name in board.held_high:
            port = getattr(platform.request(resource, dir="-"), name)
            m.submodules[f"{resource}_{name}"] = pin = io.Buffer(io.Direction.Output, port)
            m.d.comb += pin.o.eq(1)
        return m
