"""The registers on the AXI4-Lite port."""

import functools
import operator
from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.isa import COMMAND_BYTES, ENGINES, ISA_VERSION
from ...spec.registers import (
    MAGIC,
    Control,
    Interrupt,
    Register,
    Status,
    counters,
    finished_register,
)
from ..axi import axi4_lite
from ..parts.block import Block
from ..parts.pipeline import delayed
from ..parts.streams import fired
from .fetch import ring_signature
from .sequencer import progress_signature

__all__ = ["Registers"]


class Registers(Block):
    """The map in `spec.registers`. It takes one read and one write at a time, and answers OKAY.

    `reset` is the soft reset of everything else: one cycle, once the bus is quiet.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            bus=In(axi4_lite()),
            ring=Out(ring_signature(config)),
            progress=In(progress_signature(config)),
            counters=In(config.counter_bits).array(len(counters(config))),
            clear_counters=Out(1),
            reset=Out(1),
            irq=Out(1),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, ring, progress = self.bus, self.ring, self.progress
        pending = Signal(Interrupt)
        enabled = Signal(Interrupt, init=sum(Interrupt))
        base = Cat(C(0, exact_log2(COMMAND_BYTES)), ring.base)

        # `ready` is a registered pulse, since AXI allows no path from an input to an output.
        accept = Signal()
        m.d.sync += accept.eq(bus.aw.valid & bus.w.valid & ~accept & ~bus.b.valid)
        m.d.sync += bus.b.valid.eq(accept | bus.b.valid & ~bus.b.ready)
        m.d.comb += [bus.aw.ready.eq(accept), bus.w.ready.eq(accept)]
        value = bus.w.p.data

        def written(register: Register) -> Any:
            return accept & (bus.aw.p.addr[2:] == register // 4)

        def commanded(action: Control) -> Any:
            return written(Register.CONTROL) & (value & action).any()

        low = 32 - exact_log2(COMMAND_BYTES)
        for register, target, given in [
            (Register.IRQ_ENABLE, enabled, value),
            (Register.RING_BASE, ring.base[:low], value[-low:]),
            (Register.RING_BASE_HIGH, ring.base[low:], value),
            (Register.DOORBELL, ring.doorbell, value),
        ]:
            with m.If(written(register)):
                m.d.sync += target.eq(given)

        faulted = progress.fault.code.any() & progress.quiet & ~progress.stop
        raised = _flags(
            {
                Interrupt.IDLE: delayed(m, progress.busy, 1, name="busy", reset=True)
                & ~progress.busy,
                Interrupt.NOTIFY: progress.notify,
                Interrupt.FAULT: faulted & ~delayed(m, faulted, 1, name="faulted", reset=True),
            }
        )
        m.d.sync += [
            pending.eq(pending & ~Mux(written(Register.IRQ_STATUS), value, 0) | raised),
            self.irq.eq((pending & enabled).any()),
            self.clear_counters.eq(commanded(Control.CLEAR_COUNTERS)),
            self.reset.eq(progress.stop & progress.quiet & ~self.reset),
        ]
        with m.If(self.reset):
            m.d.sync += [progress.stop.eq(0), ring.doorbell.eq(0)]
        with m.Elif(commanded(Control.RESET)):
            m.d.sync += progress.stop.eq(1)
        # Dropping the commands is not their finishing.
        with m.If(self.reset | delayed(m, self.reset, 1, name="reset", reset=True)):
            m.d.sync += [pending.eq(0), self.irq.eq(0)]

        stopping = progress.stop | progress.fault.code.any() & ~progress.quiet
        status = {Status.BUSY: progress.busy, Status.FAULTED: faulted, Status.STOPPING: stopping}
        readable: dict[int, Any] = {
            Register.MAGIC: MAGIC,
            Register.ISA_VERSION: ISA_VERSION,
            Register.CONFIG_ID: self._config.id,
            Register.STATUS: _flags(status),
            Register.IRQ_STATUS: pending,
            Register.IRQ_ENABLE: enabled,
            Register.FAULT: progress.fault,
            Register.RING_BASE: base[:32],
            Register.RING_BASE_HIGH: base[32:],
            Register.DOORBELL: ring.doorbell,
            Register.ACTIVITY: progress.activity,
            **{finished_register(engine): progress.finished[engine] for engine in ENGINES},
        }
        for counter, count in zip(counters(self._config), self.counters, strict=True):
            readable |= {counter: count[:32], counter + 4: count[32:]}
        self._serve_reads(m, readable)
        return m

    def _serve_reads(self, m: Module, readable: dict[int, Any]) -> None:
        requests, replies = self.bus.ar, self.bus.r
        m.d.comb += requests.ready.eq(~replies.valid)
        m.d.sync += replies.valid.eq(fired(requests) | replies.valid & ~replies.ready)
        with m.If(fired(requests)):
            chosen = (
                Mux(requests.p.addr[2:] == offset // 4, value, 0)
                for offset, value in readable.items()
            )
            m.d.sync += replies.p.data.eq(functools.reduce(operator.or_, chosen))


def _flags(conditions: dict[Any, Any]) -> Any:
    """The value that has each flag whose condition holds. Flags count up from bit 0."""
    return Cat(conditions[flag] for flag in sorted(conditions))
