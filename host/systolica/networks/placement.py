"""Where each tensor lies while a graph runs: on chip if it fits, and otherwise in main memory."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Space

from ..runtime.memory.views import Buffer, Tile
from ..runtime.runtime import Runtime
from ..runtime.sketch import Sketch
from .banks import Banks
from .graph import Graph, Node, Tensor
from .nodes import Conv, Dense, Reshape

__all__ = ["Placement", "Storage", "storages"]

Shape = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]

_SMALL_BYTES = 4096
"""Loading so few before the first product takes no longer than streaming them would lose."""


@dataclass(eq=False)
class Storage:
    """The elements that a tensor shares with its reshapes."""

    tensor: Tensor
    last_use: Node | None = None
    external: bool = False
    """The host writes or reads it."""
    shapes: set[Shape] = field(default_factory=set)
    """Those in which nodes see it."""
    paddings: set[tuple[Shape, Padding]] = field(default_factory=set)
    """The images that convolutions see in it, where they pad them."""

    def layout(self) -> tuple[Shape, Padding] | None:
        """Its shape on chip and the border around that, unless no layout serves every node."""
        if not self.paddings:
            return self.tensor.shape, ((0, 0),) * len(self.tensor.shape)
        shape, *others = {shape for shape, _ in self.paddings}
        if others or len({tuple(n for n in each if n > 1) for each in self.shapes}) > 1:
            return None
        widest = np.max([padding for _, padding in self.paddings], axis=0)
        # A row that is a column of the image would have the border between its elements.
        last = max((axis for axis, size in enumerate(shape) if size > 1), default=0)
        if widest[last + 1 :].any() and any(math.prod(each[-1:]) > 1 for each in self.shapes):
            return None
        return shape, tuple((before, after) for before, after in widest.tolist())


def storages(graph: Graph) -> dict[Tensor, Storage]:
    """That of each tensor."""
    found = {tensor: Storage(tensor, external=True) for tensor in (*graph.inputs, *graph.constants)}
    for node in graph.nodes:
        found[node.output] = found[node.x] if isinstance(node, Reshape) else Storage(node.output)
        for tensor in *node.inputs, node.output:
            found[tensor].last_use = node
            if not isinstance(node, Reshape):
                found[tensor].shapes.add(tensor.shape)
        if isinstance(node, Dense):
            found[node.x].shapes.add((node.operator.m, node.operator.k))
            found[node.output].shapes.add((node.operator.m, node.operator.n))
        if np.any(_padding(node)):
            found[node.x].paddings.add((node.x.shape, _padding(node)))
    for tensor in graph.outputs:
        found[tensor].external = True
    return found


class Placement:
    """The places of the tensors that are alive. `external` has those that the host reaches.

    An image on chip lies within a border of its zero point, so convolutions read it in place.
    """

    def __init__(
        self,
        dev: Runtime | Sketch,
        storages: dict[Tensor, Storage],
        external: dict[Storage, Buffer],
        *,
        fuse: bool,
    ) -> None:
        self._dev, self._storages, self._fuse = dev, storages, fuse
        self._banks = Banks.of(dev.config)
        self._buffers = dict(external)
        self._tiles: dict[Storage, tuple[Tile, Padding]] = {}

    def view(self, tensor: Tensor) -> Buffer | Tile:
        """A tensor's elements."""
        storage = self._storages[tensor]
        if storage in self._buffers:
            return self._buffers[storage].reshape(tensor.shape)
        tile, border = self._tiles[storage]
        return _inner(tile, border).reshape(tensor.shape)

    def operand(self, node: Node, held: ExitStack) -> Buffer | Tile:
        """What a product reads: on chip, that includes a convolution's padding.

        A small tensor in main memory is loaded whole, into a tile that `held` gets.
        """
        view, padding = self.view(node.x), _padding(node)
        if isinstance(view, Tile):
            tile, border = self._tiles[self._storages[node.x]]
            return _inner(tile, np.subtract(border, padding).tolist()) if np.any(padding) else view
        padded = view.pad(padding) if np.any(padding) else view
        if self._fuse and padded.size <= _SMALL_BYTES and (banks := self._room(padded.size)):
            tile = held.enter_context(self._dev.scratchpad(padded.shape, bank=banks))
            self._dev.stream.load(tile, padded, node.x.zero_point)
            return tile
        return view

    def place(self, tensor: Tensor, finished: ExitStack) -> None:
        """Find room for a result. Closing `finished` frees more, if that is needed."""
        storage = self._storages[tensor]
        if storage in self._buffers or storage in self._tiles:
            return
        if self._fuse and (layout := storage.layout()):
            shape = [size + sum(pad) for size, pad in zip(*layout, strict=True)]
            if self._room(math.prod(shape)) is None:
                finished.close()
            if (banks := self._room(math.prod(shape))) is not None:
                self._tiles[storage] = self._dev.scratchpad(shape, bank=banks), layout[1]
                return
        self._buffers[storage] = self._dev.empty(tensor.shape, np.int8)

    def require(self, tensor: Tensor, shape: Shape) -> None:
        """Move a result that is yet to be written to main memory, if its border forbids a shape."""
        try:
            self.view(tensor).reshape(shape)
        except InputError:
            storage = self._storages[tensor]
            self._tiles.pop(storage)[0].free()
            self._buffers[storage] = self._dev.empty(tensor.shape, np.int8)

    def fill_border(self, tensor: Tensor) -> None:
        """Load the zero point into a result's border. This reads no main memory."""
        storage = self._storages[tensor]
        if storage in self._tiles and storage.tensor is tensor:
            for side in _sides(*self._tiles[storage]):
                nothing = self._dev.empty((0, *side.shape[1:]), np.int8)
                blank = nothing.pad([(side.shape[0], 0), *[(0, 0)] * (side.ndim - 1)])
                self._dev.stream.load(side, blank, tensor.zero_point)

    def retire(self, node: Node, finished: ExitStack) -> None:
        """Hand `finished` the room of the tensors that nothing after a node reads."""
        for storage in dict.fromkeys(self._storages[t] for t in (*node.inputs, node.output)):
            if storage.last_use is node and not storage.external:
                tiled = storage in self._tiles
                place = self._tiles.pop(storage)[0] if tiled else self._buffers.pop(storage)
                finished.callback(place.free)

    def free(self) -> None:
        """Give back the room of every result that is still alive."""
        for tile, _ in self._tiles.values():
            tile.free()
        for storage, buffer in self._buffers.items():
            if not storage.external:
                buffer.free()

    def _room(self, size: int) -> range | None:
        """Banks with so many bytes free. One without live tensors is read without conflicts."""
        dev, banks = self._dev, self._banks
        live = [tile for tile, _ in self._tiles.values()]
        if size + sum(tile.size for tile in live) > banks.tensor_bytes:
            return None
        bank_bytes = dev.config.scratchpad.bank_rows * dev.config.scratchpad.row_bytes
        used = [tile.address // bank_bytes for tile in live]
        single = (range(bank, bank + 1) for bank in sorted(banks.tensors, key=used.count))
        choices = *single, banks.tensors
        return next((c for c in choices if dev.available(Space.SCRATCHPAD, c) >= size), None)


def _padding(node: Node) -> Padding:
    return ((0, 0), *node.padding, (0, 0)) if isinstance(node, Conv) else ()


def _inner(tile: Tile, border: Padding) -> Tile:
    pairs = zip(tile.shape, border, strict=True)
    return tile[tuple(slice(before, size - after) for size, (before, after) in pairs)]


def _sides(tile: Tile, border: Padding) -> Iterator[Tile]:
    """The parts of a tile's border."""
    for axis, (before, after) in enumerate(border):
        for part in slice(before), slice(tile.shape[axis] - after, None):
            if (side := tile[(*[slice(None)] * axis, part)]).size:
                yield side
