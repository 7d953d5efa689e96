"""Handing commands to the engines, and keeping count of those that are unfinished."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config
from ...spec.isa import Engine
from ...spec.limits import engine_commands
from ...spec.registers import WAITS, Activity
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
        engines, decoded, barrier = self._config.engines, self.i.p, self.barrier
        queues, unfinished, blockers, notices = [], [], [], []
        for engine in engines:
            queue, count = self._admit(m, engine)
            queues.append(queue)
            unfinished.append(count)
            blockers.append(self._blockers(m, engine, count))
            notices.append(self._notice(m, engine, queue.i.valid, count))

        for queue in queues:
            m.d.comb += queue.finished.eq(Cat(self._port(engine).finished for engine in engines))
            m.d.comb += [
                mine.eq(given) for mine, given in zip(queue.blockers, blockers, strict=True)
            ]
        passing = barrier.arrived & barrier.release
        m.d.comb += [
            self.i.ready.eq(Cat(queue.i.valid for queue in queues).any() | passing),
            barrier.arrived.eq(self.i.valid & decoded.barrier.any() & ~self.busy),
            self.busy.eq(Cat(*unfinished).any()),
            self.notify.eq(Cat(*notices, passing & decoded.notify).any()),
        ]
        return m

    def _port(self, engine: Engine) -> Any:
        return getattr(self, engine.name.lower())

    def _admit(self, m: Module, engine: Engine) -> tuple[CommandQueue, Signal]:
        """An engine's queue, which takes its commands, and the count of those unfinished."""
        config, decoded = self._config, self.i.p
        port, name = self._port(engine), engine.name.lower()
        m.submodules[f"{name}_queue"] = queue = CommandQueue(config, port.commands.payload.shape())
        connect(m, queue.o, flipped(port.commands))
        limit, taken = config.max_unfinished, queue.i.valid
        count = tally(m, up=taken, down=port.finished, limit=limit, name=f"{name}_unfinished")
        offered = self.i.valid & ~decoded.barrier.any() & (decoded.engine == engine)
        admits = offered & (count != limit) & queue.i.ready
        waits = (WAITS[each] for each in config.engines)
        activity = first_activity(
            *zip(queue.waiting, waits, strict=True),
            (count.any(), Activity.PIPELINE),
            (self.barrier.arrived, Activity.BARRIER),
        )
        m.d.comb += [
            taken.eq(settled(m, admits, taken, config.settle_cycles, name=f"{name}_admitted")),
            queue.i.payload.eq(decoded[name]),
            port.activity.eq(activity),
        ]
        return queue, count

    def _blockers(self, m: Module, engine: Engine, count: Signal) -> Any:
        """How many of an engine's commands must finish after this cycle, for the one on offer."""
        wait = self.i.p.waits[engine]
        excess = wire(m, count - wait, f"{engine.name.lower()}_excess")
        left = Mux(self._port(engine).finished, excess, excess + 1)[: len(count)]
        return Mux(wait.any() & ~excess[-1], left, 0)

    def _notice(self, m: Module, engine: Engine, taken: Any, count: Signal) -> Any:
        """Whether a command with `notify` finishes in an engine."""
        # The newest command's flag is in bit 0, so the oldest one's is `count` places up.
        name = f"{engine.name.lower()}_notify"
        flags = Signal(self._config.max_unfinished, name=name, reset_less=True)
        with m.If(taken):
            m.d.sync += flags.eq(Cat(self.i.p.notify, flags))
        return self._port(engine).finished & select(count, [0, *flags])
