"""`a @ b` on a device: from the user's arrays to buffers, a plan, and back."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ...errors import CapacityError
from ...runtime.arrays import as_array, as_integers, as_shape
from ...runtime.rescale import Rescale
from ...runtime.runtime import Runtime, buffer_bytes
from ...runtime.views import Buffer, View
from .emit import Operands, run_plan, survey
from .plan import Job
from .planner import choose_plan
from .shapes import Shapes

__all__ = ["check_matmul", "matmul"]


def check_matmul(
    config: Config,
    capacity: int,
    a_shape: Sequence[int],
    b_shape: Sequence[int],
    *,
    bias: bool = False,
    rescale: bool = False,
) -> Job:
    """Raise unless a product of these shapes can run in `capacity` bytes of main memory."""
    shapes = Shapes.of(as_shape(a_shape), as_shape(b_shape))
    job = Job(shapes, bias, rescale)
    if job.tables and not config.rescale_group:
        raise InputError("bias and rescale are not built, with rescale_lanes = 0")
    needed = (
        buffer_bytes(config, shapes.a, np.int8)
        + buffer_bytes(config, shapes.b, np.int8)
        + buffer_bytes(config, shapes.c, _result_type(job))
        + buffer_bytes(config, shapes.n, np.int32) * job.tables
    )
    if needed > capacity:
        raise CapacityError(
            f"the product of {tuple(a_shape)} and {tuple(b_shape)} needs {needed:,} bytes of main "
            f"memory, and the device has {capacity:,} free"
        )
    return job


def matmul(
    dev: Runtime, a: ArrayLike, b: ArrayLike, bias: ArrayLike | None, rescale: Rescale | None
) -> NDArray[Any]:
    """The operator behind `Device.matmul`."""
    if not isinstance(rescale, Rescale | None):
        raise InputError(f"rescale must be a Rescale, not {type(rescale).__name__}")
    a, b = _on_host("a", a), _on_host("b", b)
    job = check_matmul(
        dev.config, dev.available(), a.shape, b.shape, bias=bias is not None, rescale=bool(rescale)
    )
    shapes = job.shapes
    given: dict[str, object] = {} if bias is None else {"bias": bias}
    if rescale:
        given |= {"multiplier": rescale.multiplier, "shift": rescale.shift}
    tables = {name: _per_column(name, values, shapes.n) for name, values in given.items()}
    a, b = as_integers("a", a, np.int8), as_integers("b", b, np.int8)

    if shapes.macs:
        result = _run(dev, job, a, b, tables, rescale, shapes.macs)
    elif tables and math.prod(shapes.result):
        # With K = 0 every row is the epilogue of zero sums, which one row of zeros yields.
        a, b = np.zeros((1, 1), np.int8), np.zeros((1, shapes.n), np.int8)
        row = Job(Shapes.of(a.shape, b.shape), job.bias, job.rescale)
        result = np.broadcast_to(_run(dev, row, a, b, tables, rescale, 0), shapes.c).copy()
    else:
        with dev.measure():
            result = np.zeros(shapes.result, _result_type(job))
    # As in NumPy, the product of two vectors is a scalar.
    return result.reshape(shapes.result)[()]


def _run(
    dev: Runtime,
    job: Job,
    a: NDArray[Any],
    b: NDArray[Any],
    tables: dict[str, NDArray[Any]],
    rescale: Rescale | None,
    macs: int,
) -> NDArray[Any]:
    shapes = job.shapes
    plan = choose_plan(job, survey(dev), dev.config, dev.memory.latency)
    with ExitStack() as held:

        def upload(array: NDArray[Any]) -> Buffer:
            return held.enter_context(dev.buffer(array))

        operands = Operands(
            a=upload(a.reshape(shapes.a)),
            b=upload(b.reshape(shapes.b)),
            c=held.enter_context(dev.empty(shapes.c, _result_type(job))),
            tables={name: upload(entries) for name, entries in tables.items()},
            rescale=rescale,
        )
        with dev.measure(macs):
            try:
                run_plan(dev, job, plan, operands)
            except BaseException:
                # After Ctrl-C, whatever runs next should not first have to finish this.
                dev.stream.cancel()
                raise
        return operands.c.numpy()


def _result_type(job: Job) -> type[np.integer[Any]]:
    return np.int8 if job.rescale else np.int32


def _on_host(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, View):
        raise InputError(f"{name} must be an array on the host, not {values!r}")
    return as_array(name, values)


def _per_column(name: str, values: object, n: int) -> NDArray[Any]:
    array = _on_host(name, values)
    if array.size != 1 and (array.size != n or array.shape[-1] != n):
        raise InputError(
            f"{name} has shape {array.shape}: it must be one integer, or one for each of the "
            f"result's {n} columns"
        )
    return np.broadcast_to(as_integers(name, array, np.int32).reshape(-1), n)
