"""The operators of a graph, and what is needed to write another."""

from ..compiler.builder import ProgramBuilder
from ..compiler.op import REGISTRY, Op, register
from ..compiler.staging import blockwise, copy, fill
from .add import Add
from .attention import Attention
from .fixed_point import fixed_point
from .layer_norm import LayerNorm
from .layers import Conv, Dense
from .lookup import Activation
from .matmul import MatMul
from .movement import Reshape, Split
from .pooling import AveragePool, MaxPool
from .softmax import Softmax

__all__ = [
    "REGISTRY",
    "Activation",
    "Add",
    "Attention",
    "AveragePool",
    "Conv",
    "Dense",
    "LayerNorm",
    "MatMul",
    "MaxPool",
    "Op",
    "ProgramBuilder",
    "Reshape",
    "Softmax",
    "Split",
    "blockwise",
    "copy",
    "fill",
    "fixed_point",
    "register",
]
