"""What there is to say of a board, and the top level that every board has."""

import gc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from types import NoneType
from typing import Any

from amaranth import ClockDomain, ClockSignal, Elaboratable, Module
from amaranth.build import Platform
from amaranth.build.res import ResourceError
from amaranth.hdl import UnusedElaboratable
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from .bridge.protocol import bit_cycles, choose_baud
from .floorplan import Region
from .memory.base import MainMemory
from .resources import Resources
from .system import System
from .vendor import PllFamily, family_of

__all__ = ["Board", "Programmer", "Top"]


@dataclass(frozen=True)
class Programmer:
    """The usual program that loads a bitstream into a board."""

    command: tuple[str, ...]
    """The bitstream's path follows it."""
    package: str
    """Where the program comes from."""

    def __post_init__(self) -> None:
        if not (_WORDS(self.command) and self.command):
            raise InputError(f"a programmer's command must be a tuple of words: {self.command!r}")


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda given: isinstance(given, kinds)


def _each(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda given: isinstance(given, tuple | list) and all(map(holds, given))


_WORDS = _each(_is(str))
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(["name", "uart"], ("a str", _is(str))),
    **dict.fromkeys(["platform", "memory"], ("a class or a function", callable)),
    **dict.fromkeys(["clock_mhz", "slowest_mhz"], ("a number", _is(Real))),
    **dict.fromkeys(["yosys_options", "nextpnr_options"], ("a tuple of words", _WORDS)),
    "capacity": ("a Resources", _is(Resources)),
    "config": ("a Config", _is(Config)),
    "floorplan": ("Regions, or a function", lambda x: callable(x) or _each(_is(Region))(x)),
    "programmer": ("a Programmer or None", _is(Programmer, NoneType)),
    "held_high": ("pairs of a resource and a pin", _each(lambda x: _WORDS(x) and len(x) == 2)),
    "led": ("a str or None", _is(str, NoneType)),
    "baud": ("an int or None", _is(int, NoneType)),
}
"""What each field of a `Board` must be, in words and as a test. A user's file sets them."""


