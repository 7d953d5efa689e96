"""The whole accelerator."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib.wiring import In, Out, connect, flipped

from ..spec.config import Config
from ..spec.probes import PROBE_VERSION, config_probes
from .axi import axi4, axi4_lite
from .control.counters import Counters
from .control.registers import Registers
from .core import Core
from .parts.block import Block, probe
from .parts.streams import fired

__all__ = ["Accelerator"]


class Accelerator(Block):
    """An AXI4 manager for main memory, an AXI4-Lite subordinate for registers, and an interrupt.

    No output depends on an input within a cycle.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(m_axi=Out(axi4(config)), s_axil=In(axi4_lite()), irq=Out(1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.registers = registers = Registers(self._config)
        m.submodules.counters = counters = Counters(self._config)
        core = Core(self._config)
        m.submodules.core = ResetInserter(registers.reset)(core)

        connect(m, flipped(self.s_axil), registers.bus)
        connect(m, registers.ring, core.ring)
        connect(m, core.progress, registers.progress)
        connect(m, core.bus, flipped(self.m_axi))
        m.d.comb += [
            self.irq.eq(registers.irq),
            counters.clear.eq(registers.clear_counters),
            counters.events.busy.eq(core.progress.busy),
            counters.events.read_beat.eq(fired(self.m_axi.r)),
            counters.events.write_beat.eq(fired(self.m_axi.w)),
            counters.events.macs.eq(core.macs),
            counters.events.activity.eq(core.progress.activity),
            *(a.eq(b) for a, b in zip(registers.counters, counters.values, strict=True)),
        ]
        probe(
            m,
            platform,
            version=PROBE_VERSION,
            **config_probes(self._config),
            busy=core.progress.busy,
            clear_counters=registers.clear_counters,
            soft_reset=registers.reset,
            fault=core.progress.fault,
        )
        return m
