"""Each command's way from dispatch to its finish, followed through the queues."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import COMMAND_BYTES, COMMANDS, ENGINES, OPCODE_BITS, Engine
from systolica_sim.waveform import Probes

from ..disassembler import disassemble
from .timeline import Timeline

__all__ = ["NO_ENGINE", "Commands", "Queues", "follow_commands"]

NO_ENGINE = -1
Cycles = NDArray[np.intp]


@dataclass(frozen=True, kw_only=True)
class Commands:
    """The commands that started, in program order. Each array has an element for each.

    A command that never finished has the last cycle of its run, or of its reset, as its `finish`.
    """

    words: list[int]
    """Encoded."""
    engine: NDArray[np.intp]
    dispatch: Cycles
    """When it entered its engine's queue."""
    start: Cycles
    """When it was first at the head of that queue with its waits met."""
    oldest: Cycles
    """When it had started and its engine's earlier commands had finished."""
    finish: Cycles
    finished: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.words)

    def text(self, index: int) -> str:
        """One command, disassembled."""
        return " ".join(disassemble(self.words[index].to_bytes(COMMAND_BYTES, "little")).split())


@dataclass(frozen=True, kw_only=True)
class Queues:
    """The state of dispatch in each cycle."""

    blocker: NDArray[np.int8]
    """The engine whose full queue holds up the next command, or `NO_ENGINE`."""
    matrix_queued: NDArray[np.bool_]
    """The matrix engine's queue has a command."""


def follow_commands(probes: Probes, timeline: Timeline) -> tuple[Commands, Queues]:
    """Match each dispatch with its start and finish, which is by order, as engines keep it."""
    dispatch = np.flatnonzero(probes.dispatch)
    kinds = (COMMANDS.get(word % (1 << OPCODE_BITS)) for word in probes.commands)
    engine_of = np.array([kind.engine if kind else NO_ENGINE for kind in kinds], np.intp)
    start, oldest, finish = np.full((3, len(dispatch)), probes.cycles, np.intp)
    finished = np.zeros(len(dispatch), np.bool_)
    blocker = np.full(probes.cycles, NO_ENGINE, np.int8)
    matrix_queued = probes.engines[Engine.MATRIX].offered.copy()

    for epoch in _epochs(probes):
        low, high = np.searchsorted(dispatch, [epoch.start, epoch.stop])
        edges = np.arange(epoch.start, epoch.stop)
        upcoming = np.append(engine_of[low:high], NO_ENGINE)[
            np.searchsorted(dispatch[low:high], edges)
        ]
        for engine in ENGINES:
            seen, members = (
                probes.engines[engine],
                low + np.flatnonzero(engine_of[low:high] == engine),
            )
            ends = edges[seen.finished[epoch]][: len(members)]
            starts = edges[_first_offers(seen.offered[epoch], seen.taken[epoch])][: len(members)]
            start[members[: len(starts)]] = starts
            finish[members] = epoch.stop - 1
            finish[members[: len(ends)]] = ends
            finished[members[: len(ends)]] = True
            oldest[members] = np.maximum(start[members], np.append(0, finish[members] + 1)[:-1])

            entered = _count_before(probes.dispatch[epoch] & (upcoming == engine))
            queued = entered - _count_before(seen.taken[epoch])
            unfinished = entered - _count_before(seen.finished[epoch])
            config = probes.config
            full = (queued >= config.queue_depth) | (unfinished >= config.max_unfinished)
            blocker[epoch][full & (upcoming == engine) & ~probes.dispatch[epoch]] = engine
            if engine == Engine.MATRIX:
                matrix_queued[epoch] = queued > 0

    def placed(edges: Cycles) -> Cycles:
        return np.searchsorted(timeline.edges, edges[kept], "right") - 1

    kept = np.isin(dispatch, timeline.edges, kind="table") & (start < probes.cycles)
    commands = Commands(
        words=[word for word, keep in zip(probes.commands, kept, strict=True) if keep],
        engine=engine_of[kept],
        dispatch=placed(dispatch),
        start=placed(start),
        oldest=placed(np.minimum(oldest, finish)),
        finish=placed(finish),
        finished=finished[kept],
    )
    return commands, Queues(blocker=timeline.of(blocker), matrix_queued=timeline.of(matrix_queued))


def _epochs(probes: Probes) -> Iterator[slice]:
    """The stretches between resets, at whose start the queues are known to be empty."""
    idle = np.flatnonzero(~probes.busy)
    resets = np.flatnonzero(probes.soft_reset | probes.reset) + 1
    bounds = np.unique([*idle[:1], *resets, probes.cycles]).tolist()
    epochs = (slice(start, stop) for start, stop in pairwise(bounds))
    return (epoch for epoch in epochs if probes.dispatch[epoch].any())


def _first_offers(offered: NDArray[np.bool_], taken: NDArray[np.bool_]) -> NDArray[np.bool_]:
    held_over: NDArray[np.bool_] = np.append(False, offered & ~taken)[:-1]
    return offered & ~held_over


def _count_before(events: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.cumsum(events, dtype=np.int32) - events
