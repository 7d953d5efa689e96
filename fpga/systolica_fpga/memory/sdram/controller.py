"""The SDRAM as main memory."""

from typing import Any

from amaranth import Module
from amaranth.lib.wiring import Out, connect, flipped

from systolica_hw.spec.config import Config

from ..base import MainMemory
from .arbiter import Arbiter
from .chip import SdramChip, Timing
from .merger import Merger
from .ports import HostPort, ReadPort, WritePort
from .sequencer import Sequencer

__all__ = ["Sdram"]


class Sdram(MainMemory):
    """Moves a beat every two cycles, or four at 8 bits, with no gap between bursts in open rows.

    Reads return in the order of their addresses, whatever their IDs. Holding back R, W or B stops
    only that direction. With `sample_early`, for a slow clock, read data is taken a cycle sooner.
    """

    label = "SDRAM"

    def __init__(
        self,
        config: Config,
        *,
        clock_hz: float,
        chip: SdramChip | None = None,
        sample_early: bool = False,
    ) -> None:
        self.chip = chip = chip or SdramChip()
        self._sample_early = sample_early
        self._timing = Timing.at(clock_hz, chip)
        super().__init__(config, chip.capacity, pins=Out(chip.pins))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reads = reads = ReadPort(self.config, self.chip)
        m.submodules.writes = writes = WritePort(self.config, self.chip)
        m.submodules.host = host = HostPort(self.config, self.chip, self.size)
        m.submodules.arbiter = arbiter = Arbiter(self.config, self.chip)
        m.submodules.sequencer = sequencer = Sequencer(
            self.config, self.chip, self._timing, sample_early=self._sample_early
        )

        for port in (reads, writes):
            for channel in port.bus.signature.members:
                connect(m, flipped(getattr(self.bus, channel)), getattr(port.bus, channel))
        connect(m, flipped(self.host), host.host)
        connect(m, reads.o, arbiter.reads)
        connect(m, writes.o, arbiter.writes)
        connect(m, host.o, arbiter.host)
        accesses, results = arbiter.o, sequencer.results
        if not self.chip.byte_masks:
            m.submodules.merger = merger = Merger(self.config, self.chip)
            connect(m, accesses, merger.i)
            connect(m, results, merger.found)
            accesses, results = merger.o, merger.results
        connect(m, accesses, sequencer.i)
        connect(m, results, reads.results)
        connect(m, results, host.results)
        connect(m, sequencer.pins, flipped(self.pins))
        return m
