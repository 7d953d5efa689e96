"""`Device.matmul` and `Device.conv2d`: from the user's arrays to a product, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ..compiler.schedule import Conv2d, Gemm, Operator, Schedule
from ..compiler.schedule.matmul_shapes import Shapes
from ..compiler.search.predictor import check_capacity, suited
from ..ir import Shape
from ..ops.product import ProductOf
from ..runtime.arrays import as_shape
from ..runtime.elements import operand_type, sum_type
from ..runtime.memory.memories import buffer_bytes
from ..runtime.memory.views import Buffer
from ..runtime.rescale import Rescale
from ..runtime.runtime import Runtime
from .arguments import Arguments, Given, flags
from .loaded import Operand
from .single import checked_out, run_node

__all__ = ["Options", "check_matmul", "conv2d", "matmul"]


@dataclass(frozen=True)
class Options:
    """What both take besides their operands, as yet unchecked."""

    bias: ArrayLike | Buffer | None
    rescale: Rescale | None
    schedule: Schedule | None
    tune: bool
    out: Buffer | None
    split: str | None = None


def check_matmul(
    config: Config, capacity: int, a_shape: Sequence[int], b_shape: Sequence[int], **keywords: Any
) -> tuple[Shapes, Gemm]:
    """Raise unless a product of these shapes can run in `capacity` bytes of main memory.

    `keywords` are `Gemm`'s. An empty product has the operator of one row of zero sums.
    """
    shapes = Shapes.of(as_shape(a_shape), as_shape(b_shape))
    if shapes.macs:
        gemm = Gemm(shapes.m, shapes.n, shapes.k, shapes.a_batch, shapes.b_batch, **keywords)
    else:
        gemm = Gemm(1, shapes.n if all(shapes.result) else 1, 1, **keywords)
    check_capacity(gemm, config, capacity)
    return shapes, gemm


def matmul(dev: Runtime, a: Given, b: Given, options: Options) -> Any:
    """The operator behind `Device.matmul`."""
    transposed = dev.config.transposer and _lies_by_columns(b.values)
    keywords = flags(b, options.bias, options.rescale) | {"transpose_b": transposed}
    capacity = _capacity(dev, a.values, b.values, options.out)
    shapes, gemm = check_matmul(dev.config, capacity, a.values.shape, b.values.shape, **keywords)
    arguments = Arguments.of(dev.config, a, b, options.bias, options.rescale, shapes.n)
    if shapes.macs and not all(_has_rows(x, gemm.m) for x in (arguments.a, options.out)):
        # A batch that shares `b` counts as further rows, which such a view cannot give.
        whole = *np.broadcast_shapes(shapes.a_batch, shapes.b_batch), shapes.k, shapes.n
        arguments = replace(arguments, b=_broadcast(arguments.b, whole))
        gemm = Gemm(shapes.m, shapes.n, shapes.k, shapes.a_batch, whole[:-2], **keywords)
    if transposed:
        *batch, k, n = range(arguments.b.ndim)
        arguments = replace(arguments, b=arguments.b.transpose(*batch, n, k))
    if shapes.macs:
        result = _run(dev, gemm, arguments, options, shapes.result)
    else:
        result = _empty_sums(dev, gemm, arguments, shapes.result, options.out)
    # As in NumPy, the product of two vectors is a scalar.
    return result if isinstance(result, Buffer) else result[()]


def conv2d(dev: Runtime, x: Given, w: Given, window: dict[str, Any], options: Options) -> Operand:
    """The operator behind `Device.conv2d`. `window` has more keywords for `Conv2d`."""
    for operand, layout in (x, "NHWC"), (w, "OHWI"):
        if operand.values.ndim != len(layout) or not operand.values.size:
            raise InputError(
                f"{operand.name} has shape {operand.values.shape}: it must be {layout}, with no "
                "empty axis"
            )
    batch, height, width, channels = x.values.shape
    filters, high, wide, depth = w.values.shape
    keywords = window | flags(w, options.bias, options.rescale)
    conv = Conv2d(batch, height, width, channels, filters, (high, wide), **keywords)
    if depth * conv.groups != channels:
        raise InputError(
            f"w has {depth} channels, and each of the {conv.groups} groups of x has "
            f"{channels // conv.groups}"
        )
    check_capacity(conv, dev.config, _capacity(dev, x.values, w.values, options.out))
    arguments = Arguments.of(dev.config, x, w, options.bias, options.rescale, filters)
    return _run(dev, conv, arguments, options, (batch, *conv.output, filters))


def _run(
    dev: Runtime,
    operator: Operator,
    arguments: Arguments,
    options: Options,
    shape: Shape,
) -> Operand:
    schedule, out = options.schedule, options.out
    if schedule is not None:
        if options.tune:
            raise InputError("give a schedule, or tune to find one, but not both")
        schedule = suited(schedule, operator)
    given = {"a": arguments.a, "b": arguments.b, **arguments.tables}
    unsigned = tuple(role for role in "ab" if given[role].dtype == np.uint8)
    node_of = ProductOf(dev.config, unsigned, arguments.a_zero, arguments.b_zero, arguments.rescale)
    if _is_split(dev, options, given.values()):
        from .split import run_split

        arrays = {role: np.asarray(each) for role, each in given.items()}
        return run_split(dev, operator, node_of, arrays, options.split).reshape(shape)
    node = node_of(operator, schedule)
    operands = [given[tensor.name].reshape(tensor.shape) for tensor in node.inputs]
    place = None if out is None else checked_out(dev, out, shape, node.output.dtype)
    result = run_node(
        dev, node, operands, place and place.reshape(node.output.shape), tune=options.tune
    )
    return out or result.reshape(shape)


def _is_split(dev: Runtime, options: Options, operands: Iterable[object]) -> bool:
    """Whether a product is shared among chips. With a buffer or a schedule, it stays on chip 0."""
    buffers = any(isinstance(each, Buffer) for each in (*operands, options.out))
    bound = buffers or options.tune or options.schedule is not None
    if options.split is not None and (bound or dev.chips.count == 1):
        raise InputError(
            "a split needs a device of several chips, arrays as operands, and neither a schedule "
            "nor tuning"
        )
    return dev.chips.count > 1 and not bound


def _empty_sums(
    dev: Runtime, gemm: Gemm, arguments: Arguments, shape: Shape, out: Buffer | None
) -> Operand:
    """With K = 0 every row is the epilogue of zero sums, which one row of zeros yields."""
    dtype = np.dtype(np.int8) if gemm.rescale else sum_type(dev.config)
    out = None if out is None else checked_out(dev, out, shape, dtype)
    with dev.measure(macs=0):
        result: NDArray[Any] = np.zeros(shape, dtype)
        if (gemm.bias or gemm.rescale) and all(shape):
            a, b = (np.zeros(size, operand_type(dev.config)) for size in (1, gemm.n))
            zeros = replace(arguments, a=a, b=b, a_zero=0, b_zero=0)
            plain = Options(bias=None, rescale=None, schedule=None, tune=False, out=None)
            result.reshape(-1, gemm.n)[...] = _run(dev, gemm, zeros, plain, (gemm.n,))
    if out:
        out.write(result)
    return out or (dev.buffer(result) if isinstance(arguments.a, Buffer) else result)


def _capacity(dev: Runtime, *operands: object) -> int:
    """The main memory that is free, or that holds an operand already."""
    buffers = (each for each in operands if isinstance(each, Buffer))
    free = sum(core.available() for core in dev.cores[:: dev.config.cores])
    return free + sum(buffer_bytes(dev.config, x.shape, x.dtype) for x in buffers)


def _has_rows(operand: object, count: int) -> bool:
    """Whether it is no buffer, or one that can be seen as matrices of so many rows."""
    if isinstance(operand, Buffer) and operand.ndim > 2 and not operand.size % count:
        try:
            operand.reshape((operand.size // count // operand.shape[-1], count, operand.shape[-1]))
        except InputError:
            return False
    return True


def _broadcast(b: Operand, shape: Shape) -> Operand:
    matrices = b if b.ndim > 1 else b[:, None]
    if isinstance(matrices, Buffer):
        return matrices._with(matrices._layout.broadcast(shape))
    return np.broadcast_to(matrices, shape)


def _lies_by_columns(b: Operand) -> bool:
    """Whether each matrix is the transposed view of a row-major one."""
    item = b.dtype.itemsize
    return b.ndim > 1 and min(b.shape[-2:]) > 1 and b.strides[-2] == item < b.strides[-1]
