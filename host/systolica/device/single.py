"""Running a graph of one node on a device's arrays or buffers. Every `Device` operator is one."""

from collections.abc import Sequence
from dataclasses import replace

from systolica_hw.spec.errors import InputError

from ..compiler.executable import Executable
from ..compiler.pipeline import compile_graph
from ..ir import Graph, Node, Shape, Tensor
from ..runtime.elements import per_byte
from ..runtime.memory.views import Buffer
from ..runtime.runtime import Runtime
from .loaded import Loaded, Operand, check_buffer, is_row_major, target_of
from .tuning import tuned

__all__ = ["checked_out", "run_node"]


def run_node(
    dev: Runtime,
    node: Node,
    operands: Sequence[Operand],
    out: Buffer | None,
    *,
    fuse: bool = True,
    tune: bool = False,
) -> Operand:
    """The node's output: in `out`, or else where its first operand is. It sets `last_run`."""
    with dev.lock:
        target = target_of(dev, fuse=fuse)
        output = node.output
        operands = [_checked(dev, *pair) for pair in zip(node.inputs, operands, strict=True)]
        if out is None and isinstance(operands[0], Buffer):
            out = dev.empty(output.shape, output.dtype)
        elif out is not None:
            _check_apart(checked_out(dev, out, output.shape, output.dtype), node.inputs, operands)
        given = zip((*node.inputs, output), (*operands, out), strict=True)
        buffers = {tensor: each for tensor, each in given if isinstance(each, Buffer)}
        layouts = {
            tensor: replace(each._layout, offset=each._layout.offset % per_byte(each.dtype))
            for tensor, each in buffers.items()
            if not is_row_major(dev, each)
        }
        graph, target = Graph.of(node), replace(target, layouts=layouts)

        def loaded(executable: Executable) -> Loaded:
            ports = zip(
                (*node.inputs, output), (*executable.inputs, *executable.outputs), strict=True
            )
            return Loaded(dev, executable, [port.segment for t, port in ports if t in buffers])

        def run(program: Loaded) -> dict[int, int]:
            return program.run(
                operands, {program.executable.outputs[0].segment: out} if out else {}
            )

        def trial(executable: Executable) -> dict[int, int]:
            with loaded(executable) as program:
                return run(program)

        executable = tuned(dev, graph, target, trial) if tune else compile_graph(graph, target)
        with loaded(executable) as program:
            run(program)
            return out or program.view(executable.outputs[0]).numpy()


def checked_out(dev: Runtime, out: object, shape: Shape, dtype: object) -> Buffer:
    """The buffer that a user has given for a result."""
    if not isinstance(out, Buffer):
        raise InputError(f"out must be a Buffer, not {type(out).__name__}")
    check_buffer(dev, "out", out, writes=True)
    if (out.shape, out.dtype) != (shape, dtype):
        raise InputError(f"the result is {dtype}{list(shape)}, and out is {out!r}")
    return out


def _checked(dev: Runtime, tensor: Tensor, operand: Operand) -> Operand:
    if not isinstance(operand, Buffer):
        return tensor.checked(operand)
    check_buffer(dev, tensor.name, operand)
    if operand.dtype != tensor.dtype:
        raise InputError(f"{tensor.name} must hold {tensor.dtype}, not {operand.dtype}")
    return operand


def _check_apart(out: Buffer, tensors: Sequence[Tensor], operands: Sequence[Operand]) -> None:
    """A program's waits take its inputs and its output to share no byte."""
    written = out._region(writes=True)
    for tensor, operand in zip(tensors, operands, strict=True):
        if isinstance(operand, Buffer) and written.overlaps(operand._region(writes=False)):
            raise InputError(f"out and {tensor.name} overlap")
