"""Each command's way from dispatch to its finish, followed through the queues."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import COMMAND_BYTES, COMMANDS, OPCODE_BITS, Barrier, Engine
from systolica_sim.waveform import CoreProbes, Probes

from ..disassembler import disassemble
from .timeline import Timeline

__all__ = ["NO_ENGINE", "Commands", "Queues", "follow_commands"]

NO_ENGINE = -1
Cycles = NDArray[np.intp]


@dataclass(frozen=True, kw_only=True)
class Commands:
    """The commands that started, core by core in program order, as elements of arrays.

    A barrier is dispatched, starts and finishes in the cycle in which the cores pass it. A
    command that never finished has the last cycle of its run, or of its reset, as its `finish`.
    """

    words: list[int]
    """Each command as the decoder saw it."""
    core: NDArray[np.intp]
    engine: NDArray[np.intp]
    dispatch: Cycles
    """When it entered its engine's queue."""
    start: Cycles
    """When it was first at the head of that queue with its waits met."""
    oldest: Cycles
    """When it had started and its engine's earlier commands had finished."""
    finish: Cycles
    finished: NDArray[np.bool_]

    @classmethod
    def joined(cls, parts: Sequence["Commands"]) -> Self:
        """The commands of several cores."""
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(cls)
            if field.name != "words"
        }
        return cls(words=[word for part in parts for word in part.words], **arrays)

    def __len__(self) -> int:
        return len(self.words)

    def is_barrier(self, index: int) -> bool:
        """Whether one command is a barrier."""
        return self.words[index] % (1 << OPCODE_BITS) == Barrier.opcode

    def text(self, index: int) -> str:
        """One command, disassembled."""
        return " ".join(disassemble(self.words[index].to_bytes(COMMAND_BYTES, "little")).split())


@dataclass(frozen=True, kw_only=True)
class Queues:
    """The state of a core's dispatch in each cycle."""

    blocker: NDArray[np.int8]
    """The engine whose full queue holds up the next command, or `NO_ENGINE`."""
    matrix_queued: NDArray[np.bool_]
    """The matrix engine's queue has a command."""
    barrier_next: NDArray[np.bool_]
    """The next command to be dispatched is a barrier."""


def follow_commands(probes: Probes, number: int, timeline: Timeline) -> tuple[Commands, Queues]:
    """Match each dispatch of a core with its start and finish, by the order that engines keep."""
    config, core = probes.config, probes.cores[number]
    dispatch = np.flatnonzero(core.dispatch)
    kinds = [COMMANDS.get(word % (1 << OPCODE_BITS)) for word in core.commands]
    engine_of = np.array([kind.engine if kind else NO_ENGINE for kind in kinds], np.intp)
    is_barrier = np.array([kind is Barrier for kind in kinds], np.bool_)
    start, oldest, finish = np.full((3, len(dispatch)), probes.cycles, np.intp)
    finished = np.zeros(len(dispatch), np.bool_)
    blocker = np.full(probes.cycles, NO_ENGINE, np.int8)
    matrix_queued = core.engines[Engine.MATRIX].offered.copy()
    barrier_next = np.zeros(probes.cycles, np.bool_)

    for epoch in _epochs(probes, core):
        low, high = np.searchsorted(dispatch, [epoch.start, epoch.stop])
        edges = np.arange(epoch.start, epoch.stop)
        following = np.searchsorted(dispatch[low:high], edges)
        upcoming = np.append(engine_of[low:high], NO_ENGINE)[following]
        barrier_next[epoch] = np.append(is_barrier[low:high], False)[following]
        for engine, seen in core.engines.items():
            members = low + np.flatnonzero(engine_of[low:high] == engine)
            ends = edges[seen.finished[epoch]][: len(members)]
            starts = edges[_first_offers(seen.offered[epoch], seen.taken[epoch])][: len(members)]
            start[members[: len(starts)]] = starts
            finish[members] = epoch.stop - 1
            finish[members[: len(ends)]] = ends
            finished[members[: len(ends)]] = True
            oldest[members] = np.maximum(start[members], np.append(0, finish[members] + 1)[:-1])

            entered = _count_before(core.dispatch[epoch] & (upcoming == engine))
            queued = entered - _count_before(seen.taken[epoch])
            unfinished = entered - _count_before(seen.finished[epoch])
            full = (queued >= config.queue_depth) | (unfinished >= config.max_unfinished)
            blocker[epoch][full & (upcoming == engine) & ~core.dispatch[epoch]] = engine
            if engine == Engine.MATRIX:
                matrix_queued[epoch] = queued > 0

    def placed(edges: Cycles) -> Cycles:
        return np.searchsorted(timeline.edges, edges[kept], "right") - 1

    kept = np.isin(dispatch, timeline.edges, kind="table") & (start < probes.cycles)
    commands = Commands(
        words=[word for word, keep in zip(core.commands, kept, strict=True) if keep],
        core=np.full(np.count_nonzero(kept), number, np.intp),
        engine=engine_of[kept],
        dispatch=placed(dispatch),
        start=placed(start),
        oldest=placed(np.minimum(oldest, finish)),
        finish=placed(finish),
        finished=finished[kept],
    )
    return commands, Queues(
        blocker=timeline.of(blocker),
        matrix_queued=timeline.of(matrix_queued),
        barrier_next=timeline.of(barrier_next),
    )


def _epochs(probes: Probes, core: CoreProbes) -> Iterator[slice]:
    """The stretches between resets, at whose start the queues are known to be empty."""
    idle = np.flatnonzero(~probes.busy)
    resets = np.flatnonzero(probes.soft_reset | probes.reset) + 1
    bounds = np.unique([*idle[:1], *resets, probes.cycles]).tolist()
    epochs = (slice(start, stop) for start, stop in pairwise(bounds))
    return (epoch for epoch in epochs if core.dispatch[epoch].any())


def _first_offers(offered: NDArray[np.bool_], taken: NDArray[np.bool_]) -> NDArray[np.bool_]:
    held_over: NDArray[np.bool_] = np.append(False, offered & ~taken)[:-1]
    return offered & ~held_over


def _count_before(events: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.cumsum(events, dtype=np.int32) - events
