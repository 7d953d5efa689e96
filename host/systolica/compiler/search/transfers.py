"""What it costs to move a block of a tensor, by formula, for arrays of block sizes at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from systolica_hw.spec.geometry import ceil_div, round_up

from ..cost.timing import Timing
from ..schedule import Operator
from ..schedule.neighbours import Neighbours
from ..schedule.nest import Dim, Nest
from ..schedule.plan import can_slide, result_bits

__all__ = ["touched", "transfer_cycles"]


def touched(dim: Dim, extents: Mapping[str, Any]) -> tuple[Any, Any]:
    """The indices of a dimension that a block touches, and the step between them."""
    if dim.tap is None:
        return extents[dim.axis] if dim.share == 1 else ceil_div(extents[dim.axis], dim.share), 1
    outputs, taps = extents[dim.axis] - 1, extents[dim.tap] - 1
    step = np.maximum(np.gcd(dim.stride * (outputs > 0), dim.dilation * (taps > 0)), 1)
    step = step if dim.run == 1 else 1
    return (outputs * dim.stride + taps * dim.dilation) // step + dim.run, step


def transfer_cycles(
    operator: Operator,
    nest: Nest,
    timing: Timing,
    neighbours: Neighbours,
    tensor: str,
    extents: Mapping[str, Any],
    means: Mapping[str, Any],
) -> tuple[Any, Any]:
    """The cycles that a mean block holds its engine, and those in which memory earns its bytes.

    `extents` are the sizes of a full block, which decide where rows start and whether they merge.
    """
    config, bus = timing.config, timing.config.bus_bits
    bits = result_bits(operator, config) if tensor == "c" else config.format.bits
    dims, alignment = nest.on_chip(tensor), 8 * config.alignment
    scattered = tensor == "b" and dims[-1].axis != nest.column and not config.transposer
    diagonal = tensor == "b" and nest.depthwise and not can_slide(operator, config)
    # From the innermost dimension outwards: whether it still continues one run of memory, the bits
    # in such a run and in the whole block, and the bits of which each run starts at a multiple.
    merging: Any = not (scattered or diagonal)
    run: Any = bits
    total: Any = bits
    grain: Any = bus if merging else 8
    pitch = bits
    for dim in reversed(dims):
        (extent, step), (mean, _) = (touched(dim, e) for e in (extents, means))
        merging = merging & (step == 1)
        moves = (extent < dim.size) | (np.logical_not(merging) & (extent > 1))
        leap = np.where(merging & (dim.tap is None), pitch * extent, pitch * step)
        grain = np.where(moves, np.gcd(grain, leap), grain)
        run, total = np.where(merging, run * mean, run), total * mean
        gap = round_up(pitch * dim.size, 8) % (config.cols * bits if tensor == "c" else alignment)
        merging = merging & (extent >= dim.size) & (not gap and not any(dim.padding))
        pitch = round_up(pitch * dim.size, alignment)
    # Rows start at any multiple of `grain` within a beat.
    beats = np.where(run > bus, run, np.ceil(run / grain) * grain) / bus + (bus - grain) / bus
    if tensor == "c" and bits == 8:
        beats = np.maximum(beats, run / bits / config.rescale_group)
    if tensor == "c" and neighbours.c_on_chip:
        timing = timing.on_chip
    bursts = np.ceil(beats / config.max_burst_beats)
    trip = timing.trip(beats / bursts, beats / bursts, writes=tensor == "c")
    cycles = np.maximum(beats * timing.beat, bursts * trip / timing.bursts)
    return total / run * cycles, total / run * beats * timing.shared_beat
