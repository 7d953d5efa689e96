"""A model that is loaded on a device, ready to be called."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

from numpy.typing import ArrayLike

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import Command

from ..boards.backends import advising
from ..compiler.cost.timing import Timing
from ..compiler.executable import Executable
from ..compiler.pipeline import compile_graph
from ..compiler.program import Layer, Port
from ..compiler.program_cost import traffic
from ..frontends.model_file import ModelFile
from ..ir import Graph, Node, Shape
from ..ir.graph import check_count
from ..runtime.arrays import as_array
from ..runtime.memory.views import Buffer
from ..runtime.runtime import Runtime
from .loaded import Loaded, Operand, check_buffer, check_no_tiles, is_row_major, target_of
from .tuning import tuned

__all__ = ["Model", "NodeCost"]


@dataclass(frozen=True)
class NodeCost:
    """One node's share of an inference. `Run` defines the terms."""

    node: Node | Layer
    """A model from a `.sy` file has only a `Layer`, with the node's `name`, `shape` and `macs`."""
    cycles: int | None
    """From when the commands of all earlier nodes have finished, until its own have too."""
    bytes_read: int
    """By its own commands, whenever those run."""
    bytes_written: int
    commands: int

    @classmethod
    def of(cls, node: Node | Layer, commands: Sequence[Command], timing: Timing) -> Self:
        """The traffic of a node's commands, as yet without cycles."""
        read, written = (beats * timing.config.bus_bytes for beats in timing.beats(commands))
        return cls(node, None, read, written, len(commands))


