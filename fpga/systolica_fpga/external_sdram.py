"""An SDRAM on a board's pins."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from amaranth import Module
from amaranth.lib import io

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from .memory.sdram import Sdram, SdramChip
from .vendor import family_of

__all__ = ["ExternalSdram"]

_OPTIONAL = {"cke": "clk_en", "cs": "cs"}
"""Pins that a board may tie off, each with its name in amaranth-boards."""

_VALID_NS, _HELD_NS = 11.2, 6.1
"""A word can be sampled from so long after the edge that sends it, until so long after the next.

The way out and back through an ECP5's pins takes 4.0 to 4.8 ns, and its flip-flop needs 0.4 before
the edge and after it. The chip takes up to 6 ns to drive a word, and holds it for 2.5.
"""


@dataclass(frozen=True, kw_only=True)
class ExternalSdram:
    """A `Board`'s `memory`: a `chip` on an `SDRAMResource` of its platform."""

    chip: SdramChip = field(default_factory=SdramChip)
    resource: str = "sdram"
    clock_delay_ns: float = 0
    """Of the chip's clock, and so of the data that it sends. Only an ECP5 has a delay line."""

    def __post_init__(self) -> None:
        delay: object = self.clock_delay_ns
        if not isinstance(delay, Real):
            raise InputError(f"the delay of an SDRAM's clock must be a number of ns, not {delay!r}")

    def __call__(self, m: Module, platform: Any, config: Config, clock_hz: float) -> Sdram:
        if (self.resource, 0) not in platform.resources:
            raise InputError(
                f"the platform has no resource {self.resource!r}: add an SDRAMResource to it, or "
                "make a BlockRam the board's memory"
            )
        given, widths = platform.request(self.resource, dir="-"), self.chip.pins.members
        ports: dict[str, Any] = {
            name: getattr(given, name, None) for name in ("ras", "cas", "we", "ba", "a")
        }
        ports |= {
            pin: getattr(given, name) for pin, name in _OPTIONAL.items() if hasattr(given, name)
        }
        if self.chip.byte_masks or hasattr(given, "dqm"):
            ports["dqm"] = getattr(given, "dqm", None)
        self._check("clk", getattr(given, "clk", None), 1)
        self._check("dq", getattr(given, "dq", None), self.chip.data_bits)
        for name, port in ports.items():
            self._check(name, port, int(widths[name].shape))

        # The chip's clock is inverted. Its edge then falls midway between changes of our outputs,
        # and after the round trip and the access time, ours falls within the word that it drives.
        family_of(platform).add_clock_output(m, given.clk, self.clock_delay_ns)
        early = self._margin(clock_hz, 0.5) > self._margin(clock_hz, 1.5)
        sdram = Sdram(config, clock_hz=clock_hz, chip=self.chip, sample_early=early)
        pins = sdram.pins
        for name, port in ports.items():
            m.submodules[f"sdram_{name}"] = output = io.FFBuffer(io.Direction.Output, port)
            m.d.comb += output.o.eq(getattr(pins, name))
        m.submodules.sdram_dq = dq = io.FFBuffer(io.Direction.Bidir, given.dq)
        m.d.comb += [dq.o.eq(pins.dq_o), dq.oe.eq(pins.dq_oe), pins.dq_i.eq(dq.i)]
        return sdram

    def read_margin_ns(self, clock_hz: float) -> float:
        """By how much read data could come later or earlier, as calculated for an ECP5."""
        return max(self._margin(clock_hz, 0.5), self._margin(clock_hz, 1.5))

    def _margin(self, clock_hz: float, cycles: float) -> float:
        """That of sampling a word so many cycles after the chip's edge that sends it."""
        period = 1e9 / clock_hz
        sampled = cycles * period - self.clock_delay_ns
        return min(sampled - _VALID_NS, period + _HELD_NS - sampled)

    def _check(self, name: str, port: Any, width: int) -> None:
        if (found := 0 if port is None else len(port)) != width:
            field = {"dq": "data_bits", "ba": "bank_bits", "a": "row_bits", "dqm": "byte_masks"}
            remedy = f"the SdramChip's {field[name]}" if name in field else "the platform"
            raise InputError(
                f"the resource {self.resource!r} has {found} {name} pins, and the SDRAM needs "
                f"{width}: correct {remedy}"
            )
