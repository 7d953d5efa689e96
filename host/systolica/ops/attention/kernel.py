"""Attention's kernel: its buffers and tiles on every core, its commands, and what those cost."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Command
from systolica_hw.spec.memory_model import MemoryModel

from ...compiler.builder import Instruction, ProgramBuilder, Recorder
from ...compiler.cost.replay import Prediction
from ...compiler.cost.timeline import timeline
from ...compiler.cost.timing import Timing
from ...compiler.cost.usage import Usage, side_by_side, summed, usage_of
from ...compiler.kernel import LazyKernel, Step
from ...compiler.passes.waits import ordered
from ...compiler.site import Site
from ...runtime.ordering.dependencies import Dependencies
from .blocking import SIDES, Bands, Blocking
from .pipeline import Job, Pipeline, Spills
from .problem import Problem, Scales
from .tiles import fitting

__all__ = ["AttentionKernel"]

_TIMED_BLOCKS = 160
"""Of a core's blocks of keys, each for a band, about so many are timed and stand for all."""


class AttentionKernel(LazyKernel):
    """`operands` are the buffers of q, k, v and the result."""

    def __init__(
        self, site: Site, problem: Problem, scales: Scales, key_block: int, operands: Sequence[Any]
    ) -> None:
        self.site, self._config = site, site.target.config
        blocking, self._tiles = fitting(site.cores, problem, key_block)
        core = site.cores[0]
        q, k, v, result = operands
        tables = core.buffer(scales.weights), core.buffer(scales.fades)
        self._job = Job(problem, scales, blocking, q, k, v, result, *tables)
        self._spills = None if site.target.fuse else _spills(core, problem, blocking)
        self._bands = Bands(problem, blocking)
        self._shares = self._bands.shares(site.core_count)
        self.cores = len(self._shares)
        turns = SIDES * ceil_div(problem.keys, blocking.keys) * (3 if self._spills else 1)
        self.length = turns * max(map(len, self._shares))

    def steps(self) -> Iterator[Step]:
        return zip_longest(*map(self._turns, range(self.cores), self._shares), fillvalue=())

    def predict(self, memory: MemoryModel, serial: bool) -> Prediction:
        config, timing = self._config, Timing(self._config, memory)
        ends, sums = [], np.zeros(3)
        for weight, commands in self._samples:
            times = timeline(commands, timing, serial=serial)
            ends.append(weight * max(each.finish for each in times))
            sums += weight * np.array([*timing.beats(commands), len(commands)])
        read, written, count = (round(each) for each in sums.tolist())
        bus = max(read, written) * timing.beat
        cycles = round(max(*ends, bus, (read + written) * timing.shared_beat))
        traffic = read * config.bus_bytes, written * config.bus_bytes
        return Prediction.of(config, cycles, self._job.problem.macs, *traffic, count)

    def usage(self, memory: MemoryModel) -> Usage:
        timing = Timing(self._config, memory)
        return side_by_side(
            np.multiply(weight, summed(usage_of(each, timing) for each in commands))
            for weight, commands in self._samples
        )

    def __str__(self) -> str:
        queries, keys, slots = self._job.blocking
        shares = " + ".join(f"{len(share):,}" for share in self._shares)
        return (
            f"for each of {shares} bands of {SIDES} × {queries} queries:\n"
            f"  for each block of {keys} keys, of which {slots} stay on chip:\n"
            f"    score, weigh and mix{', through main memory' if self._spills else ''}\n"
            "  finish and store"
        )

    def _turns(self, core: int, numbers: Sequence[int]) -> Iterator[list[Instruction]]:
        stream = Recorder(self._config)
        pipeline = Pipeline(
            self._config, stream, self._job, self._tiles[core], self._bands, numbers
        )
        for _ in pipeline.unfused(self._spills) if self._spills else pipeline.fused():
            yield stream.take()

    @cached_property
    def _samples(self) -> list[tuple[float, list[Command]]]:
        """For each core, how many times its work exceeds a sample's, and that sample's commands."""
        config, work, found = self._config, self._bands.work, []
        for core, share in enumerate(self._shares):
            sample = self._sample(share)
            weight = work(share) / sum(work(range(n, n + 1)) for n in sample)
            program = (each for turn in self._turns(core, sample) for each in turn)
            found.append((weight, ordered(program, Dependencies(config), config).decoded()))
        return found

    def _sample(self, share: range) -> Sequence[int]:
        """Whole heads, whose bands may share their keys, or else bands at even distances."""
        blocks = ceil_div(self._job.problem.keys, self._job.blocking.keys)
        count, head = max(_TIMED_BLOCKS // blocks, 1), self._bands.per_head
        if count >= len(share):
            return share
        if count >= head:
            return share[: count - count % head]
        stride = min(head, len(share)) / count
        return [share[int((number + 0.5) * stride)] for number in range(count)]


def _spills(core: ProgramBuilder, problem: Problem, blocking: Blocking) -> Spills:
    heads, queries, keys = problem.heads, problem.queries, problem.keys
    return Spills(
        core.empty((heads, queries, keys), np.int32),
        core.empty((heads, queries, keys), np.uint8),
        core.empty((heads, ceil_div(keys, blocking.keys), queries, 1), np.int32),
        core.empty((heads, queries, 1), np.int32),
    )
