"""Ordering: each command gets its waits, and cores that share bytes get a barrier between them."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import with_waits
from systolica_hw.spec.isa import Barrier

from ...disassembler import disassemble
from ...errors import naming
from ...runtime.loader import Commands
from ...runtime.memory.views import Buffer
from ...runtime.ordering.dependencies import Dependencies
from ...runtime.ordering.legality import checked
from ..builder import WORKSPACE, Instruction
from ..compilation import Compilation
from ..kernel import LazyKernel
from ..op import Op
from ..program import Section

__all__ = ["ordered", "run", "show"]

_SEGMENT_BITS = 64
"""Segments are told apart by giving each an address space of its own."""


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
        sections.append(Section(layer, stored))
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
    for command, segment in program:
        data, regions = checked(command, config)
        base = segment << _SEGMENT_BITS
        accesses = [each if each.space is not None else each.moved(base) for each in regions]
        if not isinstance(command, Barrier):
            data = with_waits(data, earlier.waits(command.engine, accesses))
        earlier.record(command.engine, accesses)
        encoded.append(data)
        segments.append(segment)
    return Commands(b"".join(encoded), np.array(segments, np.int32))


def _generated(kernel: LazyKernel, config: Config, *, fenced: bool) -> Iterator[list[Commands]]:
    cores = [Dependencies(config) for _ in range(kernel.cores)]
    for each in cores if fenced else ():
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
