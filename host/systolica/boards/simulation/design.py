"""What a simulated board's FPGA holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from amaranth import Module
from amaranth.lib.wiring import In, Out

from systolica_fpga.memory.base import MainMemory
from systolica_fpga.memory.sdram import Sdram, SdramChip
from systolica_fpga.system import System
from systolica_hw.export.verilog import block_verilog
from systolica_hw.rtl.parts.block import Block

__all__ = ["TOP", "Design"]

TOP = "board"


@dataclass(frozen=True, kw_only=True)
class Design:
    """Verilog whose module `board` has the ports `clk`, `rst`, `rx` and `tx`."""

    sources: Mapping[str, str]
    """Each file's text, by its name."""
    clock_hz: float
    flags: Sequence[str] = ()
    """For Verilator."""
    sdram: bool = False
    """It also has the SDRAM's pins, as `sdram_cke` and so on."""
    baud: int | None = None
    """The rate on its pins, if not the one that the host sets. A faster line simulates sooner."""
    chip: SdramChip = field(default_factory=SdramChip)
    reset: bool = True
    """Whether `rst` is high at first. If not, registers wake with their initial values alone."""

    @classmethod
    def around(cls, memory: MainMemory, *, clock_hz: float, baud: int | None = None) -> "Design":
        """The `System` that has this memory, and the memory's configuration. It gets no reset."""
        top: Block = System(memory.config, memory, clock_hz=clock_hz, baud=baud)
        if isinstance(memory, Sdram):
            top = _WithSdramPins(top, memory)
        sources = {f"{TOP}.v": block_verilog(top, TOP)}
        design = cls(sources=sources, clock_hz=clock_hz, baud=baud, reset=False)
        return (
            replace(design, sdram=True, chip=memory.chip) if isinstance(memory, Sdram) else design
        )


class _WithSdramPins(Block):
    """A system, and the flip-flop that a board puts on each pin of the SDRAM."""

    def __init__(self, system: Block, sdram: Sdram) -> None:
        self._system, self._pins = system, sdram.pins
        members = self._pins.signature.members
        super().__init__(
            rx=In(1, init=1),
            tx=Out(1, init=1),
            **{f"sdram_{name}": member for name, member in members.items()},
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.system = system = self._system
        m.d.comb += [system.rx.eq(self.rx), self.tx.eq(system.tx)]
        for name, member in self._pins.signature.members.items():
            inner, outer = getattr(self._pins, name), getattr(self, f"sdram_{name}")
            m.d.sync += outer.eq(inner) if member.flow == Out else inner.eq(outer)
        return m
