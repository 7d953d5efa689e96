"""A graph that is loaded on a device, ready to be called."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress

from ..compiler.prediction.timing import Timing
from ..operators.launch import whole_run
from ..runtime.memory.views import Buffer
from ..runtime.runtime import Runtime
from .costs import NodeCost
from .graph import Graph, Node
from .prediction import sketch
from .program import Program

__all__ = ["Model"]


class Model:
    """What `Device.load_model` gives. It holds main memory until `free`, and nothing on chip."""

    def __init__(self, dev: Runtime, graph: Graph, *, fuse: bool = True) -> None:
        self.graph, self._dev, self._fuse = graph, dev, fuse
        self._layers: list[NodeCost] = []
        sketch(graph, dev.config, dev.memory, fuse=fuse, capacity=dev.available())
        with ExitStack() as held:

            def upload(array: NDArray[Any]) -> Buffer:
                return held.enter_context(dev.buffer(array))

            self._program = Program(dev, dev.memory, graph, upload, held, fuse=fuse)
            self._held = held.pop_all()

    def __call__(self, *inputs: ArrayLike) -> Any:
        """The output, or a tuple of several, for an int8 array for each of the graph's inputs.

        Earlier commands finish first. The device's `last_run` is set, and so is `last_layers`.
        """
        dev, graph = self._dev, self.graph
        for tensor, values in graph.checked(inputs).items():
            self._program.buffer(tensor).write(values)
        macs = sum(node.macs for node in graph.nodes)
        with whole_run(dev, macs), closing(self._program.enqueue()) as nodes:
            layers = self._run(nodes)
        self._layers = layers
        outputs = tuple(self._program.buffer(tensor).numpy() for tensor in graph.outputs)
        return outputs if outputs[1:] else outputs[0]

    @property
    def last_layers(self) -> list[NodeCost]:
        """What each node took in the latest call. The figures sum to those of `last_run`."""
        if not self._layers:
            raise InputError("there are no last layers: the model has not been called")
        return list(self._layers)

    def free(self) -> None:
        """Return its main memory, after which it cannot be called."""
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def _run(self, nodes: Iterator[Node]) -> list[NodeCost]:
        dev, timing = self._dev, Timing(self._dev.config, self._dev.memory)
        costs: list[NodeCost] = []
        laps = []
        with progress.task("Running the model", len(self.graph.nodes)) as task:
            for _ in self.graph.nodes:
                with nullcontext() if self._fuse else dev.measure():
                    with dev.stream.recording() as commands:
                        costs.append(NodeCost.of(next(nodes), commands, timing))
                    laps.append(dev.stream.lap())
                task.update(completed=sum(lap.done for lap in laps))
            dev.stream.submit().wait()
        if not dev.timed:
            return costs
        # Measuring a node on its own starts the count anew.
        ends = [lap.cycles for lap in laps]
        starts = [0, *ends[:-1]] if self._fuse else [0] * len(ends)
        spans = zip(costs, starts, ends, strict=True)
        return [replace(cost, cycles=end - start) for cost, start, end in spans]