@dataclass(frozen=True, kw_only=True)
class Board:
    """A board with an oscillator, a UART and something to serve as main memory."""

    name: str
    platform: Callable[[], Any]
    """Its class in amaranth-boards, or one of your own."""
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
    floorplan: Sequence[Region] | Callable[[Config], Sequence[Region]] = ()
    """Sites for DSP and RAM blocks, which may depend on the configuration."""
    memory: Callable[[Module, Any, Config, float], MainMemory]
    """Given the top module, the platform, the configuration and the clock in Hz, this returns
    the main memory with its pins connected."""
    programmer: Programmer | None = None
    held_high: tuple[tuple[str, str], ...] = ()
    """Pins, by resource and name, that other chips on the board need at 1."""
    uart: str = "uart"
    """The resource that has the pins `rx` and `tx`."""
    led: str | None = "led"
    """The resource that shows when the accelerator is busy, if any."""
    baud: int | None = None
    """By default, the fastest that suits the clock and that the host looks for."""

    def __post_init__(self) -> None:
        for field, (what, holds) in _FIELDS.items():
            if not holds(given := getattr(self, field)):
                raise InputError(f"a board's {field} must be {what}, not {given!r}")

    @property
    def target(self) -> str:
        """The name of its FPGA's family."""
        return self.family.name

    def clock_hz(self, wanted_mhz: float | None = None) -> float:
        """The fastest clock that its PLL makes, up to the one wanted."""
        wanted_hz = 1e6 * (self.clock_mhz if wanted_mhz is None else wanted_mhz)
        return self.family.pll_frequency(self.platform().default_clk_frequency, wanted_hz)

    def regions(self, config: Config) -> Sequence[Region]:
        """Its floorplan for a configuration."""
        return self.floorplan(config) if callable(self.floorplan) else self.floorplan

    def baud_at(self, clock_hz: float) -> int:
        """The rate of its serial port."""
        if self.baud is None:
            return choose_baud(clock_hz)
        bit_cycles(clock_hz, self.baud)
        return self.baud

    def check(self) -> None:
        """Raise unless its platform is of its family, and has the resources that it names."""
        if not isinstance(platform := self.platform(), Platform):
            raise InputError(f"the platform of {self.name} is no amaranth.build.Platform")
        if (family := family_of(platform)) is not self.family:
            raise InputError(f"{self.name} has an {family.name}: set family={family.__name__}")
        if not isinstance(platform.default_clk, str):
            raise InputError(f"the platform of {self.name} needs a default_clk, for the PLL")
        wanted = [
            (platform.default_clk, None, "correct the platform's default_clk"),
            *((self.uart, pin, "name the serial port in the board's uart") for pin in ("rx", "tx")),
            *([(self.led, None, "name another in the board's led, or None")] if self.led else []),
            *((name, pin, "correct the board's held_high") for name, pin in self.held_high),
        ]
        for name, pin, remedy in wanted:
            if (resource := platform.resources.get((name, 0))) is None:
                known = ", ".join(sorted({each for each, _ in platform.resources}))
                raise InputError(
                    f"{self.name} has no resource {name!r}: add it to the platform, or {remedy}. "
                    f"It has {known}"
                )
            if pin and pin not in [getattr(each, "name", None) for each in resource.ios]:
                raise InputError(f"the resource {name!r} of {self.name} has no {pin!r}: {remedy}")
        if platform.resources[platform.default_clk, 0].clock is None:
            raise InputError(f"the resource {platform.default_clk!r} of {self.name} needs a Clock")

    def memory_bytes(self, config: Config, clock_hz: float) -> int:
        """The size of its main memory, which must suit a configuration."""
        with warnings.catch_warnings(action="ignore", category=UnusedElaboratable):
            size = self.add_memory(Module(), self.platform(), config, clock_hz).size
            gc.collect()
        return size

    def add_memory(self, m: Module, platform: Any, config: Config, clock_hz: float) -> MainMemory:
        """What `memory` returns, checked."""
        if not isinstance(memory := self.memory(m, platform, config, clock_hz), MainMemory):
            raise InputError(
                f"the memory of {self.name} is {memory!r}: it must be a BlockRam, an Spram or an "
                "Sdram"
            )
        return memory


class Top(Elaboratable):
    """The PLL, and the system on a board's pins."""

    def __init__(self, board: Board, config: Config, clock_hz: float) -> None:
        self._board, self._config, self._clock_hz = board, config, clock_hz

    def elaborate(self, platform: Any) -> Module:
        try:
            return self._connect(platform)
        except ResourceError as error:
            raise InputError(
                f"{self._board.name}: {error}. Correct the platform, or the resources that the "
                "board names: led may be None"
            ) from None

    def _connect(self, platform: Any) -> Module:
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

        memory = board.add_memory(m, platform, config, clock_hz)
        m.submodules.system = system = System(config, memory, clock_hz=clock_hz, baud=board.baud)

        uart = platform.request(board.uart, dir="-")
        m.submodules.rx = rx = io.Buffer(io.Direction.Input, uart.rx)
        m.submodules.tx = tx = io.Buffer(io.Direction.Output, uart.tx)
        m.d.comb += [system.rx.eq(rx.i), tx.o.eq(system.tx)]
        if board.led:
            m.submodules.led = led = io.Buffer(
                io.Direction.Output, platform.request(board.led, dir="-")
            )
            m.d.comb += led.o.eq(system.busy)

        groups = {name: platform.request(name, dir="-") for name in dict(board.held_high)}
        for resource, name in board.held_high:
            port = getattr(groups[resource], name)
            m.submodules[f"{resource}_{name}"] = pin = io.Buffer(io.Direction.Output, port)
            m.d.comb += pin.o.eq(1)
        return m
