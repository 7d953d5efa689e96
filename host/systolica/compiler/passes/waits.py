"""Ordering: each command gets its waits, and cores that share bytes get a barrier between them."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import with_waits
from systolica_hw.spec.isa import Barrier, Engine, Matmul

from ...disassembler import disassemble
from ...errors import naming
from ...runtime.loader import Commands
from ...runtime.memory.views import Buffer
from ...runtime.ordering.dependencies import Dependencies, Waits
from ...runtime.ordering.legality import checked
from ...runtime.ordering.regions import Region
from ..builder import WORKSPACE, Instruction
from ..compilation import Compilation
from ..kernel import LazyKernel
from ..op import Op
from ..parameters import Template
from ..program import Section

__all__ = ["both_waits", "checked_instruction", "ordered", "run", "show"]

_SEGMENT_BITS = 64
"""Segments are told apart by giving each an address space of its own."""


_checked_product = functools.lru_cache(maxsize=512)(checked)
"""A schedule's products recur, since they name only its few slots."""


def run(work: Compilation) -> Compilation:
    """Encode the kernels as the sections of one program."""
    config, sections = work.target.config, list[Section]()
    cores = [Dependencies(config) for _ in range(config.cores)]
    unsynchronised = _Accesses()
    for op in work.ops:
        layer, kernel = work.layers[op], work.kernels[op].kernel
        if not isinstance(kernel, LazyKernel) and not any(kernel.programs):
            continue
        if config.cores > 1 and unsynchronised.add(_accesses(op, work), shared=kernel.cores > 1):
            barriers = [ordered([Instruction(Barrier())], each, config) for each in cores]
            sections.append(Section(sections[-1].layer, barriers))
        if isinstance(kernel, LazyKernel):
            generate = functools.partial(_generated, kernel, config, fenced=bool(sections))
            sections.append(Section(layer, generate=generate, kernel=kernel))
            for each in cores:
                each.fence()
            continue
        with naming(work.label(op)):
            stored = [ordered(*each, config) for each in zip(kernel.programs, cores, strict=False)]
        varies = any(each.patches or each.loop for program in kernel.programs for each in program)
        templates = list(map(_template, kernel.programs)) if varies else []
        sections.append(Section(layer, stored, templates=templates))
    return replace(work, sections=sections)


def show(work: Compilation) -> str:
    """Every command. An address in main memory counts from the segment that follows it."""
    names = [f"  in {segment.name}" for segment in work.memory.segments] + [""]
    lines = []
    for section in work.sections:
        for core, commands in enumerate(section.commands()):
            lines.append(f"{work.source.nodes[section.layer].name}, core {core}:")
            pairs = zip(commands.decoded(), commands.relocations, strict=True)
            lines += (f"    {disassemble(command)}{names[segment]}" for command, segment in pairs)
    return "\n".join(lines)


def ordered(program: Iterable[Instruction], earlier: Dependencies, config: Config) -> Commands:
    """A core's next commands, checked and encoded, with the waits that a stream would give them."""
    encoded, segments = [], []
    for loop, instructions in itertools.groupby(program, lambda each: each.loop):
        body = [(each, *checked_instruction(each, config)) for each in instructions]
        # A loop's first turn follows what came before it, and every other turn follows a turn.
        with earlier.looping() if loop else nullcontext():
            turns = [
                [_recorded(each.command.engine, accesses, earlier) for each, _, accesses in body]
                for _ in range(2 if loop else 1)
            ]
        for (each, data, _), *waits in zip(body, *turns, strict=True):
            barrier = isinstance(each.command, Barrier)
            strictest = functools.reduce(both_waits, waits, each.command.waits)
            encoded.append(data if barrier else with_waits(data, strictest))
            segments.append(each.segment)
    return Commands(b"".join(encoded), np.array(segments, np.int32))


def checked_instruction(instruction: Instruction, config: Config) -> tuple[bytes, Sequence[Region]]:
    """Its bytes and its accesses. One whose address is patched may reach all of its segment."""
    if isinstance(instruction.command, Matmul):
        return _checked_product(instruction.command, config)
    data, regions = checked(instruction.command, config)
    base = instruction.segment << _SEGMENT_BITS
    anywhere = any(patch.slot.field == "address" for patch in instruction.patches)

    def far(region: Region) -> Region:
        if anywhere:
            return Region.box(None, base, [1], [1 << _SEGMENT_BITS], writes=region.writes)
        return region.moved(base)

    return data, [each if each.space is not None else far(each) for each in regions]


def _recorded(engine: Engine, accesses: Sequence[Region], earlier: Dependencies) -> Waits:
    waits = earlier.waits(engine, accesses)
    earlier.record(engine, accesses)
    return waits


def both_waits(first: Waits, second: Waits) -> Waits:
    """The stricter wait for each engine."""
    pairs = zip(first, second, strict=True)
    return tuple([b if a is None else a if b is None else min(a, b) for a, b in pairs])


def _template(program: Sequence[Instruction]) -> Template:
    loops = []
    for count, group in itertools.groupby(range(len(program)), lambda n: program[n].loop):
        numbers = list(group)
        if count:
            loops.append((range(numbers[0], numbers[-1] + 1), count))
    return Template({n: each.patches for n, each in enumerate(program) if each.patches}, loops)


def _generated(kernel: LazyKernel, config: Config, *, fenced: bool) -> Iterator[list[Commands]]:
    cores = [Dependencies(config) for _ in range(kernel.cores)]
    if fenced:
        for each in cores:
            each.fence()
    for step in kernel.steps():
        yield [ordered(*each, config) for each in zip(step, cores, strict=True)]


class _Access(NamedTuple):
    """Bytes of a segment that a node reads or writes."""

    segment: int | None
    addresses: range
    writes: bool

    def conflicts(self, other: "_Access") -> bool:
        own, theirs = self.addresses, other.addresses
        meet = max(own.start, theirs.start) < min(own.stop, theirs.stop)
        return meet and self.segment == other.segment and (self.writes or other.writes)


def _accesses(op: Op, work: Compilation) -> list[_Access]:
    found = [_Access(WORKSPACE, work.kernels[op].temporaries, writes=True)]
    for tensor in *op.inputs, *op.outputs:
        if isinstance(place := work.memory.places[tensor], Buffer) and not tensor.constant:
            storage = place._storage
            found.append(_Access(storage.segment, storage.block.addresses, tensor in op.outputs))
    return found


class _Accesses:
    """Those to main memory since the last barrier: by all cores, and by core 0 alone."""

    def __init__(self) -> None:
        self._shared: set[_Access] = set()
        self._own: set[_Access] = set()

    def add(self, accesses: Sequence[_Access], *, shared: bool) -> bool:
        """Add a node's, and return whether a barrier has to come before it."""
        rivals = self._shared | self._own if shared else self._shared
        if barrier := any(new.conflicts(old) for new in accesses for old in rivals):
            self._shared, self._own = set(), set()
        (self._shared if shared else self._own).update(accesses)
        return barrier
