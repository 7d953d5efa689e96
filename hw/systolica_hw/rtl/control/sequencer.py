"""The command processor: from the ring to the engines, and what comes back from them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config
from ...spec.isa import Barrier, Engine
from ...spec.limits import engine_commands
from ...spec.registers import FAULT_ENGINE_SHIFT, Activity, Fault, index_bits
from ..axi import read_channels
from ..engine import STATUS, command_layout
from ..links.signals import SIGNALS
from ..parts.block import Block, probe, source
from ..parts.pipeline import delayed, settled, wire
from ..parts.streams import chain, fired
from .decode import Decoder
from .dispatch import BARRIER, Dispatcher
from .fetch import Fetcher, ring_signature

__all__ = ["Sequencer", "progress_signature"]

_FAULT = data.StructLayout({"code": FAULT_ENGINE_SHIFT, "engine": range(len(Engine) + 1)})


def progress_signature(config: Config) -> wiring.Signature:
    """What the registers learn of the commands, and how they stop them."""
    return wiring.Signature(
        {
            "stop": In(1),
            # Stopped, by `stop` or by a fault, with nothing in flight on the bus.
            "quiet": Out(1),
            "busy": Out(1),
            "notify": Out(1),
            "fault": Out(_FAULT),
            "activity": Out(data.ArrayLayout(Activity, len(Engine))),
            "finished": Out(index_bits(config)).array(len(Engine)),
        }
    )


class Sequencer(Block):
    """Fetches, decodes and dispatches commands, and halts everything at the first fault.

    Engine `x` has the ports `x_commands` and `x_status`. `activity` is a cycle late, and all but
    the matrix engine's `settle_cycles` more. With `links`, an `Await` stays in the decoder until
    `signals` has enough for it.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        engines = {}
        for engine, kind in engine_commands(config).items():
            name = engine.name.lower()
            engines[f"{name}_commands"] = source(command_layout(config, kind))
            engines[f"{name}_status"] = In(STATUS)
        super().__init__(
            ring=In(ring_signature(config)),
            bus=Out(read_channels(config)),
            progress=Out(progress_signature(config)),
            barrier=Out(BARRIER),
            **engines,
            **({"signals": In(SIGNALS)} if config.links else {}),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        progress = self.progress
        m.submodules.fetcher = fetcher = Fetcher(self._config)
        m.submodules.decoder = decoder = Decoder(self._config)
        m.submodules.dispatcher = dispatcher = Dispatcher(self._config)
        connect(m, flipped(self.ring), fetcher.ring)
        connect(m, fetcher.bus, flipped(self.bus))
        connect(m, dispatcher.barrier, flipped(self.barrier))
        chain(m, fetcher, decoder, dispatcher)

        # A command that cannot be decoded lets those before it finish, so that its place is known.
        fault: Any = Signal(_FAULT)
        m.d.comb += fault.code.eq(Mux(dispatcher.busy, Fault.NONE, decoder.fault))
        halt = Signal()
        quiet = [fetcher.quiet]
        awaiting = self._await(m, decoder, dispatcher, fault) if self._config.links else None

        for engine in self._config.engines:
            name = engine.name.lower()
            queue, status = getattr(dispatcher, name), getattr(self, f"{name}_status")
            connect(m, queue.commands, flipped(getattr(self, f"{name}_commands")))
            self._pass_status(m, name, status, queue, halt)
            # A barrier is offered, taken and finished all at once.
            passing = self.barrier.arrived & self.barrier.release & ~halt
            passing &= engine is Barrier.engine
            finished = queue.finished | passing
            queued = queue.activity
            if awaiting is not None:
                queued = Mux(awaiting & (queued == Activity.IDLE), Activity.SIGNAL, queued)
            m.d.sync += [
                progress.finished[engine].eq(progress.finished[engine] + finished),
                progress.activity[engine].eq(
                    Mux(status.activity == Activity.IDLE, queued, status.activity)
                ),
            ]
            with m.If(status.fault != Fault.NONE):
                m.d.comb += [fault.code.eq(status.fault), fault.engine.eq(engine + 1)]
            quiet.append(status.quiet)
            probes = {
                "offered": queue.commands.valid | passing,
                "taken": fired(queue.commands) | passing,
                "finished": finished,
                "command": progress.finished[engine],
                "activity": progress.activity[engine],
            }
            probe(m, platform, **{f"{name}_{what}": value for what, value in probes.items()})

        with m.If(~halt):
            m.d.sync += [progress.fault.eq(fault), halt.eq(progress.stop | fault.code.any())]
        m.d.sync += progress.quiet.eq(Cat(*quiet).all())
        m.d.comb += [
            fetcher.halt.eq(halt),
            fetcher.consumed.eq(fired(decoder.o)),
            progress.busy.eq(fetcher.busy | dispatcher.busy),
            progress.notify.eq(dispatcher.notify),
        ]
        return m

    def _await(self, m: Module, decoder: Decoder, dispatcher: Dispatcher, fault: Any) -> Any:
        """Come between decoder and dispatcher, and return whether an `Await` is held there."""
        signals, offered = self.signals, decoder.o
        wanted = wire(m, offered.valid & offered.p.awaited.wanted, "wanted")
        met = settled(m, wanted & signals.enough, fired(offered), 1, name="met")
        m.d.comb += [
            signals.awaited.eq(offered.p.awaited),
            signals.take.eq(wanted & offered.ready),
            dispatcher.i.valid.eq(offered.valid & (met | ~wanted)),
        ]
        with m.If(signals.fault != Fault.NONE):
            m.d.comb += fault.code.eq(signals.fault)
        return wanted & ~signals.enough

    def _pass_status(self, m: Module, name: str, status: Any, queue: Any, halt: Signal) -> None:
        """With `retiming`, each way has a register of its own, as an engine may lie far off."""
        finished = status.finished & ~halt
        if self._config.retiming:
            finished = delayed(m, finished, 1, name=f"{name}_finished", reset=True)
            m.d.sync += status.halt.eq(status.halt | halt)
        else:
            m.d.comb += status.halt.eq(halt)
        m.d.comb += queue.finished.eq(finished)
