"""What can be said of a graph without a device: whether it runs, and what it would cost."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from numpy.typing import DTypeLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler.prediction.timeline import finish_times
from ..compiler.prediction.timing import Timing
from ..errors import CapacityError
from ..runtime.control.ring import free_bytes
from ..runtime.memory.memories import Shape
from ..runtime.memory.views import Buffer
from ..runtime.ordering.dependencies import with_waits
from ..runtime.settings import ConfigLike, as_config, as_memory
from ..runtime.sketch import Sketch
from .costs import NodeCost
from .graph import Graph
from .program import Program

__all__ = ["check", "predict", "sketch"]


class _Bounded(Sketch):
    """A sketch whose main memory has so many bytes."""

    def __init__(self, config: Config, capacity: int) -> None:
        super().__init__(config)
        self._capacity = capacity

    def empty(self, shape: Shape, dtype: DTypeLike) -> Buffer:
        buffer = super().empty(shape, dtype)
        if (needed := buffer.address + buffer.size * buffer.dtype.itemsize) > self._capacity:
            raise CapacityError(
                f"the model needs at least {needed:,} bytes of main memory, and the device has "
                f"{self._capacity:,} free"
            )
        return buffer


def sketch(
    graph: Graph, config: Config, memory: MemoryModel, *, fuse: bool, capacity: int | None = None
) -> list[list[Command]]:
    """Each node's commands, without waits. It raises what a run on a new device would."""
    if capacity is None:
        capacity = free_bytes(config, memory)
    dev = _Bounded(config, capacity)

    def upload(array: NDArray[Any]) -> Buffer:
        return dev.empty(array.shape, array.dtype)

    with ExitStack() as held:
        program = Program(dev, memory, graph, upload, held, fuse=fuse)
        return [dev.stream.take() for _ in program.enqueue()]


def check(
    graph: Graph, config: ConfigLike = None, memory: MemoryModel | None = None, *, fuse: bool = True
) -> None:
    """Raise what running a graph on a new device would, without opening one."""
    sketch(graph, as_config(config), as_memory(memory), fuse=fuse)


def predict(
    graph: Graph,
    config: ConfigLike = None,
    memory: MemoryModel | None = None,
    serial: bool = False,
    *,
    fuse: bool = True,
) -> list[NodeCost]:
    """The cost of each node, from timing the commands of an inference without running them."""
    config, memory = as_config(config), as_memory(memory)
    programs, timing = sketch(graph, config, memory, fuse=fuse), Timing(config, memory)
    submissions = [programs] if fuse else [[program] for program in programs]
    cycles = (n for each in submissions for n in _cycles(each, config, memory, serial))
    return [
        replace(NodeCost.of(node, program, timing), cycles=share)
        for node, program, share in zip(graph.nodes, programs, cycles, strict=True)
    ]


def _cycles(
    programs: Sequence[Sequence[Command]], config: Config, memory: MemoryModel, serial: bool
) -> Iterator[int]:
    """What each part of one submission adds to the time by which all before it have finished."""
    commands = with_waits(itertools.chain(*programs), config, serial=serial)
    timed, end = iter(finish_times(commands, config, memory)), 0
    for program in programs:
        start, end = end, round(max([end, *itertools.islice(timed, len(program))]))
        yield end - start
