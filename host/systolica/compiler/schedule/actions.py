"""A plan as the sequence of loads, products and stores that it stands for, on numbered slots.

Both the lowering and the predictor follow this sequence, so they cannot disagree about it.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Engine

from .nest import Block
from .plan import Plan, Pool

__all__ = ["Action", "Sample", "Slot", "actions", "sampled_actions"]

Slot = tuple[str, int]
"""A tensor's name, and the number of one of its slots."""


class Action(NamedTuple):
    """One call of the stream API, or one for each table."""

    engine: Engine
    block: Block
    writes: Slot | None
    reads: tuple[Slot, ...] = ()
    """For a product A and B, and for a store C. Then the tables, if it uses any."""
    stored: Block | None = None
    """For a product or a store, the block of the result that it is a part of."""
    accumulate: bool = False
    gate: Slot | None = None
    """A product waits for the latest store that has the same gate. Each range of banks has one."""


class Sample(NamedTuple):
    """Brackets actions that stand for more: it opens with `None`, and closes with how many more."""

    repeats: float | None


def actions(plan: Plan, table_slots: int, core: int = 0) -> Iterator[Action]:
    """Every action of a core, in program order. Memory does not grow with their number."""
    for item in _ordered(plan, _Walk(plan, table_slots, core, sample=0)):
        assert isinstance(item, Action)
        yield item


def sampled_actions(
    plan: Plan, table_slots: int, core: int, sample: int
) -> Iterator[Action | Sample]:
    """Of each long loop, `sample` steps to settle, as many to stand for the rest, and its end."""
    return _ordered(plan, _Walk(plan, table_slots, core, sample=sample))


class _Slots:
    """Which block each slot of a pool holds."""

    def __init__(self, tensor: str, pool: Pool, axes: tuple[str, ...]) -> None:
        self.level = pool.level
        self._tensor, self._pool, self._key = tensor, pool, itemgetter(*axes)
        self._held: dict[Hashable, Slot] = {}
        self._first = -pool.blocks

    def renew(self) -> None:
        """Begin the next set."""
        self._held = {}
        self._first = (self._first + self._pool.blocks) % (self._pool.blocks * self._pool.depth)

    def find(self, block: Block) -> tuple[Slot, bool]:
        """A block's slot, and whether the block is new there."""
        key, held = self._key(block), self._held
        if key in held:
            return held[key], False
        if len(held) == self._pool.blocks:
            held[key] = held.pop(next(iter(held)))
        else:
            held[key] = self._tensor, self._first + len(held)
        return held[key], True


