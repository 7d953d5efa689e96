"""Handing commands to the engines, and keeping count of those that are unfinished."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config
from ...spec.limits import engine_commands
from ...spec.registers import Activity
from ..engine import command_layout, first_activity
from ..parts.block import Block, sink, source
from ..parts.counting import tally
from ..parts.lanes import select
from ..parts.pipeline import settled, wire
from .decode import decoded_layout
from .queue import CommandQueue

__all__ = ["BARRIER", "Dispatcher"]

BARRIER = wiring.Signature(
    {
        # The next command is a barrier, and all before it have finished.
        "arrived": Out(1),
        # Every core has arrived: high for one cycle.
        "release": In(1),
    }
)


class Dispatcher(Block):
    """Moves one command a cycle, in program order, into its engine's queue.

    A wait is turned into a count of blockers here, which fixes what "earlier" means. Dispatch
    pauses while the queue is full or the engine has `max_unfinished` commands. Each command takes
    `settle_cycles` more.

    Each engine has a port of its name, with its `commands`, its `finished` pulse, and its
    `activity` as far as the queue can tell. `notify` comes with the `finished` that asked for it.
    A barrier enters no queue, and is taken when it is released.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        engines = {
            engine.name.lower(): Out(
                wiring.Signature(
                    {
                        "commands": source(command_layout(config, kind)),
                        "finished": In(1),
                        "activity": Out(Activity),
                    }
                )
            )
            for engine, kind in engine_commands(config).items()
        }
        super().__init__(
            i=sink(decoded_layout(config)),
            barrier=Out(BARRIER),
            busy=Out(1),
            notify=Out(1),
            **engines,
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, decoded, barrier = self._config, self.i.p, self.barrier
        passing = barrier.arrived & barrier.release
        offered = self.i.valid & ~decoded.barrier.any()
        names = [engine.name.lower() for engine in config.engines]
        ports = [getattr(self, name) for name in names]
        queues = [CommandQueue(config, port.commands.payload.shape()) for port in ports]

        unfinished, blockers, notices = [], [], []
        for engine, name, port, queue in zip(config.engines, names, ports, queues, strict=True):
            m.submodules[f"{name}_queue"] = queue
            limit = config.max_unfinished
            count = tally(
                m, up=queue.i.valid, down=port.finished, limit=limit, name=f"{name}_unfinished"
            )
            admits = offered & (decoded.engine == engine) & (count != limit) & queue.i.ready
            m.d.comb += [
                queue.i.valid.eq(
                    settled(m, admits, queue.i.valid, config.settle_cycles, name=f"{name}_admitted")
                ),
                queue.i.payload.eq(decoded[name]),
            ]
            connect(m, queue.o, flipped(port.commands))

            wait = decoded.waits[engine]
            excess = wire(m, count - wait, f"{name}_excess")
            left = Mux(port.finished, excess, excess + 1)[: len(count)]
            blockers.append(Mux(wait.any() & ~excess[-1], left, 0))
            unfinished.append(count)

            # The newest command's flag is in bit 0, so the oldest one's is `count` places up.
            flags = Signal(limit, name=f"{name}_notify", reset_less=True)
            with m.If(queue.i.valid):
                m.d.sync += flags.eq(Cat(decoded.notify, flags))
            notices.append(port.finished & select(count, [0, *flags]))

            waits = (Activity[f"WAIT_{each.name}"] for each in config.engines)
            m.d.comb += port.activity.eq(
                first_activity(
                    *zip(queue.waiting, waits, strict=True),
                    (count.any(), Activity.PIPELINE),
                    (barrier.arrived, Activity.BARRIER),
                )
            )

        for queue in queues:
            m.d.comb += queue.finished.eq(Cat(port.finished for port in ports))
            m.d.comb += [
                mine.eq(given) for mine, given in zip(queue.blockers, blockers, strict=True)
            ]
        m.d.comb += [
            self.i.ready.eq(Cat(queue.i.valid for queue in queues).any() | passing),
            barrier.arrived.eq(self.i.valid & decoded.barrier.any() & ~self.busy),
            self.busy.eq(Cat(*unfinished).any()),
            self.notify.eq(Cat(*notices, passing & decoded.notify).any()),
        ]
        return m
