"""A few products whose results are known, each of which needs more of the accelerator."""

import numpy as np

from ..device import Device
from ..errors import DeviceError
from ..ops.product import rescaled
from ..runtime.elements import operand_type
from ..runtime.rescale import Rescale

__all__ = ["check_products"]

_TIMING = "Check that the build met timing, and try a slower --clock or another --seed"


def check_products(dev: Device) -> str:
    """Raise at the first that is wrong, and say which part that points to."""
    config, random = dev.config, np.random.default_rng(0)
    # Sums of products of small whole numbers are exact in every format.
    high = 8 if config.format.is_float else 1 << min(config.format.bits, 8) - 1
    rows, cols = config.rows, config.cols
    shapes = {
        "the array's multipliers": (8, cols, rows),
        "the accumulator or the scratchpad": (13, 2 * cols + 1, 3 * rows + 1),
    }
    for part, (m, n, k) in shapes.items():
        a, b = (random.integers(-high, high, shape) for shape in [(m, k), (k, n)])
        a[0], b[:, 0] = -high, -high
        left, right = (each.astype(operand_type(config)) for each in (a, b))
        if (wrong := dev.matmul(left, right) != a @ b).any():
            columns = sorted({int(column) % cols for column in np.nonzero(wrong)[1]})
            raise DeviceError(
                f"{wrong.sum():,} of the {wrong.size:,} sums of a {m}x{n}x{k} product are wrong, "
                f"in the array's columns {columns}, which points to {part}. {_TIMING}"
            )
    if not config.rescale_group:
        return f"{len(shapes)} products are exact"
    bias, rescale = (
        random.integers(-9999, 9999, n),
        Rescale(random.integers(1 << 30, 1 << 31, n), 40),
    )
    expected = rescaled(a @ b + bias, rescale.multiplier, rescale.shift, rescale)
    if (dev.matmul(left, right, bias, rescale) != expected).any():
        raise DeviceError(f"sums are right, but not with bias and rescale. {_TIMING}")
    return f"{len(shapes) + 1} products are exact, one with bias and rescale"