class _Walk:
    """Runs the loops, and yields the actions of one step at a time."""

    def __init__(self, plan: Plan, table_slots: int, core: int, *, sample: int) -> None:
        self._plan, self._shares, self._sample = plan, plan.shares[core], sample
        self._loops, self._nest = plan.schedule.loops, plan.nest
        # The tables have one set for a whole share, whose oldest block makes way when it is full.
        pools = plan.pools | {"tables": Pool(len(plan.grid), max(table_slots, 1), 1, 0)}
        self._slots = {name: _Slots(name, pools[name], self._nest.axes[name]) for name in pools}
        axes, levels = tuple(self._nest.sizes), len(self._loops)
        self._renewed = [
            [slots for slots in self._slots.values() if slots.level == level]
            for level in range(levels + 1)
        ]
        self._inner_steps = [plan.count(axes, at + 1, levels) for at in range(levels) if sample]
        banks, paced = plan.schedule.c.banks or ((0, 0),), plan.schedule.paced
        self._gates = [("gate", banks.index(each)) if paced else None for each in banks]
        operator = plan.schedule.operator
        self._zeros = operator.column_zeros
        self._epilogue = operator.rescale or (operator.bias and not plan.preloads)

    def __iter__(self) -> Iterator[list[Action] | Sample]:
        for share in self._shares:
            yield from self._run(len(self._plan.grid), share, share, True, True)

    def _run(
        self, level: int, block: Block, stored: Block, first: bool, last: bool
    ) -> Iterator[list[Action] | Sample]:
        """A block may hold the `first` terms of its sums, and the `last` that `stored` lacks."""
        for slots in self._renewed[level]:
            slots.renew()
        if level == self._plan.store_level:
            stored = block
        if level == len(self._loops):
            yield self._step(block, stored, first, last)
            return
        loop = self._loops[level]
        indices, sums = block[loop.axis], loop.axis in self._nest.depth
        count, completes = loop.count(len(indices)), not sums and level < self._plan.store_level
        for number in self._iterations(level, count):
            if isinstance(number, Sample):
                yield number
                continue
            inner = block | {loop.axis: loop.block(indices, number)}
            starts, ends = not (sums and number), completes or number == count - 1
            yield from self._run(level + 1, inner, stored, first and starts, last and ends)

    def _iterations(self, level: int, count: int) -> Iterable[int | Sample]:
        if not self._sample:
            return range(count)
        period = ceil_div(self._sample, self._inner_steps[level])
        start = len(self._loops[level].sizes) - 1 + period
        # The last block may be ragged, and the one before it leads up to that.
        stop, resume = start + period, count - min(period, 2)
        if resume <= stop:
            return range(count)
        sample = Sample(None), *range(start, stop), Sample((resume - stop) / period)
        return *range(start), *sample, *range(resume, count)

    def _step(self, block: Block, stored: Block, first: bool, last: bool) -> list[Action]:
        found: list[Action] = []

        def fetched(tensor: str, part: Block) -> Slot:
            slot, new = self._slots[tensor].find(part)
            assembly = self._plan.assemblies.get(tensor)
            if new and (missing := assembly.missing(part) if assembly else part):
                found.append(Action(Engine.LOAD, missing, slot))
            return slot

        b, a = fetched("b", block), fetched("a", block)
        preloads = self._plan.preloads
        c = fetched("c", stored) if preloads else self._slots["c"].find(stored)[0]
        reads = (a, b, fetched("tables", stored)) if self._zeros else (a, b)
        gate = self._gates[c[1] % len(self._gates)]
        accumulate = preloads or not first
        found.append(
            Action(Engine.MATRIX, block, c, reads, stored, accumulate, gate if first else None)
        )
        if last:
            sums = (c, fetched("tables", stored)) if self._epilogue else (c,)
            *head, rest = self._parts(stored)
            found += (Action(Engine.STORE, part, None, sums, stored, gate=gate) for part in head)
            found.append(Action(Engine.STORE, rest, None, sums, stored))
        return found

    def _parts(self, stored: Block) -> list[Block]:
        """A block of the result, with the last rows parted from it if the schedule is paced."""
        if not (paced := self._plan.schedule.paced):
            return [stored]
        sums = math.prod(len(stored[axis]) for axis in self._nest.axes["c"])
        axis = next((axis for axis in self._nest.rows if stored[axis][1:]), None)
        if axis is None or sums <= paced:
            return [stored]
        rows = stored[axis]
        late = max(paced * len(rows) // sums, 1)
        return [stored | {axis: rows[:-late]}, stored | {axis: rows[-late:]}]


def _ordered(plan: Plan, steps: _Walk) -> Iterator[Action | Sample]:
    """The steps' actions, each held back by its engine's lag unless a later one needs its slot."""
    products, stores = plan.schedule.lags
    lags = {Engine.LOAD: 0, Engine.MATRIX: products, Engine.STORE: products + stores}
    held: list[tuple[int, Action]] = []

    def release(engine: Engine, now: int) -> list[Action]:
        """Take an engine's actions that are due, and all that must come before those."""
        taken: list[Action] = []
        for position in reversed(range(len(held))):
            due, action = held[position]
            ripe = action.engine is engine and due <= now
            if ripe or any(_must_precede(action, later) for later in taken):
                taken.insert(0, held.pop(position)[1])
        return taken

    number = 0
    for step in steps:
        if isinstance(step, Sample):
            yield step
        elif not products and not stores:
            yield from step
        else:
            number += 1
            held += [(number + lags[action.engine], action) for action in step]
            for engine in lags:
                yield from release(engine, number)
    yield from (action for _, action in held)


def _must_precede(earlier: Action, later: Action) -> bool:
    return (
        earlier.engine is later.engine
        or earlier.writes in later.reads
        or later.writes in earlier.reads
        or later.writes == earlier.writes
    )
