"""A product over several chips, each of which computes its share as any product is computed.

Along M or N the chips run side by side. Along K, each block of sums goes from the accumulator into
an all-reduce, in place of its store, and that runs beside the next block's products.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from systolica_hw.spec.chips import ONE_CHIP, Chips
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import COMMAND_BYTES, Space
from systolica_hw.spec.memory_model import MemoryModel

from ...errors import CapacityError
from ...ir import Graph
from ...runtime.collectives import Collectives, Member
from ...runtime.loader import NO_SEGMENT, Commands
from ...runtime.ordering.overlap import Call, Credit, Overlap
from ..builder import Instruction, tile_at
from ..cost.links import linked_finishes
from ..cost.replay import Prediction
from ..cost.timing import Timing
from ..cost.usage import Usage, side_by_side
from ..executable import Executable
from ..op import Op
from ..pipeline import Stages, run_passes
from ..product_kernel import ProductKernel, SummedBlock
from ..program import Section
from ..program_cost import layer_usage
from ..schedule import Operator, Schedule
from ..search.tuned import tuned_id
from ..target import Target
from .program import LinkedProgram, Repetitive, Steps
from .shares import Share, as_split, shares_of

__all__ = ["NodeOf", "compile_split"]

NodeOf = Callable[[Operator, Schedule | None], Op]
"""Makes the node of a share's product, with a schedule or with none. It must be hashable."""

_SLOTS_SHARE = 4
"""The slots of the all-reduce take the last such part of each scratchpad."""
_BLOCK_SHARES = (1 / 2, 3 / 8, 3 / 16, 1 / 16, 1 / 64, 0)
"""The least part of the accumulator for a block of sums. The first two that fit are tried."""
_SAMPLE_EXCHANGES = 64
"""A sample's blocks times the chips that each goes round, which bounds a prediction's work."""
_TRAFFIC = "bytes_read", "bytes_written", "commands"


def compile_split(
    operator: Operator, node_of: NodeOf, target: Target, chips: Chips, split: str | None
) -> tuple[str, list[Share], Executable]:
    """A split, its shares and their program. Without one, M or N: whichever is predicted faster.

    The program's inputs and outputs are those of each share in turn. Along K, every output gets
    the sum of all shares. It has the target's memories to itself.
    """
    config, memory, serial, tuned = target.config, target.memory, target.serial, tuned_id()

    def along(axis: str) -> tuple[str, list[Share], Executable]:
        own = shares_of(operator, axis, chips.count, config)
        operators = tuple(share.operator for share in own)
        return axis, own, _along(axis, operators, node_of, chips, config, memory, serial, tuned)

    if split := as_split(split):
        return along(split)
    return min(map(along, "mn"), key=lambda x: x[2].predict(memory, serial).cycles)


@functools.lru_cache(maxsize=64)
def _along(
    axis: str,
    shares: tuple[Operator, ...],
    node_of: NodeOf,
    chips: Chips,
    config: Config,
    memory: MemoryModel,
    serial: bool,
    _tuned_id: str,
) -> Executable:
    """Answers are remembered, since a layer's check, its prediction and its run each ask."""
    target = Target(config, memory, serial)
    if axis == "k":
        return _best_summed(shares, node_of, target, chips)
    return _compiled(shares, node_of, target, chips, summed=False)


def _best_summed(
    shares: Sequence[Operator], node_of: NodeOf, target: Target, chips: Chips
) -> Executable:
    config, options = target.config, []
    target = replace(target, taken=[{Space.SCRATCHPAD: [_slots(config)]}] * config.cores)
    # Each block's all-reduce takes many link latencies, so large blocks are usually best.
    for share in _BLOCK_SHARES:
        large = replace(target, least_sum_bytes=max(int(share * config.accumulator.size), 1))
        with suppress(CapacityError) if share else nullcontext():
            options.append(_compiled(shares, node_of, large, chips, summed=True))
        if options[1:]:
            break
    return min(options, key=lambda each: each.predict(target.memory, target.serial).cycles)


def _compiled(
    shares: Sequence[Operator], node_of: NodeOf, target: Target, chips: Chips, *, summed: bool
) -> Executable:
    config = target.config

    @functools.cache
    def compiled(operator: Operator, schedule: Schedule | None) -> Stages:
        given = schedule and _for_summing(schedule, operator)
        return run_passes(Graph.of(node_of(operator, given)), target)

    # One schedule serves all, so that their blocks of sums come in the same order.
    schedule = _kernel(compiled(shares[0], None)).schedule if summed else None
    stages = [compiled(share, schedule) for share in shares]
    own = [each.executable() for each in stages]
    firsts = np.cumsum([0, *(len(each.segments) for each in own)]).tolist()
    macs = sum(share.macs for share in shares)
    kernel = (
        _Summing(list(map(_kernel, stages)), firsts, config, chips, macs)
        if summed
        else _SideBySide(own, firsts, macs)
    )
    inputs, outputs = (
        [
            x._replace(segment=first + x.segment)
            for ports, first in zip(ends, firsts, strict=False)
            for x in ports
        ]
        for ends in ([each.inputs for each in own], [each.outputs for each in own])
    )
    return Executable(
        config,
        [x._replace(chip=chip) for chip, each in enumerate(own) for x in each.segments],
        inputs,
        outputs,
        [own[0].layers[0]._replace(macs=macs, limit=max(each.layers[0].limit for each in own))],
        [Section(0, generate=kernel.steps, kernel=kernel)],
        chips=chips,
    )


