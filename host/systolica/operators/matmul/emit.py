"""A plan's steps as stream commands, on tiles that it holds only while it runs."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.isa import Space
from systolica_sim import progress

from ...runtime.event import Event
from ...runtime.rescale import Rescale
from ...runtime.runtime import Runtime
from ...runtime.views import Buffer, Tile
from .plan import Job, Plan, Room, Span, round_up
from .schedule import Step, count_steps, steps

__all__ = ["Operands", "run_plan", "survey"]

_STEPS_PER_SUBMIT = 8


@dataclass(frozen=True)
class Operands:
    """A job's data in main memory. `a`, `b` and `c` are stacks of matrices."""

    a: Buffer
    b: Buffer
    c: Buffer
    tables: Mapping[str, Buffer]
    """N entries for each field of `Channels` that the job uses."""
    rescale: Rescale | None


def survey(dev: Runtime) -> Room:
    """The on-chip memory that is free now."""

    def ways(space: Space, banks: int, cuts: list[int]) -> tuple[tuple[Span, ...], ...]:
        parts = [(range(cut), range(cut, banks)) for cut in dict.fromkeys(cuts) if cut]
        return tuple(
            tuple(Span(part, dev.available(space, part)) for part in way)
            for way in [*parts, (range(banks),)]
        )

    operands, sums = len(dev.config.scratchpad.banks), len(dev.config.accumulator.banks)
    return Room(
        scratchpad=ways(Space.SCRATCHPAD, operands, [operands * i // 4 for i in (2, 1, 3)]),
        accumulator=ways(Space.ACCUMULATOR, sums, [sums // 2]),
        channels=dev.available(Space.BIAS) // SUM_BYTES,
    )


def run_plan(dev: Runtime, job: Job, plan: Plan, operands: Operands) -> None:
    """Enqueue every step, submitting from the first on, and wait for the last."""
    shapes, total = job.shapes, count_steps(job, plan)
    description = f"Running {shapes.m}×{shapes.n}×{shapes.k}"
    with ExitStack() as held, progress.task(description, total) as task:
        emitter = _Emitter(dev, plan, operands, held)
        running: deque[tuple[Event, int]] = deque()
        for index, step in enumerate(steps(job, plan)):
            emitter.emit(step)
            if not index % _STEPS_PER_SUBMIT or index + 1 == total:
                running.append((dev.stream.submit(), index + 1))
            while running and running[0][0].done:
                task.update(completed=running.popleft()[1])
        for event, completed in running:
            event.wait()
            task.update(completed=completed)


class _Emitter:
    """The plan's pools as tiles, whose first axis is the slot."""

    def __init__(self, dev: Runtime, plan: Plan, operands: Operands, held: ExitStack) -> None:
        self._stream = dev.stream
        self._operands = operands
        mb, nb, kb = plan.mb, plan.nb, plan.kb
        self._a = held.enter_context(dev.scratchpad((plan.a.slots, mb, kb), bank=plan.a.banks))
        self._b = held.enter_context(dev.scratchpad((plan.b.slots, kb, nb), bank=plan.b.banks))
        self._c = [
            held.enter_context(dev.accumulator((pool.slots, mb, nb), bank=pool.banks))
            for pool in plan.c
        ]
        if operands.tables:
            self._width = round_up(nb, dev.config.cols)
            self._channels = held.enter_context(dev.channels(plan.channel_slots * self._width))

    def emit(self, step: Step) -> None:
        stream, operands = self._stream, self._operands
        m, n, k = (part.stop - part.start for part in (step.m, step.n, step.k))
        a, b = self._a[step.a.slot, :m, :k], self._b[step.b.slot, :k, :n]
        c = self._c[step.c_pool][step.c_slot, :m, :n]
        if step.b.missing:
            stream.load(b, operands.b[step.b_matrix, step.k, step.n])
        if step.a.missing:
            stream.load(a, operands.a[step.a_matrix, step.m, step.k])
        stream.matmul(c, a, b, accumulate=step.k.start > 0)
        if step.last:
            stream.store(operands.c[step.matrix, step.m, step.n], c, *self._epilogue(step, n))

    def _epilogue(self, step: Step, n: int) -> tuple[Tile | None, Rescale | None]:
        """The bias and the rescale for a block's store, loaded if they are not on chip."""
        if step.channels is None:
            return None, None
        tables, rescale = self._operands.tables, self._operands.rescale
        first = step.channels.slot * self._width
        channels = self._channels[first : first + n]
        if step.channels.missing:
            for name, entries in tables.items():
                self._stream.load(getattr(channels, name), entries[step.n])
        if rescale:
            rescale = dataclasses.replace(
                rescale, multiplier=channels.multiplier, shift=channels.shift
            )
        return channels.bias if "bias" in tables else None, rescale