class Model:
    """What `Device.load_model` gives. It holds main memory until `free`, and nothing on chip."""

    def __init__(
        self,
        dev: Runtime,
        graph: Graph | Executable | ModelFile,
        *,
        fuse: bool = True,
        tune: bool = False,
    ) -> None:
        self._dev = dev
        self._file = graph if isinstance(graph, ModelFile) else None
        graph = graph.graph() if isinstance(graph, ModelFile) else graph
        self._ends: dict[int, int] | None = None
        self._has_layer_cycles = dev.timed
        with dev.lock, advising(dev.memory):
            if isinstance(graph, Executable):
                if tune or not fuse:
                    raise InputError("a compiled model cannot be tuned or unfused: load its source")
                executable = graph
            elif tune:
                executable = tuned(dev, graph, target_of(dev, fuse=fuse), self._trial)
            else:
                executable = compile_graph(graph, target_of(dev, fuse=fuse))
            self._loaded = Loaded(dev, executable._kept()).keep_commands()

    @property
    def graph(self) -> Graph | None:
        """What it was compiled from, or `None` if it came from a `.sy` file."""
        return self.executable.graph

    @property
    def executable(self) -> Executable:
        """What it runs."""
        return self._loaded.executable

    def __call__(self, *inputs: ArrayLike | Buffer, by_layer: bool = False) -> Any:
        """The output, or a tuple of several, for an array or a `Buffer` for each input.

        If the first input is a `Buffer`, the outputs are new buffers. A buffer holds integers
        even where the host would convert floats. Earlier commands finish first.
        The device's `last_run` is set, and so is `last_layers`. On a board, those have cycles only
        with `by_layer`, which stops after each layer.
        """
        dev = self._dev
        check_count([port.tensor for port in self.executable.inputs], inputs)
        given = [x if isinstance(x, Buffer) else as_array("an input", x) for x in inputs]
        on_device = bool(given) and isinstance(given[0], Buffer)
        with dev.lock:
            self._adapt([each.shape for each in given])
            operands = list(map(self._checked, self.executable.inputs, given))
            ports = self.executable.outputs
            self._has_layer_cycles = dev.timed
            if self._loaded.is_resident(operands):
                stored, self._ends = self._loaded.infer(operands, by_layer=by_layer)
                self._has_layer_cycles = dev.timed and by_layer
                pairs = zip(ports, stored, strict=True)
                found = tuple(port.from_stored(y.reshape(port.tensor.shape)) for port, y in pairs)
                return found if found[1:] else found[0]
            own = [port for port in ports if on_device and self._has_own_segment(port)]
            made = {port.segment: dev.empty(port.stored.shape, port.stored.dtype) for port in own}
            self._ends = self._loaded.run(operands, made)
            outputs = tuple(
                made.get(port.segment) or self._copied(port, operands, on_device) for port in ports
            )
        return outputs if outputs[1:] else outputs[0]

    @property
    def last_layers(self) -> list[NodeCost]:
        """What each node took in the latest call. The figures sum to those of `last_run`."""
        if self._ends is None:
            raise InputError("there are no last layers: the model has not been called")
        executable = self._loaded.latest
        nodes: Sequence[Node | Layer] = self.graph.nodes if self.graph else executable.layers
        ends = accumulate((self._ends.get(n, 0) for n in range(len(nodes))), max, initial=0)
        return [
            NodeCost(node, end - start if self._has_layer_cycles else None, *moved)
            for node, (start, end), moved in zip(
                nodes, pairwise(ends), traffic(executable), strict=True
            )
        ]

    def reset(self) -> None:
        """Give its state the values that it had when it was loaded."""
        self._loaded.reset()

    def free(self) -> None:
        """Return its main memory, after which it cannot be called."""
        self._loaded.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def _trial(self, executable: Executable) -> dict[int, int]:
        """Cycles do not depend on the values, so any inputs will do."""
        with Loaded(self._dev, executable) as loaded:
            return loaded.run([loaded.view(port) for port in executable.inputs], {})

    def _checked(self, port: Port, given: ArrayLike | Buffer) -> Operand:
        if not isinstance(given, Buffer):
            return port.to_stored(port.tensor.checked(given))
        tensor = port.stored
        name = f"the buffer for tensor {tensor.name!r}"
        check_buffer(self._dev, name, given)
        if (given.shape, given.dtype) != (tensor.shape, tensor.dtype):
            raise InputError(f"{name} must be {tensor.dtype}{list(tensor.shape)}, not {given!r}")
        if not is_row_major(self._dev, given):
            raise InputError(f"{name} must be row-major, and has strides {given.strides}")
        return given

    def _has_own_segment(self, port: Port) -> bool:
        executable = self.executable
        sharing = [
            each
            for each in (*executable.inputs, *executable.outputs)
            if each.segment == port.segment
        ]
        return len(sharing) == 1 and executable.segments[port.segment].data is None

    def _copied(self, port: Port, operands: list[Operand], on_device: bool) -> Operand:
        """An output from the model's own memory, or from the buffer of an input that it equals."""
        given = {each.segment: x for each, x in zip(self.executable.inputs, operands, strict=True)}
        source = given.get(port.segment)
        view = source if isinstance(source, Buffer) else self._loaded.view(port)
        values = view.numpy().reshape(port.tensor.shape)
        return self._dev.buffer(values) if on_device else port.from_stored(values)

    def _adapt(self, shapes: list[Shape]) -> None:
        """Compile again for other open sizes, or to avoid the tiles that the user now holds."""
        old, graph = self._loaded, self.graph
        other = shapes != [port.tensor.shape for port in old.executable.inputs]
        if other and self._file and self._file.takes(shapes):
            graph = self._file.graph(shapes)
        compiled = old.executable.target
        target = target_of(self._dev, fuse=compiled.fuse if compiled else True)
        if graph is self.graph and target.taken == (compiled.taken if compiled else ()):
            return
        if graph is None:
            check_no_tiles(self._dev, "a compiled model")
            return
        old.check_held()
        self._loaded = Loaded(self._dev, compile_graph(graph, target)._kept())
        for before, after in zip(old.state().values(), self._loaded.state().values(), strict=True):
            after.write(before.numpy())
        old.free()
        self._loaded.keep_commands()
