"""Each vector's way across a core's array, gathered into the cycle in which it entered.

A vector meets the first PE in one cycle and each later PE a fixed time after that. With those
delays undone, every cycle of every PE belongs to exactly one vector or to one bubble.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode, slots
from systolica_hw.spec.isa import COMMAND_BYTES, Engine, Matmul
from systolica_hw.spec.registers import Activity
from systolica_hw.spec.work import useful_macs
from systolica_sim.waveform import Probes

from .commands import NO_COMMAND, Commands
from .dataflows import pe_delays
from .timeline import Timeline

__all__ = ["Wavefronts", "with_turns"]

_SHAPE_BITS = sum(
    (1 << slot.bits.width) - 1 << slot.offset
    for slot in slots(Matmul)
    if slot.field in ("m", "k", "n", "diagonal", "sliding", "strips", "window")
)


@dataclass(frozen=True, kw_only=True)
class Wavefronts:
    """Arrays with an element for each cycle, about what enters a core's first PE in it."""

    entering: NDArray[np.bool_]
    """It is a vector, and no bubble."""
    macs: NDArray[np.uint16]
    """The useful MACs that it will do."""
    rows: NDArray[np.uint16]
    """The rows of the first column that it will use."""
    diagonal: NDArray[np.bool_]
    """It is of a depthwise product."""
    command: NDArray[np.intp]
    """The product that it is of, or `NO_COMMAND` if that cannot be identified."""
    cut_off: NDArray[np.bool_]
    """The trace holds only a part of its crossing."""

    @classmethod
    def of(cls, probes: Probes, number: int, timeline: Timeline, commands: Commands) -> Self:
        """Follow one core's vectors.

        The timeline is taken as a ring. So where a trace starts in mid-run, the MACs of vectors
        that entered before it are in its last cycles, which are `cut_off`.
        """
        config, core, delays = probes.config, probes.cores[number], pe_delays(probes.config)
        macs, rows, cols = np.zeros((3, timeline.cycles), np.uint16)
        for row, steps in enumerate(core.macs):
            masks = _aligned(
                np.roll(timeline.of(steps.dense()), -delays[row, 0]), delays[0].tolist()
            )
            macs += np.bitwise_count(masks)
            rows += (masks & 1).astype(np.uint16)
            if not row:
                cols += np.bitwise_count(masks)

        cut_off = np.zeros(timeline.cycles, np.bool_)
        if timeline.starts_in_mid_run or timeline.runs[-1].ending == "cut":
            cut_off[max(timeline.cycles - delays.max(), 0) :] = True
        whole_macs = np.where(cut_off & timeline.starts_in_mid_run, 0, macs)
        command, diagonal = _products(config, number, timeline, commands, whole_macs)

        # A vector of a depthwise product may miss the diagonal or complete no window, and so
        # show in no PE at all.
        working = core.engines[Engine.MATRIX].activity == Activity.WORKING
        issued = np.append(np.zeros(probes.array_delay, np.bool_), working)
        idle = timeline.of(issued) & (macs == 0) & ~cut_off
        diagonal |= (command == NO_COMMAND) & _filtered(idle, macs)
        entering = (macs > 0) | timeline.of(issued) & diagonal
        return cls(
            entering=entering,
            macs=macs,
            rows=rows,
            # Any other product uses a rectangle of PEs, which tells even without its command.
            diagonal=diagonal | (macs > rows * cols),
            command=command,
            cut_off=cut_off,
        )


def with_turns(commands: Commands, cores: Sequence[Wavefronts], array_delay: int) -> Commands:
    """Give each product its `turn`, which comes while the one before it still crosses the array."""
    turn = commands.turn.copy()
    for wavefronts in cores:
        owner = wavefronts.command
        changes = np.flatnonzero((owner[1:] != owner[:-1]) & (owner[1:] != NO_COMMAND)) + 1
        products = owner[changes]
        turn[products] = np.clip(changes - array_delay, commands.start[products], turn[products])
    return replace(commands, turn=turn)


def _aligned(masks: NDArray[Any], delays: list[int]) -> NDArray[Any]:
    """A row's masks with each column's delay undone, one binary digit of the delays at a time."""
    for digit in range(delays[-1].bit_length()):
        late = sum(1 << col for col, delay in enumerate(delays) if delay >> digit & 1)
        masks = masks ^ (masks ^ np.roll(masks, -(1 << digit))) & late
    return masks


def _filtered(idle: NDArray[np.bool_], macs: NDArray[np.uint16]) -> NDArray[np.bool_]:
    """The vectors that seem depthwise, where no command says so.

    Only a depthwise product has `idle` vectors, which reach no PE. The others of that product are
    taken to be those that follow one, and their neighbours with as many MACs.
    """
    vectors = np.flatnonzero(macs)
    stretch = np.cumsum(np.diff(macs[vectors], prepend=0) != 0)
    found = idle.copy()
    found[vectors] = np.isin(stretch, stretch[np.roll(idle, 1)[vectors]])
    return found


def _products(
    config: Config, core: int, timeline: Timeline, commands: Commands, macs: NDArray[np.uint16]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The product whose turn it is in each cycle, and whether it is depthwise.

    Products follow each other through the array, so one ends when its MACs have all been seen.
    """

    @cache
    def work(shape: int) -> tuple[int, bool]:
        command = decode((shape | Matmul.opcode).to_bytes(COMMAND_BYTES, "little"))
        assert isinstance(command, Matmul)
        return useful_macs(command, config), command.diagonal or command.sliding

    owner = np.full(timeline.cycles, NO_COMMAND, np.intp)
    diagonal = np.zeros(timeline.cycles, np.bool_)
    products = commands.of_engine(core, Engine.MATRIX)
    for run in timeline.runs:
        members = commands.within(products, run)
        if not members.size or run.starts_before_trace:
            continue
        shapes = (commands.words[index] & _SHAPE_BITS for index in members.tolist())
        totals, flags = zip(*map(work, shapes), strict=True)
        earlier = np.cumsum(macs[run.place], dtype=np.int64) - macs[run.place]
        turn = np.searchsorted(np.cumsum(totals)[:-1], earlier, "right")
        owner[run.place], diagonal[run.place] = members[turn], np.array(flags)[turn]
    return owner, diagonal
