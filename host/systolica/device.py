"""The device as users open it: a backend, the stream API and the operators."""

from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.link import Link
from systolica_hw.spec.memory_model import MemoryModel
from systolica_sim import backends
from systolica_sim.trace import Trace
from systolica_sim.trace.recording import check_trace

from .board import is_board, link_settings, open_board
from .compiler.schedule import Schedule
from .model.link import ModelLink
from .networks import AveragePool, Graph, MaxPool, Model, read_tflite, single
from .operators import attention, conv2d, matmul
from .operators.arguments import Given, on_host
from .operators.lookup import Activation
from .runtime.control.ring import free_bytes
from .runtime.rescale import Rescale
from .runtime.runtime import Runtime
from .runtime.settings import as_config, as_memory

__all__ = ["BACKENDS", "Device", "check_matmul", "checked_trace"]

BACKENDS = (*backends.BACKENDS, "model")
"""The names that `Device` takes for a backend, besides `serial:PORT`."""


class Device(Runtime):
    """One accelerator, ready to run. Use it as a context manager, or `close` it.

    `config` may also be a preset's name or a TOML file. `backend` may also be a `Link`, which
    stays the caller's to close; `memory` then only tells how slow its memory may be. With
    `serial`, each command waits for all earlier ones. `trace`, a `Trace` or just its path, is a
    waveform to record, which is written when the device closes.

    The backend `serial:PORT` is a board, which needs no `config` or `memory`: it tells its own.
    """

    def __init__(
        self,
        config: Config | str | PathLike[str] | None = None,
        backend: str | Link = "verilator",
        memory: MemoryModel | None = None,
        serial: bool = False,
        trace: Trace | str | PathLike[str] | None = None,
    ) -> None:
        trace = checked_trace(trace, backend)
        with ExitStack() as opened:
            if is_board(backend):
                backend = opened.enter_context(open_board(backend))
            config, memory = link_settings(backend, config, memory)
            if isinstance(backend, str) or not hasattr(backend, "read_register"):
                link = _open_link(backend, config, memory, trace)
                opened.callback(link.close)
            else:
                link = backend
            timed = not isinstance(link, ModelLink)
            super().__init__(link, config, memory, serial=serial, timed=timed)
            self._opened = opened.pop_all()

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        bias: ArrayLike | None = None,
        rescale: Rescale | None = None,
        *,
        a_zero: int = 0,
        b_zero: ArrayLike = 0,
        schedule: Schedule | None = None,
        tune: bool = False,
    ) -> NDArray[Any]:
        """`(a - a_zero) @ (b - b_zero) + bias` in int32, or in int8 with `rescale`.

        Shapes are those of `numpy.matmul`. An operand is uint8, or of any other integer type with
        values that fit int8. `b_zero` and `bias` are each one integer, or one for each column.
        Sums wrap as int32. A `b` that is a transposed view is transposed on the device.

        With another `dtype`, integers must fit it and floats are rounded to it. The result has
        the type of its sums, and there are no zero points and no rescale.

        `schedule` says how to compute it. Without one, `tune` measures the best candidates and
        caches the winner for later calls. Earlier commands finish first, and `last_run` is set.
        """
        left, right = Given("a", on_host("a", a), a_zero), Given("b", on_host("b", b), b_zero)
        return matmul.matmul(self, left, right, bias, rescale, schedule, tune)

    def conv2d(
        self,
        x: ArrayLike,
        w: ArrayLike,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int | Sequence[int]] = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        x_zero: int = 0,
        w_zero: ArrayLike = 0,
        bias: ArrayLike | None = None,
        rescale: Rescale | None = None,
        *,
        schedule: Schedule | None = None,
        tune: bool = False,
    ) -> NDArray[Any]:
        """The NHWC cross-correlation of NHWC images `x` with OHWI filters `w`.

        `stride`, `dilation` and `padding` are one integer or (vertical, horizontal), and `padding`
        may also be ((top, bottom), (left, right)). Padding holds `x_zero`. Each of `groups` equal
        runs of filters sees its own run of channels. The rest is as for `matmul`, with a column
        for each filter.
        """
        images, filters = Given("x", on_host("x", x), x_zero), Given("w", on_host("w", w), w_zero)
        window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return conv2d.conv2d(self, images, filters, window, bias, rescale, schedule, tune)

    def attention(
        self,
        q: ArrayLike,
        k: ArrayLike,
        v: ArrayLike,
        score_scale: float,
        out_scale: float = 1.0,
        causal: bool = False,
        *,
        fuse: bool = True,
    ) -> NDArray[Any]:
        """`out_scale * softmax(score_scale * q @ k.T) @ v` for each head, with 8-bit weights.

        Operands and result are int8 `[heads, seq, dim]`. The `seq` of `q` and the `dim` of `v` may
        differ from the others', and are the result's. With `causal`, the last query sees every
        key, and each earlier one a key less.

        The scores stay on chip. Without `fuse` they and the weights go through main memory, which
        changes no result. Earlier commands finish first, and `last_run` is set.
        """
        operands = on_host("q", q), on_host("k", k), on_host("v", v)
        return attention.attention(self, operands, score_scale, out_scale, causal=causal, fuse=fuse)

    def add(
        self,
        a: ArrayLike,
        b: ArrayLike,
        scales: Sequence[float] = (1, 1, 1),
        zero_points: Sequence[int] = (0, 0, 0),
        clamp: tuple[int, int] = (-128, 127),
    ) -> NDArray[Any]:
        """The int8 sum of two int8 arrays, which broadcast, rounded as LiteRT's ADD rounds it.

        `scales` and `zero_points` are those of `a`, `b` and the result, in each of which `q` stands
        for `scale * (q - zero_point)`.
        """
        return single.add(self, on_host("a", a), on_host("b", b), scales, zero_points, clamp)

    def max_pool(
        self,
        x: ArrayLike,
        window: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int | Sequence[int]] = 0,
    ) -> NDArray[Any]:
        """The largest element of each window of each channel of int8 NHWC images.

        The sizes are given as for `conv2d`, and the stride is by default the window. Padding is
        no part of any window.
        """
        return single.pool(self, MaxPool, on_host("x", x), window, stride, padding)

    def average_pool(
        self,
        x: ArrayLike,
        window: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int | Sequence[int]] = 0,
    ) -> NDArray[Any]:
        """As `max_pool`, but each window's mean, with ties rounded away from zero."""
        return single.pool(self, AveragePool, on_host("x", x), window, stride, padding)

    def softmax(self, x: ArrayLike, scale: float) -> NDArray[Any]:
        """The softmax of `scale * x` along int8 `x`'s last axis, in steps of 1/256 from -128."""
        return single.softmax(self, on_host("x", x), scale)

    def layer_norm(
        self,
        x: ArrayLike,
        gamma: ArrayLike = 1.0,
        beta: ArrayLike = 0.0,
        *,
        scale: float = 1.0,
        out_scale: float = 1 / 32,
        out_zero: int = 0,
        epsilon: float = 1e-5,
    ) -> NDArray[Any]:
        """`gamma * (x - mean) / sqrt(variance + epsilon) + beta` along int8 `x`'s last axis.

        A step of `x` stands for `scale`, and `q` in the result for `out_scale * (q - out_zero)`.
        `gamma` and `beta` are real: each one number, or one for each index of that axis.
        """
        numbers = (scale, 0), (out_scale, out_zero)
        return single.layer_norm(self, on_host("x", x), *numbers, gamma, beta, epsilon)

    def activation(
        self,
        x: ArrayLike,
        function: Activation,
        *,
        scale: float = 1.0,
        zero_point: int = 0,
        out_scale: float = 1.0,
        out_zero: int = 0,
    ) -> NDArray[Any]:
        """A real function of each element of int8 `x`, in which `q` is `scale * (q - zero_point)`.

        It is "gelu", "relu", "sigmoid", "silu", "tanh" or a function of an array, from which a
        table of 256 entries is made. The int8 result has `out_scale` and `out_zero`.
        """
        numbers = (scale, zero_point), (out_scale, out_zero)
        return single.activation(self, on_host("x", x), *numbers, function)

    def load_model(self, model: Graph | str | PathLike[str], *, fuse: bool = True) -> Model:
        """Prepare the weights of an int8 `.tflite` file, or of a graph, and return it to be called.

        Without `fuse`, each operator runs on its own, from main memory to main memory.
        """
        return Model(self, model if isinstance(model, Graph) else read_tflite(model), fuse=fuse)

    def close(self) -> None:
        """Drop unfinished commands and release the backend, without waiting. Twice is harmless."""
        with self._opened:
            super().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def check_matmul(
    a_shape: Sequence[int],
    b_shape: Sequence[int],
    config: Config | str | PathLike[str] | None = None,
    memory: MemoryModel | None = None,
    *,
    bias: bool = False,
    rescale: bool = False,
) -> None:
    """Raise what `matmul` would for these shapes on a new device, without opening one."""
    config = as_config(config)
    capacity = free_bytes(config, as_memory(memory))
    matmul.check_matmul(config, capacity, a_shape, b_shape, bias=bias, rescale=rescale)


def checked_trace(trace: Trace | str | PathLike[str] | None, backend: object) -> Trace | None:
    """Return what `Device` would record on a backend, or raise what it would."""
    if trace is None:
        return None
    if backend not in backends.BACKENDS:
        raise InputError(
            f"the backend {backend!r} cannot record a trace: choose {', '.join(backends.BACKENDS)}"
        )
    trace = trace if isinstance(trace, Trace) else Trace(trace)
    check_trace(trace)
    return trace


def _open_link(backend: object, config: Config, memory: MemoryModel, trace: Trace | None) -> Link:
    if backend == "model":
        return ModelLink(config, memory)
    if isinstance(backend, str) and backend in BACKENDS:
        return backends.open_link(backend, config, memory, trace)
    raise InputError(
        f"backend = {backend!r} is not allowed: it must be {', '.join(BACKENDS)}, serial:PORT "
        "or a Link"
    )