class _SideBySide:
    """The programs of chips that exchange nothing."""

    def __init__(self, programs: Sequence[Executable], firsts: Sequence[int], macs: int) -> None:
        self._programs, self._firsts, self._macs = programs, firsts, macs
        self.length = max(sum(x.length for x in each.sections) for each in programs)

    def steps(self) -> Steps:
        cores, nothing = self._programs[0].config.cores, Commands.joined([])
        chips = ((batch.cores for batch in each.batches()) for each in self._programs)
        for step in itertools.zip_longest(*chips, fillvalue=()):
            yield [
                each.renumbered(first)
                for own, first in zip(step, self._firsts, strict=False)
                for each in [*own, *[nothing] * cores][:cores]
            ]

    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        costs = [each.predict(memory, serial) for each in self._programs]
        sums = (sum(getattr(x, name) for x in costs) for name in _TRAFFIC)
        config = self._programs[0].config
        return Prediction.of(config, max(x.cycles for x in costs), self._macs, *sums)

    def usage(self, memory: MemoryModel) -> Usage:
        return side_by_side(layer_usage(each, memory)[0] for each in self._programs)


class _Summing(Repetitive):
    """The programs of chips that add their sums. The first, which has most to do, is timed."""

    def __init__(
        self,
        kernels: Sequence[ProductKernel],
        firsts: Sequence[int],
        config: Config,
        chips: Chips,
        macs: int,
    ) -> None:
        self._kernels, self._firsts, self._chips, self._macs = kernels, firsts, chips, macs
        self.config, self.length = config, kernels[0].result_blocks
        few = min(max(_SAMPLE_EXCHANGES // chips.count // 2, 2), 8)
        self.sampled = few, 2 * few

    def steps(self) -> Steps:
        return self._steps(self._chips, None)

    def sample(self, parts: int) -> Steps:
        return self._steps(ONE_CHIP, parts if parts < self.length else None)

    def _sums(self, parts: int) -> float:
        """The elements in the first core's first blocks."""
        kernel = self._kernels[0]
        if parts == self.length:
            return kernel.sums_of(0)
        return sum(block.sums.size for block in itertools.islice(kernel.summed_blocks(0), parts))

    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        config, chips = self.config, self._chips
        timing, figures = Timing(config, memory, self._kernels[0].cores), []
        for programs in self._samples:
            finishes = linked_finishes(programs, timing, chips, serial=serial)
            written = sum(timing.beats(each)[1] for each in programs)
            end = max(max(own, default=0) for own in finishes)
            figures.append([end, written * config.bus_bytes])
        cycles, written = map(round, self._extrapolated(figures, self._sums))
        commands = round(float(self._extrapolated([sum(map(len, x)) for x in self._samples])))
        alone = [each.predict(memory, serial) for each in self._kernels]
        added = chips.count * (commands - alone[0].commands)
        return Prediction.of(
            config,
            max(cycles, alone[0].cycles),
            self._macs,
            sum(each.bytes_read for each in alone) + added * COMMAND_BYTES,
            chips.count * written,
            sum(each.commands for each in alone) + added,
        )

    def usage(self, memory: MemoryModel) -> Usage:
        return side_by_side([self._usage(memory, self._sums)] * self._chips.count)

    def _steps(self, emitted: Chips, blocks: int | None) -> Steps:
        """The commands of the `emitted` chips, for the first blocks of each core or for all."""
        config, cores = self.config, self.config.cores
        program, overlap = LinkedProgram(config, emitted), Overlap(config, emitted)
        collectives = Collectives(config, self._chips, acting=emitted.count)
        room = tile_at(config, _slots(config).start, len(_slots(config)), np.uint8)

        def enqueue(calls: Iterator[Call | Credit]) -> None:
            for call in calls:
                assert isinstance(call, Call)
                first = self._firsts[call.core // cores]
                segment = NO_SEGMENT if call.segment is None else first + call.segment
                program.add(call.core, (Instruction(each, segment) for each in call.commands))

        numbers = [
            (chip, core) for core in range(self._kernels[0].cores) for chip in range(emitted.count)
        ]
        sources = (self._kernels[chip].summed_blocks(core) for chip, core in numbers)
        for turn in itertools.islice(itertools.zip_longest(*sources), blocks):
            ready = {
                chip * cores + core: x for (chip, core), x in zip(numbers, turn, strict=True) if x
            }
            for call in _interleaved(ready):
                enqueue(overlap.before(call))
                enqueue(iter([call]))
                enqueue(overlap.after(call))
            for core in (each for each in ready if each < cores):
                ring = range(core, self._chips.count * cores, cores)
                own = (ready.get(each, ready[core]) for each in ring)
                members = [
                    Member(n, room, x.sums, x.result) for n, x in zip(ring, own, strict=True)
                ]
                overlap.withhold(collectives.all_reduce(members))
            yield program.take()
        enqueue(overlap.finish())
        program.signals.settle()
        yield program.take()


def _for_summing(schedule: Schedule, operator: Operator) -> Schedule:
    """With no two blocks of sums in one bank, where the one's products would starve the other."""
    sums = replace(schedule.c, depth=min(schedule.c.depth, max(len(schedule.c.banks), 2)))
    return replace(schedule, operator=operator, c=sums, paced=0)


def _interleaved(blocks: dict[int, SummedBlock]) -> Iterator[Call]:
    """The commands that form some cores' blocks, taken from each core in turn."""
    for instructions in itertools.zip_longest(*(each.instructions for each in blocks.values())):
        for core, each in zip(blocks, instructions, strict=True):
            if each:
                yield Call(
                    core, [each.command], None if each.segment == NO_SEGMENT else each.segment
                )


def _kernel(stages: Stages) -> ProductKernel:
    (scheduled,) = stages.last.kernels.values()
    assert isinstance(scheduled.lazy, ProductKernel)
    return scheduled.lazy


def _slots(config: Config) -> range:
    memory = config.scratchpad
    return range(memory.size - memory.rows // _SLOTS_SHARE * memory.row_bytes, memory.size)
