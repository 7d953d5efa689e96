"""A plan as a sequence of steps: which block sits in which slot, and when it must be loaded."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from .plan import Job, Plan, ceil_div

__all__ = ["Placement", "Step", "count_steps", "steps"]


class Placement(NamedTuple):
    """The slot of a block."""

    slot: int
    missing: bool
    """The block has yet to be loaded there."""


class Step(NamedTuple):
    """`C[matrix, m, n] += A[a_matrix, m, k] @ B[b_matrix, k, n]`."""

    matrix: int
    a_matrix: int
    b_matrix: int
    m: slice
    n: slice
    k: slice
    a: Placement
    b: Placement
    channels: Placement | None
    """Given at the last step of a block of C, if the job has tables."""
    c_pool: int
    c_slot: int
    last: bool
    """This completes the block of C."""


class _Slots:
    """A cache of blocks that evicts the oldest, which leaves a load the longest time to run."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._held: dict[tuple[int, ...], int] = {}

    def place(self, *block: int) -> Placement:
        held = self._held
        if block in held:
            return Placement(held[block], missing=False)
        held[block] = len(held) if len(held) < self._slots else held.pop(next(iter(held)))
        return Placement(held[block], missing=True)


def count_steps(job: Job, plan: Plan) -> int:
    """How many steps there are."""
    batch, m, n = job.shapes.c
    return batch * ceil_div(m, plan.mb) * ceil_div(n, plan.nb) * ceil_div(job.shapes.k, plan.kb)


def steps(job: Job, plan: Plan) -> Iterator[Step]:
    """Every step, in program order."""
    shapes = job.shapes
    a, b, channels = _Slots(plan.a.slots), _Slots(plan.b.slots), _Slots(plan.channel_slots)
    turns = itertools.cycle(itertools.product(range(plan.c[0].slots), range(len(plan.c))))
    for matrix, (a_matrix, b_matrix) in enumerate(shapes.pairs()):
        for m, n in _result_blocks(job, plan):
            c_slot, c_pool = next(turns)
            for k in _blocks(shapes.k, plan.kb):
                last = k.stop == shapes.k
                yield Step(
                    matrix,
                    a_matrix,
                    b_matrix,
                    m,
                    n,
                    k,
                    a=a.place(a_matrix, m.start, k.start),
                    b=b.place(b_matrix, k.start, n.start),
                    channels=channels.place(n.start) if last and job.tables else None,
                    c_pool=c_pool,
                    c_slot=c_slot,
                    last=last,
                )


def _result_blocks(job: Job, plan: Plan) -> Iterator[tuple[slice, slice]]:
    rows, columns = (job.shapes.m, plan.mb), (job.shapes.n, plan.nb)
    if plan.m_outer:
        return ((m, n) for m in _blocks(*rows) for n in _blocks(*columns))
    return ((m, n) for n in _blocks(*columns) for m in _blocks(*rows))


def _blocks(total: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, total)) for start in range(0, total, size))
