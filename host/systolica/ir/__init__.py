"""What is computed, whatever file it came from: typed tensors, nodes and graphs."""

from .graph import Graph, evaluate
from .node import Node
from .tensor import Shape, Tensor, check_same_numbers, sides

__all__ = ["Graph", "Node", "Shape", "Tensor", "check_same_numbers", "evaluate", "sides"]
