"""The geometry of a `Matmul` with `sliding`, for the runtime, the predictor and the reports."""

from .config import Config
from .isa import Matmul

__all__ = ["SLIDING_FIELDS", "filter_fits", "filtered_columns", "stream_shape"]

SLIDING_FIELDS = (
    *("sliding", "b_constant", "repeat", "window", "steps", "tap_strides"),
    *("strips", "strip_stride", "c_strides"),
)
"""Those that only a configuration with `depthwise` has."""


def stream_shape(command: Matmul) -> tuple[int, int]:
    """The runs of A in a line of a strip, and its lines."""
    axes = zip(command.m, command.steps, command.window, strict=True)
    line, lines = ((outputs - 1) * step + taps for outputs, step, taps in axes)
    return line, lines


def filter_fits(command: Matmul, config: Config) -> bool:
    """Whether the filter lies within a column of the array, and its taps within one tile of B."""
    (line, _), (inner, outer), (k, *others) = stream_shape(command), command.window, command.k
    last_tap = (inner - 1) * command.tap_strides[0] + (outer - 1) * command.tap_strides[1]
    one_tile = k <= config.rows and max(others) == 1
    return one_tile and last_tap < k and (outer - 1) * line + inner <= config.rows


def filtered_columns(command: Matmul, config: Config) -> int:
    """The columns of C that have terms."""
    tiles, rest = divmod(command.n, config.cols)
    return tiles * min(config.cols, config.rows) + min(rest, config.rows)
