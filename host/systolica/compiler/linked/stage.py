"""One stage of a pipeline: what its core loads once, and what it does for each input.

A stage is compiled as a graph of its own, once for each of the two *turns* in which its inputs
alternate between their slots. Every node has tiles of its own there. So a load of constants writes
bytes that nothing else does, and can be moved out of the loop.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from systolica_hw.spec.chips import Route
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Load, Space

from ...ir import Graph, Node, Tensor
from ...runtime.memory.views import Tile
from ...runtime.ordering.regions import Region, regions
from ..builder import CONSTANTS, Instruction, ProgramBuilder
from ..compilation import Compilation, Pinning
from ..copying import Copy
from ..kernel import Kernel
from ..passes.memory import Unreceivable
from ..passes.schedule import fill_border
from ..pipeline import scheduled
from ..staging import staged_blocks
from .cuts import Cuts

__all__ = ["TURNS", "Stage", "compile_stage"]

TURNS = 2


class Body(NamedTuple):
    """The commands for one input."""

    reading: Sequence[Instruction]
    """Up to the last that reads what the stage before has sent."""
    rest: Sequence[Instruction]


class Stage(NamedTuple):
    """A compiled stage."""

    nodes: range
    """Their positions in the whole graph."""
    work: Compilation
    """That of its first turn."""
    prologue: Sequence[Instruction]
    bodies: Sequence[Body]
    """One for each turn."""
    inboxes: Sequence[Mapping[Tensor, Tile]]
    """For each turn, where the stage before is to put each tensor."""


@dataclass(frozen=True, eq=False)
class _Send(Copy):
    """A copy into the scratchpad of the next stage."""

    route: Route

    def emit(self, core: ProgramBuilder, *places: Any) -> None:
        far, own = places
        for index, tile in staged_blocks(core, own):
            core.stream.send(far[index], tile, self.route)


def compile_stage(
    whole: Compilation, cuts: Cuts, nodes: range, following: tuple[Stage, Route] | None
) -> Stage:
    """Compile some nodes for a core, given the next stage and the way there."""
    copied: set[Tensor] = set()
    while True:
        try:
            turns = [_turn(whole, cuts, nodes, following, copied, turn) for turn in range(TURNS)]
            break
        except Unreceivable as failure:
            copied.add(failure.tensor)
    works, inboxes = zip(*turns, strict=True)
    config, first = whole.target.config, works[0]
    assert all(each.memory.segments == first.memory.segments for each in works)
    programs = [list(_instructions(each)) for each in works]
    once = _invariant([each for program in programs for each in program], config)
    borders = ProgramBuilder(config)
    for work in works:
        for tensor, image in work.memory.borders.items():
            if work.pinning and work.storages[tensor].root in work.pinning.received:
                fill_border(borders, image, work.memory.places[tensor], tensor.zero_point)
    bodies = [
        _body([each for each in program if each not in once], own.values(), config)
        for program, own in zip(programs, inboxes, strict=True)
    ]
    return Stage(nodes, first, [*borders.stream.take(), *once], bodies, inboxes)


def _turn(
    whole: Compilation,
    cuts: Cuts,
    nodes: range,
    following: tuple[Stage, Route] | None,
    copied: Collection[Tensor],
    turn: int,
) -> tuple[Compilation, dict[Tensor, Tile]]:
    """A stage's graph, scheduled, and its inboxes. Tensors that are `copied` leave theirs first."""
    ops = whole.ops[nodes.start : nodes.stop]
    arriving = {x: replace(x) if x in copied else x for x in cuts.crossing(nodes.start)}
    layers: dict[Node, int] = {
        Copy(f"copy of {x.name}", slot, x): whole.layers[ops[0]]
        for x, slot in arriving.items()
        if x in copied
    }
    layers |= {op: whole.layers[op] for op in ops}
    sent: dict[Tensor, Tile] = {}
    if following:
        # Sending comes last, so that the stage waits for room only once its work is done.
        stage, route = following
        for tensor, inbox in stage.inboxes[turn].items():
            send = _Send(f"sending {tensor.name}", tensor, replace(tensor), route)
            layers[send], sent[send.output] = whole.layers[ops[-1]], inbox
    inputs, outputs = (
        [each for each in dict.fromkeys(ends) if cuts.first.get(each, 0) in nodes]
        for ends in (whole.graph.inputs, whole.graph.outputs)
    )
    # A stage whose results nobody reads must still have an output.
    outputs = [*outputs, *sent] or list(ops[-1].outputs)
    pinning = Pinning(
        received=frozenset(arriving.values()),
        copied=frozenset(arriving[each] for each in copied),
        sent=sent,
        turn=turn,
        weight_bytes=cuts.weight_bytes(nodes),
    )
    graph = Graph([*arriving.values(), *inputs], list(layers), outputs)
    work = scheduled(replace(whole, graph=graph, layers=layers, pinning=pinning))
    places: Any = work.memory.places
    return work, {tensor: places[slot] for tensor, slot in arriving.items()}


def _instructions(work: Compilation) -> Iterator[Instruction]:
    for op in work.ops:
        kernel = work.kernels[op].kernel
        yield from (kernel if isinstance(kernel, Kernel) else kernel.emitted()).programs[0]


def _invariant(loop: Sequence[Instruction], config: Config) -> dict[Instruction, None]:
    """The loads of constants, and the fills, whose bytes no other command of a loop writes."""
    accesses = {each: regions(each.command, config) for each in loop}
    writes = [
        (each, region)
        for each, own in accesses.items()
        for region in own
        if region.writes and region.space not in (None, Space.ACCUMULATOR)
    ]

    def is_constant(each: Instruction) -> bool:
        reads = any(not region.writes for region in accesses[each])
        return isinstance(each.command, Load) and (each.segment == CONSTANTS or not reads)

    def is_alone(each: Instruction, own: Region) -> bool:
        near = (x for x in writes if x[1].start < own.stop and own.start < x[1].stop)
        return all(other is each or not own.overlaps(region) for other, region in near)

    return {each: None for each, own in writes if is_constant(each) and is_alone(each, own)}


def _body(program: Sequence[Instruction], inboxes: Collection[Tile], config: Config) -> Body:
    blocks = [each._storage.block.addresses for each in inboxes]
    slots = [Region.box(Space.SCRATCHPAD, x.start, [1], [len(x)], writes=True) for x in blocks]
    readers = (
        position
        for position, each in enumerate(program, 1)
        if any(region.overlaps(x) for region in regions(each.command, config) for x in slots)
    )
    stop = max(readers, default=0)
    return Body(program[:stop], program[stop:])
