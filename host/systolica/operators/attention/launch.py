"""Setting attention up on a device, or on a sketch of one, and running it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Vector
from systolica_hw.spec.limits import missing
from systolica_hw.support import progress

from ...board import BoardMemory
from ...errors import CapacityError
from ...runtime.arrays import as_integers
from ...runtime.core import Core
from ...runtime.memory.memories import buffer_bytes
from ...runtime.runtime import Runtime
from ...runtime.sketch import Sketch
from ..launch import whole_run
from .blocking import Band, Blocking, Step, shares
from .kernel import Job, Kernel, Spills
from .problem import Attention, Scales
from .tiles import fitting

__all__ = ["Program", "attention"]

_TURNS_PER_SUBMIT = 16


class Program:
    """Attention's buffers and tiles, which `held` gets. Main memory has `capacity` bytes free."""

    def __init__(
        self,
        cores: Sequence[Core | Sketch],
        held: ExitStack,
        problem: Attention,
        scales: Scales,
        capacity: int,
        *,
        fuse: bool,
    ) -> None:
        _check_parts(cores[0].config, fuse=fuse)
        blocking, self._tiles = fitting(cores, held, problem)
        arrays: list[tuple[tuple[int, ...], DTypeLike]] = [(x, np.int8) for x in problem.shapes]
        arrays += [(table.shape, table.dtype) for table in (scales.weights, scales.fades)]
        spills = [] if fuse else _spills(problem, blocking)
        needed = sum(buffer_bytes(cores[0].config, *array) for array in arrays + spills)
        if needed > capacity:
            raise CapacityError(
                f"attention needs {needed:,} bytes of main memory{'' if fuse else ' unfused'}, and "
                f"the device has {capacity:,} free"
            )
        buffers = [held.enter_context(cores[0].empty(*array)) for array in arrays + spills]
        self.job = Job(problem, scales, blocking, *buffers[: len(arrays)])
        self.shares = shares(problem, blocking, len(cores))
        self._cores, self._spills = cores, None if fuse else Spills(*buffers[len(arrays) :])

    def enqueue(self, core: int, bands: Sequence[Band]) -> Iterator[Step | None]:
        """Enqueue bands on a core, pausing often. Every step is yielded once."""
        kernel = Kernel(self._cores[core], self.job, self._tiles[core], bands)
        return kernel.unfused(self._spills) if self._spills else kernel.fused()


def attention(
    dev: Runtime,
    operands: Sequence[NDArray[Any]],
    score_scale: float,
    out_scale: float,
    *,
    causal: bool,
    fuse: bool,
) -> NDArray[Any]:
    """The operator behind `Device.attention`."""
    q, k, v = operands
    problem = Attention.of(q.shape, k.shape, v.shape, causal)
    scales = Scales.of(score_scale, out_scale, problem.keys)
    with ExitStack() as held:
        program = Program(dev.cores, held, problem, scales, dev.available(), fuse=fuse)
        job = program.job
        for name, buffer, values in zip("qkv", (job.q, job.k, job.v), operands, strict=True):
            buffer.write(as_integers(name, values, np.int8))
        job.exps.write(scales.weights)
        job.fades.write(scales.fades)
        with whole_run(dev, problem.macs):
            _feed(dev, program)
        return job.result.numpy()


def _feed(dev: Runtime, program: Program) -> None:
    """Enqueue a turn on each core in turn, starting the device on the way, and wait for it."""
    problem = program.job.problem
    # A board runs commands faster than its line brings them, so starting early only makes it wait.
    early = not isinstance(dev.memory, BoardMemory)
    cores = itertools.zip_longest(*itertools.starmap(program.enqueue, enumerate(program.shares)))
    with progress.task("Running attention", problem.heads * problem.queries) as task:
        for number, turn in enumerate(cores):
            if early and number % _TURNS_PER_SUBMIT == 1:
                dev.submit()
            task.advance(sum(len(step.queries) for step in turn if step and step.last))
        dev.submit().wait()


def _spills(problem: Attention, blocking: Blocking) -> list[tuple[tuple[int, ...], DTypeLike]]:
    heads, queries, keys = problem.heads, problem.queries, problem.keys
    return [
        ((heads, queries, keys), np.int32),
        ((heads, queries, keys), np.uint8),
        ((heads, ceil_div(keys, blocking.keys), queries, 1), np.int32),
        ((heads, queries, 1), np.int32),
    ]


def _check_parts(config: Config, *, fuse: bool) -> None:
    if reason := missing(config, Vector):
        raise InputError(f"attention needs the vector engine, which is not built: {reason}")
    needs = {
        "zero_points": "its weights are uint8",
        "scratchpad_stores": "its result is stored from the scratchpad",
    } | ({} if fuse else {"accumulator_loads": "unfused, its scores are loaded again"})
    for key, why in needs.items():
        if not getattr(config, key):
            raise InputError(f"attention needs {key} = true: {why}")
