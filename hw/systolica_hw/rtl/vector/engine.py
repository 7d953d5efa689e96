"""The vector engine."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib.wiring import Out, connect, flipped

from ...spec.config import Config
from ...spec.isa import Element, Engine, Vector
from ...spec.registers import Activity, Fault
from ...spec.vector import fold_cycles
from ..engine import STATUS, command_layout, first_activity, report
from ..memory.banked import row_read_port, row_write_layout
from ..memory.posting import PostedWrites
from ..memory.scratchpad import scratchpad_read_port, scratchpad_write_layout
from ..parts.block import Block, probe, sink, source
from ..parts.counting import tally
from ..parts.pipeline import delayed, held, taps, wire
from ..parts.stage import Stage
from ..parts.streams import Queue, fired, queued
from ..rescale.rescaler import rescaler_port
from .arithmetic import evaluate
from .lookup import look_up
from .operands import gather
from .reduction import reduce
from .results import pack, write
from .steps import Role, is_inverse
from .walker import StepWalker

__all__ = ["VectorEngine"]


class VectorEngine(Block):
    """Runs `Vector` commands, one read a cycle and back to back.

    With `retiming = 2`, each step settles, so there is a read in every other cycle at most. The
    activity is then a cycle late.

    Nothing after a read can stall, so a step that completes a result is issued only once the queue
    at the end has room for it, and a step that multiplies only with a turn at the `rescaler`. A
    step that would leave a memory is never issued: the fault is raised when all before it are
    written.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            commands=sink(command_layout(config, Vector)),
            status=Out(STATUS),
            read_scratchpad=Out(scratchpad_read_port(config, config.bus_bytes)),
            read_accumulator=Out(row_read_port(config.accumulator)),
            rescaler=Out(rescaler_port(config, Engine.VECTOR)),
            write_scratchpad=source(scratchpad_write_layout(config)),
            write_accumulator=source(row_write_layout(config.accumulator)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.walker = walker = StepWalker(config)
        connect(m, flipped(self.commands), walker.i)
        steps, beyond = self._checked(m, queued(m, walker.o, depth=1, name="steps"))

        # A step that settles leaves its queue a cycle after its read.
        stage = Stage(m, wire(m, fired(steps), "issued"), steps.p, config.settle_cycles)
        start, a, b = gather(
            m, config, stage, self.read_scratchpad.data, self.read_accumulator.data
        )
        stage, lanes = evaluate(m, config, start, a, b, self.rescaler.lanes)
        word = start.keep(a[0], "word", stage.depth - start.depth)
        stage, lanes = look_up(m, config, stage, lanes, word)
        stage, lanes = reduce(m, config, stage, lanes)
        stage, result = pack(config, stage, lanes)

        capacity = stage.depth // (1 + config.settle_cycles) + 4
        m.submodules.results = results = Queue(result.shape(), depth=capacity)
        m.d.comb += [results.i.valid.eq(stage.valid), results.i.payload.eq(result)]
        posted = PostedWrites(m, config)
        write(m, config, results.o, posted, self.write_scratchpad, self.write_accumulator)

        self._issue(m, steps, beyond, results.o, posted, capacity)
        reads_a = fired(steps) & (steps.p.operand.role == Role.A)
        probe(
            m,
            platform,
            vector_elements=Mux(reads_a, steps.p.joining.lanes, 0),
            scratchpad_read_vector=fired(self.read_scratchpad.request),
            scratchpad_write_vector=fired(self.write_scratchpad),
            accumulator_read_vector=fired(self.read_accumulator.request),
            accumulator_write_vector=fired(self.write_accumulator),
        )
        return m

    def _checked(self, m: Module, steps: Any) -> tuple[Any, Any]:
        """The steps, and whether the one on offer would leave a memory.

        If they settle, the check has a stage of its own.
        """
        step = steps.p
        beyond = Cat(
            ~step.source.constant & self._beyond(step.source),
            step.joining.completes & self._beyond(step.target),
        )
        if self._config.settle_cycles:
            beyond = held(m, beyond, fired(steps), name="beyond")
            steps = queued(m, steps, depth=1, name="checked")
        return steps, beyond.any()

    def _issue(
        self, m: Module, steps: Any, beyond: Any, results: Any, posted: PostedWrites, capacity: int
    ) -> None:
        """Read for a step once nothing can hold it up, and report what keeps it waiting."""
        status, step, turn = self.status, steps.p, self.rescaler.turn
        settle = self._config.settle_cycles
        completes = step.joining.completes
        up, down = fired(steps) & completes, fired(results)
        owed = tally(m, up=up, down=down, limit=capacity, name="owed")
        # A result that skips the tree across the lanes must not overtake one that is in it.
        folds = up & step.joining.across
        folding = taps(m, folds, fold_cycles(self._config), name="folding", reset=True)[1:]
        overtakes = completes & ~step.joining.across & Cat(folding).any()
        waiting = steps.valid & ~steps.ready if settle else steps.valid
        offered = wire(m, waiting & ~status.halt & (owed != capacity) & ~overtakes, "offered")
        strays = wire(m, steps.valid & beyond, "strays")
        # A step that strays or lacks a turn is read anyway, to keep both out of arbitration.
        refused = self._request(m, offered & ~step.source.constant, step.source)
        able = wire(m, offered & ~refused & ~strays, "able")
        multiplies = (step.operand.role == Role.A) & ~is_inverse(step.product.operation)
        reads = able & (turn.ready | ~multiplies)
        m.d.comb += [
            turn.valid.eq(able & multiplies),
            steps.ready.eq(delayed(m, reads, settle, name="read", reset=True)),
        ]

        fault = Mux(posted.unless_draining(strays & ~owed.any()), Fault.BAD_ADDRESS, Fault.NONE)
        report(m, status, finishing=posted.drain(fired(results) & results.p.last), fault=fault)
        cases = (
            (reads | steps.ready if settle else steps.ready, Activity.WORKING),
            (turn.valid, Activity.RESCALER),
            (refused | posted.unless_draining(results.valid & ~results.ready), Activity.BANK),
            (steps.valid & (owed == capacity), Activity.BANK),
        )
        activity = first_activity(
            *((delayed(m, holds, settle, name=x.name.lower(), reset=True), x) for holds, x in cases)
        )
        m.d.comb += [status.quiet.eq(status.halt), status.activity.eq(activity)]

    def _beyond(self, place: Any) -> Any:
        """Whether any element of a step's source or target lies outside its memory."""
        config, count = self._config, place.span + 1
        size = Mux(place.type == Element.INT32, count * Element.INT32.bytes, count)
        return Mux(
            place.type == Element.SUM,
            place.address >= config.accumulator.rows,
            place.address + size > config.scratchpad.size,
        )

    def _request(self, m: Module, valid: Any, place: Any) -> Any:
        """Ask for a step's source, and return whether its bank is taken."""
        scratchpad, accumulator = self.read_scratchpad.request, self.read_accumulator.request
        m.d.comb += [
            scratchpad.valid.eq(valid & (place.type != Element.SUM)),
            scratchpad.payload.eq(place.address),
            accumulator.valid.eq(valid & (place.type == Element.SUM)),
            accumulator.p.row.eq(place.address),
        ]
        refused = Cat(each.valid & ~each.ready for each in (scratchpad, accumulator))
        return wire(m, refused.any(), "refused")
