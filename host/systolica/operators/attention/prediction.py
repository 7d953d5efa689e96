"""What can be said of attention without a device: whether it runs, and what it would cost."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.memory_model import MemoryModel

from ...compiler.prediction.replay import Prediction
from ...compiler.prediction.timeline import finish_times
from ...compiler.prediction.timing import Timing
from ...runtime.control.ring import free_bytes
from ...runtime.ordering.dependencies import with_waits
from ...runtime.sketch import Sketch
from .blocking import Band, Blocking
from .launch import Program
from .problem import Attention, Scales

__all__ = ["check_attention", "predict_attention"]

_TIMED_BLOCKS = 160
"""Of a core's blocks of keys, each for a band, about so many are timed and stand for all."""


def check_attention(
    problem: Attention, config: Config, memory: MemoryModel, *, fuse: bool = True
) -> Blocking:
    """Return the blocking that a new device would choose, or raise what it would."""
    with ExitStack() as held:
        return _sketch(problem, config, memory, held, fuse)[0].job.blocking


def predict_attention(
    problem: Attention, config: Config, memory: MemoryModel, serial: bool, *, fuse: bool = True
) -> Prediction:
    """The cost of a run, from timing its commands, or a sample of them if they are many."""
    timing, spans = Timing(config, memory), []
    read = written = commands = 0.0
    with ExitStack() as held:
        program, cores = _sketch(problem, config, memory, held, fuse)
        for core, bands in enumerate(program.shares):
            sample = _sample(problem, program.job.blocking, bands)
            weight = sum(x.work(problem) for x in bands) / sum(x.work(problem) for x in sample)
            deque(program.enqueue(core, sample), maxlen=0)
            noted = cores[core].stream.take()
            finishes = finish_times(with_waits(noted, config, serial=serial), config, memory)
            spans.append(weight * max(finishes))
            read_beats, write_beats = timing.beats(noted)
            read, written = read + weight * read_beats, written + weight * write_beats
            commands += weight * len(noted)
    cycles = round(max(*spans, read * timing.beat, written * timing.beat))
    return Prediction(
        cycles=cycles,
        macs=problem.macs,
        utilization=problem.macs / (config.pes * cycles),
        bytes_read=round(read) * config.bus_bytes,
        bytes_written=round(written) * config.bus_bytes,
        commands=round(commands),
    )


def _sketch(
    problem: Attention, config: Config, memory: MemoryModel, held: ExitStack, fuse: bool
) -> tuple[Program, list[Sketch]]:
    cores = [Sketch(config) for _ in range(config.cores)]
    capacity = free_bytes(config, memory)
    return Program(cores, held, problem, Scales.of(1, 1, problem.keys), capacity, fuse=fuse), cores


def _sample(problem: Attention, blocking: Blocking, bands: Sequence[Band]) -> Sequence[Band]:
    """Whole heads, whose bands may share their keys, or else bands at even distances."""
    count = max(_TIMED_BLOCKS // ceil_div(problem.keys, blocking.keys), 1)
    head = ceil_div(problem.queries, len(bands[0].queries))
    if count >= len(bands):
        return bands
    if count >= head:
        return bands[: count - count % head]
    stride = min(head, len(bands)) / count
    return [bands[int((number + 0.5) * stride)] for number in range(count)]
