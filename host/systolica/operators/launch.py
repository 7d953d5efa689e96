"""Running an operator: choosing or tuning its schedule, and feeding the stream."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import zip_longest
from typing import Any

from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Engine
from systolica_hw.support import progress

from ..board import BoardMemory
from ..compiler.actions import actions
from ..compiler.lowering import Lowering, Operands
from ..compiler.operators import Operator
from ..compiler.plan import Plan, arrays
from ..compiler.predictor import suited
from ..compiler.schedule import Schedule
from ..compiler.search.candidates import candidates
from ..compiler.search.room import Room
from ..compiler.tuned import Tuned
from ..runtime.control.event import Event
from ..runtime.memory.views import Buffer
from ..runtime.runtime import Runtime
from ..runtime.sketch import Sketch
from .arguments import Arguments

__all__ = ["launch", "whole_run"]

_STEPS_PER_SUBMIT = 16
_TRIALS = 6
"""The schedules that tuning measures."""


def launch(
    dev: Runtime,
    operator: Operator,
    arguments: Arguments,
    schedule: Schedule | None,
    tune: bool,
    macs: int,
) -> NDArray[Any]:
    """Upload the arguments, compute, set `last_run`, and return the result in the nest's shape."""
    if schedule is not None:
        if tune:
            raise InputError("give a schedule, or tune to find one, but not both")
        schedule = suited(schedule, operator)
    if tune and not dev.timed:
        raise InputError("tuning measures cycles, which the model does not count")
    wanted = arrays(operator, dev.config)
    with ExitStack() as held:

        def upload(name: str, values: NDArray[Any]) -> Buffer:
            return held.enter_context(dev.buffer(values.reshape(wanted[name].shape)))

        operands = Operands(
            a=upload("a", arguments.a),
            b=upload("b", arguments.b),
            c=(result := held.enter_context(dev.empty(*wanted["c"]))),
            tables={name: upload(name, entries) for name, entries in arguments.tables.items()},
            a_zero=arguments.a_zero,
            b_zero=arguments.b_zero,
            rescale=arguments.rescale,
        )
        _run(dev, schedule or _choose(dev, operator, operands, tune), operands, macs)
        return result.numpy()


@contextmanager
def whole_run(dev: Runtime, macs: int) -> Iterator[None]:
    """Measure an operator's commands, or drop them if it is cut short."""
    with dev.measure(macs):
        try:
            yield
        except BaseException:
            # After Ctrl-C, whatever runs next should not first have to finish this.
            dev.stream.cancel()
            raise


def _choose(dev: Runtime, operator: Operator, operands: Operands, tune: bool) -> Schedule:
    """The tuned schedule, if there is one and room for it, or else the best of the candidates."""
    entry = Tuned(operator, dev.config, dev.memory, dev.serial)
    if tuned := entry.read():
        with suppress(InputError), ExitStack() as held:
            _lowerings(dev, Plan(tuned, dev.config), operands, held)
            return tuned
    room = Room.of(*dev.cores)
    default = candidates(operator, dev.config, dev.memory, room)[0]
    if not tune:
        return default.schedule
    # The best for what the user's own tiles leave free is no choice for later runs.
    if lasting := room == Room.of(Sketch(dev.config)):
        entry.prepare()
    # The default is among those measured, so tuning never makes a run slower.
    others = candidates(operator, dev.config, dev.memory, room, thorough=True)
    trials = list(dict.fromkeys(each.schedule for each in [default, *others]))[:_TRIALS]
    cycles = {}
    with progress.task("Tuning", len(trials)) as task:
        for schedule in trials:
            _run(dev, schedule, operands, operator.macs)
            cycles[schedule] = dev.last_run.cycles or 0
            task.advance()
    best = min(trials, key=cycles.__getitem__)
    if lasting:
        entry.write(best)
    return best


def _lowerings(dev: Runtime, plan: Plan, operands: Operands, held: ExitStack) -> list[Lowering]:
    """One for each core that has a share."""
    return [Lowering(core, plan, operands, held) for core in dev.cores[: len(plan.shares)]]


def _run(dev: Runtime, schedule: Schedule, operands: Operands, macs: int) -> None:
    plan = Plan(schedule, dev.config)
    with ExitStack() as held:
        lowerings = _lowerings(dev, plan, operands, held)
        with whole_run(dev, macs):
            _feed(dev, plan, lowerings)


def _feed(dev: Runtime, plan: Plan, lowerings: list[Lowering]) -> None:
    """Enqueue a step on each core in turn, submitting on the way, and wait for the last."""
    sizes = "×".join(str(size) for size in plan.nest.sizes.values() if size > 1) or "1"
    running: deque[tuple[Event, int]] = deque()
    steps = 0
    # A board runs commands faster than its line brings them, so starting early only makes it wait.
    early = not isinstance(dev.memory, BoardMemory)
    cores = [_steps(plan, lowering, core) for core, lowering in enumerate(lowerings)]
    with progress.task(f"Running {sizes}", ceil_div(plan.steps, len(cores))) as task:
        for steps, _ in enumerate(zip_longest(*cores), 1):
            if early and steps % _STEPS_PER_SUBMIT == 1:
                running.append((dev.submit(), steps - 1))
            while running and running[0][0].done:
                task.update(completed=running.popleft()[1])
        for event, completed in [*running, (dev.submit(), steps)]:
            event.wait()
            task.update(completed=completed)


def _steps(plan: Plan, lowering: Lowering, core: int) -> Iterator[None]:
    """Enqueue a core's actions, pausing after each product."""
    for action in actions(plan, lowering.table_slots, core):
        lowering.emit(action)
        if action.engine is Engine.MATRIX:
            yield
