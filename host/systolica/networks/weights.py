"""A node's constants, prepared once for one configuration's array."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config

from ..compiler.lowering import Operands
from ..compiler.nest import nest_of
from ..compiler.operators import Conv2d, Operator
from ..runtime.memory.views import Buffer, Tile
from ..runtime.rescale import Rescale
from .nodes import Product

__all__ = ["Upload", "Weights"]

Upload = Callable[[NDArray[Any]], Buffer]
"""Puts an array in main memory."""


@dataclass(frozen=True)
class Weights:
    """A product as the compiler is asked for it, with its constants in main memory."""

    operator: Operator
    b: Buffer
    tables: dict[str, Buffer]
    rescale: Rescale
    fill: int

    @classmethod
    def of(cls, node: Product, config: Config, upload: Upload) -> Self:
        """Prepare them, so that the array needs neither zero points nor a transposer."""
        operator, weights, rescale = node.operator, node.weights, node.rescale
        # Padding holds the input's zero point too, so every sum has the same excess.
        excess = node.x.zero_point * weights.reshape(len(weights), -1).sum(1, np.int64)
        tables = {
            "bias": node.bias - excess,
            "multiplier": rescale.multiplier,
            "shift": rescale.shift,
        }
        if isinstance(operator, Conv2d):
            operator, weights = _regrouped(operator, weights, config)

        nest = nest_of(operator)
        weights, column = weights.reshape(nest.shape("b")), nest.axes["b"].index(nest.column)
        order = list(range(weights.ndim))
        if not config.transposer:
            order.append(order.pop(column))
        b = upload(weights.transpose(order)).transpose(np.argsort(order).tolist())
        uploaded = {name: upload(np.asarray(x).astype(np.int32)) for name, x in tables.items()}
        return cls(operator, b, uploaded, rescale, node.x.zero_point)

    def operands(self, x: Buffer | Tile, y: Buffer | Tile) -> Operands:
        """Those of the product from `x` to `y`."""
        return Operands(
            a=x, b=self.b, c=y, tables=self.tables, rescale=self.rescale, fill=self.fill
        )


def _regrouped(conv: Conv2d, weights: NDArray[Any], config: Config) -> tuple[Conv2d, NDArray[Any]]:
    """Join narrow groups into ones that fill a tile, with zeros for each other's channels."""
    if conv.groups == 1 or (nest_of(conv).depthwise and config.windows):
        return conv, weights
    depth, filters = conv.channels // conv.groups, conv.filters // conv.groups
    most = max(min(config.rows // depth, config.cols // filters), 1)
    joined = max(count for count in range(1, most + 1) if not conv.groups % count)
    own = np.arange(conv.filters)[:, None] // filters % joined == np.arange(joined)
    spread = weights[:, :, :, None, :] * own[:, None, None, :, None]
    return replace(conv, groups=conv.groups // joined), spread.reshape(*weights.shape[:3], -1)
