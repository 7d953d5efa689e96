"""Attention's kernel: its buffers and tiles on every core, its commands, and a sample of those."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.geometry import ceil_div

from ...compiler.builder import Instruction, ProgramBuilder, Recorder
from ...compiler.kernel import Step
from ...compiler.sampled_kernel import SampledKernel
from ...compiler.site import Site
from .blocking import Bands, Blocking, Form, steps
from .blocking import Step as BlockStep
from .keys import Keys, VaryingKeys
from .pipeline import Job, Pipeline, Spills
from .problem import Problem
from .scales import Scales
from .tiles import fitting

__all__ = ["AttentionKernel", "Operands"]

_TIMED_BLOCKS = 256
"""Of a core's blocks of keys, each for a band, about so many are timed and stand for all."""


class Operands(NamedTuple):
    """Where they lie in main memory."""

    q: Sequence[Any]
    """Each byte of the queries, from the highest."""
    k: Any
    v: Any
    result: Any
    lengths: tuple[str, Any] | None
    """The name and the place of the numbers of keys, if those are parameters."""


class AttentionKernel(SampledKernel):
    """Cores take consecutive bands."""

    def __init__(
        self, site: Site, problem: Problem, scales: Scales, form: Form, operands: Operands
    ) -> None:
        self.site, self.macs, self._problem = site, problem.macs, problem
        self._blocking, self._tiles = fitting(site.cores, problem, form)
        core, blocking, self._lengths = site.cores[0], self._blocking, operands.lengths
        tables = core.buffer(scales.tables), core.buffer(scales.fades)
        self._job = Job(scales, blocking.keys, *operands[:4], *tables)
        fused = site.target.fuse or form.varying
        self._spills = None if fused else _spills(core, problem, blocking)
        self._bands = Bands(problem, blocking)
        self._shares = self._bands.shares(site.core_count)
        self.cores = len(self._shares)
        turns = ceil_div(problem.keys, blocking.keys) * (1 if fused else 3)
        self.length = turns * max(map(len, self._shares))

    def steps(self) -> Iterator[Step]:
        return zip_longest(*map(self._turns, range(self.cores), self._shares), fillvalue=())

    def sample(self, core: int) -> tuple[float, Iterable[Instruction]]:
        share, work = self._shares[core], self._bands.work
        sample = self._sampled(share)
        weight = work(share) / sum(work(range(n, n + 1)) for n in sample)
        return weight, chain.from_iterable(self._turns(core, sample))

    def __str__(self) -> str:
        heads, queries, keys, slots, size = self._blocking
        shares = " + ".join(f"{len(share):,}" for share in self._shares)
        return (
            f"for each of {shares} bands of {heads} × {queries} queries:\n"
            f"  for each block of {keys} keys, of which {slots} stay on chip:\n"
            f"    score, weigh in {8 * size} bits and mix"
            f"{', through main memory' if self._spills else ''}\n"
            "  finish and store"
        )

    def _turns(self, core: int, numbers: Sequence[int]) -> Iterator[list[Instruction]]:
        stream = Recorder(self.site.target.config)
        problem, block = self._problem, self._blocking.keys
        keys = Keys(stream, problem, block)
        if self._lengths:
            keys = VaryingKeys(stream, problem, block, *self._lengths)
        pipeline = Pipeline(stream, self._job, self._tiles[core], keys)

        def all_steps() -> Iterator[BlockStep]:
            bands = (self._bands[number] for number in numbers)
            return steps(problem, block, bands, varying=bool(self._lengths))

        spills = self._spills
        for _ in pipeline.unfused(all_steps, spills) if spills else pipeline.fused(all_steps()):
            yield stream.take()

    def _sampled(self, share: range) -> Sequence[int]:
        """Whole heads, whose bands may share their keys, or else bands at even distances."""
        blocks = ceil_div(self._problem.keys, self._blocking.keys)
        count, head = max(_TIMED_BLOCKS // blocks, 1), self._bands.per_head
        if count >= len(share):
            return share
        if count >= head:
            return share[: count - count % head]
        stride = min(head, len(share)) / count
        return [share[int((number + 0.5) * stride)] for number in range(count)]


def _spills(core: ProgramBuilder, problem: Problem, blocking: Blocking) -> Spills:
    rows, keys = (problem.heads, problem.queries), problem.keys
    return Spills(
        core.empty((*rows, keys), np.int32),
        core.empty((blocking.weight_bytes, *rows, keys), np.uint8),
        core.empty((ceil_div(keys, blocking.keys), *rows, 1), np.int32),
        core.empty((blocking.weight_bytes, *rows, 1), np.int32),
    )
