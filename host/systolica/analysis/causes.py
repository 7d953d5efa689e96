"""One cause for each cycle, as a core's array sees it."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import WAITS, Activity
from systolica_sim.waveform import CoreProbes, Probes

from .array import Phases
from .commands import Queues
from .dataflows import dataflow
from .timeline import RunInterval

__all__ = ["MEANINGS", "Cause", "causes_of_run"]


class Cause(IntEnum):
    """Where a cycle went."""

    COMPUTING = 0
    FILL = 1
    DRAIN = 2
    WAITING_FOR_LOAD = 3
    WAITING_FOR_STORE = 4
    WAITING_FOR_WEIGHTS = 5
    WAITING_FOR_COMMANDS = 6
    WAITING_FOR_HOST = 7
    BANK_CONFLICT = 8
    ACCUMULATOR_HAZARD = 9
    PIPELINE = 10
    HALTED = 11
    WAITING_FOR_VECTOR = 12
    WAITING_FOR_BARRIER = 13
    WAITING_FOR_OTHER_CORES = 14
    WAITING_FOR_SIGNAL = 15
    WAITING_FOR_LINK = 16

    @property
    def key(self) -> str:
        """Its name in a breakdown."""
        return self.name.lower()

    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return self.key.replace("_", " ")


MEANINGS = {
    Cause.COMPUTING: "A vector enters the array, or the run's last ones cross it before the drain.",
    Cause.FILL: "The run's fill, for as long as its first wavefront is crossing the array.",
    Cause.DRAIN: "The run's drain, once its last wavefront is crossing the array.",
    Cause.WAITING_FOR_LOAD: "The next product waits for a load, or behind a full queue of loads.",
    Cause.WAITING_FOR_STORE: "It waits likewise for a store, or only stores remain.",
    Cause.WAITING_FOR_WEIGHTS: "The next tile's weights are still entering the array.",
    Cause.WAITING_FOR_COMMANDS: "The next product has not been fetched.",
    Cause.WAITING_FOR_HOST: "Every command has finished, and the host has yet to send the next.",
    Cause.BANK_CONFLICT: "Weights are late, because reading A kept them from their bank.",
    Cause.ACCUMULATOR_HAZARD: "The next vector's accumulator row is still being updated.",
    Cause.PIPELINE: "A product enters or leaves the pipeline, or waits for the last to leave.",
    Cause.HALTED: "A fault has stopped the device.",
    Cause.WAITING_FOR_VECTOR: "The next product waits for a vector command, or only those remain.",
    Cause.WAITING_FOR_BARRIER: "The core has reached a barrier, and another has not.",
    Cause.WAITING_FOR_OTHER_CORES: "The core has finished its commands, and another has not.",
    Cause.WAITING_FOR_SIGNAL: "The core has reached an await, whose signals have not come.",
    Cause.WAITING_FOR_LINK: "It waits for a store, which waits for a link to take its bytes.",
}

_BY_ACTIVITY = {
    Activity.WORKING: Cause.COMPUTING,
    Activity.WEIGHTS: Cause.WAITING_FOR_WEIGHTS,
    Activity.HAZARD: Cause.ACCUMULATOR_HAZARD,
    Activity.BANK: Cause.BANK_CONFLICT,
    Activity.BARRIER: Cause.WAITING_FOR_BARRIER,
}
_BY_AWAITED = {
    Engine.LOAD: Cause.WAITING_FOR_LOAD,
    Engine.STORE: Cause.WAITING_FOR_STORE,
    Engine.VECTOR: Cause.WAITING_FOR_VECTOR,
}
"""If several engines still have work, the last of them in this table is taken as the cause."""


def causes_of_run(
    probes: Probes, number: int, run: RunInterval, phases: Phases, queues: Queues
) -> NDArray[np.uint8]:
    """The `Cause` of each cycle of a run. Each step below overrides those before it.

    A bubble is charged to whatever kept a vector from entering, even while earlier vectors are
    still crossing the array. Otherwise stalls shorter than a crossing would never show.
    """
    flow, core, chip = dataflow(probes.config), probes.cores[number], probes.chip_of(number)
    activity = {engine: seen.activity[run.edges] for engine, seen in core.engines.items()}
    at_engine = _why_no_vector(activity, queues, run)
    if not flow.reports_conflicts:
        at_engine[_lost_to_bank(at_engine, core.weights_read[run.edges])] = Cause.BANK_CONFLICT
    on_the_way = np.full(probes.array_delay, Cause.WAITING_FOR_COMMANDS, np.uint8)
    if run.starts_before_trace:
        # The trace starts in mid-run, after these cycles had passed the matrix engine. The first
        # PE shows which of them carried a vector, but the cause of a bubble is unknown.
        entering = core.macs[0].at(np.arange(probes.array_delay)) & 1
        on_the_way[:] = np.where(entering, Cause.COMPUTING, Cause.PIPELINE)
    causes = np.concatenate([on_the_way, at_engine])[: run.cycles]

    if phases.span:
        first, stop = phases.lead, phases.lead + phases.span
        crossing = flow.crossing_cycles
        if run.ending not in ("cut", "unknown"):
            entries = np.flatnonzero(causes[:stop] == Cause.COMPUTING)
            causes[entries.max(initial=first) : stop] = Cause.COMPUTING
            causes[stop - min(phases.drain, crossing) : stop] = Cause.DRAIN
        if not run.starts_before_trace:
            causes[first : first + min(phases.fill, crossing)] = Cause.FILL
    causes[~chip.busy[run.edges]] = Cause.WAITING_FOR_HOST
    if probes.cores[1:]:
        waits = _has_finished(probes, core, run) & probes.busy[run.edges]
        causes[waits] = Cause.WAITING_FOR_OTHER_CORES
    causes[chip.fault[run.edges] != 0] = Cause.HALTED
    return causes


def _why_no_vector(
    activity: Mapping[Engine, NDArray[np.uint8]], queues: Queues, run: RunInterval
) -> NDArray[np.uint8]:
    """The cause of each cycle at the matrix engine, which is ahead of the array."""
    matrix = activity[Engine.MATRIX]
    blocker, queued = queues.blocker[run.place], queues.matrix_queued[run.place]
    causes = np.full(len(matrix), Cause.PIPELINE, np.uint8)
    for state, cause in _BY_ACTIVITY.items():
        causes[matrix == state] = cause

    # The matrix engine's activity does not say why its queue is empty. While more matrix commands
    # are to come, the cause is a slow fetch, an await or a full queue, which dispatch shows.
    more_to_come = np.arange(len(matrix)) < np.flatnonzero(queued).max(initial=0)
    more_to_come &= ~queues.barrier_next[run.place]
    starved = np.isin(matrix, [Activity.IDLE, Activity.SIGNAL])
    starved |= (matrix == Activity.PIPELINE) & ~queued & more_to_come
    causes[starved] = Cause.WAITING_FOR_COMMANDS
    causes[starved & queues.awaiting[run.place]] = Cause.WAITING_FOR_SIGNAL
    for engine, cause in _BY_AWAITED.items():
        if engine not in activity:
            continue
        causes[matrix == Activity[f"WAIT_{engine.name}"]] = cause
        # After the last matrix command, or before a barrier, the cause is whichever engine still
        # has work that it can do.
        remains = ~np.isin(
            activity[engine], [Activity.IDLE, Activity.BARRIER, Activity.SIGNAL, *WAITS]
        )
        causes[starved & np.where(more_to_come, blocker == engine, remains)] = cause
    held_by_link = (causes == Cause.WAITING_FOR_STORE) & (activity[Engine.STORE] == Activity.LINK)
    causes[held_by_link] = Cause.WAITING_FOR_LINK
    return causes


def _lost_to_bank(causes: NDArray[np.uint8], reading: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The waits for weights that a shared bank caused, given the cycles in which B is read.

    Reads of A have priority, so during a conflict the engine keeps computing, and the wait for
    weights comes afterwards. Such a wait is recognised by B being read in its first cycle but not
    in the cycles before. At most as many of its cycles count as B had gone unread.
    """
    cycle = np.arange(len(causes), dtype=np.int32)
    kept_out, waiting = (causes == Cause.COMPUTING) & ~reading, causes == Cause.WAITING_FOR_WEIGHTS
    kept_out_for = cycle - np.maximum.accumulate(np.where(kept_out, -1, cycle))
    before = np.maximum.accumulate(np.where(waiting, 0, cycle))
    resumed = reading[np.minimum(before + 1, cycle)]
    lost: NDArray[np.bool_] = waiting & resumed & (cycle - before <= kept_out_for[before])
    return lost


def _has_finished(probes: Probes, core: CoreProbes, run: RunInterval) -> NDArray[np.bool_]:
    """The cycles after which the core finishes no command before the whole device falls idle."""
    # The edge just after the run counts as idle only if the run is known to have finished.
    idle = ~probes.busy[run.edges.start : run.edges.stop + 1]
    idle[run.cycles :] = run.ending == "finished"
    finishing = np.any([seen.finished[run.edges] for seen in core.engines.values()], axis=0)

    def next_of(events: NDArray[np.bool_]) -> NDArray[np.intp]:
        cycles = np.append(np.flatnonzero(events), run.cycles + 1)
        return cycles[np.searchsorted(cycles, np.arange(run.cycles))]

    return next_of(idle) < next_of(finishing)
