"""A graph as calls of the stream API, on a device or on a sketch of one."""

from collections.abc import Generator
from contextlib import ExitStack
from functools import singledispatchmethod

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Engine, Space
from systolica_hw.spec.memory_model import MemoryModel

from ..compiler.actions import actions
from ..compiler.lowering import Lowering
from ..compiler.plan import Plan, check_parts
from ..compiler.search.candidates import candidates
from ..compiler.search.room import Room
from ..errors import naming
from ..operators.add import Quantised, add
from ..operators.layer_norm import layer_norm
from ..operators.lookup import lookup
from ..operators.pooling import pool
from ..operators.softmax import softmax
from ..runtime.memory.views import Buffer, Tile
from ..runtime.runtime import Runtime
from ..runtime.sketch import Sketch
from .banks import Banks
from .graph import Graph, Node, Tensor
from .nodes import Activation, Add, LayerNorm, MaxPool, Pool, Product, Reshape, Softmax
from .placement import Placement, storages
from .schedules import resident_schedule
from .weights import Upload, Weights

__all__ = ["Program"]


class Program:
    """A graph with its constants, inputs and outputs in main memory, until `held` closes."""

    def __init__(
        self,
        dev: Runtime | Sketch,
        memory: MemoryModel,
        graph: Graph,
        upload: Upload,
        held: ExitStack,
        *,
        fuse: bool,
    ) -> None:
        self._dev, self._memory, self._graph = dev, memory, graph
        self._fuse = fuse and dev.config.scratchpad_stores
        self._storages = storages(graph)
        self._weights: dict[Node, Weights] = {}
        self._tables: dict[Node, Buffer] = {}
        for number, node in enumerate(graph.nodes, 1):
            with naming(_label(number, node)):
                _check_parts(node, dev.config)
                if isinstance(node, Product):
                    self._weights[node] = Weights.of(node, dev.config, upload)
                elif (table := node.table) is not None:
                    self._tables[node] = upload(table)
        self._external = {
            self._storages[t]: upload(values) for t, values in graph.constants.items()
        }
        for tensor in *graph.inputs, *graph.outputs:
            if (storage := self._storages[tensor]) not in self._external:
                self._external[storage] = held.enter_context(dev.empty(tensor.shape, np.int8))

    def buffer(self, tensor: Tensor) -> Buffer:
        """Where the host finds an input or an output."""
        return self._external[self._storages[tensor]].reshape(tensor.shape)

    def enqueue(self) -> Generator[Node, None, None]:
        """Enqueue one inference, and yield each node once its commands are all in the stream."""
        with ExitStack() as finished, ExitStack() as held:
            self._places = Placement(self._dev, self._storages, self._external, fuse=self._fuse)
            self._finished, self._held, self._turn = finished, held, 0
            try:
                for number, node in enumerate(self._graph.nodes, 1):
                    with naming(_label(number, node)):
                        self._step(node)
                    yield node
            finally:
                self._places.free()

    def _step(self, node: Node) -> None:
        """What a node used stays taken during the next, which so need not wait to overwrite it."""
        if isinstance(node, Reshape):
            self._places.retire(node, self._finished)
            return
        self._places.place(node.output, self._finished)
        self._make_room()
        self._emit(node)
        # Last, because the weights must not queue behind a load that waits for its room.
        self._places.fill_border(node.output)
        self._places.retire(node, self._held)
        self._finished.close()
        self._finished.push(self._held.pop_all())

    def _make_room(self) -> None:
        if not self._fuse or self._crowded():
            self._finished.close()

    def _crowded(self) -> bool:
        """Whether the last node has left too little of any memory for the next."""
        dev, config, banks = self._dev, self._dev.config, Banks.of(self._dev.config)
        room = Room.of(dev)
        sums = min(half.size for half in room.sums[0]) if room.sums else room.accumulator // 2
        tile_bytes = 2 * config.rows * config.cols
        return (
            dev.available(Space.SCRATCHPAD, banks.weights)
            < max(banks.weight_bytes // 4, tile_bytes)
            or sums < max(config.accumulator.size // 8, 4 * config.accumulator.row_bytes)
            or room.channels < config.rescale_channels // 2
        )

    @singledispatchmethod
    def _emit(self, node: Node) -> None:
        raise InputError(f"there is no kernel for a {type(node).__name__}")

    @_emit.register
    def _(self, node: Product) -> None:
        dev, weights, x = self._dev, self._weights[node], self._places.operand(node, self._held)
        if isinstance(x, Tile):
            self._make_room()
            schedule = resident_schedule(dev, weights.operator, self._turn)
        else:
            self._finished.close()
            core = dev.config.replace(cores=1)
            schedule = candidates(weights.operator, core, self._memory, Room.of(dev))[0].schedule
        plan = Plan(schedule, dev.config)
        # A streaming schedule may make one axis of an image's rows and columns.
        self._places.require(node.output, plan.nest.shape("c"))
        operands = weights.operands(x, self._places.view(node.output))
        lowering = Lowering(dev, plan, operands, self._held)
        for action in actions(plan, lowering.table_slots):
            lowering.emit(action)
            self._turn += action.engine is Engine.STORE

    @_emit.register
    def _(self, node: Add) -> None:
        y, a, b = map(self._quantised, (node.output, *node.inputs))
        add(self._dev, self._held, y, a, b, node.clamp)

    @_emit.register
    def _(self, node: Pool) -> None:
        y, x = self._views(node)
        window = node.window, node.stride, node.padding
        largest = isinstance(node, MaxPool)
        pool(self._dev, self._held, y, x, "max" if largest else "average", *window, node.clamp)

    @_emit.register
    def _(self, node: Softmax) -> None:
        softmax(self._dev, self._held, *self._views(node), self._tables[node])

    @_emit.register
    def _(self, node: LayerNorm) -> None:
        layer_norm(self._dev, self._held, *self._views(node), self._tables[node], node.norm)

    @_emit.register
    def _(self, node: Activation) -> None:
        lookup(self._dev, self._held, *self._views(node), self._tables[node])

    def _views(self, node: Node) -> tuple[Buffer | Tile, Buffer | Tile]:
        return self._places.view(node.output), self._places.view(node.x)

    def _quantised(self, tensor: Tensor) -> Quantised:
        return Quantised(self._places.view(tensor), tensor.scale, tensor.zero_point)


def _label(number: int, node: Node) -> str:
    return f"operator {number} ({node.name})"


def _check_parts(node: Node, config: Config) -> None:
    if config.dtype != "int8":
        raise InputError(f'it needs dtype = "int8", not "{config.dtype}"')
    if isinstance(node, Product):
        check_parts(node.operator, config)
    elif not isinstance(node, Reshape):
        if not config.vector_group:
            raise InputError("the vector engine is not built, with vector_lanes = 0")
        if not config.scratchpad_stores:
            raise InputError("its result cannot be stored, with scratchpad_stores = false")
    if config.alignment > 1:
        raise InputError("tensors of any shape are not built, with unaligned = false")
