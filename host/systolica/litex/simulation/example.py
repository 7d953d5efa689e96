"""A model for those who have none at hand."""

import numpy as np

from ...ir import Graph, Tensor
from ...ops import Conv, Dense

__all__ = ["example_graph"]


def example_graph() -> Graph:
    """Two convolutions and a fully-connected layer, with random weights."""
    random = np.random.default_rng(0)
    image = Tensor("image", (1, 12, 12, 3), 0.05, -3)
    first, second = (Tensor.unshaped(name, 0.05, -128) for name in ("first", "second"))
    shapes = (8, 3, 3, 3), (16, 3, 3, 8), (10, 6 * 6 * 16)
    weights = [random.integers(-127, 128, shape) for shape in shapes]
    same = (1, 1), (1, 1)
    conv1 = Conv("conv1", image, first, weights[0], 0.002, padding=same)
    conv2 = Conv("conv2", conv1.output, second, weights[1], 0.002, stride=(2, 2), padding=same)
    dense = Dense("dense", conv2.output, Tensor.unshaped("scores", 0.05), weights[2], 0.0004)
    return Graph([image], [conv1, conv2, dense], [dense.output])
